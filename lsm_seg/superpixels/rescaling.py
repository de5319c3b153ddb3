"""Run a search for regions on a smaller copy of an image, or on each plane of a volume."""

from collections.abc import Callable

import cv2
import numpy as np

from lsm_seg._base.compiled import kernel
from lsm_seg._base.threads import map_threads

Search = Callable[[np.ndarray, float], np.ndarray]

# Below this, reducing would blur the image for little saving.
_LEAST_REDUCTION = 1.1


def find_reduced(image: np.ndarray, scale: float, search: Search) -> np.ndarray:
    """`search(image, scale)` on the image reduced to a scale of 1, its borders then redrawn at full size."""
    if scale < _LEAST_REDUCTION:
        return search(image, scale)
    size = [max(1, round(side / scale)) for side in image.shape[1::-1]]
    small = np.dstack(
        [
            cv2.resize(image[..., channel], size, interpolation=cv2.INTER_AREA)
            for channel in range(image.shape[2])
        ]
    )
    return _enlarge(search(small, 1.0), small, image)


def find_by_plane(image: np.ndarray, scale: float, search: Search) -> np.ndarray:
    """`find_reduced` on an image, or on each plane of a volume, whose regions stay within their planes."""
    if image.ndim == 3:
        return find_reduced(image, scale, search)
    regions = np.stack(map_threads(lambda plane: find_reduced(plane, scale, search), list(image)))
    counts = regions.max(axis=(1, 2)) + 1
    regions += (np.cumsum(counts) - counts)[:, None, None]
    return regions


@kernel
def _enlarge(regions: np.ndarray, small: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Give each pixel the region of whichever of the four small pixels around it is nearest in colour."""
    height, width, channels = image.shape
    rows, columns = regions.shape
    enlarged = np.empty((height, width), np.int32)
    for y in range(height):
        top = max(int((y + 0.5) * rows / height - 0.5), 0)
        for x in range(width):
            left = max(int((x + 0.5) * columns / width - 0.5), 0)
            nearest = np.inf
            for row in range(top, min(top + 2, rows)):
                for column in range(left, min(left + 2, columns)):
                    distance = 0.0
                    for channel in range(channels):
                        distance += (np.float32(image[y, x, channel]) - small[row, column, channel]) ** 2
                    if distance < nearest:
                        nearest = distance
                        enlarged[y, x] = regions[row, column]
    return enlarged
