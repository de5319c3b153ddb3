"""One process at a time, without leaving a lock file behind."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

if sys.platform == "win32":

    @contextmanager
    def _held(path: Path) -> Iterator[BinaryIO]:
        while True:
            with suppress(FileExistsError):  # The system deletes it when its process ends in any way.
                lock = os.open(path.with_suffix(".lock"), os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
                break
            time.sleep(0.01)
        with os.fdopen(lock, "rb"), path.open("ab", buffering=0) as file:
            yield file

else:
    import fcntl

    @contextmanager
    def _held(path: Path) -> Iterator[BinaryIO]:
        while True:
            with path.open("ab", buffering=0) as file:
                with suppress(OSError):  # Some cluster file systems have no locks.
                    fcntl.flock(file, fcntl.LOCK_EX)
                if _is_at(file, path):  # Or else the one before us renamed or removed it.
                    yield file
                    return


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


@contextmanager
def locked(path: Path) -> Iterator[BinaryIO]:
    """The file at `path`, for appending, once nobody else holds it. If it is left empty, it is removed."""
    with _held(path) as file:
        try:
            yield file
        finally:
            if not file.closed and _is_at(file, path) and not path.stat().st_size:
                _close_where_needed(file)
                path.unlink()


def release_as(file: BinaryIO, target: Path) -> None:
    """Give a locked file another name, which ends the lock in the same step."""
    _close_where_needed(file)
    Path(file.name).replace(target)


def _close_where_needed(file: BinaryIO) -> None:
    if sys.platform == "win32":  # It neither renames nor removes an open file.
        file.close()
