"""Bilateral layers: boxes in the joint space of position and colour."""

from collections.abc import Sequence

import cv2
import numpy as np

from lsm_seg._base.compiled import inner_kernel
from lsm_seg._base.compiled.numbering import number_keys


def box_origin(shift: int, dimensions: int) -> np.ndarray:
    """Where the boxes of layer number `shift` start, in box sides.

    Multiples of the powers of a generalised golden ratio spread evenly for any number of layers.
    """
    ratio = 2.0
    for _ in range(30):
        ratio = (1 + ratio) ** (1 / (dimensions + 1))
    return (0.5 + shift / ratio ** np.arange(1, dimensions + 1)) % 1


def smoothed(features: np.ndarray, deviations: Sequence[float]) -> np.ndarray:
    """A Gaussian blur along each axis, so that texture and noise do not scatter a surface over many boxes."""
    for axis, deviation in enumerate(deviations):
        if deviation > 0:
            lines = np.moveaxis(features, axis, 0)
            flat = cv2.GaussianBlur(
                lines.reshape(len(lines), -1), (1, 0), 0, sigmaY=min(deviation, len(lines))
            )
            features = np.moveaxis(flat.reshape(lines.shape), 0, axis)
    return np.ascontiguousarray(features)


def bilateral_regions(
    features: np.ndarray,
    sides: Sequence[float],
    colour_sides: Sequence[float],
    shift: int,
    first: Sequence[int] = (),
) -> np.ndarray:
    """Number the boxes that hold a pixel of `features` (*shape, channels). A region need not be connected.

    `first` is where a tile starts in the whole image, on which the boxes are laid.
    """
    *shape, channels = features.shape
    origin = box_origin(shift, len(shape) + channels)
    places = np.zeros((), np.int32)
    for size, side, start, offset in zip(shape, sides, origin, first or [0] * len(shape), strict=False):
        steps = ((np.arange(size) + 0.5 + offset) / max(side, 1) + start).astype(np.int32)
        steps -= steps[0]
        places = places[..., None] * (steps[-1] + 1) + steps
    boxes = np.empty((places.size, 1 + channels), np.int32)
    boxes[:, 0] = places.ravel()
    _find_colour_boxes(
        features.reshape(-1, channels), 1 / np.array(colour_sides), origin[len(shape) :], boxes
    )
    return number_keys(boxes).reshape(shape)


@inner_kernel
def _find_colour_boxes(
    features: np.ndarray, per_unit: np.ndarray, origin: np.ndarray, boxes: np.ndarray
) -> None:
    for pixel in range(len(features)):
        for channel in range(features.shape[1]):
            boxes[pixel, 1 + channel] = np.floor(
                features[pixel, channel] * per_unit[channel] + origin[channel]
            )
