"""A few boxes that cover the doubtful part of a picture or volume, so that work follows the doubt."""

import itertools
import math
from typing import Any, NamedTuple

import cv2
import numpy as np

CELL = 8  # pixels along each of the last two axes; in a volume a cell is one plane thick
_LONGEST = 48  # cells, so that a window's arrays stay in the processor's cache
BLOCK = _LONGEST * CELL
_CALL_COST = 15  # cells that a further window is taken to cost, for each cell of its margin
_PLANE_MARGIN = 8

Index = tuple[Any, ...]  # A slice for each axis, or the number of a plane.


class PaddedWindow(NamedTuple):
    """The pixels that are read, and among them those that are kept."""

    outer: Index
    kept: Index

    @property
    def inner(self) -> Index:
        """`kept`, as an index into `outer`."""
        return tuple(
            slice(kept.start - outer.start, kept.stop - outer.start)
            for outer, kept in zip(self.outer, self.kept, strict=True)
        )


def cell_means(values: np.ndarray) -> np.ndarray:
    *planes, height, width = values.shape
    if height % CELL or width % CELL:
        values = np.pad(values, [(0, 0)] * len(planes) + [(0, -height % CELL), (0, -width % CELL)], "edge")
    rows = values.reshape(-1, values.shape[-1])
    means = cv2.resize(rows, None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA)
    return means.reshape(*planes, -1, means.shape[-1])


def cells_with(marked: np.ndarray) -> np.ndarray:
    """Which cells hold a marked pixel."""
    return cell_means(marked.view(np.uint8) * np.uint8(255)) > 0


def grown(cells: np.ndarray, pixels: float) -> np.ndarray:
    side = 2 * math.ceil(pixels / CELL) + 1
    rows = cells.reshape(-1, cells.shape[-1]).view(np.uint8)
    return cv2.dilate(rows, np.ones((side, side), np.uint8)).reshape(cells.shape) > 0


def cover(
    cells: np.ndarray, shape: tuple[int, ...], origin: tuple[int, ...] | None = None, margin: int = 1
) -> list[PaddedWindow]:
    """Windows whose kept parts share no pixel, and hold all the marked cells. The largest come first.

    Each has `margin` cells of context. With the `origin` of `shape` in a large image, none crosses a grid of
    BLOCKs on that image, so that a tile gets the same windows as the whole.
    """
    flat = cells if cells.ndim == 2 else np.asarray(cells.any(axis=0))
    edges = [
        [0, *(range(-origin[axis] // CELL % _LONGEST or _LONGEST, size, _LONGEST) if origin else ()), size]
        for axis, size in enumerate(flat.shape, -2)
    ]
    blocks = itertools.product(*map(itertools.pairwise, edges))
    boxes = [box for (y, end), (x, side) in blocks for box in _cheapest(flat[y:end, x:side], y, x, margin)[1]]
    windows = []
    for box in sorted(boxes, key=lambda box: _cost(box, margin), reverse=True):
        outer, kept = (
            tuple(
                slice(max(part.start - more, 0) * CELL, min((part.stop + more) * CELL, size))
                for part, size in zip(box, shape[-2:], strict=True)
            )
            for more in (margin, 0)
        )
        if cells.ndim == 3:
            used = np.flatnonzero(cells[:, box[0], box[1]].any(axis=(1, 2)))
            planes = slice(max(used[0] - _PLANE_MARGIN, 0), min(used[-1] + 1 + _PLANE_MARGIN, len(cells)))
            outer, kept = (planes, *outer), (planes, *kept)
        windows.append(PaddedWindow(outer, kept))
    return windows


def _cost(box: Index, margin: int) -> int:
    return math.prod(part.stop - part.start + 2 * margin for part in box) + margin * _CALL_COST


def _cheapest(cells: np.ndarray, top: int, left: int, margin: int) -> tuple[int, list[Index]]:
    """One box around the marked cells, or the boxes of its two halves if they cost less."""
    rows, columns = np.flatnonzero(cells.any(axis=1)), np.flatnonzero(cells.any(axis=0))
    if not len(rows):
        return 0, []
    cells = cells[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    (height, width), top, left = cells.shape, top + int(rows[0]), left + int(columns[0])
    box = slice(top, top + height), slice(left, left + width)
    too_long, cost = max(height, width) > _LONGEST, _cost(box, margin)
    if not too_long and cells.size - np.count_nonzero(cells) < margin * (_CALL_COST + 2 * min(height, width)):
        return cost, [box]
    half = max(height, width) // 4 * 2
    if height > width:
        halves = (cells[:half], top, left), (cells[half:], top + half, left)
    else:
        halves = (cells[:, :half], top, left), (cells[:, half:], top, left + half)
    first, second = (_cheapest(part, y, x, margin) for part, y, x in halves)
    if too_long or first[0] + second[0] < cost:
        return first[0] + second[0], first[1] + second[1]
    return cost, [box]
