"""Prompts as a model takes them: the answers of a network, or GrabCut's mask where no weights may run."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import cv2
import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import VOID, Classes
from lsm_seg.data.interpret.scribbles import scribble_weight
from lsm_seg.data.prompts import Prompts
from lsm_seg.data.scores import USUAL_CONFIDENCE, Scores
from lsm_seg.data.windows import Window, whole
from lsm_seg.engine.read.sample import Sample
from lsm_seg.models import ModelConfig
from lsm_seg.refiner.intensity import picture_scale
from lsm_seg.refiner.prompts import Answers, PromptState, peak
from lsm_seg.sam2.predictor import Sam2Predictor

_LONGEST_SIDE, _ITERATIONS = 320, 3  # of GrabCut
_LEAST_PIXELS = 5  # on each side, for the five components of its colour model


def blank_state(sample: Sample, model: ModelConfig) -> PromptState:
    """Before any prompt. SAM 2 will answer them if the model has it, and otherwise the object network."""
    scale = picture_scale(sample.raster)
    state = PromptState(scale(sample.raster.pixels), scale, Prompts(sample.shape))
    if model.sam2:
        return replace(state, predictor=Sam2Predictor(model.sam2.backbone, sample.cache, sample.views))
    return state


def answers_of(state: PromptState) -> Answers:
    return Answers(state.answers, list(state.prompts.classes.values), state.scale)


def answers_for(sample: Sample, model: ModelConfig) -> Answers | None:
    """To a cut's prompts, or to a mask as far as it is only a few strokes."""
    if sample.prompts:
        return answers_of(blank_state(sample, model).in_turn(sample.prompts))
    if not (weight := scribble_weight(sample.scores)):
        return None
    labels = [(at + 1) * (at != sample.classes.background) for at in range(len(sample.classes))]
    state = blank_state(sample, model).after(strokes_of(sample.scores, labels))
    return Answers(state.answers, labels, state.scale, weight)


def strokes_of(scores: Scores, labels: list[int]) -> Prompts:
    return Prompts.of_scribbles(np.array([*labels, VOID])[scores.values])


@dataclass(frozen=True, eq=False)
class GrabCut:
    """Its mask (Rother, Kolmogorov and Blake 2004) at the usual confidence, under the prompts' constraints.

    `inside` has a cell for each square of `step` pixels. It is None where the prompts leave no choice.
    """

    prompts: Prompts
    inside: np.ndarray | None
    step: int

    @classmethod
    def of(cls, prompts: Prompts, overview: Sample, step: int) -> "GrabCut":
        """`overview` has every `step`th pixel."""
        if len(prompts.classes) > 2 or (prompts.box is None and prompts.mask is None):
            raise InputError(
                'without trained weights, a cut needs one object and its box or mask; use `model="auto"`'
            )
        assert overview.prompts
        marks, inside = cls(overview.prompts, None, 1)._marked(whole(overview.shape))
        states = np.where(marks == VOID, np.where(inside, cv2.GC_PR_FGD, cv2.GC_PR_BGD), marks)
        further = -(-max(overview.shape) // _LONGEST_SIDE)
        small = states[::further, ::further].astype(np.uint8)
        if prompts.asks_for_subject:  # The frame is all that shows the background's colours.
            for side in (small[0], small[-1], small[:, 0], small[:, -1]):
                side[side == cv2.GC_PR_FGD] = cv2.GC_PR_BGD
        if min(np.count_nonzero(small & 1), np.count_nonzero(~small & 1)) < _LEAST_PIXELS:
            return cls(prompts, None, 1)
        picture = picture_scale(overview.raster)(overview.raster.pixels)
        colours = cv2.resize(picture, small.shape[::-1], interpolation=cv2.INTER_AREA)

        def cut() -> None:
            cv2.setRNGSeed(0)
            cv2.grabCut(colours, small, None, None, None, _ITERATIONS, cv2.GC_INIT_WITH_MASK)  # type: ignore

        with ThreadPoolExecutor(1) as pool:  # OpenCV has a generator for each thread, and the caller's stays.
            pool.submit(cut).result()
        return cls(prompts, small & 1 > 0, step * further)

    @property
    def classes(self) -> Classes:
        return self.prompts.classes

    def window(self, window: Window) -> Scores:
        marks, inside = self._marked(window)
        if self.inside is not None:
            inside = self.inside[np.ix_(*(np.arange(part.start, part.stop) // self.step for part in window))]
        costs = -np.log(np.array([1 - USUAL_CONFIDENCE, USUAL_CONFIDENCE], np.float32))
        energy = costs[np.dstack([~inside, inside]).view(np.uint8)]
        energy[marks != VOID] = np.where(marks[marks != VOID, None] == (0, 1), 0, np.inf)
        return Scores(energy, "energy", marks.shape, self.classes, "GrabCut's mask from the prompts")

    def _marked(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The prompts' marks, and the pixels that they leave to the object."""
        marks, mask = self.prompts.marks(window), self.prompts.mask
        return marks, marks != 0 if mask is None else (mask[window] > 0) & (marks != 0)


def suggestion(marginals: np.ndarray | None, prompts: Prompts) -> tuple[int, int] | None:
    """The (x, y) that is most worth a further click: in the middle of the widest uncertain patch."""
    if marginals is None or not (doubt := 1 - marginals.max(axis=-1)).any():
        return None
    return peak(doubt.clip(0), prompts)[::-1]
