"""A file or an array, decoded and then interpreted, with the file's name before any error."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lsm_seg._base.errors import InputError, about
from lsm_seg.data.classes import Classes, Code
from lsm_seg.data.cropped_masks import CroppedMask, OverlappingMasks
from lsm_seg.data.decoded import Decoded, Header
from lsm_seg.data.grids import Regridding, regridding
from lsm_seg.data.interpret.image_rules import interpret_image
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.interpret.label_maps import Codes, LabelMap, decode_labels, label_codes
from lsm_seg.data.interpret.layers import clean_layers
from lsm_seg.data.interpret.score_rules import interpret_earlier_cut, interpret_scores
from lsm_seg.data.interpret.scribbles import interpret_scribbles
from lsm_seg.data.prompts import Prompts, checked_box, checked_points
from lsm_seg.data.raster import Raster, as_rgb, require_flat
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.data.windows import Shape
from lsm_seg.formats import npy, npz
from lsm_seg.formats.annotations import read_json
from lsm_seg.formats.coco import SamAnnotations
from lsm_seg.formats.pictures import decode_picture
from lsm_seg.formats.registry import (
    ARRAY_SUFFIXES,
    IMAGE_SUFFIXES,
    SCAN_SUFFIXES,
    Source,
    decode,
    look,
    stem,
    suffix,
)


def as_source(given: Any, what: str) -> Source:
    """A path, an array, a tensor or a Pillow image. `what` names it in an error."""
    if isinstance(given, str | PathLike):
        return Path(given)
    if isinstance(given, Image.Image):
        return decode_picture(given)
    return given if isinstance(given, Decoded) else Decoded.of(given, what)


def read_raster(
    given: Any,
    volume: bool | None = None,
    spacing: Sequence[float] | None = None,
    window: Sequence[float] | None = None,
) -> Raster:
    with about(source := as_source(given, "the image")):
        return interpret_image(decode(source, "an image"), volume, spacing, window)


def read_image(path: Path | str, volume: bool | None = None) -> np.ndarray:
    """The clean pixels alone."""
    return read_raster(Path(path), volume).pixels


def regridding_of(source: Source, header: Header, image: Header) -> Regridding | None:
    """Raises if scores or labels say that they lie elsewhere than the image does."""
    with about(source):
        return regridding(header.place, image.place, header.shape)


def look_on(
    source: Source, what: str, image: Header, key: str | None = None
) -> tuple[Header, Regridding | None]:
    """The header of scores or labels as it is on their image's grid, and what takes them there."""
    header = look(source, what, key)
    if not (moved := regridding_of(source, header, image)):
        return header, None
    shape = (*moved.shape, *header.shape[len(moved.shape) :])
    return replace(header, shape=shape, spacing=image.spacing), moved


def decode_on(source: Source, what: str, image: Header, key: str | None = None) -> Decoded:
    """Beyond a cropped mask is the background, and beyond cropped scores there are none."""
    decoded = decode(source, what, key)
    if not (moved := regridding_of(source, decoded.header, image)):
        return decoded
    array = moved.apply(
        decoded.array, np.nan if decoded.array.ndim > 3 and decoded.array.dtype.kind == "f" else 0
    )
    alpha, masked = (each if each is None else moved.apply(each) for each in (decoded.alpha, decoded.masked))
    header = replace(decoded.header, shape=array.shape)
    return replace(decoded, array=np.ascontiguousarray(array), header=header, alpha=alpha, masked=masked)


def scan_layout(path: Path, key: str | None, shape: Shape, scan: Shape) -> str | None:
    """The layout of an array that has a NIfTI scan's axes reversed, as SimpleITK and nnU-Net have them."""
    grid = scan[:3]
    if suffix(path) not in (*npy.SUFFIXES, *npz.SUFFIXES):
        return None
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


def read_codes(path: Source) -> Codes:
    return label_codes(decode(path, "a label map"))


def read_label_map(path: Path | str, classes: Classes | None = None, void: Collection[Code] = ()) -> LabelMap:
    with about(path):
        return decode_labels(read_codes(Path(path)), classes, void)


def read_layers(given: Any, shape: Shape) -> list[np.ndarray]:
    """From a file, arrays, or what SAM's mask generator returns."""
    if not isinstance(given, Path):
        entries = given if isinstance(given, list) else [given]
        generated = any(isinstance(each, dict) for each in entries)
        return generated_masks(given, shape) if generated else clean_layers(given, shape)
    with about(given):
        if suffix(given) == ".json":
            return generated_masks(read_json(given), shape)
        if suffix(given) not in ARRAY_SUFFIXES:
            raise InputError(f"regions must be saved as one of {' '.join(ARRAY_SUFFIXES)} .json")
        return clean_layers(decode(given, "superpixels").array, shape)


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
    return sorted(files, key=natural_order)


def natural_order(path: Path) -> str:
    """A key by which 2.png comes before 10.png."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), path.name)


def read_mask_folder(folder: Path, image: Header, shape: Shape, options: ScoreOptions) -> InstanceSet:
    """One instance a file, each read as a single mask would be. A scan's are its organs, by their names."""
    paths, masks, table = mask_files(folder), list[Any](), options.classes
    for path in paths:
        with about(path):
            scores = interpret_scores(decode_on(path, "a mask", image), shape, ScoreOptions(fit=options.fit))
            if len(scores.classes) > 2:
                raise InputError("the files in an image's folder of masks must be binary")
            masks.append(CroppedMask.of(scores.best_labels() > 0))
    names, are_organs = list(map(stem, paths)), any(suffix(path) in SCAN_SUFFIXES for path in paths)
    # A stack of a scan's hundred organs would take gigabytes.
    kind = "multilabel" if options.kind == "multilabel" else "ids" if are_organs else "stack"
    if table and names and {*names} <= {*table.names}:  # Their order then says nothing.
        classes = Classes.from_entries([table.entries[table.names.index(name)] for name in names])
        return InstanceSet(masks, classes.after_background(), f"{len(masks)} masks", kind)
    with about(folder):
        found = InstanceSet.numbered(
            masks, f"{len(masks)} masks", table or (Classes.named(names) if are_organs else None)
        )
    return replace(found, kind=kind)


def read_prompts(
    image: Any,
    objects: Collection[int] = (),
    box: Any = None,
    points: Any = None,
    point_labels: Any = None,
    scribbles: Any = None,
    mask: Any = None,
    subject: bool = False,
) -> Prompts:
    """For a raster, lazy or not. `objects` are the classes of earlier prompts, which a point may name.

    With no prompt at all, or with `subject`, the box is the whole picture.
    """
    require_flat(shape := image.shape, "a cut")
    if subject or all(each is None for each in (box, points, point_labels, scribbles, mask)):
        box = 0, 0, *shape[::-1]
    first = Prompts(shape)
    if scribbles is not None:
        with about(source := as_source(scribbles, "scribbles")):
            first = Prompts.of_scribbles(
                interpret_scribbles(decode(source, "scribbles"), as_rgb(image.pixels[()]))
            )
    if mask is not None:
        with about(source := as_source(getattr(mask, "labels", mask), "mask")):
            first = replace(first, mask=interpret_earlier_cut(decode(source, "a mask"), shape))
    first = first if box is None else replace(first, box=checked_box(box, shape))
    places, labels = checked_points([] if points is None else points, point_labels, shape)
    if odd := set(labels.tolist()) - {0, 1, *objects, *first.objects}:
        raise InputError(f"point_labels are 1 for the object and 0 for the background, not {odd.pop()}")
    if scribbles is None and box is None and mask is None and not len(labels):
        raise InputError("there are no points; for the main subject, leave them out")
    return first.joined(Prompts(shape, places, labels))
