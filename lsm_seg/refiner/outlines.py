"""How sure a mask can be: wholly deep inside and along the spine of a thin part, and hardly near its edge."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

SURE = 8.0  # the most log-odds that a place alone can give
_LOG_ODDS_A_WIDTH = 2.5


def outline(labels: np.ndarray) -> np.ndarray:
    """The pixels whose next neighbour along some axis has another label."""
    found = np.zeros(labels.shape, bool)
    for axis in range(labels.ndim):
        before, after = ((*(slice(None),) * axis, part) for part in (slice(-1), slice(1, None)))
        found[before] |= labels[before] != labels[after]
    return found


def specks(inside: np.ndarray) -> int:
    """How many pixels differ from all eight neighbours in their plane."""
    rows = inside.reshape(-1, inside.shape[-1]).view(np.uint8)
    return int(np.count_nonzero(cv2.boxFilter(rows, -1, (3, 3), normalize=False) + 7 * rows == 8))


def distance_to_boundary(inside: np.ndarray, spacing: Sequence[float] | None = None) -> np.ndarray:
    """Each pixel's distance from the outline of a boolean picture or volume: ½ beside it, on either side."""
    if inside.all() or not inside.any():
        return np.full(inside.shape, 1e4, np.float32)
    if inside.ndim == 2 and (spacing is None or spacing[0] == spacing[1]):
        sides = [cv2.distanceTransform(side.view(np.uint8), cv2.DIST_L2, 5) for side in (inside, ~inside)]
    else:
        from scipy.ndimage import distance_transform_edt

        sides = [distance_transform_edt(side, spacing).astype(np.float32) for side in (inside, ~inside)]
    return sides[0] + sides[1] - np.float32(0.5)


def trusted_logit(logit: np.ndarray, roughness: float, spacing: Sequence[float] | None = None) -> np.ndarray:
    """`logit`, but no surer than an outline that is off by `roughness` pixels on average allows."""
    inside = logit > 0
    distances = distance_to_boundary(inside, spacing)
    width = 0.4 + 1.5 * roughness
    # A part that is thinner than the errors was not made by them, so it is measured by its own thickness.
    inner = distances * inside
    thickness = np.where(inside, widened(inner, width), widened(distances - inner, width))
    allowed = np.minimum(_LOG_ODDS_A_WIDTH * distances / np.minimum(thickness, np.float32(width)), SURE)
    return np.clip(logit, -allowed, allowed)


def widened(values: np.ndarray, reach: float) -> np.ndarray:
    """The highest value within `reach` pixels along each of the last two axes."""
    window = np.ones((2 * math.ceil(reach) + 1,) * 2, np.uint8)
    if values.ndim == 2:
        return cv2.dilate(values, window)
    return np.stack([cv2.dilate(plane, window) for plane in values])


def connected_parts(inside: np.ndarray) -> np.ndarray:
    if inside.ndim == 2:
        return cv2.connectedComponents(np.ascontiguousarray(inside).view(np.uint8))[1]
    from scipy.ndimage import label

    return label(inside, np.ones((3, 3, 3)))[0]


def touching(inside: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The connected parts of `inside` that hold one of the `seeds`."""
    parts = connected_parts(inside)
    return (np.bincount(parts[inside & seeds], minlength=parts.max() + 1) > 0)[parts]


def erased_objects(labels: np.ndarray, changed: np.ndarray, least: np.ndarray) -> np.ndarray:
    """The connected parts of any class of which over half has `changed`, if they have its `least` pixels."""
    erased, losses = np.zeros_like(changed), np.bincount(labels[changed], minlength=len(least))
    for label in np.flatnonzero(2 * losses > least):
        parts = connected_parts(inside := labels == label)
        areas, lost = (np.bincount(parts[at], minlength=parts.max() + 1) for at in (inside, inside & changed))
        erased |= ((areas >= least[label]) & (2 * lost > areas))[parts]
    return erased
