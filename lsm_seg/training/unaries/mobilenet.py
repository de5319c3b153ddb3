"""Fitting the head on MobileNetV4's features."""

from collections.abc import Sequence

import numpy as np

from lsm_seg.training.unaries.examples import Example, class_weights, draw_samples, map_with_progress
from lsm_seg.unaries.mobilenet import MobilenetScorer, cell_features
from lsm_seg.unaries.perceptron import Schedule, fit_network

_BALANCE = 0.3
_VIEWS, _SAMPLES = 8, 140_000
_LEAST_CROP, _LEAST_ZOOM = 0.55, 0.75
_SCHEDULE = Schedule(hidden=(192,), most_steps=2000, decay=0.8, input_dropout=0.4, dropout=0.3)


def train_mobilenet(
    examples: Sequence[Example], class_count: int, rng: np.random.Generator
) -> MobilenetScorer:
    seeds = rng.integers(2**63, size=len(examples) * _VIEWS)
    weights = class_weights(examples, class_count, _BALANCE)
    labelled_views = _VIEWS * sum((example.labels >= 0).mean() for example in examples)

    def samples(index: int) -> tuple[np.ndarray, np.ndarray]:
        (number, turn), own = divmod(index, _VIEWS), np.random.default_rng(seeds[index])
        view = examples[number].mirrored() if turn % 2 else examples[number]
        if turn > 1:
            view = view.cropped(own.uniform(_LEAST_CROP, 1), own.random(2), own.uniform(_LEAST_ZOOM, 1))
        features = cell_features(view.picture)
        targets = view.class_fractions(features.shape, class_count) * weights
        return draw_samples(features, targets, _SAMPLES / (labelled_views * targets[..., 0].size), own)

    drawn = map_with_progress(samples, range(len(seeds)), "features")
    features, targets = map(np.concatenate, zip(*drawn, strict=True))
    head = fit_network(features, targets, _SCHEDULE, rng)
    head.layers[-1][-1] -= np.log(weights)  # Restore the classes' prior, which the weights changed.
    return MobilenetScorer(head)
