"""Whether a mask's outline has anything to do with the image, as a zone or a hidden border has not."""

import cv2
import numpy as np

from lsm_seg.refiner.object_pass import bounds, crop_around, squared

_SIDE, _BLUR = 96, 2.0  # So coarse that even a rough outline runs along the edges that it misses.
_LEAST_AREA, _LEAST_RESOLVED = 0.03, 0.8  # of the crop; of the mask


def edge_alignment(picture: np.ndarray, inside: np.ndarray) -> float:
    """The image's gradient across the outline, over that along it: about 1 by chance, and 2 for objects.

    It is infinite for a mask that is too thin or scattered to tell.
    """
    window = crop_around(bounds(inside), inside.shape)
    mask = squared(inside[window].astype(np.float32), _SIDE)
    solid = cv2.GaussianBlur(mask, (0, 0), _BLUR) > 0.5
    if solid.mean() < max(_LEAST_AREA, _LEAST_RESOLVED * mask.mean()):
        return np.inf
    (image_y, image_x), (mask_y, mask_x) = (
        _gradients(each) for each in (squared(picture[window], _SIDE), solid)
    )
    across, along = (
        float(np.linalg.norm(each, axis=-1).sum())
        for each in (image_x * mask_x + image_y * mask_y, image_x * mask_y - image_y * mask_x)
    )
    return across / along if along else np.inf


def _gradients(values: np.ndarray) -> np.ndarray:
    blurred = np.atleast_3d(cv2.GaussianBlur(values.astype(np.float32), (0, 0), _BLUR))
    return np.array(np.gradient(blurred, axis=(0, 1)), np.float32)
