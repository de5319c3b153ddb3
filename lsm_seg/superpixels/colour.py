"""Colour features in which a difference of 1 is about the same step anywhere."""

import cv2
import numpy as np


def _features(image: np.ndarray, conversion: int) -> np.ndarray:
    unit = np.multiply(image, np.float32(1 / 255), dtype=np.float32)
    if image.shape[-1] != 3:
        # Without a colour space, each channel takes the range of L*.
        return np.multiply(unit, 100, out=unit)
    return cv2.cvtColor(unit.reshape(-1, *image.shape[-2:]), conversion).reshape(image.shape)


def lab_features(image: np.ndarray) -> np.ndarray:
    """float32 L*a*b* for RGB; any other channels on a scale of 0 to 100."""
    return _features(image, cv2.COLOR_RGB2Lab)


def luv_features(image: np.ndarray) -> np.ndarray:
    """float32 L*u*v* of linear RGB, as EDISON has it and the thesis's bandwidths assume."""
    return _features(image, cv2.COLOR_LRGB2Luv)
