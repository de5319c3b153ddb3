"""The edges of a grid among some of its pixels, as runs along each axis."""

import math
from collections.abc import Sequence

import numpy as np


def runs_among(
    pixels: np.ndarray, shape: Sequence[int], along: np.ndarray, axis: int
) -> tuple[np.ndarray, np.ndarray]:
    """Positions in the rising `pixels`, run by run, and the weight from each to the next: 0 where a run ends.

    Args:
        along: the weights between all neighbours along `axis`.
    """
    stride, size = math.prod(shape[axis + 1 :]), shape[axis]
    order = np.arange(len(pixels))
    if stride > 1:
        lines = pixels // (stride * size) * stride + pixels % stride
        order = np.argsort(lines.astype(np.min_scalar_type(math.prod(shape) // size)), kind="stable")
        pixels = pixels[order]
    joined = np.flatnonzero(np.diff(pixels) == stride)
    places = np.unravel_index(pixels[joined], tuple(shape))
    inside = places[axis] < size - 1
    weights = np.zeros(len(pixels))
    weights[joined[inside]] = along[tuple(place[inside] for place in places)]
    return order, weights
