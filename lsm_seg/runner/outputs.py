"""The one writer: from a Prediction to the content of its files."""

import json
import math
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from lsm_seg.data.classes import Classes
from lsm_seg.data.interpret.label_maps import label_values
from lsm_seg.data.windows import Large, mapped
from lsm_seg.engine.instance_prediction import InstancePrediction
from lsm_seg.engine.matting import cutout_pixels
from lsm_seg.engine.prediction import Prediction
from lsm_seg.formats.annotations import ImageAnnotations
from lsm_seg.formats.geotiff import write_tiled
from lsm_seg.formats.labelme import LabelmeAnnotations, labelme_bytes
from lsm_seg.formats.nifti import ScanPlace, write_scan
from lsm_seg.formats.npy import write_npy
from lsm_seg.formats.png_rows import write_png
from lsm_seg.runner.destination import Content
from lsm_seg.runner.panel import draw_panel, entropy_levels


def output_files(prediction: Prediction, wanted: Collection[str]) -> dict[str, Content]:
    """By ending. What the model does not give is left out."""
    files = _label_files(prediction) if "labels" in wanted else {}
    if "marginals" in wanted:
        arrays = {"marginals.npy": prediction.marginals, "nodes.npy": prediction.node_marginals}
        files |= {ending: _npy(values) for ending, values in arrays.items() if values is not None}
    if "entropy" in wanted and prediction.entropy is not None:
        files |= _entropy_files(prediction)
    if "panel" in wanted:
        files["panel.png"] = draw_panel(prediction)
    if "cutout" in wanted:
        files["cutout.png"] = _png(cutout_pixels(prediction))
    return files


def annotation_file(
    annotations: ImageAnnotations, revised: object, image: Path, folder: Path
) -> Mapping[str, Content]:
    """One image's own file of annotations, as it is written into `folder`."""
    if isinstance(revised, str):
        return {"txt": revised}
    if isinstance(annotations, LabelmeAnnotations) and isinstance(revised, dict):
        return {"refined.json": labelme_bytes(revised, image, folder)}
    return {"refined.json": json.dumps(revised) + "\n"}


def _label_files(prediction: Prediction) -> dict[str, Content]:
    files: dict[str, Content] = {}
    if isinstance(prediction, InstancePrediction):
        if prediction.target.kind == "multilabel":
            return {"labels.npy": _npy(prediction.masks(np.uint8, last=True))}
        if prediction.target.kind == "stack":
            files["instances.npy"] = _npy(prediction.masks(bool, last=False))
    classes, place = prediction.output_classes, prediction.sample.georeference
    values = mapped(partial(label_values, classes=classes), prediction.output_labels)
    if isinstance(place, ScanPlace):
        return files | {"labels.nii.gz": partial(write_scan, values=values, place=place)}
    few = len(classes) <= 256 or prediction.instances is not None  # Hundreds of ids are usual.
    if values.ndim == 2 and few and values.dtype in (np.uint8, np.uint16):
        files["labels.png"] = _png(values, _palette(classes, values))
    else:
        files["labels.npy"] = _npy(values)
    if values.ndim == 2 and (place or not isinstance(values, np.ndarray)):
        coded, no_data = _with_no_data(values, prediction)
        files["labels.tif"] = partial(
            write_tiled, values=coded, place=place, no_data=no_data, palette=_palette(classes, coded)
        )
    return files


def _with_no_data(values: Large, prediction: Prediction) -> tuple[Large, int | None]:
    """Labels with a no-data value where there is no data: the declared one, unless a class has it."""
    declared, valid, taken = prediction.sample.no_data, prediction.valid, prediction.output_classes.values
    if not declared and valid is None:
        return values, None
    whole = [
        int(value) for value in declared if math.isfinite(value) and abs(value) < 1 << 31 and not value % 1
    ]
    no_data = next(each for each in (*whole, 255, 65535, max(taken) + 1) if each not in taken)
    dtype = np.promote_types(values.dtype, np.min_scalar_type(no_data))
    if valid is None:
        return mapped(lambda part: part.astype(dtype), values), no_data
    return mapped(lambda part, known: np.where(known, part, dtype.type(no_data)), values, valid), no_data


def _entropy_files(prediction: Prediction) -> dict[str, Content]:
    entropy, place = prediction.entropy, prediction.sample.georeference
    if isinstance(place, ScanPlace):
        return {"entropy.nii.gz": partial(write_scan, values=entropy, place=place)}
    if entropy.ndim == 2:
        return {
            "entropy.png": _png(mapped(partial(entropy_levels, class_count=prediction.label_count), entropy))
        }
    return {"entropy.npy": _npy(entropy)}


def _palette(classes: Classes, values: Large) -> np.ndarray | None:
    if values.dtype != np.uint8:
        return None
    palette = np.zeros((256, 3), np.uint8)
    palette[list(classes.values)] = classes.colours
    return palette


def _npy(values: Large) -> Content:
    return values if isinstance(values, np.ndarray) else partial(write_npy, values=values)


def _png(values: Large, palette: np.ndarray | None = None) -> Content:
    if not isinstance(values, np.ndarray):
        return partial(write_png, values=values, palette=palette)
    picture = Image.fromarray(values)
    if palette is not None:
        picture.putpalette(palette.tobytes())
    return picture
