"""Which axis of an image is which, and what its numbers are on the 0-255 scale."""

import math
from collections.abc import Sequence

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import dimensions
from lsm_seg.arrays.decoded import Decoded, Header, Shape
from lsm_seg.arrays.raster import Raster


def interpret_image(
    decoded: Decoded, volume: bool | None = None, spacing: Sequence[float] | None = None
) -> Raster:
    """`volume` says whether three axes are (D, H, W); the source may say so itself."""
    header = decoded.header
    array = decoded.array if decoded.palette is None else decoded.palette[decoded.array]
    pixels = _clean(array, _channel_axis(array.shape, volume and not header.picture, header.axes))
    spacing = header.spacing if spacing is None else tuple(spacing)
    return Raster(pixels, spacing, place=header.place, turned=header.turned)


def image_extent(header: Header, volume: bool | None = None) -> tuple[Shape, int]:
    """The shape that `interpret_image` will give, and the number of channels with any alpha."""
    if header.picture:
        return header.shape[:2], 3
    channel_axis = _channel_axis(header.shape, volume, header.axes)
    shape = tuple(size for axis, size in enumerate(header.shape) if axis != channel_axis)
    return shape, math.prod(header.shape) // math.prod(shape)


def is_volume(
    spacing: Sequence[float] | None,
    scores: Shape | None = None,
    layout: str | None = None,
    image: Header | None = None,
) -> bool | None:
    """Whether the image is a volume, by its spacing or its scores' layout or shape; None if none says."""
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
    unnamed = () if image is None or image.picture or set(image.axes) & set("CSZI") else image.shape
    if len(unnamed) == 3 and min(unnamed) > 4 and tuple(scores[-3:]) == tuple(unnamed):
        order = "chw" if _channel_axis(unnamed, False) == 0 else "hwc"
        raise InputError(
            f"the image and its scores are both {dimensions(unnamed)}; give --spacing D,H,W if they are "
            f"a volume, or --layout {order} if the image has as many channels as there are classes"
        )
    return None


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
