"""What the object network sees beside the picture. Its weights mean nothing once this changes."""

import cv2
import numpy as np

from lsm_seg.refiner.features import MOST_LOGIT

CHANNELS = 6
_LEVELS = 8  # of each colour channel


def colour_cells(picture: np.ndarray) -> np.ndarray:
    """(2, H/2, W/2): each pixel's cell in two staggered histograms of RGB."""
    small = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA).astype(np.intp)
    levels = (np.stack([small, small + 128 // _LEVELS]) * _LEVELS) >> 8
    return (levels[..., 0] * (_LEVELS + 1) + levels[..., 1]) * (_LEVELS + 1) + levels[..., 2]


def object_inputs(
    cells: np.ndarray, logit: np.ndarray, marks: np.ndarray | None = None, box: np.ndarray | None = None
) -> np.ndarray:
    """(H/2, W/2, CHANNELS) for an (H, W) crop.

    Args:
        cells: the crop's `colour_cells`.
        logit: the rough log-odds, or the last answer to the prompts; 0 where there are none.
        marks: (2, H, W), the pixels that are clicked or stroked as background and as object.
        box: (H, W), true inside the box.
    """

    def halved(values: np.ndarray) -> np.ndarray:
        return cv2.resize(values.astype(np.float32, copy=False), cells.shape[:0:-1])

    inputs = np.zeros((CHANNELS, *cells.shape[1:]), np.float32)
    inputs[0], inputs[1] = halved(np.tanh(logit / 2)), halved(logit) / MOST_LOGIT
    weights = [np.maximum(-inputs[0], 0), np.maximum(inputs[0], 0)]
    if box is not None:
        inputs[2] = 2 * halved(box) - 1
        if not logit.any():
            weights = [np.maximum(-inputs[2], 0), np.maximum(inputs[2], 0) / 2]
    for side, marked in enumerate(() if marks is None else marks):
        if marked.any():
            distance = cv2.distanceTransform((halved(marked) == 0).view(np.uint8), cv2.DIST_L2, 3)
            near = np.exp(-distance / 1.5)
            inputs[3 + side] = 3 * near + np.exp(-distance * (8 / len(distance)))
            weights[side] = weights[side] + 3 * near
    for cell in cells:
        outside, inside = (np.bincount(cell.ravel(), weight.ravel()) for weight in weights)
        inputs[5] += ((inside - outside) / (inside + outside + 2)).astype(np.float32)[cell]
    return np.moveaxis(inputs, 0, -1)
