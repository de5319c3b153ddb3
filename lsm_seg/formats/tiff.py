"""TIFF files, through tifffile: upright, and in grey or RGB, as a viewer shows them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lsm_seg._base.errors import InputError
from lsm_seg.data.decoded import Decoded, Header, Shape, Window, as_array
from lsm_seg.data.windows import completed
from lsm_seg.formats.geotiff import map_place
from lsm_seg.formats.orientation import upright, upright_header
from lsm_seg.formats.tiff_spacing import stated_spacing
from lsm_seg.formats.tiff_windows import series_window, stored_block

SUFFIXES = (".tif", ".tiff")
SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG = (6, 7, 33007, 34892)  # Compressions.
_ALPHAS = (1, 2)  # Extra samples.


def look(path: Path, key: str | None = None) -> Header:
    import tifffile

    with tifffile.TiffFile(path) as file:
        return _header(file)


def read(path: Path, key: str | None = None) -> Decoded:
    import tifffile

    with tifffile.TiffFile(path) as file:
        parts = [series.asarray() for series in _parts(file)]
        return _from_samples(np.stack(parts) if len(parts) > 1 else parts[0], file)


def block(path: Path) -> Shape | None:
    import tifffile

    with tifffile.TiffFile(path) as file:
        whole = len(_parts(file)) > 1 or _orientation(file.series[0].keyframe) != 1
        return None if whole else stored_block(file.series[0])


def read_window(path: Path, window: Window) -> Decoded:
    import tifffile

    with tifffile.TiffFile(path) as file:
        series = file.series[0]
        if _header(file).picture:  # Its samples make one colour together.
            window = tuple(
                dict(zip("YX", window, strict=False)).get(axis, slice(None)) for axis in series.axes
            )
        return _from_samples(series_window(file, series, completed(window, series.shape)), file)


def _from_samples(samples: np.ndarray, file: Any) -> Decoded:
    """The stored samples of a TiffFile, or a window of them, as they are shown. The header is the file's."""
    header, page = _header(file), file.series[0].keyframe
    array = upright(as_array(samples, "its content"), _orientation(page), _axes(file))
    model = _colour_model(file)
    if model == "MINISWHITE":
        array = ~array * np.uint8(255) if array.dtype == bool else _inverted(array, page)
    if not header.picture:
        return Decoded(array, header)
    if model == "PALETTE":
        colours = page.colormap.T >> 8 if page.colormap.max() > 255 else page.colormap.T
        palette = np.pad(colours.astype(np.uint8), ((0, max(0, 256 - len(colours))), (0, 0)))
    if array.ndim == 3:
        array = np.moveaxis(array, _axes(file).index("S"), -1)
    alpha = array[..., -1] if _has_alpha(page) else None
    array = array[..., : page.samplesperpixel - len(page.extrasamples)] if array.ndim == 3 else array
    if model == "PALETTE":
        return Decoded(
            np.atleast_3d(array)[..., 0].astype(np.min_scalar_type(len(palette) - 1)), header, palette, alpha
        )
    return Decoded(array if array.ndim == 2 else _as_rgb(array, model), header, alpha=alpha)


def _parts(file: Any) -> list[Any]:
    """The first series; or all, where each is a page like the first that was appended by itself."""
    first = file.series[0]
    if file.is_ome or len(first) > 1:
        return [first]
    return [
        series
        for series in file.series
        if (series.shape, series.dtype, series.keyframe.subfiletype)
        == (first.shape, first.dtype, first.keyframe.subfiletype)
    ]


def _axes(file: Any) -> str:
    return "I" * (len(_parts(file)) > 1) + str(file.series[0].axes)


def _header(file: Any) -> Header:
    """One page with a palette, inks, inverted greys or grey and alpha is a picture."""
    series, axes = file.series[0], _axes(file)
    page, model = series.keyframe, _colour_model(file)
    shape = (len(_parts(file)), *series.shape)[-len(axes) :]
    grey_and_alpha = page.samplesperpixel == 2 and _has_alpha(page) and series.dtype.kind == "u"
    special = model not in ("MINISBLACK", "RGB") or grey_and_alpha
    picture = special and axes in ("YX", "YXS", "SYX") and series.dtype.kind in "bu"
    no_data = page.tags.valueof("GDAL_NODATA")
    header = Header(
        shape,
        axes,
        lossy=page.compression in _JPEG,
        spacing=stated_spacing(file, axes),
        place=map_place(page),
        dtype=series.dtype,
        has_alpha="S" in axes and _has_alpha(page) and not picture,
        no_data=float(no_data.replace(",", ".")) if no_data else None,
    )
    if picture:
        size, flat = (shape[axes.index("Y")], shape[axes.index("X")]), axes == "YX" or model == "PALETTE"
        header = replace(
            header, shape=size if flat else (*size, 3), axes="YX" if flat else "YXS", picture=True
        )
    return upright_header(header, _orientation(page))


def _colour_model(file: Any) -> str:
    """Of the samples that tifffile gives."""
    page = file.series[0].keyframe
    model = getattr(page.photometric, "name", "MINISBLACK")
    if model == "YCBCR" and page.compression in _JPEG:
        return "RGB"
    # tifffile itself labels an array of booleans as inverted, and reads it back as it was.
    return "MINISBLACK" if model == "MINISWHITE" and file.is_shaped and page.bitspersample == 1 else model


def _orientation(page: Any) -> int:
    """A map is placed as it is stored."""
    return 1 if map_place(page) else int(page.tags.valueof("Orientation", 1))


def _has_alpha(page: Any) -> bool:
    return bool(page.extrasamples) and page.extrasamples[-1] in _ALPHAS


def _inverted(array: np.ndarray, page: Any) -> np.ndarray:
    if array.dtype.kind != "u":
        return -array if array.dtype.kind == "f" else ~array
    inverted = array.dtype.type((1 << page.bitspersample) - 1) - array
    if _has_alpha(page):
        axis = 0 if page.planarconfig == 2 else -1
        np.moveaxis(inverted, axis, 0)[-1] = np.moveaxis(array, axis, 0)[-1]
    return inverted


def _as_rgb(array: np.ndarray, model: str) -> np.ndarray:
    if array.shape[-1] == 1:
        return array.repeat(3, axis=-1)
    if model == "SEPARATED" and array.shape[-1] == 4:
        white = np.iinfo(array.dtype).max
        return np.rint((white - array[..., :3]) * ((white - array[..., 3:]) / white)).astype(array.dtype)
    mode = {"YCBCR": "YCbCr", "CIELAB": "LAB"}.get(model)
    if mode is None or array.dtype != np.uint8:
        raise InputError(f"its colour model, {model} in {array.dtype}, is not read; save it as RGB")
    return np.asarray(Image.frombytes(mode, array.shape[1::-1], array.tobytes()).convert("RGB"))
