"""The stage cache: arrays on disk, named by the content and settings that made them."""

import hashlib
import json
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from lsm_seg._base.atomic import PARTIAL_SUFFIX, atomic_write
from lsm_seg._base.errors import InputError

CACHE_FORMAT = 1
# Part of the key of all stored work. It changes only when the same settings come to give another result.
RESULTS_VERSION = "0.3.4"
_SUFFIX = ".lsm-stage"  # Our own, so that clearing never touches a user's file.
_FEW_ENTRIES = 100
# For each folder and limit, the bytes that this process may still add before it counts the entries again.
_room: dict["StageCache", int] = {}


def content_key(*parts: Any) -> str:
    """A digest of arrays, files (as Path) and JSON values, nested in any way."""

    def stand_in(part: Any) -> Any:
        if isinstance(part, np.ndarray):
            return [part.dtype.str, part.shape, hashlib.sha256(np.ascontiguousarray(part).data).hexdigest()]
        if isinstance(part, Path):
            digest = hashlib.sha256()
            with part.open("rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
            return digest.hexdigest()
        return part.item()  # A numpy scalar.

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=stand_in).encode()).hexdigest()[:32]


def checksum(path: Path) -> str:
    """A file's CRC-32."""
    total = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            total = zlib.crc32(block, total)
    return f"{total:08x}"


@dataclass(frozen=True)
class StageCache:
    """Keeps at most `limit` bytes in `folder`, dropping what was used longest ago. None keeps nothing.

    Any number of processes may share a folder. An entry is a .npy file followed by its CRC-32.
    """

    folder: Path | None
    limit: int = 8 * 10**9

    @classmethod
    def at(cls, folder: Path | None = None) -> "StageCache":
        """The cache in `folder` or the usual place, with the limit that $LSM_SEG_CACHE_GB sets."""
        folder = folder or Path(os.environ.get("LSM_SEG_CACHE") or user_cache_path("lsm-seg") / "stages")
        gigabytes = os.environ.get("LSM_SEG_CACHE_GB")
        try:
            return cls(folder.absolute(), int(float(gigabytes) * 1e9) if gigabytes else cls.limit)
        except (ValueError, OverflowError):
            raise InputError(f"LSM_SEG_CACHE_GB must be a number, not {gigabytes!r}") from None

    def fetch(self, stage: str, key: Any, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """The array kept under `key`, or else `compute()`, which is kept."""
        array = self.get(stage, key)
        if array is None:
            self.put(stage, key, array := compute())
        return array

    def get(self, stage: str, key: Any) -> np.ndarray | None:
        """The array kept under `key` (anything that content_key takes); None if it is absent or damaged."""
        if self.folder is not None:
            path = _entry(self.folder, stage, key)
            with suppress(Exception):
                return _load(path)
        return None

    def put(self, stage: str, key: Any, array: np.ndarray) -> None:
        if self.folder is None or array.nbytes > self.limit:
            return
        array = np.ascontiguousarray(array)
        with suppress(InputError):  # A full or read-only cache costs only time.
            with atomic_write(_entry(self.folder, stage, key)) as file:
                np.save(file, array, allow_pickle=False)
                file.write(_checksum(array))
                size = file.tell()
            _room[self] = _room.get(self, 0) - size
            if _room[self] < 0:
                _room[self] = self._shrink()

    def usage(self) -> dict[str, list[int]]:
        """The size in bytes of each entry, by stage."""
        sizes: dict[str, list[int]] = {}
        for path, status in self._entries():
            sizes.setdefault(path.name.lstrip(".").partition("-")[0], []).append(status.st_size)
        return sizes

    def clear(self) -> None:
        for path, _ in self._entries():
            path.unlink(missing_ok=True)

    def _entries(self) -> list[tuple[Path, os.stat_result]]:
        """Oldest first, with whatever a killed writer left."""
        entries = []
        for path in self.folder.glob(f"*{_SUFFIX}*") if self.folder else ():
            if path.suffix in (_SUFFIX, PARTIAL_SUFFIX):
                with suppress(FileNotFoundError):  # Another process was quicker.
                    entries.append((path, path.stat()))
        return sorted(entries, key=lambda entry: entry[1].st_mtime_ns)

    def _shrink(self) -> int:
        """Drop entries if over the limit, and return the room until the next count.

        Counting reads the whole folder, so a large cache makes room for many entries at once.
        """
        entries = self._entries()
        total = sum(status.st_size for _, status in entries)
        stride = self.limit // 16 if len(entries) > _FEW_ENTRIES else 0
        wanted = total if total <= self.limit else self.limit - stride
        for path, status in entries:
            if total <= wanted:
                break
            total -= status.st_size
            with suppress(OSError):
                path.unlink()
        return min(self.limit - total, stride)


NO_CACHE = StageCache(None)


def _entry(folder: Path, stage: str, key: Any) -> Path:
    return folder / f"{stage}-{content_key(CACHE_FORMAT, RESULTS_VERSION, key)}{_SUFFIX}"


def _load(path: Path) -> np.ndarray | None:
    with path.open("rb") as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
        intact = file.read() == _checksum(array)
    with suppress(OSError):
        os.utime(path)
    return array if intact else None


def _checksum(array: np.ndarray) -> bytes:
    header = f"{array.dtype.str}{array.shape}".encode()
    return zlib.crc32(array.data, zlib.crc32(header)).to_bytes(4, "big")
