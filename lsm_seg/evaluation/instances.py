"""Masks scored against true ones, an object at a time. Categories play no part: refining changes none."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter
from scipy.optimize import linear_sum_assignment

from lsm_seg.data.cropped_masks import CroppedMask, meeting
from lsm_seg.data.decoded import Shape

_RIM_SHARE = 0.02  # of the image's diagonal
_THRESHOLDS = np.arange(10, 20) / 20


class Matches(NamedTuple):
    """One image's result. The lists have an entry for each true object, which is 0 if no mask is its own."""

    ious: list[float]
    boundary_ious: list[float]
    masks: int
    seconds: float = 0
    stopped_short: bool = False


def matched(
    masks: Sequence[CroppedMask], truth: Sequence[CroppedMask], shape: Shape, in_order: bool = False
) -> Matches:
    """Pair them one to one for the greatest sum of IoUs, unless they are `in_order` already."""
    ious = np.zeros((len(truth), len(masks)))
    for row, columns in enumerate(meeting([each.window for each in truth], [each.window for each in masks])):
        ious[row, columns] = [truth[row].iou(masks[column]) for column in columns]
    pairs = enumerate(range(len(masks))) if in_order else zip(*linear_sum_assignment(-ious), strict=True)
    width = max(1, round(_RIM_SHARE * math.hypot(*shape)))
    figures = np.zeros((2, len(truth)))
    for row, column in pairs:
        if ious[row, column]:
            figures[:, row] = ious[row, column], _rim(truth[row], width).iou(_rim(masks[column], width))
    whole, rims = figures[:, [each.area > 0 for each in truth]].tolist()
    return Matches(whole, rims, sum(each.area > 0 for each in masks))


def instance_figures(images: Sequence[Matches]) -> dict[str, float | None]:
    """With objects pooled over the images."""
    ious = np.array([iou for each in images for iou in each.ious])
    rims = np.array([iou for each in images for iou in each.boundary_ious])
    masks = sum(each.masks for each in images)
    mean_count = (len(ious) + masks) / 2
    found = np.count_nonzero(ious[:, None] > _THRESHOLDS, axis=0)
    return {
        "iou": float(ious.mean()) if len(ious) else None,
        "boundary_iou": float(rims.mean()) if len(ious) else None,
        "pq": float(ious[ious > 0.5].sum() / mean_count) if mean_count else None,
        "f1_50": float(found[0] / mean_count) if mean_count else None,
        "f1": float(found.mean() / mean_count) if mean_count else None,
        "objects": len(ious),
        "masks": masks,
        "seconds": float(np.median([each.seconds for each in images])),
        "stopped_short": sum(each.stopped_short for each in images),
    }


def _rim(patch: CroppedMask, width: int) -> CroppedMask:
    mask = patch.mask.values
    return CroppedMask(patch.window, mask & ~minimum_filter(mask, 2 * width + 1, mode="constant"))
