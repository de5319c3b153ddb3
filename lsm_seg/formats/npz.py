"""numpy's .npz archives of named arrays."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.decoded import Decoded, Header
from lsm_seg.data.windows import Shape
from lsm_seg.formats.npy import npy_header

SUFFIXES = (".npz",)


def look(path: Path, key: str | None = None) -> Header:
    shapes = _shapes(path)
    return Header(shapes[choose_array(shapes, key)])


def read(path: Path, key: str | None = None) -> Decoded:
    with np.load(path, allow_pickle=False) as archive:
        return Decoded.of(archive[choose_array(_shapes(path), key)])


def has_nnunet_name(path: Path, key: str | None) -> bool:
    return path.suffix.lower() in SUFFIXES and choose_array(_shapes(path), key) in (
        "probabilities",
        "softmax",
    )


def _shapes(path: Path) -> dict[str, Shape]:
    with zipfile.ZipFile(path) as archive:
        return {name.removesuffix(".npy"): npy_header(archive.open(name))[0] for name in archive.namelist()}


def choose_array(shapes: Mapping[str, Shape], key: str | None) -> str:
    """The array asked for, or the only one with rows and columns, beside class names and the like."""
    if key in shapes:
        return str(key)
    candidates = [name for name, shape in shapes.items() if sum(size > 1 for size in shape) > 1] or [*shapes]
    if key is None and len(candidates) == 1:
        return candidates[0]
    raise InputError(f"holds the arrays {', '.join(shapes) or '(none)'}; name the scores with --unary-key")
