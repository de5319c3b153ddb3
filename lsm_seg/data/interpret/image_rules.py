"""Which axis of an image is which, and what its numbers are on the 0-255 scale."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lsm_seg._base.errors import InputError, dimensions
from lsm_seg.data.decoded import Decoded, Header
from lsm_seg.data.interpret.image_reading import ImageReading
from lsm_seg.data.raster import Raster
from lsm_seg.data.rules import Rule
from lsm_seg.data.windows import Shape


def interpret_image(
    decoded: Decoded,
    volume: bool | None = None,
    spacing: Sequence[float] | None = None,
    window: Sequence[float] | None = None,
    like: ImageReading | None = None,
) -> Raster:
    """Args:
    volume: whether three axes are (D, H, W); the source may say so itself.
    window: the stored values of black and white.
    like: how to read it, so that nothing is guessed.
    """
    header = decoded.header
    if (
        not like
        and unbatched(replace(header, shape=decoded.array.shape), volume).shape != decoded.array.shape
    ):
        decoded = Decoded.of(
            np.ma.array(decoded.array, mask=False if decoded.masked is None else decoded.masked)[0]
        )
    reading = like or _channels(decoded, volume)
    samples, missing = reading.samples(decoded)
    reading = like or _with_levels(reading, samples if missing is None else samples[~missing], window)
    if header.profile and header.profile[16:20] == b"RGB ":
        reading = replace(reading, profile=header.profile)
    return Raster(
        reading.pixels(samples, missing),
        _stated_spacing(header, samples.ndim - 1) if spacing is None else tuple(spacing),
        valid=None if missing is None else ~missing,
        turned=bool(header.turned),
        windowed=reading.windowed,
        rules=(*reading.rules, *[Rule.NO_DATA] * (missing is not None)),
        reading=reading,
    )


def checked_window(window: Sequence[float]) -> tuple[float, float]:
    try:
        low, high = map(float, window)
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 < high - low < math.inf:
        raise InputError(f"`window` needs two numbers, the lower first, not {window!r}")
    return low, high


def image_extent(header: Header, volume: bool | None = None) -> tuple[Shape, int]:
    """The shape that `interpret_image` will give, and the number of channels with any alpha."""
    if header.picture:
        return header.shape[:2], 3
    header = unbatched(header, volume)
    channel_axis = _channel_axis(header.shape, volume, header.axes)
    shape = tuple(size for axis, size in enumerate(header.shape) if axis != channel_axis)
    return shape, math.prod(header.shape) // math.prod(shape)


def channel_axis_of(header: Header, volume: bool | None = None) -> int | None:
    return _channel_axis(header.shape, volume and not header.picture, header.axes)


def is_volume(
    spacing: Sequence[float] | None,
    scores: Header | None = None,
    layout: str | None = None,
    image: Header | None = None,
) -> bool | None:
    """Whether the image is a volume, by its spacing or its scores' layout or shape; None if none says."""
    if spacing is not None:
        if len(spacing) not in (2, 3):
            raise InputError(f"`spacing` needs two numbers, or three for a volume, not {len(spacing)}")
        return len(spacing) == 3
    if layout is not None:
        return "d" in layout.lower()
    if image and not image.axes and len(image.shape) == 4 and image.shape[0] > 1 and 3 in image.shape[1::2]:
        raise InputError(
            f"an array of {dimensions(image.shape)} could be a batch of colour images, which go one at a "
            "time or to `segment_batch`; if it is a volume, give `spacing`"
        )
    if scores is None or not scores.shape:
        return None
    image, shape = image or Header(()), scores.shape[:2] if scores.picture else scores.shape
    if len(shape) >= 4 and shape[-4] > 1:
        # nnU-Net gives a flat image's scores a depth of one.
        return shape[-3] > 1 or 1 in image.shape[:-2] or len(image.shape) == 4
    if image.picture or len(image.shape) != 3 or set(image.axes) & set("CSZI"):
        return None
    paged, labels = image.axes[:1] in ("Q", "T"), scores.dtype is not None and scores.dtype.kind != "f"
    each_page = paged and len(shape) >= 3 and shape[-3] == image.shape[0] and "C" not in scores.axes
    masked = labels and (shape[-3:] == image.shape or _is_stack(image.shape, image.axes))
    if each_page and (masked or "T" in image.axes):
        return True
    if min(image.shape) > 4 and tuple(shape[-3:]) == tuple(image.shape):
        order = "chw" if _channel_axis(image.shape, False) == 0 else "hwc"
        raise InputError(
            f"the image and its scores are both {dimensions(image.shape)}; give `spacing=(D, H, W)` if they "
            f'are a volume, or `layout="{order}"` if the image has as many channels as there are classes'
        )
    return False if paged else None


def could_be_batch(image: Header, scores: Header, layout: str | None) -> bool:
    """Whether the scores' first axis could count images, and nothing declares it to be a depth."""
    own, stored = image.shape, scores.shape
    declared = "d" in (layout or "").lower() or scores.axes or (image.axes and not image.picture)
    if declared or len(stored) not in (3, 4) or stored[0] == 1:
        return False
    paired, flat = len(own) > 2 and own[0] == stored[0], len(own) < 3 or (len(own) == 3 and own[-1] <= 4)
    return paired and len(own) == 4 if len(stored) == 3 else paired or (flat and stored[1] > 1)


def unbatched(header: Header, volume: bool | None) -> Header:
    """A batch of one image is that image."""
    is_batch = len(header.shape) == 4 and header.shape[0] == 1 and not (volume or header.axes)
    return replace(header, shape=header.shape[1:]) if is_batch else header


def are_slices(pixels: np.ndarray) -> bool:
    """Whether the planes of (D, H, W, C) are at least half as like the next as their rows are."""
    values = pixels[..., :: pixels.shape[2] // 64 + 1, 0].astype(np.float32)
    values -= values.mean(axis=(1, 2), keepdims=True)
    across, within = (values[1:] * values[:-1]).sum(), (values[1:, 1:] * values[1:, :-1]).sum()
    return bool(across >= within / 2 or within < 0.2 * np.square(values).sum())  # Noise tells nothing.


def _stated_spacing(header: Header, axes: int) -> tuple[float, ...] | None:
    """A stack's pages may have been taken for channels."""
    return header.spacing[-axes:] if header.spacing and len(header.spacing) >= axes else None


def _is_stack(shape: Shape, axes: str) -> bool:
    """tifffile calls any three axes QYX, even (H, W, 5)."""
    return axes.startswith(("Z", "I", "T")) or (axes == "QYX" and shape[0] > 4 and shape[2] >= min(shape[:2]))


def _channel_axis(shape: Shape, volume: bool | None, axes: str = "") -> int | None:
    if not 2 <= len(shape) <= 4:
        raise InputError(f"an image has two to four axes, but the shape is {dimensions(shape) or 'empty'}")
    if len(shape) == 2 or (len(shape) == 3 and volume):
        return None
    for letter in "CS":
        if letter in axes:
            return axes.index(letter)
    if len(shape) == 3 and volume is None and _is_stack(shape, axes):
        return None
    channels_first = shape[-1] > 4 and shape[0] < min(
        shape[-2:] if shape[1] == 1 < len(shape) - 2 else shape[1:]
    )
    return 0 if channels_first else len(shape) - 1


def _channels(decoded: Decoded, volume: bool | None) -> ImageReading:
    array, header = decoded.array, decoded.header
    axis = _channel_axis(array.shape, volume and not header.picture, header.axes)
    count = 1 if axis is None else array.shape[axis]
    alpha = axis is not None and header.has_alpha
    if alpha is None:  # In a deeper array, a fourth channel that varies is a band.
        alpha = (count == 4 and array.dtype == np.uint8) or (
            count in (2, 4) and bool(np.all(array.take(-1, axis) == array.max()))
        )
    stack = array.ndim - (axis is not None) == 3 and header.axes[:1] in ("Q", "T", "I")
    rules = [*[Rule.STACK] * stack, *[Rule.ALPHA_DROPPED] * (alpha or decoded.alpha is not None)]
    return ImageReading(axis, count - alpha, rules=tuple(rules))


def _with_levels(reading: ImageReading, known: np.ndarray, window: Sequence[float] | None) -> ImageReading:
    if window is not None:
        return replace(reading, levels=checked_window(window), whole=False, windowed=True)
    if known.dtype == np.uint8 or not known.size:
        return reading
    low, high, rule = float(known.min()), float(known.max()), Rule.MIN_MAX
    integers = known.dtype.kind != "f"
    # Interpolation and sharpening overshoot a little.
    for white in (1, 255, 4095, 65535) if integers else (1, 255):
        slack = 0 if integers else white / 5
        if -slack <= low and high <= white + slack and not (white == 255 and low < 0 and high < 64):
            low, high, rule = 0, white, Rule.FULL_SCALE
            break
    reading = replace(reading, levels=(low, high), rules=(*reading.rules, rule))
    scaled = reading.scaled(known)
    # A deep picture may fill a small part of its range, and would be drawn black.
    darkest, brightest = np.quantile(scaled.ravel()[:: scaled.size // 65521 + 1], (0.005, 0.995)).tolist()
    shown = (darkest, brightest) if 0 < brightest - darkest < 128 else reading.shown
    return replace(reading, whole=_was_bytes(scaled), shown=shown)


def _was_bytes(scaled: np.ndarray) -> bool:
    """Whether rounding loses only what float16 does, and makes no two values one."""
    rounded = np.rint(scaled)
    if np.abs(scaled - rounded).max() >= 0.07:
        return False
    levels, kept = rounded.astype(np.uint8), np.zeros(256, np.float32)
    kept[levels] = scaled
    return bool(np.abs(kept[levels] - scaled).max() < 1e-3)
