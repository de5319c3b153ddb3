"""Fitting the head on DINOv2's tokens."""

from collections.abc import Sequence

import numpy as np

from lsm_seg.training.unaries.examples import Example, class_weights, draw_samples, map_with_progress
from lsm_seg.unaries.dinov2 import PARTS, Dinov2Scorer, load_backbone
from lsm_seg.unaries.perceptron import Schedule, fit_network

_BALANCE = 0.4
_SAMPLES = 350_000
_ENOUGH_VIEWS = 256  # The backbone is slow, so mirror images only fill a small set up to this.
_SCHEDULE = Schedule(hidden=(384,), most_steps=3000, rate=2e-3, decay=0.4, input_dropout=0.25, dropout=0.25)


def train_dinov2(
    examples: Sequence[Example], class_count: int, rng: np.random.Generator, source: str
) -> Dinov2Scorer:
    backbone = load_backbone(source)
    views = [
        *examples,
        *(example.mirrored() for example in examples[: max(_ENOUGH_VIEWS - len(examples), 0)]),
    ]
    seeds = rng.integers(2**63, size=len(views))
    weights = class_weights(examples, class_count, _BALANCE)
    labelled_views = sum((view.labels >= 0).mean() for view in views)

    def samples(index: int) -> tuple[np.ndarray, np.ndarray]:
        tokens = backbone.tokens(views[index].picture)
        rows, columns = tokens.shape[:2]
        fractions = views[index].class_fractions((rows * PARTS, columns * PARTS), class_count) * weights
        targets = (
            fractions.reshape(rows, PARTS, columns, PARTS, -1)
            .swapaxes(1, 2)
            .reshape(rows, columns, PARTS**2, -1)
        )
        rate = _SAMPLES / (labelled_views * rows * columns)
        return draw_samples(tokens, targets, rate, np.random.default_rng(seeds[index]))

    drawn = map_with_progress(samples, range(len(views)), "tokens")
    features, targets = map(np.concatenate, zip(*drawn, strict=True))
    return Dinov2Scorer(fit_network(features, targets, _SCHEDULE, rng), source, backbone.digest)
