"""How a large image is cut, and where its finished tiles wait until the outputs are written."""

import math
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lsm_seg._base.atomic import atomic_write
from lsm_seg._base.cache import checksum, content_key
from lsm_seg._base.errors import byte_size
from lsm_seg.data.windows import (
    LazyArray,
    Shape,
    Window,
    blocks,
    common,
    completed,
    corner_of,
    extent,
    within,
)
from lsm_seg.engine.memory import Extent, TooLargeError
from lsm_seg.formats import npy
from lsm_seg.superpixels.searches import Frame

_USUAL_PIXELS = 1 << 22  # Larger cores gain little, and a kill would lose more.
_CORE_REACHES = 8
# Tiles start on the cells of the evidence's grids, so that those lie as in the whole.
_UNITS, _LEAST_LENGTHS = {2: 32, 3: 8}, {2: 32, 3: 24}
TILES_FORMAT = 3


@dataclass(frozen=True)
class Tiling:
    """Cores that share no pixel, each solved with a margin of its neighbours."""

    shape: Shape
    sides: Shape
    margins: Shape

    def cores(self) -> Iterator[Window]:
        return blocks(self.shape, self.sides)

    def with_margin(self, core: Window) -> Window:
        grown = zip(core, self.margins, strict=True)
        return completed(
            tuple(slice(max(part.start - by, 0), part.stop + by) for part, by in grown), self.shape
        )

    @property
    def largest(self) -> Shape:
        """The shape of the largest tile, with its margins."""
        axes = zip(self.shape, self.sides, self.margins, strict=True)
        return tuple(min(size, side + margin * (1 + (2 * side < size))) for size, side, margin in axes)


def tiling_within(
    limit: float,
    extent: Extent,
    peak_bytes: Callable[[Extent], float],
    spacing: Sequence[float] | None = None,
    reach: float = 0,
) -> Tiling:
    """The largest useful tiles that fit in `limit` bytes. Small cores get less margin than `reach`."""
    shape = extent.shape
    steps = Frame.of(shape, spacing, None).spacing
    length = max(size * step for size, step in zip(shape, steps, strict=True))
    while length >= _LEAST_LENGTHS[len(shape)]:
        sides, margins, unit = [], [], _UNITS[len(shape)] if length >= 3 * _UNITS[len(shape)] else _UNITS[3]
        for size, step in zip(shape, steps, strict=True):
            count = math.ceil(size / max(length / step, unit))
            sides.append(min(size, unit * math.ceil(size / count / unit)))
            margins.append(
                unit * math.ceil(min(reach, length / (len(shape) + 1)) / step / unit) * (sides[-1] < size)
            )
        tiling = Tiling(shape, tuple(sides), tuple(margins))
        useful = math.prod(sides) <= _USUAL_PIXELS or length <= _CORE_REACHES * reach
        if useful and peak_bytes(extent._replace(shape=tiling.largest)) <= limit:
            return tiling
        length *= 0.95
    raise TooLargeError(f"not even a tile fits in the limit of {byte_size(limit)}; raise --max-memory")


@dataclass(frozen=True)
class TileStore:
    """A .npy file for each tile and array. Workers write them, and the ResultStore holds their checksums."""

    folder: Path
    tiling: Tiling

    @classmethod
    def within(cls, work: Path, tiling: Tiling, key: object) -> "TileStore":
        """Tiles that were made for another `key`, tiling or format are removed."""
        folder = work / f"v{TILES_FORMAT}-{content_key(key, vars(tiling))}"
        for other in work.glob("v*-*"):
            if other != folder:
                shutil.rmtree(other)
        return cls(folder, tiling)

    def put(self, core: Window, arrays: Mapping[str, np.ndarray]) -> dict[str, str]:
        """Returns each array's checksum."""
        for name, array in arrays.items():
            with atomic_write(self.path(core, name)) as file:
                np.save(file, np.ascontiguousarray(array), allow_pickle=False)
        return {name: checksum(self.path(core, name)) for name in arrays}

    def has(self, core: Window, checksums: Mapping[str, str]) -> bool:
        with suppress(OSError):
            return all(checksum(self.path(core, name)) == value for name, value in checksums.items())
        return False

    def mosaic(self, name: str) -> LazyArray | None:
        """All tiles' arrays of this name as one. A tile without "valid" is valid all over."""
        shape = self.tiling.shape
        paths = (self.path(core, name) for core in self.tiling.cores())
        if (first := next((npy.look(path) for path in paths if path.exists()), None)) is None:
            return None
        dtype = np.dtype(first.dtype)

        def read(window: Window) -> np.ndarray:
            part = np.ones(extent(window), dtype)
            pixels = window[: len(shape)]
            channels = window[len(shape) :]
            for core in blocks(shape, self.tiling.sides, pixels):
                if name != "valid" or self.path(core, name).exists():
                    shared = common(core, pixels)
                    own = npy.read_window(self.path(core, name), within(shared, core) + channels)
                    part[within(shared, pixels)] = own.array
            return part

        return LazyArray(shape + first.shape[len(shape) :], dtype, read)

    def path(self, core: Window, name: str) -> Path:
        return self.folder / f"{'-'.join(map(str, corner_of(core)))}.{name}.npy"
