"""Arrays from tensors and from .npy, .npz, .mat and TIFF files, and their shapes from headers alone."""

import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.io.reading import reading
from lsm_seg.io.tiff import TIFF_SUFFIXES, read_tiff, tiff_layout

ARRAY_SUFFIXES = (".npy", ".npz", ".mat", *TIFF_SUFFIXES)
Shape = tuple[int, ...]


def as_array(values: Any, what: str) -> np.ndarray:
    """A real array in the machine's byte order, without a copy where it is one already."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:  # numpy has no bfloat16.
            values = values.float()
    array = np.asarray(values)
    if array.dtype.kind not in "buif":
        given = array.dtype.name if array.ndim else type(values).__name__
        given = "a structure" if array.dtype.names else given
        raise InputError(f"{what} must be an array of real numbers, not {given}")
    if array.size == 0:
        raise InputError(f"{what} must not be empty, but the shape is {array.shape}")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def read_array(path: Path, key: str | None = None) -> np.ndarray:
    """The array in a file. `key` chooses among several in a .npz or .mat file."""
    with _reading_array(path) as suffix:
        if suffix in TIFF_SUFFIXES:
            array = read_tiff(path)
        elif suffix == ".npy":
            array = np.load(path, allow_pickle=False)
        elif suffix == ".npz":
            with np.load(path, allow_pickle=False) as archive:
                array = archive[_choose(_shapes(path), key)]
        else:
            from scipy.io import loadmat

            name = _choose(_shapes(path), key)
            array = loadmat(path, variable_names=[name])[name]
        return as_array(array, "its content")


def array_shape(path: Path, key: str | None = None) -> Shape:
    with _reading_array(path) as suffix:
        if suffix in TIFF_SUFFIXES:
            return tiff_layout(path).shape
        if suffix == ".npy":
            with path.open("rb") as file:
                shape, _, dtype = _npy_header(file)
            if dtype.hasobject:
                raise InputError("holds pickled objects, which are never loaded; save a plain array")
            return shape
        shapes = _shapes(path)
        return shapes[_choose(shapes, key)]


@contextmanager
def _reading_array(path: Path) -> Iterator[str]:
    suffix = path.suffix.lower()
    with reading(path, f"a {suffix} file"):
        if suffix not in ARRAY_SUFFIXES:
            raise InputError(f"an array must be saved as one of {' '.join(ARRAY_SUFFIXES)}")
        yield suffix


def _npy_header(file: IO[bytes]) -> tuple[Shape, bool, np.dtype]:
    first_version = np.lib.format.read_magic(file) == (1, 0)
    read_header = (
        np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
    )
    return read_header(file)


def _shapes(path: Path) -> dict[str, Shape]:
    if path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path) as archive:
            return {
                name.removesuffix(".npy"): _npy_header(archive.open(name))[0] for name in archive.namelist()
            }
    from scipy.io import whosmat

    try:
        with path.open("rb") as file:
            return {name: shape for name, shape, _ in whosmat(file)}
    except NotImplementedError:
        raise InputError("is a MATLAB 7.3 file; save it with save(..., '-v7')") from None


def _choose(shapes: Mapping[str, Shape], key: str | None) -> str:
    """The array asked for, or the only one with rows and columns, beside class names and the like."""
    if key in shapes:
        return str(key)
    candidates = [name for name, shape in shapes.items() if sum(size > 1 for size in shape) > 1] or [*shapes]
    if key is None and len(candidates) == 1:
        return candidates[0]
    raise InputError(f"holds the arrays {', '.join(shapes) or '(none)'}; name the scores with --unary-key")
