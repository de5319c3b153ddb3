"""Prompts as a scene, and one picture's cut as prompts come and go."""

from dataclasses import replace

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import dimensions
from lsm_seg.data.classes import VOID
from lsm_seg.data.prompts import Prompts
from lsm_seg.data.raster import Raster
from lsm_seg.data.scores import Scores
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.infer.grabcut import grabcut_scores
from lsm_seg.engine.infer.prompted import blank_state, picture_of
from lsm_seg.engine.predict import predict_scene
from lsm_seg.engine.read.sample import Sample
from lsm_seg.engine.read.scene import Scene
from lsm_seg.engine.result.prediction import WholePrediction
from lsm_seg.models import ModelConfig
from lsm_seg.refiner.prompts import PromptState, peak

_MOST_CLICKS = 20  # More marked pixels than this are strokes.


def require_cuttable(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(f"an object is cut out of a flat picture, not a volume of {dimensions(shape)}")


def prompted_scene(sample: Sample, model: ModelConfig, state: PromptState | None = None) -> Scene:
    """Trained weights run only for a model whose evidence is learned. `state` is for these very prompts."""
    image, prompts = sample.image, sample.target
    assert isinstance(image, Raster) and isinstance(prompts, Prompts)
    scene = Scene(image, _marked(prompts), sample.layers_in((slice(None),) * 2), sample.cache)
    if model.evidence != "learned":
        return replace(scene, scores=grabcut_scores(picture_of(image), prompts))
    return replace(
        scene, prompted=state or _after(blank_state(image, model, sample.cache, sample.views), prompts)
    )


def _marked(prompts: Prompts) -> Scores:
    classes = prompts.classes
    if prompts.mask is None:
        labels = np.full(prompts.shape, VOID, np.int32)
        labels[tuple(prompts.places.T)] = np.searchsorted(classes.values, prompts.labels)
    else:
        labels = np.searchsorted(classes.values, prompts.mask).astype(np.int32)
    return Scores(labels, "labels", prompts.shape, classes, "prompts", from_mask=True)


def _after(state: PromptState, prompts: Prompts) -> PromptState:
    """Clicks come last and one by one, as a user would give them."""
    clicks = len(prompts.labels) if len(prompts.labels) <= _MOST_CLICKS else 0
    if not clicks or prompts.box is not None or prompts.mask is not None:
        state = state.after(replace(prompts, places=prompts.places[clicks:], labels=prompts.labels[clicks:]))
    for index in range(clicks):
        state = state.after(Prompts(prompts.shape, prompts.places[[index]], prompts.labels[[index]]))
    return state


class Cutting:
    """Attributes:
    sample: the picture, with no prompts.
    states: the blank one, and then one for each `add` that stands.
    """

    def __init__(self, sample: Sample, config: PredictConfig) -> None:
        require_cuttable(sample.shape)
        assert isinstance(sample.image, Raster)
        self.sample, self.config, self.image = sample, config, sample.image
        self.states = [blank_state(self.image, config.model, sample.cache, None)]
        self._prediction: WholePrediction | None = None

    @property
    def prompts(self) -> Prompts:
        return self.states[-1].prompts

    @property
    def prediction(self) -> WholePrediction | None:
        """None before the first prompt."""
        if self._prediction is None and len(self.states) > 1:
            self._prediction = self._predict(self.states[-1])
        return self._prediction

    def add(self, prompts: Prompts) -> None:
        """All of the prompts or, if one is refused, none."""
        last = self.states[-1]
        if self.config.model.evidence == "learned":
            state, self._prediction = _after(last, prompts), None
        else:
            state = replace(last, prompts=last.prompts.joined(prompts))
            self._prediction = self._predict(state)
        self.states.append(state)

    def undo(self) -> None:
        if len(self.states) > 1:
            self.states.pop()
            self._prediction = None

    def suggest(self) -> tuple[int, int] | None:
        """(row, column)."""
        if self.prediction:
            return suggestion(self.prediction)
        return self.states[-1].most_salient() if self.config.model.evidence == "learned" else None

    def _predict(self, state: PromptState) -> WholePrediction:
        sample = replace(self.sample, target=state.prompts)
        return predict_scene(sample, self.config, prompted_scene(sample, self.config.model, state))


def suggestion(prediction: WholePrediction) -> tuple[int, int] | None:
    """The (row, column) that is most worth a further click: in the middle of the widest uncertain patch."""
    state, prompts, marginals = prediction.scene.prompted, prediction.sample.target, prediction.marginals
    assert isinstance(prompts, Prompts)
    if state and not state.answers:
        return state.most_salient()
    if marginals is None or not (doubt := 1 - marginals.max(axis=-1)).any():
        return None
    return peak(doubt.clip(0), prompts)
