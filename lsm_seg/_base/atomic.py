"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from lsm_seg._base.errors import InputError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report what the system refuses in this block as a failure to write `path`."""
    try:
        yield
    except OSError as error:
        # numpy reports a short write without the system's reason.
        reason = error.strerror or f"the disk may be full ({error})"
        raise InputError(f"cannot write {path}: {reason}") from error


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` if the block ends well. Missing folders are made."""
    short = os.fsencode(path.name)[:200].decode(errors="ignore")
    partial = path.with_name(f".{short}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("xb") as file:
                yield file
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()
