"""What tells lsm-seg's own files from a user's: the record that lists them, with sizes and checksums."""

import json
import re
import zlib
from pathlib import Path
from typing import Any

from lsm_seg._base.errors import InputError
from lsm_seg.formats.registry import SCORE_SUFFIXES, decode

RECORD_FORMAT = 1
Record = dict[str, Any]
_RECORD_START = b'{\n  "program": "lsm-seg"'

# Release 0.1.0 kept no record of these files. Each is known by how it, or one beside it, begins.
_RELEASED = {
    r"metrics\.json": ("", rb'\{\s+"version": 1,\s+"lsm_seg": '),
    r"tuning\.json": ("", rb'\{\s+"version": 1,\s+"lsm_seg": '),
    r"metrics\.csv": ("", rb"model,band,accuracy,class_accuracy,"),
    r"classes\.csv": ("", rb"model,band,class,accuracy,iou,"),
    r"images\.csv": ("", rb"model,image,band,accuracy,"),
    r"report\.html": ("", rb"(?s)\s*<!doctype html>.*<title>lsm-seg: "),
    r"tradeoff\.(json|png)": ("tradeoff.json", rb'\{\s+"version": 1,\s+"epsilons": '),
    r".*\.yaml": ("", rb"# (Tuned|Chosen) by lsm-seg "),
    r".*": ("", rb"(?s)PK.{28}lsm_seg_unary_model\.npy"),
}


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


def checksum(path: Path) -> str:
    total = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            total = zlib.crc32(block, total)
    return f"{total:08x}"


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


def is_released_output(path: Path) -> bool:
    witness, start = next(signs for name, signs in _RELEASED.items() if re.fullmatch(name, path.name))
    try:
        with path.with_name(witness or path.name).open("rb") as file:
            return re.match(start, file.read(1024)) is not None
    except OSError:
        return False
