"""One call for every format.

A format is a module with `SUFFIXES`, `look(path, key) -> Header` and `read(path, key) -> Decoded`. One that
can read a part of a file also has `read_window(path, window)`, and `block(path)` for `least_block`. `key`
chooses among the arrays of a file. One that can be written again as it came has `rewrite`.
"""

from dataclasses import replace
from pathlib import Path
from types import ModuleType

from lsm_seg._base.errors import InputError, reading
from lsm_seg.data.decoded import Decoded, Edit, Header
from lsm_seg.data.windows import Shape, Window
from lsm_seg.formats import geotiff, matlab, nifti, npy, npz, nrrd, pictures, textonboost, tiff

_FORMATS = {
    suffix: module
    for module in (npy, npz, matlab, tiff, nifti, nrrd, textonboost, pictures)
    for suffix in module.SUFFIXES
}
Source = Path | Decoded  # An array is a source like any file.
SCORE_SUFFIXES = tuple(_FORMATS)
SCAN_SUFFIXES = (*nifti.SUFFIXES, *nrrd.SUFFIXES)
ARRAY_SUFFIXES = (*npy.SUFFIXES, *npz.SUFFIXES, *matlab.SUFFIXES, *tiff.SUFFIXES, *SCAN_SUFFIXES)
IMAGE_SUFFIXES = (*pictures.SUFFIXES, *tiff.SUFFIXES, *npy.SUFFIXES, *SCAN_SUFFIXES)


def suffix(path: Source) -> str:
    """In lower case. Unlike `Path.suffix`, it is all of ".nii.gz"."""
    return "" if isinstance(path, Decoded) else path.name[len(stem(path)) :].lower()


def stem(path: Path) -> str:
    return Path(path.stem).stem if path.name.lower().endswith((".nii.gz", ".seg.nrrd")) else path.stem


def look(path: Source, what: str, key: str | None = None) -> Header:
    """What a file declares, without decoding it. `what` is like "an image", for errors."""
    if isinstance(path, Decoded):
        return path.header
    with reading(path, what):
        header = _format(path).look(path, key)
        return geotiff.map_header(path, header) if _is_map(path, header) else header


def least_block(path: Path, what: str) -> Shape | None:
    """The sides of the least part that can be decoded alone; None if only the whole file can."""
    with reading(path, what):
        module = _format(path)
        return module.block(path) if hasattr(module, "block") else None


def decode(path: Source, what: str, key: str | None = None, window: Window | None = None) -> Decoded:
    """The array in a file, or a `window` of its first axes. The header is always the whole array's."""
    if isinstance(path, Decoded):
        return path
    with reading(path, what):
        module = _format(path)
        if window and least_block(path, what):
            part = module.read_window(path, window)
        elif (part := module.read(path, key)) and window:
            alpha = None if part.alpha is None else part.alpha[window[:2]]
            part = replace(part, array=part.array[window], alpha=alpha)
        return geotiff.map_values(path, part, window or ()) if _is_map(path, part.header) else part


def rewrite(path: Path, target: Path, edit: Edit, key: str | None = None) -> None:
    """Write a copy of the file in which only its stored values have changed, by `edit`."""
    with reading(path, "a file to write again"):
        if not hasattr(module := _format(path), "rewrite"):
            raise InputError("its format cannot be written")
        module.rewrite(path, target, edit, key, look(path, "a mask", key))


def _is_map(path: Path, header: Header) -> bool:
    return header.is_map or (header.picture and bool(geotiff.sidecars(path)))


def _format(path: Path) -> ModuleType:
    module = _FORMATS.get(suffix(path), pictures)
    if module is not pictures:
        return module
    with path.open("rb") as file:  # Pillow tells its formats by their content too.
        return tiff if file.read(4) in tiff.SIGNATURES else pictures
