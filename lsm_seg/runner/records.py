"""What tells lsm-seg's own files from a user's: the record that lists them, with sizes and checksums."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from lsm_seg._base.cache import checksum
from lsm_seg._base.errors import InputError
from lsm_seg.formats.registry import SCORE_SUFFIXES, decode

RECORD_FORMAT = 1
Record = dict[str, Any]
_RECORD_START = b'{\n  "program": "lsm-seg"'


def is_record(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(_RECORD_START)) == _RECORD_START
    return False


def read_record(path: Path) -> Record | None:
    """Our record; empty if it is absent or cut short; None if the file is somebody else's."""
    try:
        content = path.read_bytes()
        record = json.loads(content)
    except FileNotFoundError:
        return None if path.is_symlink() else {}
    except OSError:
        return None
    except ValueError:
        return {} if _RECORD_START.startswith(content[: len(_RECORD_START)]) else None
    return record if isinstance(record, dict) and record.get("program") == "lsm-seg" else None


def is_as_recorded(path: Path, size: int, recorded_checksum: str | None) -> bool:
    return path.is_file() and path.stat().st_size == size and recorded_checksum in (None, checksum(path))


def is_damaged(path: Path) -> bool:
    """Whether a file is empty, or is a picture or an array that cannot be read."""
    if not path.is_file():
        return False
    try:
        if path.name.lower().endswith(SCORE_SUFFIXES):
            decode(path, "a result")
    except InputError:
        return True
    return not path.stat().st_size
