"""A file decoded and then interpreted, with its name before any error."""

import math
import re
from collections.abc import Collection, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import Classes, Code
from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.data.decoded import Decoded, Header, Shape
from lsm_seg.data.georeference import refuse_other_grid
from lsm_seg.data.interpret.image_rules import interpret_image
from lsm_seg.data.interpret.label_maps import Codes, LabelMap, decode_labels, label_codes
from lsm_seg.data.interpret.layers import clean_layers
from lsm_seg.data.interpret.score_rules import interpret_scores, score_shape
from lsm_seg.data.overlapping_masks import OverlappingMasks
from lsm_seg.data.raster import Raster
from lsm_seg.data.score_options import ScoreOptions
from lsm_seg.formats import nifti, npy, npz
from lsm_seg.formats.annotations import read_json
from lsm_seg.formats.coco import SamAnnotations
from lsm_seg.formats.reading import about
from lsm_seg.formats.registry import ARRAY_SUFFIXES, IMAGE_SUFFIXES, decode, look, suffix


def read_raster(
    path: Path,
    volume: bool | None = None,
    spacing: Sequence[float] | None = None,
    window: Sequence[float] | None = None,
) -> Raster:
    with about(path):
        return interpret_image(decode(path, "an image"), volume, spacing, window)


def read_image(path: Path | str, volume: bool | None = None) -> np.ndarray:
    """The clean pixels alone."""
    return read_raster(Path(path), volume).pixels


def refuse_misplaced(path: Path, header: Header, image: Path) -> None:
    """Raise if the scores or labels at `path` say that they lie elsewhere than the image does."""
    if header.place:
        place = look(image, "an image").place
        with about(path):
            refuse_other_grid(header.place, place, is_mask=header.shape == header.place.shape)


def scan_layout(path: Path, key: str | None, image: Path) -> str | None:
    """The layout of an array that has a NIfTI scan's axes reversed, as SimpleITK and nnU-Net have them."""
    if suffix(image) not in nifti.SUFFIXES or suffix(path) not in (*npy.SUFFIXES, *npz.SUFFIXES):
        return None
    shape, grid = look(path, "scores or a mask", key).shape, look(image, "an image").shape[:3]
    if len(grid) != 3 or len(shape) > 4 or shape[-3:] != grid[::-1]:
        return None
    if grid not in (shape[:3], shape[-3:]):
        return "cwhd"
    if not npz.has_nnunet_name(path, key):
        return None
    if path.with_suffix(".pkl").exists():  # nnU-Net's notes on the case, which are never opened.
        return "cwhd"
    raise InputError(
        f"{path}: the scan's first and last sides are equal, so the order of the axes cannot be told; give "
        '`layout="cwhd"` if nnU-Net wrote it, or `layout="cdhw"` if it is in nibabel\'s order'
    )


def read_codes(path: Path) -> Codes:
    return label_codes(decode(path, "a label map"))


def read_label_map(path: Path | str, classes: Classes | None = None, void: Collection[Code] = ()) -> LabelMap:
    with about(path):
        return decode_labels(read_codes(Path(path)), classes, void)


def read_layers(path: Path, shape: Shape) -> list[np.ndarray]:
    with about(path):
        if suffix(path) == ".json":
            return generated_masks(read_json(path), shape)
        if suffix(path) not in ARRAY_SUFFIXES:
            raise InputError(f"regions must be saved as one of {' '.join(ARRAY_SUFFIXES)} .json")
        return clean_layers(decode(path, "superpixels").array, shape)


def generated_masks(content: Any, shape: Shape) -> OverlappingMasks:
    """What SAM's mask generator returns, or its JSON: each mask's `segmentation` and `predicted_iou`."""
    entries = content.get("annotations") if isinstance(content, dict) else content
    if len(shape) != 2 or not isinstance(entries, list):
        raise InputError("the superpixels must be a list of a flat picture's masks, each with a segmentation")
    annotations, masks, confidence = SamAnnotations(content), [], []
    annotations.check_size(shape)
    for index, entry in enumerate(entries):
        with about(f"mask {index + 1}"):
            if not isinstance(entry, dict) or (given := entry.get("segmentation")) is None:
                raise InputError("it has no segmentation")
            if hasattr(given, "shape"):
                mask: Any = CroppedMask.of(clean_layers(given, shape)[0] > 0)
            elif not isinstance(mask := annotations.rough(index, shape), CroppedMask):
                continue
            if not isinstance(stated := entry.get("predicted_iou", 1), Real) or not math.isfinite(stated):
                raise InputError("its predicted_iou is not a number")
        masks.append(mask)
        confidence.append(stated)
    return OverlappingMasks.of(masks, np.array(confidence, float).clip(0, 1), shape)


def mask_files(folder: Path) -> list[Path]:
    """In the order of the numbers in their names."""
    files = (path for path in folder.iterdir() if suffix(path) in IMAGE_SUFFIXES and path.name[0] != ".")
    return sorted(files, key=lambda path: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), path.name))


def read_mask_folder(folder: Path) -> Decoded:
    """One instance a file, as a stack. Each is read as a single mask would be."""
    masks: list[np.ndarray] = []
    for path in mask_files(folder):
        with about(path):
            decoded = decode(path, "a mask")
            scores = interpret_scores(decoded, score_shape(decoded.header), ScoreOptions())
            if len(scores.classes) > 2 or (masks and scores.shape != masks[0].shape):
                raise InputError("the files in an image's folder of masks must be binary, and of one size")
            masks.append(scores.best_labels() > 0)
    return Decoded.of(np.stack(masks))
