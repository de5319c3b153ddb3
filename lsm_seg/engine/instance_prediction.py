"""The windows of an image's instances, merged."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from lsm_seg._base.errors import ConvergenceWarning
from lsm_seg.core.solvers.result import Result
from lsm_seg.data.cropped_masks import Box, CroppedMask
from lsm_seg.data.decoded import Window
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.raster import Raster, as_rgb
from lsm_seg.data.windows import Large, LazyArray, sampled, whole
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.read.sample import Sample
from lsm_seg.engine.result.instances import (
    IndependentResult,
    Instances,
    RefinedInstance,
    largest_entropy,
    painted,
    stacked,
)
from lsm_seg.engine.result.prediction import Certificate, Prediction, Preview, merged_choices, preview_index


class InstancePrediction(Prediction):
    """Its marginals have an entry for each instance and none for the background, and need not sum to 1."""

    instances: Instances
    node_marginals = changed = class_counts = None
    losses = ()

    def __init__(
        self,
        sample: Sample,
        config: PredictConfig,
        pieces: Sequence[RefinedInstance],
        certificate: Certificate,
        chosen: Sequence[Mapping[str, Any]],
    ) -> None:
        assert isinstance(sample.target, InstanceSet)
        self.sample, self.config, self.target, self.certificate = sample, config, sample.target, certificate
        background, *ids = self.classes.values
        self.instances = Instances(
            sample.shape, tuple(ids), pieces, **vars(certificate), background=background
        )
        self.chosen, self.description = merged_choices(chosen), self.target.description
        self.rules, self.valid = [rule.title for rule in sample.image.rules], sample.image.valid
        self.warnings = {ConvergenceWarning: certificate.shortfall(config.tol)}
        self._masks = [piece.mask for piece in pieces]

    @cached_property
    def labels(self) -> Large:
        return self._flat(partial(painted, self._masks), np.int32)

    @property
    def output_labels(self) -> Large:
        return self.labels

    @cached_property
    def given(self) -> Large:
        rough = [each.filled if isinstance(each, Box) else each for each in self.target.masks]
        return self._flat(partial(painted, rough), np.int32)

    @cached_property
    def entropy(self) -> Large:
        return self._flat(partial(largest_entropy, self.instances.pieces), np.float32)

    @property
    def marginals(self) -> LazyArray:
        return self._stack([piece.marginals for piece in self.instances.pieces], np.float32, last=True)

    def masks(self, dtype: type, *, last: bool) -> LazyArray:
        """With the instances along the first or the last axis."""
        return self._stack(self._masks, dtype, last=last)

    @cached_property
    def preview(self) -> Preview:
        index = preview_index(self.sample.shape)
        arrays = (self.sample.image.pixels, self.given, self.labels, self.entropy)
        pixels, given, labels, entropy = (sampled(each, index)[(0,) * (len(index) - 2)] for each in arrays)
        return Preview(Raster(as_rgb(pixels, self.sample.image.reading)), given, labels, entropy=entropy)

    def as_result(self) -> Result:
        """Many labels a pixel make `labels` 0 or 1 for each."""
        multilabel = self.target.kind == "multilabel"
        labels = self.masks(np.uint8, last=True)[()] if multilabel else self.instances.labels
        return IndependentResult(**vars(self.certificate.on(labels, self.marginals[()], chosen=self.chosen)))

    def _flat(self, read: Callable[[Window], np.ndarray], dtype: type) -> Large:
        shape = self.sample.shape
        return (
            read(whole(shape))
            if isinstance(self.sample.image, Raster)
            else LazyArray(shape, np.dtype(dtype), read)
        )

    def _stack(self, patches: Sequence[CroppedMask], dtype: type, *, last: bool) -> LazyArray:
        def read(window: Window) -> np.ndarray:
            if last:
                return np.moveaxis(stacked(patches[window[-1]], window[:-1], dtype), 0, -1)
            return stacked(patches[window[0]], window[1:], dtype)

        shape = (*self.sample.shape, len(patches)) if last else (len(patches), *self.sample.shape)
        return LazyArray(shape, np.dtype(dtype), read)
