"""For the review: how likely a mask has lost a part, taken in a neighbour, or lies in the wrong place."""

import cv2
import numpy as np

from lsm_seg.data.raster import Raster
from lsm_seg.data.windows import extent, within
from lsm_seg.refiner.features import hard_logit, sigmoid
from lsm_seg.refiner.intensity import to_rgb8
from lsm_seg.refiner.object_pass import bounds, crop_around, object_updates, side_for, squared, updated

_MOST_CLASSES = 3


def misplaced(image: Raster, labels: np.ndarray, corner: tuple[int, ...], background: int | None) -> float:
    """The area that the object network expects to be wrong in solid patches, as a fraction of the mask's.

    It is for the largest classes but `background` in `labels`, which start at `corner`. A volume gets 0.
    """
    if labels.ndim != 2:
        return 0.0
    areas = np.bincount(labels[(labels >= 0) & (labels != background)])
    largest = np.argsort(-areas)[: min(_MOST_CLASSES, int(np.count_nonzero(areas)))]
    wrong = sum(_wrong_area(image, labels == label, corner) for label in largest)
    return float(wrong / max(areas[largest].sum(), 1))


def _wrong_area(image: Raster, inside: np.ndarray, corner: tuple[int, ...]) -> float:
    box = bounds(inside)
    window = crop_around(box + corner, image.shape)
    mask, side = np.zeros(extent(window), np.uint8), side_for(window)
    mask[within(tuple(map(slice, *box + corner)), window)] = inside[tuple(map(slice, *box))]
    picture = squared(to_rgb8(image.pixels[window], mask, None, not image.windowed), side)
    given = hard_logit(squared(mask * np.uint8(255), side) > 127)
    found, _ = updated(given, object_updates(picture, {1: given}, hard=True).get(1, []))
    # An opening drops the uncertainty that any outline has.
    solid = cv2.morphologyEx(sigmoid(-found * np.sign(given)), cv2.MORPH_OPEN, np.ones((7, 7)))
    return float(np.square(solid).mean() * mask.size)
