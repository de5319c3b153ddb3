"""Bringing a coarse array to the size of an image, or of a window in it."""

from collections.abc import Callable

import numpy as np

from lsm_seg.arrays.decoded import Shape, Window


def resample(
    values: np.ndarray, image: Shape, window: Window, convert: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> np.ndarray:
    """A window of `values`, interpolated linearly between pixel centres like torch's align_corners=False.

    Only the cells under the window are touched. `convert` makes finite numbers of them first.
    """
    positions = [
        np.clip((np.arange(part.start, part.stop) + 0.5) * (cells / size) - 0.5, 0, cells - 1)
        for part, cells, size in zip(window, values.shape, image, strict=False)
    ]
    coarse = [cells != size for cells, size in zip(values.shape, image, strict=False)]
    under = tuple(
        slice(int(position[0]), int(position[-1]) + 1 + is_coarse)
        for position, is_coarse in zip(positions, coarse, strict=True)
    )
    values = convert(values[under])
    for axis in reversed(range(len(image))):
        if coarse[axis]:
            position = positions[axis] - under[axis].start
            before = position.astype(np.intp)
            share = (position - before).astype(np.float32).reshape(-1, *[1] * (values.ndim - axis - 1))
            values, after = values.take(before, axis), values.take(before + 1, axis, mode="clip")
            after -= values
            after *= share
            values += after
    return values


def nearest_cells(grid: Shape, target: Shape, window: Window | None = None) -> tuple[np.ndarray, ...]:
    """An index into `grid` that gives each place of `target`, or of its window, the cell under its centre."""
    axes = zip(grid, target, window or map(slice, target), strict=True)
    return np.ix_(*((2 * np.arange(size)[part] + 1) * cells // (2 * size) for cells, size, part in axes))
