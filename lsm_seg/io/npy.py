"""numpy's .npy files."""

from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.arrays.decoded import Decoded, Header, Shape, Window

SUFFIXES = (".npy",)


def look(path: Path, key: str | None = None) -> Header:
    with path.open("rb") as file:
        shape, _, dtype = npy_header(file)
    if dtype.hasobject:
        raise InputError("holds pickled objects, which are never loaded; save a plain array")
    return Header(shape)


def read(path: Path, key: str | None = None) -> Decoded:
    return Decoded.of(np.load(path, allow_pickle=False))


def read_window(path: Path, window: Window) -> Decoded:
    whole = np.load(path, mmap_mode="r", allow_pickle=False)
    return replace(Decoded.of(np.array(whole[window])), header=Header(whole.shape))


def npy_header(file: IO[bytes]) -> tuple[Shape, bool, np.dtype]:
    first_version = np.lib.format.read_magic(file) == (1, 0)
    read_header = (
        np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
    )
    return read_header(file)
