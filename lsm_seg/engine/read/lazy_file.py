"""A file whose array is read a window at a time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.atomic import atomic_write
from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import byte_size
from lsm_seg.data.decoded import Decoded, Header, Shape, Window
from lsm_seg.data.windows import BAND_BYTES, LazyArray, extent
from lsm_seg.formats.npy import write_npy
from lsm_seg.formats.registry import decode, least_block, look

PARTS = ("array", "alpha", "masked")  # The fields of a Decoded that have a value for each pixel.
_LARGEST_BLOCK_SIDE = 1024  # Strips and pages that are longer would be decoded anew for every tile.
_DECODING_COPIES = 3.5  # Pillow holds a picture three times over as it hands it to numpy.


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
