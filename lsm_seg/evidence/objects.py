"""Objects that the input is sure of are never erased."""

import cv2
import numpy as np

from lsm_seg.evidence.shares import Shares, likeliest

_SURE = 0.75  # of the highest probability in the picture
_SMALL = 0.02  # of the picture
_CHIEF = 0.1  # of its class. Lesser parts may be specks, and go if the image does not show them.
_LEAST_KEPT = 0.5


def keep_objects(given: Shares, shares: np.ndarray) -> np.ndarray:
    """Give the chief objects that `shares` would lose their own probabilities back.

    Returns:
        The pixels of those and of all small sure objects, which no region may overrule.
    """
    kept = likeliest(shares) == given.labels
    sheltered = np.zeros(kept.shape, bool)
    everywhere = given.census.areas if given.census else given.areas
    for label in np.flatnonzero(given.areas).tolist():
        inside = given.labels == label
        box = _bounds(inside)
        inside = inside[box]
        objects = connected_parts(inside)[inside]
        areas = np.bincount(objects)
        sure = (
            np.bincount(
                objects[given.plane(label)[box][inside] >= _SURE * given.peaks.max()], None, len(areas)
            )
            > 0
        )
        left = np.bincount(objects[kept[box][inside]], None, len(areas))
        lost = sure & (areas >= _CHIEF * everywhere[label]) & (left < _LEAST_KEPT * areas)
        sheltered[box][inside] = (lost | sure & (areas < _SMALL * everywhere.sum()))[objects]
        if lost.any():
            inside[inside] = lost[objects]
            for other, plane in enumerate(shares):
                np.copyto(plane[box], given.plane(other)[box], where=inside)
    return sheltered


def _bounds(inside: np.ndarray) -> tuple[slice, ...]:
    axes = range(inside.ndim)
    used = (np.flatnonzero(inside.any(axis=tuple(other for other in axes if other != axis))) for axis in axes)
    return tuple(slice(along[0], along[-1] + 1) for along in used)


def connected_parts(inside: np.ndarray) -> np.ndarray:
    if inside.ndim == 2:
        return cv2.connectedComponents(np.ascontiguousarray(inside).view(np.uint8))[1]
    from scipy.ndimage import label

    return label(inside, np.ones((3, 3, 3)))[0]
