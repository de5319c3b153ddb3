"""The object pass: the object network corrects a class's log-odds on a crop around it.

Its answer is two coarse fields, so it can be found on an overview of a large image and applied to any tile.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from lsm_seg.data.windows import Shape, Window, extent
from lsm_seg.refiner.config import CONFIG
from lsm_seg.refiner.consensus import Consensus
from lsm_seg.refiner.features import hard_logit, sigmoid
from lsm_seg.refiner.network import object_network
from lsm_seg.refiner.object_inputs import colour_cells, object_inputs
from lsm_seg.refiner.outlines import outline, touching, widened

_LEAST_SIDE, _LEAST_FOR_A_MASK = 128, 64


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


def side_for(window: Window, least: int = _LEAST_SIDE, most: int = CONFIG.side) -> int:
    """A small crop gains nothing from being enlarged more than about twice."""
    return int(np.clip(max(extent(window)) // 16 * 32, least, most))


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
        wrong: the area, in pixels of the picture that it saw, that it expects to be wrong in solid patches.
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
    """The network's log-odds and its patches, for a part that starts at `origin`. Updates follow on."""
    coarse, patches = logit.copy(), np.zeros(logit.shape, bool)
    for corners, fields, _ in updates:
        low, high = own = np.clip(corners - origin, 0, logit.shape)
        if (low < high).all():
            window = tuple(map(slice, low, high))
            gate, offset, patch = cv2.split(resampled(fields, corners, own + origin, (high - low).tolist()))
            coarse[window], patches[window] = gate * coarse[window] + offset, patch > 0.5
    return coarse, patches


class Caution(NamedTuple):
    """What a patch needs if it is to change.

    Attributes:
        lead: the log-odds that the network must reach against the input, somewhere in it.
        old_border: the share of its border that is the input's outline. Above a half, that gets shorter.
        smallness: how many times its area must fit into the input's.
    """

    lead: float = 0
    old_border: float = 0
    smallness: float = 0


def object_updates(
    picture: np.ndarray,
    logits: Mapping[int, np.ndarray],
    hard: bool,
    caution: Caution,
    step: int = 1,
    again: bool = True,
    consensus: Consensus | None = None,
) -> dict[int, list[ObjectUpdate]]:
    """For each class, from every `step`th pixel of an image. Several classes share one crop.

    The network sees a `consensus` in place of the input. Where that is too fine for it, it stands alone.
    A lone class that has needed mending is likely to need more, so the network looks at its answer `again`.
    """
    present = {label: logit for label, logit in logits.items() if (logit > 0).any()}
    if not present:
        return {}
    frame = np.array([(0, 0), picture.shape[:2]])
    window = crop_around(bounds(np.any([each > 0 for each in present.values()], axis=0)), picture.shape[:2])
    least = CONFIG.least_thickness * (2 if consensus else 1)  # A consensus is blurred.
    resolved = [label for label, logit in present.items() if _thickness(logit, window) > least]
    radius = CONFIG.patch_radius if len(logits) == 1 else CONFIG.patch_radius_of_several

    def run(window: Window, instead: Mapping[int, np.ndarray], across: int = 1) -> dict[int, ObjectUpdate]:
        side, corners = side_for(window, _LEAST_FOR_A_MASK, CONFIG.mask_side), corners_of(window)
        smalls = {label: squared(present[label][window], side) for label in instead or resolved}
        if hard:  # A soft rim would pass for a network's doubt.
            smalls = {label: hard_logit(small > 0) for label, small in smalls.items()}
        found = smalls | {
            label: resampled(each, frame, corners, (side, side)) for label, each in instead.items()
        }
        fields, updates = _fields(picture[window], {label: found[label] for label in resolved}, across), {}
        for label, pair in fields.items():
            gate, offset = (cv2.resize(each, (side, side)) for each in pair)
            found[label] = gate * found[label] + offset
        for label, small in smalls.items():
            answer, half = found[label], (side // 2,) * 2
            # What has seen something else owes nothing to the input.
            own = (np.zeros(half, np.float32), cv2.resize(answer, half)) if instead else fields[label]
            patches = cv2.resize(_patches(small > 0, answer, radius, caution), half)
            # An opening drops the uncertainty that any outline has.
            solid = cv2.morphologyEx(sigmoid(-answer * np.sign(small)), cv2.MORPH_OPEN, np.ones((11, 11)))
            wrong = float(solid.mean() * np.prod(extent(window)))
            updates[label] = ObjectUpdate(corners, np.dstack([*own, patches]), wrong)
        return updates

    votes = {label: consensus.logit(label) for label in present} if consensus else {}
    found = {label: [update] for label, update in run(window, votes).items()}
    if again and resolved and len(logits) == 1:
        ((label, logit),) = present.items()
        answer, patches = updated(logit, found[label])
        given, inside = logit > 0, answer > 0
        mended = np.count_nonzero(patches & (inside != given))
        if inside.any() and mended > CONFIG.again_from * np.count_nonzero(given):
            found[label] += run(crop_around(bounds(inside), logit.shape), {label: answer}, across=-1).values()
    return {
        label: [each._replace(corners=each.corners * step) for each in own] for label, own in found.items()
    }


def _fields(picture: np.ndarray, shown: Mapping[int, np.ndarray], across: int) -> dict[int, np.ndarray]:
    """The network's gate and offset for each class, from square log-odds that span the `picture`."""
    if not shown:
        return {}
    cells = colour_cells(crop := squared(picture, max(map(len, shown.values()))))
    inputs = np.stack([object_inputs(cells, each) for each in shown.values()])
    return dict(zip(shown, object_network()(crop, inputs, across), strict=True))


def _thickness(logit: np.ndarray, window: Window) -> float:
    """Cells of area for each of outline."""
    inside = squared(logit[window], side_for(window, _LEAST_FOR_A_MASK)) > 0
    return float(inside.sum() / max(outline(inside).sum(), 1))


def _patches(given: np.ndarray, found: np.ndarray, radius: int, caution: Caution) -> np.ndarray:
    """Where the log-odds `found` change the label, but for slivers, which are finer than they resolve."""
    disc, wider = (
        cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * each + 1,) * 2)
        for each in (radius, CONFIG.patch_margin)
    )
    solid: np.ndarray = cv2.morphologyEx(((found > 0) != given).view(np.uint8), cv2.MORPH_OPEN, disc)
    solid &= touching(solid > 0, cv2.erode(np.abs(found), disc) > caution.lead)
    solid &= touching(given | (solid > 0), given)  # It may add a part, but no object of its own.
    for own in (given, ~given) if (caution.old_border or caution.smallness) and solid.any() else ():
        count, parts = cv2.connectedComponents(solid & own, ltype=cv2.CV_16U)
        near = np.asarray(cv2.dilate(parts, np.ones((5, 5))), np.uint16)
        ring = (near > 0) & (parts == 0)
        old, length = (np.bincount(near[each], minlength=count) for each in (ring & ~own, ring))
        large = np.bincount(parts[parts > 0], minlength=count) * caution.smallness > np.count_nonzero(given)
        solid[((old < caution.old_border * length) | large)[parts]] = 0
    return cv2.dilate(solid, wider).astype(np.float32)
