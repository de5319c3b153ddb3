"""All that a splitter needs of a model: what its crops share, what one costs, and its prediction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lsm_seg.data.classes import VOID
from lsm_seg.data.interpret.confidence import plain_description
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.windows import Window, completed, corner_of, whole
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.infer.potentials import corrector_for, find_layers, layers_for, refinement, step_for
from lsm_seg.engine.infer.problem import node_marginals, run
from lsm_seg.engine.infer.prompted import GrabCut, answers_for
from lsm_seg.engine.memory import Extent, peak_bytes
from lsm_seg.engine.read.sample import Sample, overview_of
from lsm_seg.engine.result.prediction import Certificate, Prediction
from lsm_seg.models import ModelConfig
from lsm_seg.refiner.carrying import FlowTracker, StartTracker
from lsm_seg.refiner.probabilities import ClassProbabilities
from lsm_seg.refiner.prompts import Answer
from lsm_seg.refiner.stats import ImageStats, Overview
from lsm_seg.refiner.windows import Index
from lsm_seg.sam2.tracker import Sam2Tracker, check_tracker
from lsm_seg.sam2.views import views_of_instances


@dataclass(frozen=True)
class Pipeline:
    config: PredictConfig

    @property
    def stated_roughness(self) -> float:
        return self.config.model.roughness or 0

    @property
    def temporal_weight(self) -> float | None:
        """None where it is to be estimated."""
        return 0 if self.config.is_plain else self.config.model.temporal_weight

    def plain(self) -> "Pipeline":
        """One that leaves the scores as they are."""
        return Pipeline(replace(self.config, model=ModelConfig()))

    def tracker(self, are_objects: bool = True) -> StartTracker:
        """What carries a keyframe's classes: SAM 2 if the model has it, and otherwise the flow."""
        model = self.config.model
        if not model.sam2:
            return partial(FlowTracker, learned=are_objects and model.evidence == "learned")
        check_tracker()
        return partial(Sam2Tracker, backbone=model.sam2.backbone)

    def after_tracker(self) -> "Pipeline":
        """SAM 2's proposals would only repeat its tracker's answer."""
        model = self.config.model
        layers = tuple(layer for layer in model.layers if layer is not model.sam2)
        return Pipeline(replace(self.config, model=model.model_copy(update={"layers": layers})))

    def node_marginals(self, sample: Sample, marginals: np.ndarray) -> dict[str, np.ndarray]:
        return node_marginals(sample, self.config.model, marginals)

    def peak_bytes(self, extent: Extent) -> float:
        return peak_bytes(extent, self.config)

    def reach(self, sample: Sample) -> float:
        """How many pixels away a pixel's label still depends on the image. Regions may be of any size."""
        model = self.config.model
        if (
            sample.layers
            or model.sam2
            or model.label_cost
            or model.class_costs
            or model.method == "dense-crf"
        ):
            return math.inf
        scales = [each.scale for each in sample.answers.by_label.values()] if sample.answers else []
        return 48 + 12 * max(sample.stats.roughness if sample.stats else 0, *scales, 0)

    def predict(self, sample: Sample) -> Prediction:
        """Of a crop or a whole image, in memory, as one problem."""
        sample = sample if sample.raster.tile else self._answered(sample, sample, 1)
        result, scores = run(sample, self.config), sample.scores
        return Prediction(
            sample,
            self.config,
            [Certificate.of(result)],
            [result.chosen],
            plain_description(scores) if result.chosen else scores.description,
            (*scores.rules, *sample.image.rules),
            result.labels,
            partial(getattr, result, "marginals"),
            result.node_marginals,
            layers_for(sample, self.config.model),
        )

    def for_instances(self, sample: Sample) -> Sample:
        """With the model's layers or proposals, found once, if the image is in memory."""
        model, target = self.config.model, sample.target
        assert isinstance(target, InstanceSet)
        if sample.layers is not None or not sample.in_memory or not target.masks:
            return sample
        if model.sam2:
            return replace(
                sample,
                views=views_of_instances(sample.raster, target.masks, model.sam2.backbone, sample.cache),
            )
        return replace(sample, layers=find_layers(sample.raster, model, sample.cache) or None)

    def for_tiles(self, sample: Sample, cores: Sequence[Window]) -> Sample:
        """With what the refiner and the prompts make of its overview. It is read by these `cores`."""
        model, step = self.config.model, step_for(sample)
        if model.evidence == "given" and not sample.prompts:
            return sample
        overview, peaks, lows = overview_of(sample, step, cores)
        sample = self._answered(sample, overview, step)
        if isinstance(sample.target, GrabCut):
            overview, peaks, lows = overview_of(replace(sample, prompts=None), step, cores)
        if model.evidence == "given" or (sample.prompts and sample.answers and sample.prompts.mask is None):
            return sample

        given, far = ClassProbabilities(overview.scores, lows), None
        given.peaks, given.lows = peaks, lows
        if overview.scores.kind == "labels" and (unmarked := overview.scores.values == VOID).any():
            far = np.where(unmarked, given.labels, VOID)
        grid = Overview(step, lows, far)

        def read(box: Index, label: int) -> tuple[np.ndarray, np.ndarray]:
            window = completed((*(slice(at, at + 1) for at in box[:-2]), *box[-2:]), sample.shape)
            plane = (0,) * (len(box) - 2)
            part = grid.probabilities(sample.scores_in(window), corner_of(window))
            return sample.image.window(window).pixels[plane], part.lead(label, plane)

        corrector = corrector_for(sample, model)
        return replace(
            sample,
            stats=ImageStats.of(sample.shape, grid, overview.raster, given, read, corrector, model.roughness),
        )

    def _answered(self, sample: Sample, overview: Sample, step: int) -> Sample:
        """Trained weights run only for a model whose evidence is learned."""
        model = self.config.model
        if sample.prompts and model.evidence != "learned":
            return replace(sample, target=GrabCut.of(sample.prompts, overview, step))
        if sample.answers or not (sample.prompts or corrector_for(sample, model).learned):
            return sample
        if not (answers := answers_for(overview, model)):
            return sample
        if (
            overview is not sample
            and (prompts := overview.prompts)
            and prompts.mask is not None
            and len(prompts.labels)
        ):
            # What a click corrects may reach through many tiles.
            answered = np.asarray(refinement(replace(overview, answers=answers), model).answered)
            answers = replace(answers, answered=Answer(whole(overview.shape), answered - np.float32(0.5)))
        return replace(sample, answers=answers.moved(step))
