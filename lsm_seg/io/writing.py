"""Text, JSON and arrays as files that appear whole or not at all."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.atomic import atomic_write


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def json_bytes(content: Any) -> bytes:
    return json.dumps(content, indent=2).encode() + b"\n"


def write_json(path: Path, content: Any) -> None:
    with atomic_write(path) as file:
        file.write(json_bytes(content))


def write_array(path: Path, array: np.ndarray) -> None:
    with atomic_write(path) as file:
        np.save(file, array, allow_pickle=False)
