"""Pictures, through Pillow, upright as a viewer shows them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from lsm_seg.arrays.classes import Classes
from lsm_seg.arrays.decoded import Decoded, Header, as_array
from lsm_seg.arrays.label_maps import label_values

JPEG_SUFFIXES = (".jpg", ".jpeg", ".jfif")
SUFFIXES = (".png", *JPEG_SUFFIXES, ".bmp", ".webp", ".gif", ".ppm", ".pgm")
# Pillow hands some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")


def look(path: Path, key: str | None = None) -> Header:
    with Image.open(path, formats=_FORMATS) as picture:
        orientation, header = _orientation(picture), _header(picture)
        # For a TIFF, Pillow has turned the size already.
        size = picture.size if orientation in range(5, 9) and picture.format != "TIFF" else header.shape[:2]
    return replace(header, shape=(*size, *header.shape[2:]), turned=orientation in range(2, 9))


def read(path: Path, key: str | None = None) -> Decoded:
    with Image.open(path, formats=_FORMATS) as picture:
        turned = _orientation(picture) in range(2, 9)
        picture.load()
        ImageOps.exif_transpose(picture, in_place=True)
        decoded = decode_picture(picture)
    array = decoded.array
    if _is_deep_colour_png(path):
        import cv2  # Pillow drops the low byte, which holds most of a 12-bit camera's picture.

        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
        array = np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), flags))[..., ::-1]
    return replace(decoded, array=array, header=replace(decoded.header, turned=turned))


def decode_picture(picture: Image.Image) -> Decoded:
    """Grey levels, a palette's indices, or RGB with any alpha."""
    header = _header(picture)
    if picture.mode == "P":
        palette = np.resize(np.array([*(picture.getpalette() or []), *[0] * 768], np.uint8), (256, 3))
        return Decoded(np.asarray(picture), header, palette)
    if header.axes == "YX" or (picture.mode == "RGB" and not picture.has_transparency_data):
        return Decoded(
            as_array(picture.convert("L") if picture.mode == "1" else picture, "a picture"), header
        )
    return Decoded(np.asarray(picture.convert("RGBA")), header).as_picture()


def label_picture(labels: np.ndarray, classes: Classes) -> Image.Image:
    """A palette picture whose indices are the classes' values, or 16-bit grey where they exceed 255."""
    values = label_values(labels, classes)
    picture = Image.fromarray(values)
    if values.dtype == np.uint8:
        palette = np.zeros((256, 3), np.uint8)
        palette[list(classes.values)] = classes.colours
        picture.putpalette(palette.tobytes())
    return picture


def _header(picture: Image.Image) -> Header:
    grey = len(picture.getbands()) == 1
    shape = picture.size[::-1] if grey else (*picture.size[::-1], 3)
    return Header(shape, "YX" if grey else "YXS", picture=True, lossy=picture.format == "JPEG")


def _orientation(picture: Image.Image) -> int:
    # A PNG's own getexif decodes every pixel.
    return Image.Image.getexif(picture).get(ExifTags.Base.Orientation, 1)


def _is_deep_colour_png(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(26)
    return header.startswith(b"\x89PNG") and header[24:] in (b"\x10\x02", b"\x10\x06")
