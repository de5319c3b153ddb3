"""The evidence of a scene that holds prompts: a cut-out's, or a mask that is only a few strokes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lsm_seg._base.cache import StageCache
from lsm_seg.data.classes import VOID
from lsm_seg.data.prompts import Prompts
from lsm_seg.data.raster import Raster
from lsm_seg.data.scores import Scores
from lsm_seg.models import ModelConfig
from lsm_seg.refiner.corrections import Corrector
from lsm_seg.refiner.intensity import to_rgb8
from lsm_seg.refiner.prompt_masks import corrected_only, imposed, refine_answers
from lsm_seg.refiner.prompts import PromptState
from lsm_seg.refiner.refine import Refinement, refine
from lsm_seg.sam2.predictor import Sam2Predictor
from lsm_seg.sam2.views import View

MOST_MARKED = 0.4


def picture_of(image: Raster) -> np.ndarray:
    """uint8 RGB, with its contrast raised if it is faint throughout."""
    pixels = image.pixels
    if pixels.shape[-1] != 3 or pixels.dtype != np.uint8:
        stripes = np.zeros(image.shape, np.uint8)
        stripes[::4] = 1  # Bands are mixed by what lies near outlines, and here that is everything.
        pixels = to_rgb8(pixels, stripes, image.valid, stretch=False)
    low, high = np.quantile(pixels[::3, ::3], [0.001, 0.999])
    if high - low >= 96 or high == low:
        return pixels
    return np.clip((pixels - np.float32(low + high) / 2) * min(96 / (high - low), 8) + 128, 0, 255).astype(
        np.uint8
    )


def blank_state(
    image: Raster, model: ModelConfig, cache: StageCache, views: Sequence[View] | None
) -> PromptState:
    """Before any prompt. SAM 2 will answer them if the model has it, and otherwise the object network."""
    state = PromptState(picture_of(image), Prompts(image.shape))
    return replace(state, predictor=Sam2Predictor(model.sam2.backbone, cache, views)) if model.sam2 else state


def refine_cut(image: Raster, state: PromptState, scores: Scores, corrector: Corrector) -> Refinement:
    """`scores` hold the mask that is being corrected, if there is one."""
    prompts, labels = state.prompts, list(scores.classes.values)
    if prompts.mask is None:
        return imposed(refine_answers(state, labels, corrector), prompts, labels)
    refined = refine(image, scores, corrector)
    if len(prompts.labels):
        refined = corrected_only(refined, refine_answers(state, labels, corrector), prompts, labels)
    return imposed(refined, prompts, labels)


def are_scribbles(scores: Scores) -> bool:
    """Whether a mask leaves most pixels unmarked, and marks two classes or more."""
    if scores.kind != "labels" or scores.grid != scores.shape:
        return False
    marked = scores.values != VOID
    return bool(0 < np.count_nonzero(marked) < MOST_MARKED * marked.size and np.ptp(scores.values[marked]))


def refine_scribbles(state: PromptState, scores: Scores, corrector: Corrector) -> Refinement:
    labels = [(at + 1) * (at != scores.classes.background) for at in range(len(scores.classes))]
    prompts = Prompts.of_scribbles(np.array([*labels, VOID])[scores.values])
    return imposed(refine_answers(state.after(prompts), labels, corrector), prompts, labels)


def constrained(probabilities: Scores, marks: np.ndarray) -> Scores:
    """As energies that forbid every other class wherever `marks` is not VOID."""
    energy = -np.log(np.maximum(probabilities.values, np.float32(1e-4)))
    allowed = marks[marks != VOID, None] == np.arange(energy.shape[-1])
    energy[marks != VOID] = np.where(allowed, 0, np.inf)
    return replace(probabilities, values=energy, kind="energy")
