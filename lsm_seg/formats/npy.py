"""numpy's .npy files."""

from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.decoded import Decoded, Edit, Header
from lsm_seg.data.windows import Large, Shape, Window, bands, completed, extent

SUFFIXES = (".npy",)


def look(path: Path, key: str | None = None) -> Header:
    with path.open("rb") as file:
        shape, _, dtype = npy_header(file)
    if dtype.hasobject:
        raise InputError("holds pickled objects, which are never loaded; save a plain array")
    return Header(shape, dtype=dtype)


def read(path: Path, key: str | None = None) -> Decoded:
    return Decoded.of(np.load(path, allow_pickle=False))


def rewrite(path: Path, target: Path, edit: Edit, key: str | None, header: Header) -> None:
    with target.open("wb") as file:
        np.save(file, edit(np.load(path, allow_pickle=False)))


def block(path: Path) -> Shape:
    return (1,)


def read_window(path: Path, window: Window) -> Decoded:
    header = look(path)
    with path.open("rb") as file:
        shape, transposed, dtype = npy_header(file)
        order = -1 if transposed else 1
        part = raw_window(file, file.tell(), shape[::order], dtype, completed(window, shape)[::order])
    return replace(Decoded.of(part.T if transposed else part), header=header)


def raw_window(file: Any, offset: int, shape: Shape, dtype: np.dtype, window: Window) -> np.ndarray:
    """A window of an array that is stored in row order. Mapping the file would make its pages resident."""
    part = np.empty(extent(window), dtype)
    cut = max((axis for axis, size in enumerate(shape) if part.shape[axis] < size), default=0)
    starts = [
        np.arange(own.start, own.stop if axis < cut else own.start + 1) for axis, own in enumerate(window)
    ]
    places = offset + dtype.itemsize * np.ravel_multi_index(np.ix_(*starts), shape).ravel()
    for place, run in zip(places.tolist(), part.reshape(len(places), -1).view(np.uint8), strict=True):
        file.seek(place)
        if file.readinto(run) < len(run):
            raise InputError("is cut short")
    return part


def write_npy(file: IO[bytes], values: Large) -> None:
    """A band at a time."""
    header = {"descr": values.dtype.str, "fortran_order": False, "shape": values.shape}
    np.lib.format.write_array_header_1_0(file, header)
    for band in bands(values.shape, values.dtype.itemsize):
        file.write(np.ascontiguousarray(values[band]).data)


def npy_header(file: IO[bytes]) -> tuple[Shape, bool, np.dtype]:
    first_version = np.lib.format.read_magic(file) == (1, 0)
    read_header = (
        np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
    )
    return read_header(file)
