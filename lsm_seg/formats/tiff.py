"""TIFF files, through tifffile: upright, and in grey or RGB, as a viewer shows them.

Maps and microscopes' files keep their stored values, which their look-up tables only display.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from lsm_seg._base.errors import InputError
from lsm_seg.data.decoded import FRAMES_APART, Decoded, Edit, Header, as_array, edit_in_place, rescaled
from lsm_seg.data.interpret.orientation import upright, upright_header
from lsm_seg.data.windows import Shape, Window, completed
from lsm_seg.formats import geotiff
from lsm_seg.formats.geotiff import METADATA_TAG, NO_DATA_TAG, PLACE_TAGS, sidecars
from lsm_seg.formats.tiff_windows import series_window, stored_block

SUFFIXES = (".tif", ".tiff")
SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG = (6, 7, 33007, 34892)  # Compressions.
_DEFLATE = (8, 32946)
_LOSSLESS = (1, 5, *_DEFLATE, 32773, 50000)
_WRITTEN_TAGS = (270, 282, 283, 296, 305, 320, 347)  # tifffile writes these from its arguments.
_FLAT = ("YX", "YXS", "SYX")  # The axes of one page.
_ALPHAS = (1, 2)  # Extra samples.
_MICRONS = {"pm": 1e-6, "Å": 1e-4, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}


def look(path: Path, key: str | None = None) -> Header:
    with _opened(path) as tiff:
        page = tiff.page
        ends = list(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)))
        if len(ends) < math.prod(page.chunked) or (len(ends) > 1 and max(ends) > tiff.file.filehandle.size):
            raise InputError("is damaged or cut short: some of its tiles or strips are missing")
        return tiff.header


def read(path: Path, key: str | None = None) -> Decoded:
    with _opened(path) as tiff:
        return tiff.shown(tiff.samples())


def block(path: Path) -> Shape | None:
    with _opened(path) as tiff:
        return None if len(tiff.parts) > 1 or tiff.orientation != 1 else stored_block(tiff.series)


def read_window(path: Path, window: Window) -> Decoded:
    with _opened(path) as tiff:
        if tiff.header.picture:  # Its samples make one colour together.
            window = tuple(dict(zip("YX", window, strict=False)).get(axis, slice(None)) for axis in tiff.axes)
        return tiff.shown(tiff.samples(window))


def rewrite(path: Path, target: Path, edit: Edit, key: str | None, header: Header) -> None:
    import tifffile

    with _opened(path) as tiff:
        if tiff.is_map and tiff.axes in _FLAT:
            return geotiff.rewrite(path, target, edit, planar=header.axes == "SYX")
        samples, page, axes = tiff.samples(), tiff.page, tiff.axes
        shown = upright(samples, tiff.orientation, axes)
        edit_in_place(
            edit, np.moveaxis(shown, axes.index("S"), -1) if header.picture and "S" in axes else shown
        )
        own = (*tifffile.TIFF.TAG_FILTERED, *_WRITTEN_TAGS)
        tifffile.imwrite(
            target,
            samples,
            bigtiff=tiff.file.is_bigtiff,
            byteorder=tiff.file.byteorder,
            photometric="rgb" if tiff.colour_model == "RGB" else page.photometric,
            planarconfig=page.planarconfig if "S" in axes else None,
            extrasamples=page.extrasamples or None,
            colormap=page.colormap,
            tile=page.tile,
            compression=page.compression if page.compression in _LOSSLESS else "zlib",
            description=page.description.encode() or None,
            resolution=page.resolution,
            resolutionunit=page.resolutionunit,
            software=page.software or False,
            metadata=None,
            extratags=[tag.astuple() for tag in page.tags if tag.code not in own],
        )


@contextmanager
def _opened(path: Path) -> Iterator["_Tiff"]:
    import tifffile

    with tifffile.TiffFile(path) as file:
        yield _Tiff(file, path)


class _Tiff:
    """The one image of an open file, and what the file says of it."""

    def __init__(self, file: Any, path: Path) -> None:
        self.file, self.path, self.parts = file, path, _parts(file)
        self.series, self.page = self.parts[0], self.parts[0].keyframe
        self.axes: str = "I" * (len(self.parts) > 1) + self.series.axes
        tagged = any(code in file.pages.first.tags for code in (*PLACE_TAGS, METADATA_TAG, NO_DATA_TAG))
        masked = any(series.keyframe.is_mask for series in file.series[1:2])
        self.is_map = tagged or masked or bool(sidecars(path))
        # A map is placed as it is stored.
        self.orientation = 1 if self.is_map else int(self.page.tags.valueof("Orientation", 1))
        # The scale and offset of ImageJ's straight line, by which it also stores signed 16-bit values.
        notes = file.imagej_metadata or {}
        line = float(notes.get("c1", 1)), float(notes.get("c0", 0))
        self.calibration = line if notes.get("cf") == 0 and line != (1, 0) else None

    @cached_property
    def colour_model(self) -> str:
        """Of the samples that tifffile gives."""
        file, page, model = self.file, self.page, getattr(self.page.photometric, "name", "MINISBLACK")
        if model == "YCBCR" and page.compression in _JPEG:
            return "RGB"
        if model == "PALETTE" and file.is_imagej:
            return "MINISBLACK" if self.calibration or not np.ptp(page.colormap, axis=0).any() else model
        # tifffile itself labels an array of booleans as inverted, and reads it back as it was.
        as_stored = (
            file.is_imagej or file.is_ome or self.is_map or (file.is_shaped and page.bitspersample == 1)
        )
        return "MINISBLACK" if model == "MINISWHITE" and as_stored else model

    @cached_property
    def header(self) -> Header:
        """One page with a palette, inks, inverted greys or grey and alpha is a picture."""
        series, page, axes, model = self.series, self.page, self.axes, self.colour_model
        if "T" in axes and "Z" in axes:
            raise InputError(
                f"is a time series of volumes ({axes}); save each time point as a file of its own"
            )
        grey_and_alpha = page.samplesperpixel == 2 and _has_alpha(page)
        special = (model not in ("MINISBLACK", "RGB") or grey_and_alpha) and series.dtype.kind in "bu"
        picture = (special or (grey_and_alpha and self.is_map)) and axes in _FLAT
        header = Header(
            shape := (len(self.parts), *series.shape)[-len(axes) :],
            axes,
            lossy=page.compression in _JPEG,
            spacing=_spacing(self.file, self.file.series.index(series), axes),
            dtype=np.dtype(np.float32) if self.calibration else series.dtype,
            has_alpha="S" in axes and _has_alpha(page) and not picture,
            is_map=self.is_map,
            profile=page.iccprofile,
        )
        if picture:
            size = shape[axes.index("Y")], shape[axes.index("X")]
            flat = axes == "YX" or model == "PALETTE" or (grey_and_alpha and self.is_map)
            header = replace(
                header, shape=size if flat else (*size, 3), axes="YX" if flat else "YXS", picture=True
            )
        return upright_header(header, self.orientation)

    def samples(self, window: Window | None = None) -> np.ndarray:
        """As stored. GDAL reads all maps but the plainly deflated, whose damage it would pass over."""
        series, page, part = self.series, self.page, completed(window or (), self.series.shape)
        is_plain = page.compression in _DEFLATE and page.bitspersample == 8 * page.dtype.itemsize
        if self.is_map and self.axes in _FLAT and not (is_plain and all(page.databytecounts)):
            along = dict(zip(self.axes, part, strict=True))
            bands = geotiff.read_bands(self.path, along["Y"], along["X"])[along.get("S", 0)]
            bands = np.moveaxis(bands, 0, -1) if self.axes == "YXS" else bands
            return np.ascontiguousarray(bands, series.dtype)
        if window is not None:
            return series_window(self.file, series, part)
        return np.stack([each.asarray() for each in self.parts]) if len(self.parts) > 1 else series.asarray()

    def shown(self, samples: np.ndarray) -> Decoded:
        """The header is the whole file's, also for a window of its samples."""
        header, page, model = self.header, self.page, self.colour_model
        array, alpha = upright(as_array(samples, "its content"), self.orientation, self.axes), None
        if model == "MINISWHITE":
            array = ~array * np.uint8(255) if array.dtype == bool else _inverted(array, page)
        if self.calibration:
            array = rescaled(array, *self.calibration)
        if not header.picture:
            return Decoded(array, header)
        if array.ndim == 3:
            array = np.moveaxis(array, self.axes.index("S"), -1)
            alpha = array[..., -1] if _has_alpha(page) else None
            array = array[
                ..., 0 if header.axes == "YX" else slice(page.samplesperpixel - len(page.extrasamples))
            ]
        if model == "PALETTE":
            colours = page.colormap.T >> 8 if page.colormap.max() > 255 else page.colormap.T
            palette = np.pad(colours.astype(np.uint8), ((0, max(0, 256 - len(colours))), (0, 0)))
            return Decoded(array.astype(np.min_scalar_type(len(palette) - 1)), header, palette, alpha)
        return Decoded(array if array.ndim == 2 else _as_rgb(array, model), header, alpha=alpha)


def _parts(file: Any) -> list[Any]:
    """The series that hold the image: the first, and any like it that were appended a page at a time.

    OME's series are separate images. Beside the largest there may be thumbnails and the like.
    """
    if file.is_ome:
        areas = [series.keyframe.imagelength * series.keyframe.imagewidth for series in file.series]
        if (count := sum(3 * area > max(areas) for area in areas)) > 1:
            raise InputError(f"holds {count} images (OME series); save each as a file of its own")
        return [file.series[areas.index(max(areas))]]
    first, kind = file.series[0], attrgetter("shape", "dtype", "keyframe.subfiletype")
    return [first] if len(first) > 1 else [series for series in file.series if kind(series) == kind(first)]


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


def _spacing(file: Any, series: int, axes: str) -> tuple[float, ...] | None:
    """The step along each of `axes` that holds no channels. One that is not stated is like a column's."""
    stated = _ome_steps(file, series) if file.is_ome else _imagej_steps(file) if file.is_imagej else {}
    steps = {axis: step for axis, step in stated.items() if 0 < step < math.inf}
    if "T" in axes:
        steps["T"] = FRAMES_APART * steps.setdefault("X", 1)
    if "X" not in steps:
        return None
    return tuple(float(f"{steps.get(axis, steps['X']):.7g}") for axis in axes if axis not in "CS")


def _ome_steps(file: Any, series: int) -> dict[str, float]:
    pixels = ElementTree.fromstring(file.ome_metadata or "").findall(".//{*}Pixels")
    stated = pixels[series].attrib if series < len(pixels) else {}
    return {
        axis: float(size) * _MICRONS.get(stated.get(f"PhysicalSize{axis}Unit", ""), 1)
        for axis in "ZYX"
        if (size := stated.get(f"PhysicalSize{axis}"))
    }


def _imagej_steps(file: Any) -> dict[str, float]:
    notes, (across, down) = file.imagej_metadata or {}, file.pages.first.resolution
    unit = notes.get("unit", "pixel")
    # ImageJ leaves out a depth of one unit; but a resolution for printing says nothing of depth.
    depth = notes.get("spacing", 0 if unit in ("pixel", "pixels", "inch", "cm") else 1)
    steps = {"Z": abs(float(depth)), "Y": 1 / (down or math.inf), "X": 1 / (across or math.inf)}
    return {
        axis: step * _MICRONS.get(notes.get(f"{axis.lower()}unit", unit), 1) for axis, step in steps.items()
    }
