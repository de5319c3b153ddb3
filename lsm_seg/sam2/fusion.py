"""Class probabilities corrected by mask proposals: a class is the union of those that it mostly fills.

The numbers were chosen on the mask benchmark's validation parts.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from lsm_seg.data.windows import extent
from lsm_seg.refiner.corrections import Corrections, Corrector
from lsm_seg.refiner.features import sigmoid
from lsm_seg.refiner.refine import Refinement
from lsm_seg.sam2.views import LOGIT_STEP, View, on_grid

LEAST_PART = 0.03  # of its class, for a connected part to be an object
_PROBABILITY = sigmoid(np.arange(256, dtype=np.uint8).view(np.int8) * np.float32(LOGIT_STEP))
_BIAS, _BY_COVER, _BY_PROBE = -2.45, 5.3, 1.9  # log-odds
_RIDGE = 0.006  # for each cell
# The part of a proposal that a class must fill rises as the class is itself a proposal: so parts do not grow.
_MATCH, _FILLED, _SHARPNESS = (0.75, 0.92), (0.35, 0.8), 20
# The weight of the proposals rises from 0 to 1 between each two values.
_EXPLAINED = 0.5, 0.8  # their mean cover of the class
_AGREEMENT = 0.25, 0.5  # the IoU of the class before and after
_SOLID_CHANGE = 0.03, 0.06  # of the class's area: a change along the outline alone is their own error,
_ROUGHNESS = 0.6, 1.1  # unless the input is off by so many of their cells
_BOUNDARY_SEARCH, _BOUNDARY_WEIGHT, _BOUNDARY_LOGIT = 0.6, 0.5, 3  # cells; fraction; log-odds
# In scores of several classes: the input's part in the result, and how far the background follows the rest.
_KEPT_OF_SEVERAL, _MOST_FACTOR = 0.25, 2
_UNSEEN = 0.1  # Objects with no proposals of their own are kept, if they make this part of the class.
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def chief_parts(inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The connected parts, numbered from 1, and the numbers of those that are more than specks."""
    _, parts, stats, _ = cv2.connectedComponentsWithStats(inside.view(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    return parts, 1 + np.flatnonzero(areas >= LEAST_PART * areas.sum())


def fused(
    refined: Refinement, views: Sequence[View], corrector: Corrector, most: float
) -> tuple[Refinement, float]:
    """With the proposals at a weight of at most `most`, and the highest weight that any class gave them.

    A closer view replaces a wider one, unless it has nothing to say.
    """
    assert refined.picture is not None and refined.stats
    background = refined.stats.classes.ranked[0]
    probabilities, affinities, highest = refined.probabilities.copy(), refined.affinities.copy(), 0.0
    for view in views:
        place, size = (slice(None), *view.window), extent(view.window)
        before, after = refined.probabilities[place], probabilities[place]
        cells = np.array([on_grid(plane, view.logits.shape[1:]) for plane in before])
        corrections = Corrections(corrector, np.ascontiguousarray(refined.picture[view.window]))
        cell, present = (before.size / cells.size) ** 0.5, np.flatnonzero(cells.max(axis=(1, 2)) > 0.5)
        for label in [*(each for each in present.tolist() if each != background), background]:
            start = before[label]
            if label == background:  # It is what the others leave, before any proposals of its own.
                left = after[label] + 1 - after.sum(axis=0)
                limits = (start / _MOST_FACTOR, start * _MOST_FACTOR) if refined.several else (1e-4, 1)
                start = np.clip(left, *limits, out=after[label])
                if len(present) <= 2:
                    break
            coarse, weight, seen = _class_logit(
                view, cells[label], refined.roughness / cell, label != background
            )
            if weight := weight * most:
                logit = cv2.resize(coarse, size[::-1])
                placed = corrections.of(logit, _BOUNDARY_SEARCH * cell).clip(
                    -_BOUNDARY_LOGIT, _BOUNDARY_LOGIT
                )
                logit += _BOUNDARY_WEIGHT * (placed - logit)
                found = sigmoid(logit)
                if refined.several:  # Each class's small chance of a missed part would add up to a haze.
                    np.minimum(found, np.maximum(start, 2 * found * found), out=found)
                after[label] = start + weight * cv2.resize(seen, size[::-1]) * (found - start)
                highest = max(highest, weight)
        after /= after.sum(axis=0)
        np.minimum(affinities[place], corrections.affinities, out=affinities[place])
    if refined.several:
        probabilities += _KEPT_OF_SEVERAL * (refined.probabilities - probabilities)
    return replace(refined, probabilities=probabilities, affinities=affinities), highest


def _class_logit(
    view: View, given: np.ndarray, roughness: float, is_prompted: bool
) -> tuple[np.ndarray, float, np.ndarray]:
    """On the view's grid: one class's log-odds, their weight, and 0 around objects that were left out."""
    inside, masks = given > 0.5, (view.logits > 0).reshape(len(view.logits), -1).astype(np.float32)
    parts, chief = chief_parts(inside)
    unseen = np.zeros_like(inside)
    if view.prompted is not None and is_prompted:
        unseen = inside & ~np.isin(parts, parts[view.prompted])
        unseen &= unseen.sum() > _UNSEEN * inside.sum()
    seen = 1 - cv2.dilate(unseen.astype(np.float32), _CROSS, iterations=3)
    if not len(chief) or not (inside := inside & ~unseen).any():
        return given, 0, seen
    areas, objects = masks.sum(axis=1) / view.shown + 1e-3, (parts.reshape(-1, 1) == chief).astype(np.float32)
    shared, sizes = masks @ objects, objects.sum(axis=0)
    match = (view.confidence[:, None] * shared / (areas[:, None] + sizes - shared)).max(axis=0)
    least = np.interp(np.average(match, weights=sizes), _MATCH, _FILLED)
    votes = (view.confidence * sigmoid(_SHARPNESS * (masks @ given.ravel() / areas - least))).astype(
        np.float32
    )
    cover = np.zeros_like(given)
    for number in np.flatnonzero(votes > 0.03):
        np.maximum(
            cover, cv2.LUT(view.logits[number].view(np.uint8), votes[number] * _PROBABILITY), out=cover
        )
    logit = _BIAS + _BY_COVER * cover + _BY_PROBE * _probe(view.features, 2 * given - 1)
    changed = ((logit > 0) != inside) & (seen > 0)
    solid = np.count_nonzero(cv2.morphologyEx(changed.view(np.uint8), cv2.MORPH_OPEN, _CROSS)) / inside.sum()
    weight = (
        _ramp(cover[inside].mean(), _EXPLAINED)
        * _ramp(1 - changed.sum() / (inside | changed).sum(), _AGREEMENT)
        * max(_ramp(solid, _SOLID_CHANGE), _ramp(roughness, _ROUGHNESS))
    )
    return logit, weight, seen


def _probe(features: np.ndarray | None, targets: np.ndarray) -> np.ndarray:
    """`targets` as a ridge regression on the features gives them back: places that look alike agree."""
    if features is None:
        return targets
    rows = features.reshape(len(features), -1).T.astype(np.float32)
    rows -= rows.mean(axis=0)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9
    wanted = on_grid(targets, features.shape[1:])
    gram = rows.T @ rows + _RIDGE * len(rows) * np.eye(len(features), dtype=np.float32)
    fitted = rows @ np.linalg.solve(gram, rows.T @ (wanted - wanted.mean()).ravel()) + wanted.mean()
    return cv2.resize(fitted.reshape(wanted.shape), targets.shape[::-1])


def _ramp(value: float, between: tuple[float, float]) -> float:
    return float(np.interp(value, between, (0, 1)))
