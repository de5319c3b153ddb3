"""Objects that the input is sure of are never erased."""

import cv2
import numpy as np

from lsm_seg.refiner.probabilities import ClassProbabilities, likeliest

_SURE = 0.75  # of the highest probability in the picture
_SMALL = 0.02  # of the picture
_CHIEF = 0.1  # of its class. Lesser parts may be specks, and go if the image does not show them.
_LEAST_KEPT = 0.5


def keep_objects(given: ClassProbabilities, probabilities: np.ndarray, protect: bool) -> np.ndarray | None:
    """Give the chief objects that `probabilities` would lose their own probabilities back.

    Returns:
        If `protect`, the pixels of those and of all small sure objects, which no region may overrule.
    """
    changed = likeliest(probabilities) != given.labels
    losses = np.bincount(given.labels[changed], minlength=given.count)
    protected = np.zeros(changed.shape, bool) if protect else None
    everywhere = given.whole_areas
    at_risk = losses > (1 - _LEAST_KEPT) * _CHIEF * everywhere
    for label in np.flatnonzero(given.areas * (at_risk | protect)).tolist():
        inside = given.labels == label
        box = _bounds(inside)
        inside = inside[box]
        objects = connected_parts(inside)
        areas = np.bincount(objects[inside])
        sure_pixels = inside & (given.plane(label)[box] >= _SURE * given.peaks.max())
        sure, gone = (
            np.bincount(objects[each], None, len(areas)) for each in (sure_pixels, inside & changed[box])
        )
        lost = (sure > 0) & (areas >= _CHIEF * everywhere[label]) & (gone > (1 - _LEAST_KEPT) * areas)
        if protected is not None and (kept := lost | (sure > 0) & (areas < _SMALL * everywhere.sum())).any():
            protected[box] |= kept[objects]
        if lost.any():
            for other, plane in enumerate(probabilities):
                np.copyto(plane[box], given.plane(other)[box], where=lost[objects])
    return protected


def _bounds(inside: np.ndarray) -> tuple[slice, ...]:
    axes = range(inside.ndim)
    used = (np.flatnonzero(inside.any(axis=tuple(other for other in axes if other != axis))) for axis in axes)
    return tuple(slice(along[0], along[-1] + 1) for along in used)


def connected_parts(inside: np.ndarray) -> np.ndarray:
    if inside.ndim == 2:
        return cv2.connectedComponents(np.ascontiguousarray(inside).view(np.uint8))[1]
    from scipy.ndimage import label

    return label(inside, np.ones((3, 3, 3)))[0]
