"""Text and JSON as files that appear whole or not at all."""

import json
from pathlib import Path
from typing import Any

from lsm_seg._base.atomic import atomic_write


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def json_bytes(content: Any) -> bytes:
    return json.dumps(content, indent=2).encode() + b"\n"
