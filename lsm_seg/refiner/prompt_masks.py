"""Answers to prompts as probabilities of pixels: the boundary pass places the outline, and prompts hold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from lsm_seg.data.prompts import Prompts
from lsm_seg.data.raster import Raster
from lsm_seg.data.windows import around, common, extent, whole
from lsm_seg.refiner.config import CONFIG
from lsm_seg.refiner.corrections import FULL_AFFINITY, Corrections, Corrector
from lsm_seg.refiner.features import MOST_LOGIT
from lsm_seg.refiner.intensity import IntensityScale
from lsm_seg.refiner.object_pass import no_surer_than
from lsm_seg.refiner.outlines import outline, widened
from lsm_seg.refiner.probabilities import likeliest
from lsm_seg.refiner.prompts import Answer
from lsm_seg.refiner.refine import Refinement


@dataclass(frozen=True, eq=False)
class Answers:
    """What the prompts of a whole picture come to. They are coarse, and so serve any part of it.

    Attributes:
        labels: the number by which the prompts call each class; 0 for the background.
        weight: theirs, against the marks' own refinement as a mask. A crop may have one for each pixel.
        answered: positive where clicks correct a mask, if that is known already.
    """

    by_label: Mapping[int, Answer]
    labels: list[int]
    scale: IntensityScale
    weight: Any = 1
    answered: Answer | None = None

    def moved(self, step: int, origin: Sequence[int] = (0, 0)) -> "Answers":
        by_label = {label: each.moved(step, origin) for label, each in self.by_label.items()}
        return replace(self, by_label=by_label, answered=self.answered and self.answered.moved(step, origin))


def refine_prompted(
    image: Raster, prompts: Prompts, answers: Answers, corrector: Corrector, of_mask: Callable[[], Refinement]
) -> Refinement:
    """`of_mask` refines the mask that is being corrected, or else the marks as a mask."""
    labels = answers.labels
    if prompts.mask is not None and not answers.answered and not len(prompts.labels):
        return _imposed(of_mask(), prompts, labels)
    cut = _refine_answers(image, answers, corrector)
    if prompts.mask is None:
        cut = _imposed(cut, prompts, labels)
        return cut if np.all(answers.weight == 1) else _mixed(of_mask(), cut, np.float32(answers.weight))
    mask, known = of_mask(), answers.answered
    answered = (
        known.on(whole(image.shape), image.shape) > 0 if known else _disputed(mask, cut, prompts, labels)
    )
    return replace(_imposed(_mixed(mask, cut, answered), prompts, labels), answered=answered)


def _mixed(mask: Refinement, cut: Refinement, weight: Any) -> Refinement:
    probabilities = mask.probabilities + weight * (cut.probabilities - mask.probabilities)
    return Refinement(
        probabilities, mask.affinities + weight * (cut.affinities - mask.affinities), mask.roughness
    )


def _refine_answers(image: Raster, answers: Answers, corrector: Corrector) -> Refinement:
    """Before the prompts are imposed. The background's logit is 0."""
    shape, labels = image.shape, answers.labels
    logits = np.array([np.full(shape, -MOST_LOGIT if label else 0, np.float32) for label in labels])
    affinities, on_outline = np.full((2, *shape), FULL_AFFINITY, np.float32), np.zeros(shape, bool)
    roughness = 0.0
    windows = [common(answer.window, whole(shape)) for answer in answers.by_label.values()]
    if any(all(extent(window)) for window in windows):
        window = rows, columns = around(*windows)
        picture = np.ascontiguousarray(answers.scale(image.pixels[window]))
        corrections = Corrections(corrector, picture, off_outline=False)
        for label, answer in answers.by_label.items():
            coarse, scale = answer.on(window, extent(window)), max(answer.scale, 1)
            roughness = scale
            placed = corrections.of(
                coarse, roughness, area=np.count_nonzero(answer.logit > 0) * answer.scale**2
            )
            logits[labels.index(label)][window] = no_surer_than(coarse, placed, CONFIG.reach * scale)
            on_outline[window] |= widened(outline(placed > 0).view(np.uint8), 2 * scale) > 0
        affinities[:, rows, columns] = corrections.affinities
    probabilities = np.exp(logits, out=logits)
    probabilities /= probabilities.sum(axis=0)
    return Refinement(probabilities, affinities, roughness, on_outline)


def _disputed(mask: Refinement, cut: Refinement, prompts: Prompts, labels: list[int]) -> np.ndarray:
    """Those differences between the mask and the cut that a disobeyed prompt points at."""
    before, places = likeliest(mask.probabilities), tuple(prompts.places.T)
    disobeyed = np.zeros(prompts.shape, np.uint8)
    disobeyed[places] = np.array(labels)[before[places]] != prompts.labels
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * int(cut.roughness + 1) + 1,) * 2)
    # Slivers along the outline would join every difference to every other.
    differs = cv2.morphologyEx((before != likeliest(cut.probabilities)).view(np.uint8), cv2.MORPH_OPEN, disc)
    _, parts = cv2.connectedComponents(cv2.max(differs, cv2.dilate(disobeyed, disc)))
    return cv2.dilate(np.isin(parts, np.unique(parts[disobeyed > 0])).view(np.uint8), disc, iterations=3) > 0


def _imposed(refined: Refinement, prompts: Prompts, labels: list[int]) -> Refinement:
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
