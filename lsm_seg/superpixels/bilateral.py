"""Bilateral layers: boxes in the joint space of position and colour."""

from collections.abc import Sequence

import numpy as np

from lsm_seg.compiled import kernel

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def box_origin(shift: int, dimensions: int) -> np.ndarray:
    """Where the boxes of layer number `shift` start, in box sides.

    Multiples of the powers of a generalised golden ratio spread evenly for any number of layers.
    """
    ratio = 2.0
    for _ in range(30):
        ratio = (1 + ratio) ** (1 / (dimensions + 1))
    return (0.5 + shift / ratio ** np.arange(1, dimensions + 1)) % 1


def bilateral_regions(features: np.ndarray, sides: Sequence[float], colour: float, shift: int) -> np.ndarray:
    """Number the boxes that hold a pixel of `features` (*shape, channels). A region need not be connected."""
    *shape, channels = features.shape
    origin = box_origin(shift, len(shape) + channels)
    places = np.zeros((), np.uint64)
    for size, side, start in zip(shape, sides, origin, strict=False):
        boxes = ((np.arange(size) + 0.5) / max(side, 1) + start).astype(np.uint64)
        places = places[..., None] * (boxes[-1] + np.uint64(1)) + boxes
    keys = places.reshape(-1)
    _mix_in_colour(keys, features.reshape(-1, channels), 1 / colour, origin[len(shape) :])
    return _number_keys(keys).reshape(shape)


@kernel
def _mix_in_colour(keys: np.ndarray, features: np.ndarray, per_unit: float, origin: np.ndarray) -> None:
    """Hash each pixel's box into 64 bits, which works for any number of channels."""
    for pixel in range(keys.size):
        key = keys[pixel] * _MIXER
        for channel in range(features.shape[1]):
            box = np.int64(np.floor(features[pixel, channel] * per_unit + origin[channel]))
            key = ((key ^ (key >> np.uint64(29))) + np.uint64(box)) * _MIXER
        keys[pixel] = key


@kernel
def _number_keys(keys: np.ndarray) -> np.ndarray:
    """Number the distinct keys in order of first appearance, through a table of where that was."""
    bits = 1
    while 1 << bits < 2 * keys.size:
        bits += 1
    first = np.zeros(1 << bits, np.int32)
    numbers = np.empty(keys.size, np.int32)
    count = 0
    for pixel in range(keys.size):
        slot = np.int64(keys[pixel] >> np.uint64(64 - bits))
        while first[slot] and keys[first[slot] - 1] != keys[pixel]:
            slot = (slot + 1) & (first.size - 1)
        if first[slot]:
            numbers[pixel] = numbers[first[slot] - 1]
        else:
            first[slot] = pixel + 1
            numbers[pixel] = count
            count += 1
    return numbers
