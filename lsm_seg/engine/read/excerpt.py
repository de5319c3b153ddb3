"""A few patches of a large file, side by side, from which the rules can tell what all of it holds."""

import math
from collections import Counter

import numpy as np

from lsm_seg.data.decoded import Decoded, Shape, Window
from lsm_seg.data.windows import BAND_BYTES, blocks
from lsm_seg.engine.read.lazy_file import PARTS, LazyFile

_PATCH_PIXELS, _PATCHES = 4096, 96
_MOST_VALUES = 1 << 22  # A file with no more is its own excerpt, and a larger one gives patches.
_SPREAD = 24  # Further patches, where the values change.
_MOST_CODES = 1024  # With more values than this, it is no label map.
Point = tuple[int, ...]


def excerpt_of(file: LazyFile, search: bool = True) -> Decoded:
    """With `search`, the file is gone through for its extremes, its borders and each of a mask's values."""
    grid = file.grid
    if math.prod(file.shape) <= _MOST_VALUES:
        return file.read(tuple(slice(0, size) for size in grid))
    points, areas = _informative_points(file) if search else ([], None)
    points += np.random.default_rng(0).integers(grid, size=(_PATCHES, len(grid))).tolist()
    channels = math.prod(file.shape) // math.prod(grid)
    sides = _sides(grid, min(_PATCH_PIXELS, _MOST_VALUES // _PATCHES // channels + 1))
    patches = [file.read(_around(point, sides, grid)) for point in points]
    parts = {name: [getattr(patch, name) for patch in patches] for name in PARTS}
    joined = {name: np.concatenate(each, file.axes[0]) for name, each in parts.items() if each[0] is not None}
    return Decoded(header=patches[0].header, palette=patches[0].palette, areas=areas, **joined)


def _informative_points(file: LazyFile) -> tuple[list[Point], dict[float, int]]:
    """With the area of each value of a mask."""
    areas: Counter[float] = Counter()
    codes: dict[float, Point] = {}
    borders: list[Point] = []
    extremes: list[tuple[float, Point]] = []
    channels = math.prod(file.shape) // math.prod(file.grid)
    for block in blocks(file.grid, _sides(file.grid, BAND_BYTES // 16 // channels)):
        values, missing = _values(file, block)
        rows = values.reshape(-1, values.shape[-1])

        def point(index: int, block: Window = block, shape: Shape = values.shape[:-1]) -> Point:
            return tuple(
                int(at) + part.start for at, part in zip(np.unravel_index(index, shape), block, strict=True)
            )

        # A run of equal pixels holds nothing that its first does not.
        starts = _run_starts(rows)
        lengths = np.diff(starts, append=len(rows))
        if missing is not None:
            known = ~missing.ravel()[starts]
            starts, lengths = starts[known], lengths[known]
        if not len(starts):
            continue
        firsts = rows if len(starts) == len(rows) else rows[starts]
        for index in (firsts.argmin(), firsts.argmax()):
            extremes.append((firsts.flat[index], point(starts[index // rows.shape[1]])))
        borders += [point(starts[len(starts) // 2])] * (len(starts) > 1)
        if len(codes) <= _MOST_CODES:
            with np.errstate(all="ignore"):
                found, where, runs = np.unique(
                    firsts @ (257.0 ** (np.arange(rows.shape[1]) % 6)), return_index=True, return_inverse=True
                )
            for code, index, area in zip(
                found[: _MOST_CODES + 1].tolist(), where, np.bincount(runs, lengths), strict=False
            ):
                areas[firsts[index, 0].item()] += int(area)
                if code not in codes:
                    codes[code] = point(starts[index])
    ends = [end(extremes)[1] for end in (min, max) if extremes]
    each_code = list(codes.values())[: None if len(codes) <= _MOST_CODES else _SPREAD]
    return [*ends, *borders[:: len(borders) // _SPREAD + 1], *each_code], areas


def _run_starts(rows: np.ndarray) -> np.ndarray:
    differs = np.zeros(len(rows), bool)
    differs[0] = True
    for channel in rows.T:
        differs[1:] |= channel[1:] != channel[:-1]
        if differs.all():
            break
    return np.flatnonzero(differs)


def _values(file: LazyFile, window: Window) -> tuple[np.ndarray, np.ndarray | None]:
    """(*grid, channels) with any alpha last, and the pixels without data."""
    decoded, first = file.read(window), range(len(window))
    values = np.moveaxis(decoded.array, file.axes, first)
    values = values.reshape(*values.shape[: len(window)], -1)
    masked = decoded.masked
    masked = None if masked is None else np.moveaxis(masked, file.axes, first).reshape(values.shape)
    missing = decoded.header.missing(values, masked, infinite=file.what == "an image")
    if decoded.alpha is not None:
        values = np.dstack([values, np.moveaxis(decoded.alpha, file.axes, first)])
    return values, missing


def _sides(grid: Shape, pixels: int) -> Shape:
    """A box of about so many pixels, as near to a cube as the grid allows."""
    sides = list(grid)
    for done, axis in enumerate(np.argsort(grid)):
        sides[axis] = max(1, min(grid[axis], round(pixels ** (1 / (len(grid) - done)))))
        pixels //= sides[axis]
    return tuple(sides)


def _around(point: Point, sides: Shape, grid: Shape) -> Window:
    starts = np.clip(np.subtract(point, np.floor_divide(sides, 2)), 0, np.subtract(grid, sides)).tolist()
    return tuple(slice(start, start + side) for start, side in zip(starts, sides, strict=True))
