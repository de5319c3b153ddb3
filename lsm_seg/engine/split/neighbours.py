"""Instances that may not overlap, as the classes of one scene for each group of neighbours."""

from collections.abc import Mapping, Sequence

import numpy as np

from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.data.raster import Raster
from lsm_seg.data.windows import Window, around, common, extent, meeting, within
from lsm_seg.refiner.colours import colour_evidence
from lsm_seg.refiner.intensity import to_rgb8
from lsm_seg.refiner.outlines import distance_to_boundary

_NESTED = 0.8  # of a mask that lies inside another
_UNLIKE = -1.0  # The log-odds of a seam's colours below which it is a true gap.


def neighbour_groups(windows: Sequence[Window]) -> list[dict[int, int]]:
    """Groups whose windows touch no other group's, each giving its members' classes, counted from 1.

    Instances whose windows do not meet share a class, so a thousand cells need about a dozen.
    """
    neighbours, groups, seen = list(meeting(windows, windows)), [], set()
    for first in range(len(windows)):
        if first in seen:
            continue
        seen.add(first)
        classes: dict[int, int] = {}
        waiting = [first]
        for member in waiting:
            met = neighbours[member]
            classes[member] = min(set(range(1, len(met) + 2)) - {classes.get(other) for other in met})
            waiting += [other for other in met if other not in seen]
            seen.update(met)
        groups.append(classes)
    return groups


def lost_to_others(cuts: Mapping[int, CroppedMask]) -> dict[int, np.ndarray]:
    """For each cut that has any, the pixels of its window that it claims, but another is surer of.

    A cut that lies mostly inside another, as a tie does in its wearer, is no rival of it.
    """
    numbers, lost = list(cuts), {}
    windows = [cuts[number].window for number in numbers]
    for number, met in zip(numbers, meeting(windows, windows), strict=True):
        own, surest = cuts[number], np.float32(0)
        for other in (cuts[numbers[at]] for at in met):
            if 0 < own.mask.overlap(other.mask) < _NESTED * min(own.area, other.area):
                surest = np.maximum(surest, other.within(own.window))
        if (taken := own.mask.values & (surest > own.values)).any():
            lost[number] = taken
    return lost


def shared_out(
    image: Raster, masks: Sequence[CroppedMask], windows: Sequence[Window], seam: float
) -> np.ndarray:
    """Each pixel's mask, counted from 1, in the window around all `windows`, which `image` shows.

    An overlap is parted along its middle, unless one mask lies mostly inside the other, and so on top of it.
    A gap up to `seam` pixels wide between two masks is closed, unless its colours are unlike theirs.
    """
    outer = around(*windows)
    deepest, second = np.full((2, *extent(outer)), -np.inf, np.float32)
    owners = np.zeros(extent(outer), np.int32)
    for index in sorted(range(len(masks)), key=lambda index: -masks[index].area):
        place, inside = within(windows[index], outer), masks[index].within(windows[index])
        depths = np.where(inside, 1, -1) * distance_to_boundary(inside)
        below = np.bincount(owners[place][inside & (deepest[place] > 0)], minlength=1)
        if below.max() > masks[index].area * _NESTED:
            depths[inside] += deepest[place].max()
        owners[place][depths > deepest[place]] = index + 1
        np.maximum(second[place], np.minimum(deepest[place], depths), out=second[place])
        np.maximum(deepest[place], depths, out=deepest[place])
    covered = deepest > 0
    between = ~covered & (deepest + second >= -seam)
    if between.any():
        between &= _closed(deepest, seam / 2) & _alike(image, covered, between)
    return owners * (covered | between)


def _closed(depths: np.ndarray, radius: float) -> np.ndarray:
    """The pixels that a disc cannot reach from the open background."""
    far = depths < -radius
    return ~far & (distance_to_boundary(far) > radius)


def _alike(image: Raster, covered: np.ndarray, between: np.ndarray) -> np.ndarray:
    import cv2
    from scipy.ndimage import uniform_filter

    picture = to_rgb8(image.pixels, covered.view(np.uint8), image.valid)
    tones = cv2.cvtColor(picture.reshape(-1, *picture.shape[-2:]), cv2.COLOR_RGB2YCrCb).reshape(picture.shape)
    odds = colour_evidence(tones, covered).near
    return uniform_filter((odds - _UNLIKE) * between, 3) > 0


def without(patch: CroppedMask, other: CroppedMask) -> CroppedMask:
    """`patch` with 0 wherever the mask `other` is."""
    if not all(extent(common(patch.window, other.window))):
        return patch
    return CroppedMask(patch.window, patch.values * ~other.within(patch.window))
