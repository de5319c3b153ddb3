"""numpy's .npz archives of named arrays."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.decoded import Decoded, Edit, Header
from lsm_seg.data.windows import Shape
from lsm_seg.formats.npy import npy_header

SUFFIXES = (".npz",)


def look(path: Path, key: str | None = None) -> Header:
    shapes = _shapes(path)
    return Header(shapes[choose_array(shapes, key)])


def read(path: Path, key: str | None = None) -> Decoded:
    with np.load(path, allow_pickle=False) as archive:
        return Decoded.of(archive[choose_array(_shapes(path), key)])


def rewrite(path: Path, target: Path, edit: Edit, key: str | None, header: Header) -> None:
    name = choose_array(_shapes(path), key)
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(target, "w") as new:
        for entry in old.infolist():
            content = io.BytesIO(old.read(entry))
            if entry.filename.removesuffix(".npy") == name:
                values = np.load(content, allow_pickle=False)
                np.save(content := io.BytesIO(), edit(values))
            new.writestr(entry, content.getvalue())


def write_npz(file: BinaryIO, arrays: Mapping[str, np.ndarray]) -> None:
    """Compressed quickly, which numpy's own writer cannot."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, values)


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
