"""Noise in scores: many small blots that the image does not show."""

import cv2
import numpy as np

from lsm_seg.refiner.outlines import outline

_LARGEST_BLOT, _MANY_BLOTS = 150, 5  # pixels; in one crop
_SHOWN = 1.0  # the squared step to its surroundings, in their variance and its own


def outline_of_noise(picture: np.ndarray, inside: np.ndarray) -> int:
    """The length of outline around such blots, on either side, in a crop of an RGB picture."""
    noise = np.zeros(inside.shape, bool)
    for side in (inside, ~inside):
        count, numbered = cv2.connectedComponents(side.view(np.uint8))
        if count <= _MANY_BLOTS:
            continue
        parts = np.asarray(numbered, np.uint16)
        around = np.asarray(cv2.dilate(parts, np.ones((5, 5), np.uint8)), np.uint16)
        (area, own, own_variance), (_, other, other_variance) = (
            _moments(numbers[where], picture[where], count)
            for numbers, where in ((parts, side), (around, ~side))
        )
        unseen = (area < _LARGEST_BLOT) & (
            ((own - other) ** 2).sum(axis=0) < _SHOWN * (own_variance + other_variance + 1)
        )
        if np.count_nonzero(unseen[1:]) >= _MANY_BLOTS:
            noise |= side & unseen[parts]
    return int(np.count_nonzero(outline(noise)))


def _moments(
    numbers: np.ndarray, colours: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each part's area, mean colour and variance."""
    areas, values = np.bincount(numbers, None, count), colours.T.astype(float)
    sums = np.array([np.bincount(numbers, each, count) for each in (*values, (values**2).sum(axis=0))])
    means = sums / np.maximum(areas, 1)
    return areas, means[:3], means[3] - (means[:3] ** 2).sum(axis=0)
