"""Resizing, smoothing and normalising maps of (rows, columns, channels)."""

from collections.abc import Callable

import cv2
import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.threads import spans

# OpenCV's limits.
_MOST_CHANNELS = 128
_MOST_AREA_CHANNELS = 4


def working_picture(image: np.ndarray, size: int) -> np.ndarray:
    """A clean image as float32 RGB whose longer side is `size`."""
    check_photograph(image)
    # Shrink before converting, so that a large image is never copied.
    picture = resize(image, working_shape(image.shape, size)).astype(np.float32)
    return np.repeat(picture, 3, axis=2) if picture.shape[2] == 1 else picture


def check_photograph(image: np.ndarray) -> None:
    if image.ndim != 3:
        raise InputError("unary models score flat images, not volumes: give this one's own scores")
    if image.shape[2] not in (1, 3):
        raise InputError(f"unary models take grey or RGB images, and this one has {image.shape[2]} channels")


def working_shape(shape: tuple[int, ...], size: int) -> tuple[int, int]:
    scale = size / max(shape[:2])
    return max(round(shape[0] * scale), 1), max(round(shape[1] * scale), 1)


def resize_to_multiple(picture: np.ndarray, unit: int, zoom: float = 1.0) -> np.ndarray:
    """Zoom, and stretch a little, so that squares of side `unit` tile the picture."""
    height, width = (unit * max(round(side * zoom / unit), 1) for side in picture.shape[:2])
    return resize(picture.astype(np.float32), (height, width), enlarge=cv2.INTER_CUBIC).clip(0, 255)


def resize(image: np.ndarray, shape: tuple[int, ...], enlarge: int = cv2.INTER_LINEAR) -> np.ndarray:
    """Average over areas when shrinking, and interpolate otherwise."""
    height, width = shape[:2]
    if (height, width) == image.shape[:2]:
        return image
    shrinks = height <= image.shape[0] and width <= image.shape[1]
    method, most = (cv2.INTER_AREA, _MOST_AREA_CHANNELS) if shrinks else (enlarge, _MOST_CHANNELS)
    return _by_channels(lambda part: cv2.resize(part, (width, height), interpolation=method), image, most)


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return _by_channels(lambda part: cv2.GaussianBlur(part, (0, 0), sigma), image, _MOST_CHANNELS)


def _by_channels(operation: Callable[[np.ndarray], np.ndarray], image: np.ndarray, most: int) -> np.ndarray:
    parts = [np.atleast_3d(operation(image[..., span])) for span in spans(image.shape[2], most)]
    return parts[0] if len(parts) == 1 else np.dstack(parts)


def softmax(logits: np.ndarray) -> np.ndarray:
    return softmax_of_shifted(logits - logits.max(axis=-1, keepdims=True))


def softmax_of_shifted(logits: np.ndarray) -> np.ndarray:
    """In place, for logits whose largest is near 0."""
    # The limit keeps subnormal numbers, which are slow, out of whatever follows.
    odds = np.exp(np.maximum(logits, -30, out=logits), out=logits)
    odds /= np.einsum("...l->...", odds)[..., None]
    return odds
