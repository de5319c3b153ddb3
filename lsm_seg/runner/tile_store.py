"""The finished tiles of one image, kept beside its outputs until those are written."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lsm_seg._base.atomic import atomic_write, writing
from lsm_seg._base.cache import content_key
from lsm_seg._base.locks import locked
from lsm_seg.data.decoded import Window
from lsm_seg.data.windows import LazyArray, blocks, extent, overlap, within
from lsm_seg.engine.large.tiling import Tiling
from lsm_seg.formats import npy
from lsm_seg.runner.destination import Destination
from lsm_seg.runner.records import Record, checksum

TILES_FORMAT = 1


@contextmanager
def work_folder(job: Destination) -> Iterator[Path]:
    """A hidden folder that one run has at a time. If the block fails, only finished tiles stay in it."""
    folder = job.folder / f".lsm-seg-{content_key(job.record_name.casefold())[:16]}.tiles"
    with writing(folder), locked(folder.with_suffix(".tiles-lock")):
        folder.mkdir(exist_ok=True)
        try:
            yield folder
            shutil.rmtree(folder)
        finally:
            with suppress(OSError):
                for copy in filter(Path.is_file, folder.iterdir()):
                    copy.unlink()
                folder.rmdir()


@dataclass(frozen=True)
class TileStore:
    """A tile is a .npy file for each array, and then a JSON file of its facts, which vouches for them."""

    folder: Path
    tiling: Tiling

    @classmethod
    def within(cls, work: Path, tiling: Tiling, key: object) -> "TileStore":
        """Tiles that were made for another `key`, tiling or format are removed."""
        folder = work / f"v{TILES_FORMAT}-{content_key(key, vars(tiling))}"
        for other in work.iterdir():
            if other.is_dir() and other != folder:
                shutil.rmtree(other)
        return cls(folder, tiling)

    def put(self, core: Window, arrays: Mapping[str, np.ndarray], facts: Record) -> None:
        for name, array in arrays.items():
            with atomic_write(self._path(core, f"{name}.npy")) as file:
                np.save(file, np.ascontiguousarray(array), allow_pickle=False)
        checksums = {name: checksum(self._path(core, f"{name}.npy")) for name in arrays}
        with atomic_write(self._path(core, "json")) as file:
            file.write(json.dumps({"format": TILES_FORMAT, **facts, "arrays": checksums}).encode())

    def has(self, core: Window) -> bool:
        with suppress(OSError, ValueError):
            kept = self.facts(core)["arrays"]
            return all(checksum(self._path(core, f"{name}.npy")) == kept[name] for name in kept)
        return False

    def facts(self, core: Window) -> Record:
        return json.loads(self._path(core, "json").read_bytes())

    def array(self, core: Window, name: str) -> np.ndarray:
        return np.load(self._path(core, f"{name}.npy"), allow_pickle=False)

    def pieced(self, name: str) -> LazyArray:
        """All tiles' arrays of this name as one. A tile without "valid" is valid all over."""
        shape = self.tiling.shape
        paths = (self._path(core, f"{name}.npy") for core in self.tiling.cores())
        first = npy.look(next(filter(Path.exists, paths)))
        dtype = np.dtype(first.dtype)

        def read(window: Window) -> np.ndarray:
            part, (pixels, channels) = (
                np.ones(extent(window), dtype),
                (window[: len(shape)], window[len(shape) :]),
            )
            for core in blocks(shape, self.tiling.sides, pixels):
                if name != "valid" or self._path(core, f"{name}.npy").exists():
                    shared = overlap(core, pixels)
                    own = npy.read_window(self._path(core, f"{name}.npy"), within(shared, core) + channels)
                    part[within(shared, pixels)] = own.array
            return part

        return LazyArray(shape + first.shape[len(shape) :], dtype, read)

    def _path(self, core: Window, ending: str) -> Path:
        return self.folder / f"{'-'.join(str(part.start) for part in core)}.{ending}"
