"""The kinds of file that are written for an image, and the content of a result's."""

from collections.abc import Collection, Mapping
from functools import partial

import numpy as np
from PIL import Image

from lsm_seg.core.solvers.result import Result
from lsm_seg.data.classes import Classes
from lsm_seg.data.interpret.label_maps import label_values
from lsm_seg.data.unsure import unsure_marked, with_unsure
from lsm_seg.data.windows import Large, mapped
from lsm_seg.formats.geotiff import write_tiled
from lsm_seg.formats.nifti import ScanPlace, write_scan
from lsm_seg.formats.npy import write_npy
from lsm_seg.formats.png_rows import write_png
from lsm_seg.runner.destination import Content
from lsm_seg.runner.ground import Ground
from lsm_seg.runner.panel import entropy_levels

# Each kind with every ending that its files may have. In a folder of images, these are not taken for inputs.
KINDS = {
    "labels": ("labels.png", "labels.npy", "labels.tif", "labels.nii.gz"),
    "marginals": ("marginals.npy", "nodes.npy"),
    "entropy": ("entropy.png", "entropy.npy", "entropy.nii.gz"),
    "panel": ("panel.png",),
    "cutout": ("cutout.png",),
    "instances": ("instances.npy",),
    "labelme": ("refined.json",),
    "yolo": ("txt",),
    "unary": ("unary.npy",),
    "superpixels": ("superpixels.npy",),
}


def result_files(
    result: Result,
    classes: Classes,
    wanted: Collection[str],
    ground: Ground | None = None,
    min_confidence: float | None = None,
) -> dict[str, Content]:
    """The content of the labels, marginals and entropy files, by ending."""
    return array_files(
        result_arrays(result, wanted, min_confidence), classes, ground or Ground(), min_confidence
    )


def written_labels(result: Result, min_confidence: float | None) -> np.ndarray:
    """Positions in `written_classes`."""
    if min_confidence is None:
        return result.labels
    return unsure_marked(result.labels, result.marginals, min_confidence)


def written_classes(classes: Classes, min_confidence: float | None) -> Classes:
    return classes if min_confidence is None else with_unsure(classes)


def result_arrays(
    result: Result, wanted: Collection[str], min_confidence: float | None = None
) -> dict[str, np.ndarray]:
    """What the `wanted` files are made from."""
    arrays = {"labels": written_labels(result, min_confidence)} if "labels" in wanted else {}
    if "marginals" in wanted and result.marginals is not None:
        arrays["marginals"] = result.marginals.astype(np.float32, copy=False)
        if result.node_marginals:
            arrays["nodes"] = np.stack(list(result.node_marginals.values()), axis=-1, dtype=np.float32)
    if "entropy" in wanted and result.entropy is not None:
        arrays["entropy"] = result.entropy
    return arrays


def array_files(
    arrays: Mapping[str, Large], classes: Classes, ground: Ground, min_confidence: float | None = None
) -> dict[str, Content]:
    """From `result_arrays`, whole or pieced together from tiles."""
    files = {f"{name}.npy": _npy(arrays[name]) for name in ("marginals", "nodes") if name in arrays}
    if (labels := arrays.get("labels")) is not None:
        files = _label_files(labels, written_classes(classes, min_confidence), ground) | files
    if (entropy := arrays.get("entropy")) is None:
        return files
    if isinstance(ground.place, ScanPlace):
        return files | {"entropy.nii.gz": partial(write_scan, values=entropy, place=ground.place)}
    if entropy.ndim == 2:
        return files | {
            "entropy.png": _png(mapped(partial(entropy_levels, class_count=len(classes)), entropy))
        }
    return files | {"entropy.npy": _npy(entropy)}


def _label_files(labels: Large, classes: Classes, ground: Ground) -> dict[str, Content]:
    values = mapped(partial(label_values, classes=classes), labels)
    if isinstance(ground.place, ScanPlace):
        return {"labels.nii.gz": partial(write_scan, values=values, place=ground.place)}
    if labels.ndim == 2 and len(classes) <= 256 and values.dtype in (np.uint8, np.uint16):
        files = {"labels.png": _png(values, _palette(classes, values))}
    else:
        files = {"labels.npy": _npy(values)}
    if labels.ndim == 2 and (ground.place or ground.tiff):
        coded, no_data = ground.coded(values, classes)
        files["labels.tif"] = partial(
            write_tiled, values=coded, place=ground.place, no_data=no_data, palette=_palette(classes, coded)
        )
    return files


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
