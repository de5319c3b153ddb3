"""Rough masks and scribbles as a source of scores."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.arrays.classes import Classes, Code, distinct_colours
from lsm_seg.arrays.label_maps import Codes, LabelMap, decode_labels
from lsm_seg.arrays.void import WHITE, binary_classes

BINARY_CLASSES = Classes(("0", "255"), ((0, 0, 0), (255, 255, 255)), (0, WHITE))


def is_soft(pixels: np.ndarray) -> bool:
    """Whether grey levels shade from one class to another, rather than each naming a class."""
    if pixels.dtype not in (np.uint8, np.uint16):
        return False
    white = np.iinfo(pixels.dtype).max
    levels = np.flatnonzero(np.bincount(pixels.ravel()))
    if len(levels) < 5:
        return False
    between = (pixels > levels[0]) & (pixels < levels[-1])
    thin = np.count_nonzero(between & _inside_areas(pixels)) < 0.3 * np.count_nonzero(between)
    bright = np.any((levels > white // 2) & (levels < white))
    if thin and bright:
        return True
    if white == 255 and len(levels) > 64 and (thin or bright):
        raise InputError(
            f"cannot tell whether {len(levels)} grey levels are classes or shades; "
            "give --unary-kind labels or probability"
        )
    return False


def refuse_blends(codes: Codes) -> None:
    """Smoothing or lossy compression leaves a few areas, and along their borders many colours in between."""
    if codes.palette is not None or not (codes.coloured or codes.pixels.max() > 127):
        return
    inside = _inside_areas(codes.pixels)
    present, areas = len(np.unique(codes.pixels)), len(np.unique(codes.pixels[inside]))
    if inside.mean() > 0.5 and present > 2 * areas + 4:
        raise InputError(
            f"only {areas} of its {present} colours fill an area, so the mask looks smoothed; "
            "save it unsmoothed, as PNG, or give --unary-kind labels if each is a class"
        )


def _inside_areas(pixels: np.ndarray) -> np.ndarray:
    """The pixels that equal all their neighbours. A class fills areas; a shade occurs in thin lines."""
    inside = np.ones(pixels.shape, bool)
    for axis in range(pixels.ndim):
        inside &= (pixels == np.roll(pixels, 1, axis)) & (pixels == np.roll(pixels, -1, axis))
    return inside


def decode_mask(codes: Codes, classes: Classes | None, unknown: Collection[Code]) -> LabelMap:
    """Like decode_labels, but with two classes at least, and the mask's colours if `classes` has none."""
    if classes is not None:
        if not codes.coloured and codes.palette is None and classes.values == (0, 1):
            classes = binary_classes(classes, [codes.pixels], unknown)
        elif codes.palette is not None and classes.colours == distinct_colours(len(classes)):
            own = codes.palette.take(classes.values, axis=0, mode="clip").tolist()
            classes = replace(classes, colours=tuple(map(tuple, own)))
        try:
            return decode_labels(codes, classes, unknown)
        except InputError as error:
            raise InputError(f"{error}; list it in the class file, or give it to --unknown") from error
    mask = decode_labels(codes, None, unknown)
    if len(mask.classes) > 1:
        return mask
    if mask.labels.min() < 0:
        raise InputError("the mask marks fewer than two classes; mark the background too")
    # An empty or a full binary mask, as any batch has some.
    value, colour = mask.classes.values[0], mask.classes.colours[0]
    if value:
        return LabelMap(mask.labels + 1, Classes(("0", str(value)), ((0, 0, 0), colour), (0, value)))
    return LabelMap(mask.labels, replace(BINARY_CLASSES, colours=(colour, (255, 255, 255))))


def label_probabilities(count: int, confidence: float) -> np.ndarray:
    """Row l holds the probabilities of a pixel marked l. The last row, for unmarked pixels, is uniform."""
    if not 1 / count < confidence <= 1:
        raise InputError(
            f"with {count} classes --confidence must be above {1 / count:.3g} and at most 1, not {confidence}"
        )
    table = np.full((count + 1, count), (1 - confidence) / (count - 1), np.float32)
    np.fill_diagonal(table[:count], confidence)
    table[count] = 1 / count
    return table
