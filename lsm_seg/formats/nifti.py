"""NIfTI scans, through nibabel and in its order of axes."""

import gzip
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lsm_seg._base.errors import InputError, dimensions
from lsm_seg.data.decoded import Decoded, Edit, Georeference, Header, as_array, edit_in_place, rescaled
from lsm_seg.data.windows import Large, Shape, Window, bands, completed

SUFFIXES = (".nii", ".nii.gz")
_MILLIMETRES = {1: 1e3, 3: 1e-3}  # In a metre and a micron, by their codes.
_GEOMETRY = (
    *("dim_info", "pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


class ScanPlace(Georeference):
    """Its `reference` is a NIfTI header."""


def look(path: Path, key: str | None = None) -> Header:
    return _header(_opened(path))


def read(path: Path, key: str | None = None) -> Decoded:
    return read_window(path, ())


def block(path: Path) -> Shape | None:
    return None if path.suffix.lower() == ".gz" else (1,)


def read_window(path: Path, window: Window) -> Decoded:
    scan = _opened(path)
    header, stored = _header(scan), scan.dataobj
    colours = stored.dtype.names
    window = completed(window, header.shape)
    if colours:
        voxels = stored.reshape(header.shape[:-1])[window[:-1]]
        return Decoded(np.stack([voxels[name] for name in colours], axis=-1)[..., window[-1]], header)
    unscaled = type(stored)(stored.file_like, (header.shape, stored.dtype, stored.offset), mmap=False)
    voxels = as_array(unscaled[window], "its content")
    if (stored.slope, stored.inter) != (1, 0):
        voxels = rescaled(voxels, stored.slope, stored.inter)
    return Decoded(np.ascontiguousarray(voxels, header.dtype), header)


def rewrite(path: Path, target: Path, edit: Edit, key: str | None, header: Header) -> None:
    stored, packed = _opened(path).dataobj, path.suffix.lower() == ".gz"
    content = bytearray(gzip.decompress(path.read_bytes()) if packed else path.read_bytes())
    edit_in_place(edit, np.ndarray(header.shape, stored.dtype, content, stored.offset, order="F"))
    target.write_bytes(gzip.compress(content, 6, mtime=0) if packed else content)


def write_scan(file: BinaryIO, values: Large, place: Georeference, extensions: Sequence[Any] = ()) -> None:
    """A compressed NIfTI file of `values`, with both of the transforms of the scan at `place`."""
    header = type(place.reference)()
    header.extensions.extend(extensions)
    rank = len(place.shape)  # Channels follow the third axis, even of a flat scan.
    header.set_data_shape(
        values.shape[:rank] + (1,) * (3 - rank) * (values.ndim > rank) + values.shape[rank:]
    )
    header.set_data_dtype(values.dtype)
    for field in _GEOMETRY:
        header[field] = place.reference[field]
    header.set_slope_inter(1, 0)
    header.set_intent("none" if values.dtype.kind == "f" else "label")
    with gzip.GzipFile("", "wb", 1, file, mtime=0) as stream:
        header.write_to(stream)
        # The first axis runs fastest. nibabel's own writer needs the whole array.
        for band in bands(values.shape[::-1], values.dtype.itemsize):
            stream.write(values[band[::-1]].tobytes(order="F"))


def _opened(path: Path) -> Any:
    import nibabel

    return nibabel.load(path, mmap=False)


def _number_type(stored: Any) -> np.dtype:
    if stored.dtype.names:
        return np.dtype(np.uint8)
    plain = (stored.slope, stored.inter) == (1, 0)
    return stored.dtype.newbyteorder("=") if plain else np.dtype(np.float32)


def _header(scan: Any) -> Header:
    shape, axes = scan.shape[:3], "ZYX"[-min(len(scan.shape), 3) :]
    colours = scan.dataobj.dtype.names
    channels = [size for size in (*scan.shape[3:], len(colours or "1")) if size > 1]
    if len(channels) > 1:
        raise InputError(f"is {dimensions(scan.shape)}, but a scan has one axis at most beyond its three")
    placed = scan.header["sform_code"] or scan.header["qform_code"]
    columns = [*range(len(shape)), 3]
    affine = scan.affine[:3, columns] if placed else None
    qform = scan.get_qform()[:3, columns] if scan.header["sform_code"] and scan.header["qform_code"] else None
    unit = _MILLIMETRES.get(int(scan.header["xyzt_units"]) % 8, 1)
    steps = tuple(float(f"{step * unit:.7g}") for step in scan.header.get_zooms()[: len(shape)])
    return Header(
        (*shape, *channels),
        axes + "C" * len(channels),
        spacing=steps if all(0 < step < np.inf for step in steps) else None,
        place=ScanPlace(
            shape, affine, scan.header, unit=unit, other_affine=qform, notes=list(scan.header.extensions)
        ),
        dtype=_number_type(scan.dataobj),
    )
