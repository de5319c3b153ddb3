"""The record: what tells lsm-seg's own files from a user's, and where a result's inputs lie.

In memory its paths are absolute. On disk they start from its own folder, so that a project can move.
"""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from lsm_seg._base.cache import checksum, content_key
from lsm_seg._base.errors import InputError
from lsm_seg.formats.registry import SCORE_SUFFIXES, decode
from lsm_seg.formats.writing import json_bytes

RECORD_FORMAT = 2
Record = dict[str, Any]
_RECORD_START = b'{\n  "program": "lsm-seg"'
_PATHS = ("image", "beside", "root", "unary", "unary_root", "superpixels", "network", "backbone")
_PARTS = ("settings", "layers", "inputs")  # These hold paths too.


def is_record(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(_RECORD_START)) == _RECORD_START
    return False


def read_record(path: Path) -> Record | None:
    """Our record; empty if it is absent, cut short or zeroed; None if the file is somebody else's."""
    try:
        content = path.read_bytes()
        record = json.loads(content)
    except FileNotFoundError:
        return None if path.is_symlink() else {}
    except OSError:
        return None
    except ValueError:
        return {} if _RECORD_START.startswith(content[: len(_RECORD_START)].rstrip(b"\0")) else None
    if not isinstance(record, dict) or record.get("program") != "lsm-seg":
        return None
    found = _with_paths(record, partial(_absolute, path.parent))
    if isinstance(image := found.get("image"), str) and not os.path.lexists(image):
        return _followed(found, record["image"], path.parent)
    return found


def record_bytes(record: Record, folder: Path) -> bytes:
    return json_bytes(_with_paths(record, partial(_relative, folder)))


def _with_paths(value: Any, convert: Callable[[str], str], key: str = "") -> Any:
    if isinstance(value, list):
        return [_with_paths(each, convert, key) for each in value]
    if isinstance(value, dict):
        own = (name for name in (*_PATHS, *_PARTS) if name in value)
        return value | {name: _with_paths(value[name], convert, name) for name in own}
    return convert(value) if isinstance(value, str) and key in _PATHS else value


def _relative(folder: Path, text: str) -> str:
    """It starts with ./ or ../, unlike a model's name; or with ~/, where it would spell out a user's name."""
    path, home = Path(text), Path(os.path.expanduser("~"))  # noqa: PTH111
    if not path.is_absolute():
        return path.as_posix() if text.startswith("./") else text
    if home.name and path.is_relative_to(home) and not folder.absolute().is_relative_to(home):
        return f"~/{path.relative_to(home).as_posix()}"
    with suppress(ValueError):  # On another drive.
        text = Path(os.path.relpath(path, folder)).as_posix()
        return text if text.startswith("../") else f"./{text}"
    return text


def _absolute(folder: Path, text: str) -> str:
    if not text.startswith(("./", "../", "~/")):
        return text
    return os.path.abspath(folder / os.path.expanduser(text))  # noqa: PTH100, PTH111


def _followed(record: Record, stored: str, folder: Path) -> Record:
    """If the results were moved apart from their inputs, the end of the image's path may still lead to it."""
    parts = [part for part in PurePosixPath(stored.replace("\\", "/")).parts if part not in ("..", "/", "~")]
    for start in range(max(len(parts) - 1, 1)):
        for base in dict.fromkeys([Path.cwd(), *folder.absolute().parents]):
            with suppress(OSError, ValueError, IndexError):
                image = base.joinpath(*parts[start:])
                if image.is_file() and content_key(image) == record.get("digest"):
                    then = Path(record["image"]).parents[len(parts) - start - 1]
                    return moved(record, [(then, base)])
    return record


def moved(record: Record, moves: Sequence[tuple[Path, Path]]) -> Record:
    """With each path that lay in the first folder of a pair now in the second."""

    def followed(text: str) -> str:
        path = Path(text)
        places = (now / path.relative_to(then) for then, now in moves if path.is_relative_to(then))
        return str(next(places, text))

    return _with_paths(record, followed)


def is_as_recorded(path: Path, record: Record, ending: str) -> bool:
    is_whole = path.is_file() and path.stat().st_size == record["files"][ending]
    return is_whole and record.get("checksums", {}).get(ending) in (None, checksum(path))


def is_damaged(path: Path) -> bool:
    """Whether a file is empty or zeroed, or is a picture or an array that cannot be read."""
    if not path.is_file():
        return False
    try:
        if path.name.lower().endswith(SCORE_SUFFIXES):
            decode(path, "a result", "version" if path.suffix == ".npz" else None)
    except InputError:
        return True
    with path.open("rb") as file:
        return not any(file.read(1024))
