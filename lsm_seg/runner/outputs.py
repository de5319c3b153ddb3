"""The one writer: from a Prediction to the content of its files."""

import json
import math
from collections.abc import Collection
from functools import partial
from pathlib import Path

import numpy as np

from lsm_seg.data.classes import Classes
from lsm_seg.data.interpret.label_maps import label_values, palette_of
from lsm_seg.data.windows import Large, LazyArray, Window, corner_of, mapped
from lsm_seg.engine.result.instances import lazy_stack
from lsm_seg.engine.result.matting import Cutout
from lsm_seg.engine.result.panel import draw_panel, entropy_levels
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.formats import nrrd
from lsm_seg.formats.annotations import ImageAnnotations
from lsm_seg.formats.geotiff import MapPlace, projection_sidecar, write_tiled
from lsm_seg.formats.labelme import LabelmeAnnotations, labelme_bytes
from lsm_seg.formats.nifti import ScanPlace, write_scan
from lsm_seg.formats.npz import write_npz
from lsm_seg.formats.pictures import write_png
from lsm_seg.runner.destination import Content

WINDOWS_FORMAT = 1


def output_files(
    prediction: Prediction, written: Prediction, wanted: Collection[str], cutout: Cutout | None = None
) -> dict[str, Content]:
    """By ending. `written` is in its batch's classes. What the model does not give is left out."""
    files = _label_files(written) if "labels" in wanted else {}
    if "marginals" in wanted and prediction.pieces is not None and prediction.instances.kind != "multilabel":
        files["marginals.npz"] = partial(write_npz, arrays=_windowed_marginals(prediction))
    elif "marginals" in wanted:
        files |= {} if written.marginals is None else _array_files("marginals", written.marginals, prediction)
        if nodes := list(prediction.node_marginals.values()):
            shape = (*prediction.sample.shape, len(nodes))
            stack = LazyArray(
                shape,
                np.dtype(np.float32),
                lambda at: np.stack([each[at[:-1]] for each in nodes[at[-1]]], -1, dtype=np.float32),
            )
            files |= _array_files("nodes", stack, prediction)
    if "entropy" in wanted and prediction.entropy is not None:
        files |= _entropy_files(prediction)
    if "panel" in wanted:
        files["panel.png"] = draw_panel(prediction)
    if cutout:
        files["cutout.png"] = partial(write_png, values=(rgba := cutout.pixels), profile=cutout.profile)
        if isinstance(place := prediction.sample.georeference, MapPlace):
            files["cutout.tif"] = partial(write_tiled, values=rgba, place=place, rgba=True)
    if sidecar := projection_sidecar(prediction.sample.georeference):
        files |= {f"{ending}.aux.xml": sidecar for ending in files if ending.endswith(".tif")}
    return files


def annotation_file(annotations: ImageAnnotations, revised: object, image: Path, folder: Path) -> Content:
    """One image's own file of annotations, as it is written into `folder`."""
    if isinstance(revised, str):
        return revised
    if isinstance(annotations, LabelmeAnnotations) and isinstance(revised, dict):
        return labelme_bytes(revised, image, folder)
    return json.dumps(revised) + "\n"


def _windowed_marginals(prediction: Prediction) -> dict[str, np.ndarray]:
    """Each instance's under its id, and the corner of the window that they fill."""
    ids, own = prediction.classes.values[1:], [piece.marginals for piece in prediction.pieces or ()]
    shape = prediction.sample.shape
    return {
        "version": np.array(WINDOWS_FORMAT),
        "shape": np.array(shape),
        "ids": np.array(ids, np.int64),
        "corners": np.array([corner_of(each.window) for each in own], np.int64).reshape(-1, len(shape)),
        **{
            str(number): each.values.astype(np.float32, copy=False)
            for number, each in zip(ids, own, strict=True)
        },
    }


def _label_files(prediction: Prediction) -> dict[str, Content]:
    files: dict[str, Content] = {}
    if prediction.pieces is not None:
        stack = partial(lazy_stack, [piece.mask for piece in prediction.pieces], prediction.sample.shape)
        if prediction.instances.kind == "multilabel":
            return _array_files("labels", stack(np.uint8, last=True), prediction)
        if prediction.instances.kind == "stack":
            files = {
                "instances.npy": stack(bool, last=False),
                **_placed("instances", stack(np.uint8, last=True), prediction),
            }
    classes, place = prediction.output_classes, prediction.sample.georeference
    values = mapped(partial(label_values, classes=classes), prediction.output_labels)
    if isinstance(place, ScanPlace):
        extensions = place.notes if isinstance(place.notes, list) else ()
        files["labels.nii.gz"] = partial(write_scan, values=values, place=place, extensions=extensions)
        is_nrrd = isinstance(place.notes, dict)
        return files | (
            {"labels.nrrd": partial(nrrd.write_labels, values=values, place=place)} if is_nrrd else {}
        )
    few = len(classes) <= 256 or prediction.pieces is not None  # Hundreds of ids are usual.
    if values.ndim == 2 and few and values.dtype in (np.uint8, np.uint16):
        name = "png" if prediction.is_frame else "labels.png"  # As DAVIS has a frame's mask.
        files[name] = partial(write_png, values=values, palette=palette_of(classes, values.dtype))
    else:
        files["labels.npy"] = values
    if values.ndim == 2 and (place or not prediction.sample.in_memory or "tiles" in prediction.details):
        coded, no_data = _with_no_data(values, classes, prediction)
        files["labels.tif"] = partial(
            write_tiled, values=coded, place=place, no_data=no_data, palette=palette_of(classes, coded.dtype)
        )
    return files


def _with_no_data(values: Large, classes: Classes, prediction: Prediction) -> tuple[Large, int | None]:
    """Labels with a no-data value where there is no data: the declared one, unless a class has it."""
    declared, valid, taken = prediction.sample.no_data, prediction.valid, classes.values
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
    entropy = prediction.entropy
    placed = _placed("entropy", entropy, prediction)
    if entropy.ndim == 2 and "entropy.nii.gz" not in placed:
        levels = mapped(partial(entropy_levels, most=prediction.most_entropy), entropy)
        return {"entropy.png": partial(write_png, values=levels), **placed}
    return placed or {"entropy.npy": entropy}


def _array_files(name: str, values: Large, prediction: Prediction) -> dict[str, Content]:
    return {f"{name}.npy": values, **_placed(name, values, prediction)}


def _placed(name: str, values: Large, prediction: Prediction) -> dict[str, Content]:
    """An array in its scan's or map's own format, if there is one. A map's floats are NaN without data."""
    place, valid = prediction.sample.georeference, prediction.valid
    if place is None or 0 in values.shape:
        return {}
    if isinstance(place, ScanPlace):
        return {f"{name}.nii.gz": partial(write_scan, values=values, place=place)}
    if len(prediction.sample.shape) != 2:
        return {}
    if valid is None or values.dtype.kind != "f":
        return {f"{name}.tif": partial(write_tiled, values=values, place=place)}

    def read(window: Window) -> np.ndarray:
        return np.where(valid[window[:2]].T, values[window].T, np.float32(np.nan)).T

    gapped = LazyArray(values.shape, np.dtype(np.float32), read)
    return {f"{name}.tif": partial(write_tiled, values=gapped, place=place, no_data=np.nan)}
