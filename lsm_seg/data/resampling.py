"""Bringing a coarse array to the size of an image, or of a window in it."""

import math
from collections.abc import Callable

import numpy as np

from lsm_seg.data.decoded import Shape, Window

# Along each axis of a grid, where an image starts and its length.
Placement = tuple[tuple[float, float], ...]


def resample(
    values: np.ndarray,
    image: Shape,
    window: Window,
    convert: Callable[[np.ndarray], np.ndarray] = np.asarray,
    box: Placement | None = None,
) -> np.ndarray:
    """A window of `values`, interpolated linearly between pixel centres like torch's align_corners=False.

    Only the cells under the window are touched. `convert` makes finite numbers of them first.
    """
    grid = values.shape[: len(image)]
    box = box or _whole(grid)
    positions, under = _positions(grid, image, window, box), cells_under(grid, image, window, box)
    coarse = [span != (0, size) for span, size in zip(box, image, strict=True)]
    values = convert(values[under])
    for axis in reversed(range(len(image))):
        if coarse[axis]:
            position = positions[axis] - under[axis].start
            before = position.astype(np.intp)
            weight = (position - before).astype(np.float32).reshape(-1, *[1] * (values.ndim - axis - 1))
            values, after = values.take(before, axis), values.take(before + 1, axis, mode="clip")
            after -= values
            after *= weight
            values += after
    return values


def cells_under(grid: Shape, image: Shape, window: Window, box: Placement) -> Window:
    """The cells from which a window is interpolated."""
    return tuple(
        slice(int(position[0]), min(math.ceil(position[-1]) + 1, cells))
        for position, cells in zip(_positions(grid, image, window, box), grid, strict=True)
    )


def _positions(grid: Shape, image: Shape, window: Window, box: Placement) -> list[np.ndarray]:
    return [
        np.clip((np.arange(part.start, part.stop) + 0.5) * (length / size) + (start - 0.5), 0, cells - 1)
        for part, cells, size, (start, length) in zip(window, grid, image, box, strict=True)
    ]


def nearest_cells(
    grid: Shape, target: Shape, window: Window | None = None, box: Placement | None = None
) -> tuple[np.ndarray, ...]:
    """An index into `grid` that gives each place of `target`, or of its window, the cell under its centre."""
    axes = zip(box or _whole(grid), target, window or map(slice, target), strict=True)
    return np.ix_(
        *(
            (((2 * np.arange(size)[part] + 1) * length + 2 * size * start) // (2 * size)).astype(np.intp)
            for (start, length), size, part in axes
        )
    )


def _whole(grid: Shape) -> Placement:
    return tuple((0, cells) for cells in grid)
