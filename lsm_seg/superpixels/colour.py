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


def colour_spread(features: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """The root-mean-square distance of each region's `features` from their mean, for flat `regions`."""
    sizes = np.maximum(np.bincount(regions), 1)
    variance = np.zeros(len(sizes))
    for channel in features.reshape(regions.size, -1).T:
        variance += np.bincount(regions, channel**2) / sizes - (np.bincount(regions, channel) / sizes) ** 2
    return np.sqrt(np.maximum(variance, 0))
