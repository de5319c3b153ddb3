"""Gross faults of a mask: a part left out, a neighbour taken in, the whole in the wrong place.

Refining moves outlines only, so it hardly sees these. From further away they are errors of a few pixels.
"""

import cv2
import numpy as np

from lsm_seg.data.raster import Raster
from lsm_seg.refiner.features import MOST_LOGIT, network_inputs
from lsm_seg.refiner.intensity import to_rgb8
from lsm_seg.refiner.network import BoundaryNetwork
from lsm_seg.refiner.outlines import outline

_SIDE, _MARGIN, _LONGEST = 64, 20, 320  # pixels of the small copy: √area, around it, and along it
_SEARCH = 4.0
_MOST_OBJECTS = 3
_SHARE_A_PIXEL = 0.25  # of the object, for an outline that is off by one of those pixels


def misplaced(
    image: Raster, labels: np.ndarray, corner: tuple[int, ...], ground: int, network: BoundaryNetwork
) -> float:
    """For the largest classes but `ground` in `labels`, which start at `corner`. A volume gets 0."""
    if labels.ndim != 2:
        return 0.0
    areas = np.bincount(labels[(labels >= 0) & (labels != ground)])
    largest = np.argsort(-areas)[: min(_MOST_OBJECTS, int(np.count_nonzero(areas)))]
    found = [_patches_and_length(image, labels == label, corner, network) for label in largest]
    patches, length = np.sum([(0, 0), *found], axis=0)
    return float(_SHARE_A_PIXEL * patches / max(length, _SIDE))


def _patches_and_length(
    image: Raster, inside: np.ndarray, corner: tuple[int, ...], network: BoundaryNetwork
) -> tuple[int, int]:
    """In a small copy: the pixels of the solid patches that the network would change, and of the outline."""
    left, top, width, height = cv2.boundingRect(inside.view(np.uint8))
    scale = max(np.count_nonzero(inside) ** 0.5 / _SIDE, max(width, height) / _LONGEST, 1)
    starts, margin = (corner[0] + top, corner[1] + left), int(_MARGIN * scale)
    around = [
        slice(max(at - margin, 0), at + size + margin)
        for at, size in zip(starts, (height, width), strict=True)
    ]
    pixels = image.pixels[tuple(around)]
    mask = np.zeros(pixels.shape[:2], np.uint8)
    down, across = (at - part.start for at, part in zip(starts, around, strict=True))
    mask[down : down + height, across : across + width] = inside[top : top + height, left : left + width]
    size = [max(round(side / scale), 1) for side in pixels.shape[1::-1]]
    picture = cv2.resize(to_rgb8(pixels, mask, None, not image.windowed), size, interpolation=cv2.INTER_AREA)
    small = cv2.resize(mask * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 127
    logit = np.where(small, np.float32(MOST_LOGIT), np.float32(-MOST_LOGIT))
    changed = (network(network_inputs(picture, logit, _SEARCH))[0] > 0) != small
    solid = cv2.morphologyEx(changed.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    return int(np.count_nonzero(solid)), int(np.count_nonzero(outline(small)))
