"""Class probabilities corrected by mask proposals. The numbers were chosen on the validation parts."""

from dataclasses import replace

import cv2
import numpy as np

from lsm_seg.refiner.corrections import Corrections, Corrector
from lsm_seg.refiner.features import sigmoid
from lsm_seg.refiner.outlines import erased_objects
from lsm_seg.refiner.probabilities import likeliest
from lsm_seg.refiner.refine import Refinement
from lsm_seg.sam2.proposals import Proposals, depth
from lsm_seg.sam2.views import on_grid

_TOUCHING = 0.1  # of the outlines, at least, lie between classes other than the background in a scene
# The vote in a scene.
_EXPONENT = 0.6  # of the probabilities and of the votes, in their product: they are far from independent
_OWN_VOTE = 30  # A pixel's own vote is that of a sure proposal of a thirtieth of the view.
# Each class against the background.
_BIAS, _BY_ANY, _BY_MOST, _BY_PROBE = -2.6, 3.1, 2.0, 2.5  # log-odds
_RIDGE = 0.012  # for each cell
# The part of a proposal that a class must fill rises as the class is itself a proposal: so parts do not grow.
_MATCH, _FILLED, _SHARPNESS = (0.75, 0.92), (0.35, 0.8), 20
# The weight of the proposals rises from 0 to 1 between each two values.
_EXPLAINED = 0.35, 0.6  # their mean cover of the class
_SOLID_CHANGE = 0.015, 0.045  # of a mask's area
_ROUGH = 0.6  # cells by which a mask's outline is off, at most, if it may be exact
_BOUNDARY_SEARCH, _BOUNDARY_WEIGHT, _BOUNDARY_LOGIT = 0.8, 0.75, 3  # cells; fraction; log-odds
_LEAST_DEPTH, _FOUND = 2, 0.6  # An object that is thinner than so many cells, or matched so well, stays.
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def fused(
    refined: Refinement, proposals: Proposals, corrector: Corrector, most: float
) -> tuple[Refinement, float]:
    """With the proposals at a weight of at most `most`, and the highest weight that any class gave them."""
    assert refined.picture is not None and refined.stats
    place, background = (slice(None), *proposals.part), refined.stats.classes.ranked[0]
    before, affinities = refined.probabilities[place], refined.affinities.copy()
    labels = sorted({each.label for each in proposals.objects} - {background})
    scene = len(labels) > 1 and (refined.several or _is_scene(proposals.winners, background))
    if scene:
        after, weight = before + np.float32(most) * (_voted(proposals, before) - before), most
    else:
        corrections = Corrections(corrector, np.ascontiguousarray(refined.picture[proposals.part]))
        maybe_exact = refined.from_mask and refined.roughness <= _ROUGH * proposals.cell
        after, weight = before.copy(), 0.0
        for label in labels:
            logit, cover = _object_logit(proposals, label)
            if own := most * _weight(proposals, label, logit, cover, maybe_exact):
                _blend(after, label, background, _sharpened(proposals, logit, corrections), own)
                weight = max(weight, own)
        np.minimum(affinities[place], corrections.affinities, out=affinities[place])
    if not weight:
        return refined, 0
    probabilities, winners = refined.probabilities.copy(), likeliest(before)
    weakened = np.take_along_axis(after - before, winners[None], axis=0)[0] < 0
    # The boundary pass sees the thin parts of a lone class; the votes of several stay on the grid.
    np.copyto(after, before, where=weakened & ~proposals.judged(thin=len(labels) == 1))
    changed = winners != likeliest(after)
    erased = erased_objects(
        winners, changed if scene else changed & ~_refuted(proposals), np.ones(len(before))
    )
    probabilities[place] = np.where(erased, before, after)
    return replace(refined, probabilities=probabilities, affinities=affinities), weight


def _is_scene(labels: np.ndarray, background: int) -> bool:
    """Whether the classes border on each other, unlike objects that stand apart on the background."""
    sides = np.hstack([[each[1:].ravel(), each[:-1].ravel()] for each in (labels, labels.T)])
    sides = sides[:, sides[0] != sides[1]]
    return bool((sides != background).all(axis=0).mean() >= _TOUCHING)


def _voted(proposals: Proposals, before: np.ndarray) -> np.ndarray:
    """Each proposal has one vote for the mean probabilities in it, which it spreads over its pixels."""
    masks = proposals.masks
    weights = np.float32(proposals.confidence**3 * masks.shape[1] / (masks.sum(axis=1) + 1))
    product = np.empty_like(before)
    for own, votes, out in zip(before, (proposals.fills * weights) @ masks, product, strict=True):
        cv2.pow((own * (proposals.enlarged(votes) + _OWN_VOTE * own)).clip(1e-24), _EXPONENT, out)
    return np.divide(product, product.sum(axis=0), out=product)


def _sharpened(proposals: Proposals, coarse: np.ndarray, corrections: Corrections) -> np.ndarray:
    """The probabilities at full size, where the boundary pass places the outline."""
    logit = proposals.enlarged(coarse)
    placed = corrections.of(logit, _BOUNDARY_SEARCH * proposals.cell).clip(-_BOUNDARY_LOGIT, _BOUNDARY_LOGIT)
    return sigmoid(logit + _BOUNDARY_WEIGHT * (placed - logit))


def _blend(planes: np.ndarray, label: int, background: int, found: np.ndarray, weight: float) -> None:
    """In place, a class moves towards the probability `found`, and the background makes up for it."""
    if len(planes) > 2:  # A small chance of a missed part would be a haze over the other classes.
        found = np.minimum(found, np.maximum(planes[label], 2 * found * found))
    change = np.float32(weight) * (found * (planes[label] + planes[background]) - planes[label])
    planes[label] += change
    planes[background] -= change


def _object_logit(proposals: Proposals, label: int) -> tuple[np.ndarray, np.ndarray]:
    """A class is the union of the proposals that it mostly fills: its log-odds, and their cover."""
    given, masks = proposals.cells[label], proposals.masks
    sizes = [each.inside.sum() * (each.label == label) for each in proposals.objects]
    least = np.interp(np.average(proposals.matches, weights=sizes), _MATCH, _FILLED)
    votes = (proposals.confidence * sigmoid(_SHARPNESS * (proposals.fills[label] - least))).astype(np.float32)
    by_area = votes * proposals.areas.astype(np.float32)
    cover = (votes[:, None] * masks).max(axis=0).reshape(given.shape)
    by_any = 1 - np.exp(-0.5 * proposals.copies * votes @ masks).reshape(given.shape)
    by_most = np.sqrt(by_area @ masks / (by_area.sum() + 0.1)).reshape(given.shape)
    by_probe = _probe(proposals.features, given + by_most - 1)
    return _BIAS + _BY_ANY * by_any + _BY_MOST * by_most + _BY_PROBE * by_probe, cover


def _weight(
    proposals: Proposals, label: int, logit: np.ndarray, cover: np.ndarray, maybe_exact: bool
) -> float:
    """How far a class is to follow its `logit`."""
    inside, asked = proposals.cells[label] > 0.5, proposals.asked(label)
    weight = np.interp(cover[inside | asked].mean(), _EXPLAINED, (0, 1))
    if maybe_exact:  # Then a slight change, or one along the outline, is SAM 2's own error.
        disputed = np.where(inside, -logit * asked, logit) > 1
        solid = cv2.morphologyEx(disputed.view(np.uint8), cv2.MORPH_OPEN, _CROSS)
        weight *= np.interp(np.count_nonzero(solid) / asked.sum(), _SOLID_CHANGE, (0, 1))
    return float(weight)


def _probe(features: np.ndarray | None, targets: np.ndarray) -> np.ndarray:
    """`targets` as a ridge regression on the features gives them back: places that look alike agree."""
    if features is None:
        return targets
    rows = features.reshape(-1, features.shape[-1]).astype(np.float32)
    rows -= rows.mean(axis=0)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9
    wanted = on_grid(targets, features.shape[:2])
    gram = rows.T @ rows + _RIDGE * len(rows) * np.eye(rows.shape[1], dtype=np.float32)
    fitted = rows @ np.linalg.solve(gram, rows.T @ (wanted - wanted.mean()).ravel()) + wanted.mean()
    return cv2.resize(fitted.reshape(wanted.shape), targets.shape[::-1])


def _refuted(proposals: Proposals) -> np.ndarray:
    """The pixels of the objects that the proposals have looked for and not found.

    They cannot judge one that is too thin for their grid. A class's main object always stays.
    """
    areas = np.bincount(proposals.winners.ravel(), minlength=len(proposals.cells))
    refuted = np.zeros(proposals.cells.shape[1:], bool)
    for (label, inside), match in zip(proposals.objects, proposals.matches, strict=True):
        if match < _FOUND and depth(inside).max() >= _LEAST_DEPTH and 2 * inside.sum() < areas[label]:
            refuted |= inside
    return proposals.enlarged(refuted) > 0
