"""Images and volumes, from files and arrays, as clean images.

A clean image is C-contiguous uint8 or float32 on the 0-255 scale, (H, W, C) or (D, H, W, C).
Three channels mean RGB. A grey picture gets three, so that it gives the same result however it was saved.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import dimensions
from lsm_seg.io.arrays import ARRAY_SUFFIXES, Shape, array_shape, as_array, read_array
from lsm_seg.io.reading import reading
from lsm_seg.io.tiff import TIFF_SUFFIXES, tiff_layout

JPEG_SUFFIXES = (".jpg", ".jpeg", ".jfif")
PICTURE_SUFFIXES = (".png", *JPEG_SUFFIXES, ".bmp", ".webp", ".gif", ".ppm", ".pgm")
IMAGE_SUFFIXES = (*PICTURE_SUFFIXES, *TIFF_SUFFIXES, ".npy")
# Pillow hands some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")


def is_picture(path: Path) -> bool:
    """Whether Pillow reads this file. The others are plain arrays."""
    if path.suffix.lower() in TIFF_SUFFIXES:
        return tiff_layout(path).is_picture
    return path.suffix.lower() not in ARRAY_SUFFIXES


def is_colour_tiff(path: Path, array: np.ndarray) -> bool:
    """Whether `array`, read from `path`, is 8-bit RGB or RGBA."""
    return _named_axes(path) == "YXS" and array.dtype == np.uint8 and array.shape[-1] in (3, 4)


def open_picture(path: Path) -> Image.Image:
    """The picture in a file, upright as a viewer shows it."""
    with Image.open(path, formats=_FORMATS) as picture:
        picture.load()
        ImageOps.exif_transpose(picture, in_place=True)
        return picture


def read_image(path: Path | str, volume: bool | None = None) -> np.ndarray:
    """The clean image in a file. `volume` says if three axes are (D, H, W); a TIFF may say so itself."""
    path = Path(path)
    with reading(path, "an image"):
        if _is_deep_colour_png(path):
            import cv2  # Pillow drops the low byte, which holds most of a 12-bit camera's picture.

            open_picture(path)  # For its errors; OpenCV only returns None.
            flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
            return clean_image(np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), flags))[..., ::-1])
        if is_picture(path):
            picture = open_picture(path)
            deep = picture.mode.startswith(("I", "F"))
            # By way of RGBA, since Pillow warns when it drops a palette's transparency.
            return clean_image(picture if deep or picture.mode == "RGB" else picture.convert("RGBA"))
        array = read_array(path)
        return _clean(array, _channel_axis(array.shape, volume, _named_axes(path)))


def image_shape(path: Path, volume: bool | None = None) -> Shape:
    """(H, W) or (D, H, W), from the file's header."""
    with reading(path, "an image"):
        if is_picture(path):
            with Image.open(path, formats=_FORMATS) as picture:
                turned = _orientation(picture) in (5, 6, 7, 8)
                # For a TIFF, Pillow has turned the size already.
                return picture.size if turned and picture.format != "TIFF" else picture.size[::-1]
        shape = array_shape(path)
        channel_axis = _channel_axis(shape, volume, _named_axes(path))
        return tuple(size for axis, size in enumerate(shape) if axis != channel_axis)


def image_channels(path: Path, volume: bool | None = None) -> int:
    """From the file's header, and with any alpha."""
    with reading(path, "an image"):
        return 3 if is_picture(path) else math.prod(array_shape(path)) // math.prod(image_shape(path, volume))


def is_turned(path: Path) -> bool:
    """Whether an EXIF tag makes the upright picture differ from the stored one."""
    if not is_picture(path):
        return False
    with Image.open(path, formats=_FORMATS) as picture:
        return _orientation(picture) in range(2, 9)


def clean_image(image: Any, volume: bool | None = None) -> np.ndarray:
    """An array, tensor or Pillow image as a clean image. `volume` says whether three axes are (D, H, W)."""
    if isinstance(image, Image.Image) and image.mode in ("P", "PA", "LA", "CMYK", "YCbCr", "HSV"):
        image = image.convert("RGBA")
    array = as_array(image, "the image")
    if array.ndim == 4 and len(array) == 1 and not volume:
        array = array[0]
    return _clean(array, _channel_axis(array.shape, volume))


def is_volume(
    spacing: Sequence[float] | None,
    scores: Shape | None = None,
    layout: str | None = None,
    unnamed: Shape | None = None,
) -> bool | None:
    """Whether the image is a volume, by its spacing or its scores' layout or shape; None if none says.

    `unnamed` is the image's shape, if it is an array that does not name its axes.
    """
    if spacing is not None:
        if len(spacing) not in (2, 3):
            raise InputError(f"spacing needs two numbers, or three for a volume, not {len(spacing)}")
        return len(spacing) == 3
    if layout is not None:
        return "d" in layout.lower()
    if scores is None:
        return None
    if len(scores) >= 4 and scores[-4] > 1:
        return True
    if unnamed and len(unnamed) == 3 and min(unnamed) > 4 and tuple(scores[-3:]) == tuple(unnamed):
        order = "chw" if _channel_axis(unnamed, False) == 0 else "hwc"
        raise InputError(
            f"the image and its scores are both {dimensions(unnamed)}; give --spacing D,H,W if they are "
            f"a volume, or --layout {order} if the image has as many channels as there are classes"
        )
    return None


def unnamed_shape(path: Path) -> Shape | None:
    """The shape of the array in an image file, unless the file says which axis is which."""
    with reading(path, "an image"):
        return None if is_picture(path) or set(_named_axes(path)) & set("CSZI") else array_shape(path)


def as_rgb(image: np.ndarray) -> np.ndarray:
    """A clean image as uint8 RGB: the mean of its channels, unless there are three."""
    if image.shape[-1] != 3:
        image = np.repeat(image.mean(axis=-1, keepdims=True, dtype=np.float32), 3, axis=-1)
    return image if image.dtype == np.uint8 else np.rint(image).astype(np.uint8)


def _orientation(picture: Image.Image) -> int:
    # A PNG's own getexif decodes every pixel.
    return Image.Image.getexif(picture).get(ExifTags.Base.Orientation, 1)


def _is_deep_colour_png(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(26)
    return header.startswith(b"\x89PNG") and header[24:] in (b"\x10\x02", b"\x10\x06")


def _named_axes(path: Path) -> str:
    return tiff_layout(path).axes if path.suffix.lower() in TIFF_SUFFIXES else ""


def _channel_axis(shape: Shape, volume: bool | None, axes: str = "") -> int | None:
    if not 2 <= len(shape) <= 4:
        raise InputError(f"an image has two to four axes, but the shape is {dimensions(shape) or 'empty'}")
    if len(shape) == 2 or (len(shape) == 3 and volume):
        return None
    for letter in "CS":
        if letter in axes:
            return axes.index(letter)
    if len(shape) == 3 and axes.startswith(("Z", "I")) and volume is None:
        return None
    channels_first = shape[-1] > 4 and shape[0] < min(shape[1:])
    return 0 if channels_first else len(shape) - 1


def _clean(array: np.ndarray, channel_axis: int | None) -> np.ndarray:
    array = array[..., None] if channel_axis is None else np.moveaxis(array, channel_axis, -1)
    channels = array.shape[-1]
    if channels in (2, 4) and (
        (channels == 4 and array.dtype == np.uint8) or np.all(array[..., -1:] == array.max())
    ):
        array = array[..., :-1]  # Alpha. In a deeper image, a fourth channel that varies is a band.
    array = _on_byte_scale(array)
    if array.shape[2:] == (1,):
        array = np.repeat(array, 3, axis=-1)
    return np.require(array, requirements=["C", "W"])


def _on_byte_scale(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    low, high = float(array.min()), float(array.max())
    if not np.isfinite(high - low):
        raise InputError("the image holds NaN or infinite values")
    whole = array.dtype.kind != "f"
    # Interpolation and sharpening overshoot a little.
    for white in (1, 255, 4095, 65535) if whole else (1, 255):
        slack = 0 if whole else white / 5
        if -slack <= low and high <= white + slack and not (white == 255 and low < 0 and high < 64):
            low, high = 0, white
            break
    scaled = np.clip((array.astype(np.float32) - low) * (255 / (high - low or 1)), 0, 255)
    rounded = np.rint(scaled)
    was_bytes = np.abs(scaled - rounded).max() < 0.07  # What float16 loses.
    return rounded.astype(np.uint8) if was_bytes else scaled
