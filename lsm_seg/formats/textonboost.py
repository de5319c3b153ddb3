"""The files in which Krähenbühl and Koltun published TextonBoost scores. Both are big-endian."""

from pathlib import Path

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.decoded import Decoded, Header

SUFFIXES = (".c_unary", ".unary")


def look(path: Path, key: str | None = None) -> Header:
    """(H, W, L), checked against the file's length."""
    width, height, depth, key_count = np.fromfile(path, ">u4", 4).tolist()
    pixels = width * height
    words = 5 + key_count * depth + pixels if _is_compressed(path) else 3 + pixels * depth
    if path.stat().st_size != 4 * words or not pixels * depth:
        raise InputError(f"is cut short or damaged: it has {path.stat().st_size} bytes, not {4 * words}")
    return Header((height, width, depth))


def read(path: Path, key: str | None = None) -> Decoded:
    height, width, depth = look(path).shape
    words = np.fromfile(path, ">u4")
    if not _is_compressed(path):
        return Decoded.of(words[3:].view(">f4").reshape(height, width, depth))
    # A step, a table of distinct score vectors in steps, and each pixel's row of that table.
    step, keys, rows = np.split(words[4:], [1, len(words) - 4 - height * width])
    table = keys.view(">i4").astype(np.float32).reshape(-1, depth) * step.view(">f4")
    return Decoded.of(table[rows].reshape(height, width, depth))


def _is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".c_unary"
