"""The arrays of an image's finished tiles, kept beside its outputs until those are written."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lsm_seg._base.atomic import atomic_write
from lsm_seg._base.cache import checksum, content_key
from lsm_seg.data.decoded import Window
from lsm_seg.data.windows import LazyArray, blocks, common, extent, within
from lsm_seg.engine.split.tiling import Tiling
from lsm_seg.formats import npy

TILES_FORMAT = 2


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
            part, pixels, channels = (
                np.ones(extent(window), dtype),
                window[: len(shape)],
                window[len(shape) :],
            )
            for core in blocks(shape, self.tiling.sides, pixels):
                if name != "valid" or self.path(core, name).exists():
                    shared = common(core, pixels)
                    own = npy.read_window(self.path(core, name), within(shared, core) + channels)
                    part[within(shared, pixels)] = own.array
            return part

        return LazyArray(shape + first.shape[len(shape) :], dtype, read)

    def path(self, core: Window, name: str) -> Path:
        return self.folder / f"{'-'.join(str(part.start) for part in core)}.{name}.npy"
