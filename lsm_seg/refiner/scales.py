"""Smaller copies of a picture and its log-odds, in which large errors look small."""

import cv2
import numpy as np

from lsm_seg.refiner.features import MOST_LOGIT, hard_logit

_LEAST_OBJECT_SIDE, _LEAST_PICTURE_SIDE = 48, 48


def largest_scale(area: float, shape: tuple[int, ...]) -> float:
    """How far a picture may shrink before an object of `area` loses its shape. A volume may not."""
    return min(area**0.5 / _LEAST_OBJECT_SIDE, min(shape) / _LEAST_PICTURE_SIDE) if len(shape) == 2 else 1


def shrunk(picture: np.ndarray, scale: int) -> np.ndarray:
    height, width = (-(-size // scale) for size in picture.shape[:2])
    return picture if scale == 1 else cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)


def shrunk_logit(logit: np.ndarray, scale: int) -> np.ndarray:
    """A hard mask stays hard: a soft rim would claim to know where the edge is."""
    small = shrunk(logit, scale)
    if scale > 1 and np.abs(logit[::3, ::3]).min() >= MOST_LOGIT:
        return hard_logit(small > 0)
    return small
