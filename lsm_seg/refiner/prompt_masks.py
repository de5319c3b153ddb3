"""Answers to prompts as probabilities of pixels: the boundary pass places the outline, and prompts hold."""

from dataclasses import replace

import cv2
import numpy as np

from lsm_seg.data.prompts import Prompts
from lsm_seg.data.windows import around, extent
from lsm_seg.refiner.config import CONFIG
from lsm_seg.refiner.corrections import FULL_AFFINITY, Corrections, Corrector
from lsm_seg.refiner.features import MOST_LOGIT
from lsm_seg.refiner.object_pass import no_surer_than
from lsm_seg.refiner.outlines import outline, widened
from lsm_seg.refiner.probabilities import likeliest
from lsm_seg.refiner.prompts import PromptState
from lsm_seg.refiner.refine import Refinement


def refine_answers(state: PromptState, labels: list[int], corrector: Corrector) -> Refinement:
    """Probabilities of the classes `labels`, before the prompts are imposed. The background's logit is 0."""
    shape = state.prompts.shape
    logits = np.array([np.full(shape, -MOST_LOGIT if label else 0, np.float32) for label in labels])
    affinities, on_outline = np.full((2, *shape), FULL_AFFINITY, np.float32), np.zeros(shape, bool)
    roughness = 0.0
    if state.answers:
        window = rows, columns = around(*(answer.window for answer in state.answers.values()))
        corrections = Corrections(corrector, np.ascontiguousarray(state.picture[window]), off_outline=False)
        for label, answer in state.answers.items():
            coarse, scale = answer.on(window, extent(window)), max(answer.scale, 1)
            roughness = scale
            placed = corrections.of(coarse, roughness)
            logits[labels.index(label)][window] = no_surer_than(coarse, placed, CONFIG.reach * scale)
            on_outline[window] |= widened(outline(placed > 0).view(np.uint8), 2 * scale) > 0
        affinities[:, rows, columns] = corrections.affinities
    probabilities = np.exp(logits, out=logits)
    probabilities /= probabilities.sum(axis=0)
    return Refinement(probabilities, affinities, roughness, on_outline)


def corrected_only(mask: Refinement, cut: Refinement, prompts: Prompts, labels: list[int]) -> Refinement:
    """The refined mask, with the cut's values in those places that a disobeyed prompt points at."""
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
