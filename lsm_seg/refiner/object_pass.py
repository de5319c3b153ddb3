"""The object pass: the object network corrects a class's log-odds on a crop around it.

Its answer is two coarse fields, so it can be found on an overview of a large image and applied to any tile.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from lsm_seg.data.windows import Shape, Window, extent
from lsm_seg.refiner.config import CONFIG
from lsm_seg.refiner.features import hard_logit, sigmoid
from lsm_seg.refiner.network import object_network
from lsm_seg.refiner.object_inputs import colour_cells, object_inputs
from lsm_seg.refiner.outlines import outline, touching, widened

_LEAST_SIDE, _LEAST_FOR_A_MASK = 128, 64
# So coarse that even a rough outline runs along the edges that it misses.
_ALIGNMENT_SIDE, _BLUR = 96, 2.0
_LEAST_AREA, _LEAST_RESOLVED = 0.03, 0.8  # of the crop; of the mask


def crop_around(corners: np.ndarray, shape: Shape) -> Window:
    """((top, left), (bottom, right)) and its surroundings."""
    size = corners[1] - corners[0]
    room = np.ceil(CONFIG.margin * (size + size.max()) / 2).astype(int) + 4
    low, high = np.maximum(corners[0] - room, 0), np.minimum(corners[1] + room, shape)
    return tuple(map(slice, low.tolist(), high.tolist()))


def bounds(inside: np.ndarray) -> np.ndarray:
    left, top, width, height = cv2.boundingRect(inside.view(np.uint8))
    return np.array([[top, left], [top + height, left + width]])


def corners_of(window: Window) -> np.ndarray:
    return np.array([[part.start for part in window], [part.stop for part in window]])


def resampled(values: np.ndarray, source: np.ndarray, target: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """A grid that spans the corners `source`, on one of `shape` that spans the corners `target`."""
    own, step = (source[1] - source[0]) / values.shape[:2], (target[1] - target[0]) / shape
    (down, across), (top, left) = step / own, (target[0] + step / 2 - source[0]) / own - 0.5
    place, flags = np.array([[across, 0, left], [0, down, top]]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(values, place, (shape[1], shape[0]), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def squared(values: np.ndarray, side: int) -> np.ndarray:
    while min(values.shape[:2]) > 1.5 * side:  # Halving averages, so that no pixel is skipped.
        values = cv2.resize(values, None, fx=0.5, fy=0.5)
    return cv2.resize(values, (side, side))


def side_for(window: Window, least: int = _LEAST_SIDE) -> int:
    """A small crop gains nothing from being enlarged more than about twice."""
    return int(np.clip(max(extent(window)) // 16 * 32, least, CONFIG.side))


def no_surer_than(coarse: np.ndarray, logit: np.ndarray, reach: float) -> np.ndarray:
    """`logit`, which keeps its signs but goes no further from 0 than `coarse` does within `reach` pixels."""
    lowest, highest = (
        np.maximum(widened(side, reach), np.float32(CONFIG.least_bound)) for side in (-coarse, coarse)
    )
    return np.clip(logit, -lowest, highest)


class ObjectUpdate(NamedTuple):
    """Between `corners`, the object network's log-odds are gate × the input's + offset.

    Attributes:
        fields: (h, w, 3): the gate, the offset, and 1 in the patches that it adds to or takes from the class.
        wrong: the area, in pixels of the picture that it saw, that it finds wrong in solid patches.
    """

    corners: np.ndarray
    fields: np.ndarray
    wrong: float

    @property
    def scale(self) -> float:
        """How many pixels of the image a pixel of the crop spans."""
        return float(np.prod(self.corners[1] - self.corners[0]) ** 0.5 / (2 * len(self.fields)))


def updated(
    logit: np.ndarray, updates: Sequence[ObjectUpdate], origin: Sequence[int] = (0, 0)
) -> tuple[np.ndarray, np.ndarray]:
    """The network's log-odds and its patches, for a part that starts at `origin`. The last update stands."""
    coarse, patches = logit.copy(), np.zeros(logit.shape, bool)
    for corners, fields, _ in updates:
        low, high = own = np.clip(corners - origin, 0, logit.shape)
        if (low < high).all():
            window = tuple(map(slice, low, high))
            gate, offset, patch = cv2.split(resampled(fields, corners, own + origin, (high - low).tolist()))
            coarse[window], patches[window] = gate * logit[window] + offset, patch > 0.5
    return coarse, patches


def object_updates(
    picture: np.ndarray, logits: Mapping[int, np.ndarray], hard: bool, step: int = 1, roughness: float = 0
) -> dict[int, list[ObjectUpdate]]:
    """For each class, from every `step`th pixel of an image. Several classes share one crop."""
    present = {label: logit for label, logit in logits.items() if (logit > 0).any()}
    if not present:
        return {}

    def run(window: Window) -> list[ObjectUpdate]:
        side = side_for(window, _LEAST_FOR_A_MASK)
        crop = squared(picture[window], side)
        smalls = [squared(each[window], side) for each in present.values()]
        if hard:  # A soft rim would pass for a network's doubt.
            smalls = [hard_logit(small > 0) for small in smalls]
        cells = colour_cells(crop)
        outputs = object_network()(crop, np.stack([object_inputs(cells, small) for small in smalls]))
        rough = roughness * side > CONFIG.rough_from * step * np.prod(extent(window)) ** 0.5
        radius = CONFIG.patch_radius_if_rough if rough else CONFIG.patch_radius
        radius = radius if len(logits) == 1 else CONFIG.patch_radius_of_several
        exact = hard and roughness < CONFIG.exact_below
        updates = []
        for small, own in zip(smalls, outputs, strict=True):
            gate, offset = (cv2.resize(each, small.shape) for each in own)
            found = gate * small + offset
            # An opening drops the uncertainty that any outline has.
            solid = cv2.morphologyEx(sigmoid(-found * np.sign(small)), cv2.MORPH_OPEN, np.ones((7, 7)))
            patches = cv2.resize(_patches(small > 0, found > 0, radius), own.shape[1:]) * (not exact)
            wrong = float(np.square(solid).mean() * np.prod(extent(window)))
            updates.append(ObjectUpdate(corners_of(window), np.dstack([*own, patches]), wrong))
        return updates

    window = crop_around(bounds(np.any([each > 0 for each in present.values()], axis=0)), picture.shape[:2])
    present = {label: logit for label, logit in present.items() if _resolved(logit, window)}
    if not present:
        return {}
    found = {label: [update] for label, update in zip(present, run(window), strict=True)}
    if len(present) == 1:  # False specks far away may have made the crop too wide.
        ((label, logit),) = present.items()
        inside = updated(logit, found[label])[0] > 0
        closer = crop_around(bounds(inside), logit.shape)
        if inside.any() and logit[closer].size < CONFIG.closer * logit[window].size:
            found[label] += run(closer)
    return {
        label: [each._replace(corners=each.corners * step) for each in own] for label, own in found.items()
    }


def _resolved(logit: np.ndarray, window: Window) -> bool:
    inside = squared(logit[window], side_for(window, _LEAST_FOR_A_MASK)) > 0
    return bool(inside.sum() > CONFIG.least_thickness * outline(inside).sum())


def _patches(given: np.ndarray, found: np.ndarray, radius: int) -> np.ndarray:
    """Where the network changes the label, but for slivers, which are finer than it can resolve."""
    disc, wider = (
        cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * each + 1,) * 2)
        for each in (radius, CONFIG.patch_margin)
    )
    solid: np.ndarray = cv2.morphologyEx((found != given).view(np.uint8), cv2.MORPH_OPEN, disc)
    solid &= touching(given | (solid > 0), given)  # It may add a part, but no object of its own.
    return cv2.dilate(solid, wider).astype(np.float32)


def edge_alignment(picture: np.ndarray, inside: np.ndarray) -> float:
    """The image's gradient across the outline, over that along it: about 1 by chance, and 2 for objects.

    It is infinite for a mask that is too thin or scattered to tell.
    """
    window = crop_around(bounds(inside), inside.shape)
    mask = squared(inside[window].astype(np.float32), _ALIGNMENT_SIDE)
    solid = cv2.GaussianBlur(mask, (0, 0), _BLUR) > 0.5
    if solid.mean() < max(_LEAST_AREA, _LEAST_RESOLVED * mask.mean()):
        return np.inf
    (image_y, image_x), (mask_y, mask_x) = (
        _gradients(each) for each in (squared(picture[window], _ALIGNMENT_SIDE), solid)
    )
    across, along = (
        float(np.linalg.norm(each, axis=-1).sum())
        for each in (image_x * mask_x + image_y * mask_y, image_x * mask_y - image_y * mask_x)
    )
    return across / along if along else np.inf


def _gradients(values: np.ndarray) -> np.ndarray:
    blurred = np.atleast_3d(cv2.GaussianBlur(values.astype(np.float32), (0, 0), _BLUR))
    return np.array(np.gradient(blurred, axis=(0, 1)), np.float32)
