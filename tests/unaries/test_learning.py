"""The learners' parts, each against an independent computation."""

import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from sklearn.linear_model import Ridge

from lsm_seg.training.unaries.examples import Example, class_weights, draw_samples
from lsm_seg.training.unaries.texton import FoldedRidge
from lsm_seg.training.unaries.training import fit_temperature
from lsm_seg.unaries.perceptron import Perceptron, Schedule, fit_network, gradients


@pytest.mark.parametrize("parts", [(), (2,)])
def test_gradients_match_finite_differences(parts):
    random = np.random.default_rng(0)
    inputs, targets = random.normal(size=(9, 4)), random.random((9, *parts, 3))
    layers = [random.normal(size=(5, 6)), random.normal(size=(7, targets[0].size))]
    masks = [2.0 * (random.random((9, size)) < 0.7) for size in (4, 6)]

    def loss():
        hidden = np.maximum(inputs * masks[0] @ layers[0][:-1] + layers[0][-1], 0)
        logits = hidden * masks[1] @ layers[1][:-1] + layers[1][-1]
        return -(targets * log_softmax(logits.reshape(targets.shape), axis=-1)).sum() / 9

    for layer, slope in zip(layers[::-1], list(gradients(layers, inputs, targets, masks)), strict=True):
        for place in np.ndindex(layer.shape):
            before = loss()
            layer[place] += 1e-6
            assert (loss() - before) / 1e-6 == pytest.approx(slope[place], abs=1e-4)
            layer[place] -= 1e-6


def test_the_network_learns_exclusive_or_from_unscaled_features():
    random = np.random.default_rng(0)
    points = random.uniform(-1, 1, (20_000, 2))
    labels = (points.prod(axis=1) > 0).astype(int)
    features = (points * [100, 1] + [500, -3]).astype(np.float32)
    network = fit_network(features, np.eye(2)[labels], Schedule((32,), 500, rate=0.02), random)
    restored = Perceptron.from_arrays(network.arrays())
    assert (restored(features).argmax(axis=1) == labels).mean() > 0.97


@pytest.mark.parametrize("without", [None, 1])
def test_folded_ridge_matches_scikit_learn(without):
    random = np.random.default_rng(0)
    features, targets, weights = random.normal(size=(90, 5)), random.random((90, 2)), random.random(90)
    folds = np.arange(90) % 3
    ridge = FoldedRidge(3, 5, 2)
    for part in range(6):
        ridge.add(part % 3, features[part::6], targets[part::6], weights[part::6])
    kept = folds != without
    design = np.c_[features, np.ones(90)]
    expected = Ridge(2.0, fit_intercept=False).fit(design[kept], targets[kept], weights[kept]).coef_.T
    np.testing.assert_allclose(ridge.solve(2.0, without), expected, atol=1e-5)


@pytest.mark.parametrize("temperature", [0.7, 2.5])
def test_calibration_recovers_the_temperature_that_drew_the_labels(temperature):
    random = np.random.default_rng(0)
    logits = 3 * random.normal(size=(30_000, 5))
    labels = random.multinomial(1, softmax(logits / temperature, axis=1)).argmax(axis=1)
    assert fit_temperature(logits, labels) == pytest.approx(temperature, rel=0.03)


def test_faultless_scores_are_not_calibrated_into_certainty():
    assert fit_temperature(np.eye(3), np.arange(3)) >= 0.5


def test_a_cells_targets_are_its_shares_of_labelled_pixels():
    labels = np.random.default_rng(0).integers(-1, 3, (8, 12))
    expected = (labels[..., None] == np.arange(3)).reshape(2, 4, 3, 4, 3).mean(axis=(1, 3))
    assert np.array_equal(Example("", np.zeros((8, 12, 3)), labels).class_fractions((2, 3), 3), expected)


def test_full_balance_makes_all_classes_weigh_alike():
    labels = np.repeat([-1, 0, 1], [50, 90, 10])[None]
    weights = class_weights([Example("", np.zeros((1, 150, 3)), labels)], 2, power=1)
    np.testing.assert_allclose(weights * [90, 10], [50, 50], rtol=1e-5)


def test_sampling_keeps_the_classes_proportions():
    random = np.random.default_rng(0)
    labels = random.choice(3, (300, 300), p=[0.8, 0.15, 0.05])
    targets = np.eye(3)[labels] * [0.5, 0, 12]
    features, drawn = draw_samples(labels[..., None], targets, 0.2, random)
    assert np.array_equal(features[:, 0], drawn.argmax(axis=1))
    np.testing.assert_allclose(drawn.sum(axis=0, dtype=float), 0.2 * targets.sum(axis=(0, 1)), rtol=0.04)
