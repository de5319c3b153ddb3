"""A sketch laid on the pixels: the image places the outline, patches keep their doubt, and prompts hold."""

from dataclasses import replace

import cv2
import numpy as np

from lsm_seg.data.prompts import Prompts
from lsm_seg.refiner.corrections import FULL_AFFINITY, Corrections, Corrector
from lsm_seg.refiner.features import MOST_LOGIT, sigmoid
from lsm_seg.refiner.probabilities import likeliest
from lsm_seg.refiner.prompted.patches import STEP
from lsm_seg.refiner.prompted.sketch import UNSEEN, Sketch
from lsm_seg.refiner.prompted.views import corners, within
from lsm_seg.refiner.refine import Refinement

_ROUGHNESS = 0.15  # of an outline that follows patches, in their sides
_LEAST_DOUBT = 0.2  # log-odds
_SETTLED = 5.3
_MARK_REACH, _MARK_COLOUR, _MARK_LOGIT = 0.9 * STEP, 16.0, 5.0


def on_pixels(sketch: Sketch, labels: list[int], corrector: Corrector) -> Refinement:
    """Probabilities of the classes `labels`, before the prompts are imposed."""
    shape, view = sketch.prompts.shape, sketch.view
    size = tuple(np.diff(corners(view), axis=0)[0, ::-1].tolist())
    roughness = max(_ROUGHNESS * STEP * (np.prod(size) / sketch.patches.numbers.size) ** 0.5, 0.5)
    scores = _pressed(sketch, labels)
    rough = likeliest(np.array([cv2.resize(plane, size) for plane in scores]))
    corrections = Corrections(corrector, np.ascontiguousarray(sketch.picture[view]))

    probabilities, on_outline = np.zeros((len(labels), *shape), np.float32), np.zeros(shape, bool)
    if 0 in labels:
        probabilities[:] = 1 / (1 + np.exp(-UNSEEN))
        probabilities[labels.index(0)] = 1 - probabilities[0, 0, 0] * (len(labels) - 1)
    seen = probabilities[:, view[0], view[1]]
    for position in range(len(labels) == 2, len(labels)):
        others = np.logaddexp.reduce(np.delete(scores, position, axis=0), axis=0)
        hard = np.where(rough == position, np.float32(MOST_LOGIT), np.float32(-MOST_LOGIT))
        placed = corrections.of(hard, roughness)
        on_outline[view] |= np.abs(placed) < _SETTLED
        # No pixel is surer of a side than the patches around it are.
        most, least = (_surest(sign * (scores[position] - others), size) for sign in (1, -1))
        seen[position] = sigmoid(np.clip(placed, -least, most))
    if len(labels) == 2:
        seen[0] = 1 - seen[1]
    else:
        seen /= seen.sum(axis=0)
    affinities = np.full((2, *shape), FULL_AFFINITY, np.float32)
    affinities[:, view[0], view[1]] = corrections.affinities
    return Refinement(probabilities, affinities, float(roughness), on_outline)


def _surest(logit: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    nearby = cv2.blur(cv2.dilate(logit, np.ones((3, 3), np.uint8), iterations=STEP // 4), (3, 3))
    return cv2.resize(np.maximum(nearby, _LEAST_DOUBT), size)


def _pressed(sketch: Sketch, labels: list[int]) -> np.ndarray:
    """Log-probabilities on the working pixels. A mark claims the pixels of its colour around it, since a
    patch may straddle the outline."""
    prompts, patches = sketch.prompts, sketch.patches
    scores = np.array(
        [cv2.GaussianBlur(row[patches.numbers], (5, 5), 0.9) for row in sketch.log_shares(labels)]
    )
    places = within(sketch.view, prompts.places + 0.5)
    visible = ((places >= 0) & (places < 1)).all(axis=1)
    if not visible.any():
        return scores
    marks = np.full(patches.numbers.shape, -1)
    marks[tuple((places[visible] * marks.shape).astype(int).T)] = np.searchsorted(
        labels, prompts.labels[visible]
    )
    marked = marks >= 0
    distance, nearest = cv2.distanceTransformWithLabels(
        (~marked).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    near = distance < 2 * _MARK_REACH
    mark, tones = nearest[near].astype(int) - 1, np.asarray(cv2.blur(patches.tones, (3, 3)), np.float32)
    unlike = ((tones[near] - tones[marked][mark]) ** 2).sum(axis=1) / _MARK_COLOUR**2
    weight = np.exp(-((distance[near] / _MARK_REACH) ** 2) - unlike)
    claimed = np.where(np.arange(len(labels))[:, None] == marks[marked][mark], 0, -_MARK_LOGIT)
    own = scores[:, near]
    scores[:, near] += weight * np.where(claimed == 0, -own, np.minimum(claimed - own, 0))
    return scores


def corrected_only(mask: Refinement, cut: Refinement, prompts: Prompts, labels: list[int]) -> Refinement:
    """The judgement of the given mask, with the cut's in those places that a disobeyed prompt points at."""
    before, places = likeliest(mask.probabilities), tuple(prompts.places.T)
    disobeyed = np.zeros(prompts.shape, np.uint8)
    disobeyed[places] = np.array(labels)[before[places]] != prompts.labels
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * int(cut.roughness + 1) + 1,) * 2)
    # Slivers along the outline would join every difference to every other.
    differs = cv2.morphologyEx((before != likeliest(cut.probabilities)).view(np.uint8), cv2.MORPH_OPEN, disc)
    _, parts = cv2.connectedComponents(cv2.max(differs, cv2.dilate(disobeyed, disc)))
    changed = (
        cv2.dilate(np.isin(parts, np.unique(parts[disobeyed > 0])).view(np.uint8), disc, iterations=3) > 0
    )
    return Refinement(
        np.where(changed, cut.probabilities, mask.probabilities),
        np.where(changed, cut.affinities, mask.affinities),
        mask.roughness,
    )


def imposed(refined: Refinement, prompts: Prompts, labels: list[int]) -> Refinement:
    """A marked pixel can have no other class, and none beyond the box can be anything but background."""
    forbidden = np.zeros(refined.probabilities.shape, bool)
    if prompts.box is not None:
        forbidden[1:] = True
        forbidden[(slice(None), *map(slice, *prompts.box))] = False
    forbidden[(slice(None), *prompts.places.T)] = np.array(labels)[:, None] != prompts.labels
    fixed = forbidden.any(axis=0)
    return replace(
        refined, probabilities=np.where(fixed, ~forbidden, refined.probabilities), forbidden=forbidden
    )
