"""Files that appear whole or not at all."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from lsm_seg._base.errors import InputError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` if the block ends well. Missing folders are made."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        # numpy reports a short write without the system's reason.
        reason = error.strerror or f"the disk may be full ({error})"
        raise InputError(f"cannot write {path}: {reason}") from error
    finally:
        with suppress(OSError):
            partial.unlink()
