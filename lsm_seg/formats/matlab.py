"""MATLAB's .mat files, up to version 7."""

from pathlib import Path

from lsm_seg._base.errors import InputError
from lsm_seg.data.decoded import Decoded, Edit, Header
from lsm_seg.data.windows import Shape
from lsm_seg.formats.npz import choose_array

SUFFIXES = (".mat",)


def look(path: Path, key: str | None = None) -> Header:
    shapes = _shapes(path)
    return Header(shapes[choose_array(shapes, key)])


def read(path: Path, key: str | None = None) -> Decoded:
    from scipy.io import loadmat

    name = choose_array(_shapes(path), key)
    return Decoded.of(loadmat(path, variable_names=[name])[name])


def rewrite(path: Path, target: Path, edit: Edit, key: str | None, header: Header) -> None:
    from scipy.io import loadmat, savemat

    name, stored = choose_array(shapes := _shapes(path), key), loadmat(path, mat_dtype=True)
    arrays = {each: stored[each] for each in shapes} | {name: edit(stored[name])}
    savemat(target, arrays, appendmat=False, do_compression=True)


def _shapes(path: Path) -> dict[str, Shape]:
    from scipy.io import whosmat

    try:
        with path.open("rb") as file:
            return {name: shape for name, shape, _ in whosmat(file)}
    except NotImplementedError:
        raise InputError("is a MATLAB 7.3 file; save it with save(..., '-v7')") from None
