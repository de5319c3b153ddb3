"""What counts of pixels hide: how well outlines fit, and which objects have gone."""

import math

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter
from skimage.measure import label as connected_parts

from lsm_seg.data.void import VOID

_RIM_SHARE = 0.02  # of the image's diagonal


class Shapes:
    """One truth's rims and objects. `given` holds the input's labels, or VOID where it had none."""

    def __init__(self, truth: np.ndarray, given: np.ndarray, label_count: int) -> None:
        self._truth, self._label_count = truth, label_count
        self._rim = _rim(truth)
        self._objects = connected_parts(truth, background=VOID)  # 0 is void. Corners connect.
        self._areas = np.bincount(self._objects.ravel())
        self._classes = np.zeros(len(self._areas), np.intp)
        self._classes[self._objects] = truth
        self._had = 2 * self._covered(given) > self._areas
        self._had[0] = False

    def rims(self, labels: np.ndarray) -> np.ndarray:
        """(2, L): the intersection and the union of each class's two rims (Cheng et al. 2021)."""
        rim = _rim(np.where(self._truth == VOID, VOID, labels))
        both = self._count(labels[rim & self._rim & (labels == self._truth)])
        return np.stack([both, self._count(labels[rim]) + self._count(self._truth[self._rim]) - both])

    def objects(self, labels: np.ndarray) -> np.ndarray:
        """(2, L): the objects that the input had over half of, and those of them left under a quarter."""
        lost = self._had & (4 * self._covered(labels) < self._areas)
        return np.stack([self._count(self._classes[chosen]) for chosen in (self._had, lost)])

    def _covered(self, labels: np.ndarray) -> np.ndarray:
        return self._areas - np.bincount(self._objects[labels != self._truth], minlength=len(self._areas))

    def _count(self, labels: np.ndarray) -> np.ndarray:
        return np.bincount(labels, minlength=self._label_count)


def _rim(labels: np.ndarray) -> np.ndarray:
    """The pixels that lie near another class, void or the image's edge."""
    side = 2 * max(1, round(_RIM_SHARE * math.hypot(*labels.shape))) + 1
    lowest = minimum_filter(labels, side, mode="constant", cval=VOID)
    return (lowest != maximum_filter(labels, side)) & (labels != VOID)
