"""NIfTI scans, through nibabel and in its order of axes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from isal import igzip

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

    def header(self, channels: Sequence[int], dtype: np.dtype | None = None) -> Header:
        """Of a scan that lies here, with one axis of `channels` or none."""
        rank = len(self.shape)
        steps = tuple(float(f"{step * self.unit:.7g}") for step in self.reference.get_zooms()[:rank])
        spacing = steps if all(0 < step < np.inf for step in steps) else None
        axes = "ZYX"[-rank:] + "C" * len(channels)
        return Header((*self.shape, *channels), axes, spacing=spacing, place=self, dtype=dtype)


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
    content = bytearray(igzip.decompress(path.read_bytes()) if packed else path.read_bytes())
    edit_in_place(edit, np.ndarray(header.shape, stored.dtype, content, stored.offset, order="F"))
    target.write_bytes(igzip.compress(content, mtime=0) if packed else content)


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
    with igzip.IGzipFile("", "wb", 1, file, mtime=0) as stream:
        header.write_to(stream)
        # The first axis runs fastest. nibabel's own writer needs the whole array.
        for band in bands(values.shape[::-1], values.dtype.itemsize):
            stream.write(values[band[::-1]].tobytes(order="F"))


def _opened(path: Path) -> Any:
    import nibabel

    return nibabel.load(path, mmap=False)


def _header(scan: Any) -> Header:
    shape, stored, fields = scan.shape[:3], scan.dataobj, scan.header
    channels = [size for size in (*scan.shape[3:], len(stored.dtype.names or "1")) if size > 1]
    if len(channels) > 1:
        raise InputError(f"is {dimensions(scan.shape)}, but a scan has one axis at most beyond its three")
    columns, stated = [*range(len(shape)), 3], (fields["sform_code"], fields["qform_code"])
    affine = scan.affine[:3, columns] if any(stated) else None
    qform = scan.get_qform()[:3, columns] if all(stated) else None
    unit = _MILLIMETRES.get(int(fields["xyzt_units"]) % 8, 1)
    place = ScanPlace(shape, affine, fields, unit=unit, other_affine=qform, notes=list(fields.extensions))
    number = stored.dtype.newbyteorder("=") if (stored.slope, stored.inter) == (1, 0) else np.float32
    return place.header(channels, np.dtype(np.uint8 if stored.dtype.names else number))
