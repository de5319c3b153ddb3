"""A file that is read a window at a time, and an excerpt from which the rules can tell what it holds."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.atomic import atomic_write
from lsm_seg._base.errors import InputError, byte_size
from lsm_seg.data.decoded import Decoded, Header
from lsm_seg.data.windows import BAND_BYTES, LazyArray, Shape, Window, blocks, extent, whole
from lsm_seg.formats.npy import write_npy
from lsm_seg.formats.registry import decode, least_block, look

PARTS = ("array", "alpha", "masked")  # The fields of a Decoded that have a value for each pixel.
_LARGEST_BLOCK_SIDE = 1024  # Strips and pages that are longer would be decoded anew for every tile.
_DECODING_COPIES = 3.5  # Pillow holds a picture three times over as it hands it to numpy.
_PATCH_PIXELS = 4096
_MOST_VALUES = 1 << 22  # A file with no more is its own excerpt, and a larger one gives patches.
_SPREAD = 24  # Patches anywhere, and as many where the values change.
_MOST_CODES = 1024  # With more values than this, it is no label map.
Point = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class LazyFile:
    """It is small, and travels to the workers.

    Attributes:
        shape: the shape in which the array is regarded.
        axes: the axis of `shape` for each of the image's.
        copies: a .npy file for each of the `PARTS` that it has, where the format has no cheap windows.
    """

    path: Path
    what: str
    header: Header
    shape: Shape
    axes: tuple[int, ...]
    copies: Mapping[str, Path] | None = None
    palette: np.ndarray | None = None

    @classmethod
    def open(
        cls,
        path: Path,
        what: str,
        shape: Shape,
        axes: Sequence[int],
        copy: Path,
        room: float,
        key: str | None = None,
    ) -> "LazyFile":
        """`copy` is written if need be. Decoding may take `room` bytes."""
        header = look(path, what, key)
        own = cls(path, what, header, header.shape[:2] if header.picture else shape, tuple(axes))
        in_order = header.picture or _long_sides(shape) == _long_sides(header.shape)
        block = least_block(path, what) if in_order else None
        if block and max(block) <= _LARGEST_BLOCK_SIDE:
            return own
        item_bytes = header.dtype.itemsize if header.dtype else 1 if header.picture else 4
        if block and math.prod(block) * item_bytes <= BAND_BYTES:
            return own._copied_in_bands(copy)
        if (needed := _DECODING_COPIES * math.prod(header.shape) * item_bytes) > room:
            raise InputError(
                f"{path}: can only be decoded whole, which needs {byte_size(needed - room)} more memory than "
                "the limit allows; save it as a tiled TIFF, .npy or .nii, or raise --max-memory"
            )
        whole = decode(path, what, key)
        return own._copied(copy, vars(whole if header.picture else _reshaped(whole, shape)), whole)

    @property
    def grid(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.axes)

    def read(self, window: Window) -> Decoded:
        """The part under a window of the grid, in the order of `shape`. The header is the whole file's."""
        parts = dict(zip(self.axes, window, strict=True))
        return self._read(tuple(parts.get(axis, slice(0, size)) for axis, size in enumerate(self.shape)))

    def _read(self, window: Window) -> Decoded:
        if self.copies:
            read: Any = {
                name: decode(path, self.what, window=window).array for name, path in self.copies.items()
            }
            return Decoded(header=self.header, palette=self.palette, **read)
        if self.header.picture:
            return decode(self.path, self.what, window=window)
        parts = (part for part, size in zip(window, self.shape, strict=True) if size > 1)
        stored = tuple(next(parts) if size > 1 else slice(0, 1) for size in self.header.shape)
        return _reshaped(decode(self.path, self.what, window=stored), extent(window))

    def _copied_in_bands(self, copy: Path) -> "LazyFile":
        corner, rank = self._read((slice(0, 1),) * len(self.shape)), len(self.shape)

        def windowed(name: str) -> LazyArray | None:
            if (known := getattr(corner, name)) is None:
                return None
            return LazyArray(
                self.shape + known.shape[rank:],
                known.dtype,
                lambda window: getattr(self._read(window[:rank]), name)[(..., *window[rank:])],
            )

        return self._copied(copy, {name: windowed(name) for name in PARTS}, corner)

    def _copied(self, copy: Path, parts: Mapping[str, Any], like: Decoded) -> "LazyFile":
        copies = {name: copy.with_suffix(f".{name}.npy") for name in PARTS if parts[name] is not None}
        for name, path in copies.items():
            with atomic_write(path) as file:
                write_npy(file, parts[name])
        return replace(self, header=like.header, copies=copies, palette=like.palette)


def _reshaped(decoded: Decoded, shape: Shape) -> Decoded:
    masked = None if decoded.masked is None else decoded.masked.reshape(shape)
    return replace(decoded, array=decoded.array.reshape(shape), masked=masked)


def _long_sides(shape: Shape) -> list[int]:
    return [size for size in shape if size > 1]


def excerpt_of(file: LazyFile, search: bool = True) -> Decoded:
    """With `search`, the file is gone through for its extremes, its borders and each of a mask's values."""
    grid = file.grid
    if math.prod(file.shape) <= _MOST_VALUES:
        return file.read(whole(grid))
    points, areas = _informative_points(file) if search else ([], None)
    points += np.random.default_rng(0).integers(grid, size=(_SPREAD, len(grid))).tolist()
    channels = math.prod(file.shape) // math.prod(grid)
    sides = _sides(grid, min(_PATCH_PIXELS, _MOST_VALUES // (4 * _SPREAD * channels) + 1))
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
