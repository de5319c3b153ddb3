"""Overconfident scores are believed less, and their blotches give way to large regions."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

import lsm_seg
from lsm_seg.models.files import read_model_file
from tests.properties.inputs import blotchy, logits_of, scene


def figures(image, truth, scores, model="auto"):
    return lsm_seg.evaluate(lsm_seg.segment(image, scores, model=model), truth)


@pytest.mark.parametrize("model", ["auto", "guided"])
@pytest.mark.parametrize("seed", range(3))
def test_most_errors_of_overconfident_scores_are_mended(seed, model):
    given, refined = (figures(*blotchy(seed, 5), each) for each in ("unary", model))
    assert 1 - refined["accuracy"] < (1 - given["accuracy"]) / 2 and refined["kl"] < given["kl"] / 2


def test_the_temperature_rises_with_the_sharpness_in_small_steps():
    chosen = [lsm_seg.segment(*blotchy(0, each)[::2]).chosen for each in np.geomspace(1, 8, 20)]
    temperatures = np.log([each.get("temperature", 1) for each in chosen])
    assert temperatures[0] == 0 and temperatures[-1] > 1 and np.abs(np.diff(temperatures)).max() < 0.2


def test_sharp_scores_that_fit_the_image_are_believed():
    image, truth, _ = scene(1)
    assert "temperature" not in lsm_seg.segment(image, 4 * logits_of(truth, 4), "logit").chosen


def test_equally_sure_scores_are_believed_as_far_as_they_follow_the_image():
    image, _, rough = scene(1)
    logits = gaussian_filter(24.0 * np.eye(4)[rough], (5, 5, 0))
    following, astray = (
        lsm_seg.segment(np.roll(image, shift, axis=1), logits, "logit").chosen["temperature"]
        for shift in (0, 14)
    )
    assert astray > 1.4 * following


def test_a_stated_confidence_is_believed():
    image, _, scores = blotchy(2, 5)
    assert "temperature" not in lsm_seg.segment(image, np.uint8(scores.argmax(-1)), confidence=0.98).chosen


def test_classes_that_are_likely_nowhere_change_nothing():
    image, _, scores = blotchy(3, 5)
    few, many = (lsm_seg.segment(image, np.pad(scores, ((0, 0), (0, 0), (0, more)))) for more in (0, 9))
    assert few.chosen["temperature"] == many.chosen["temperature"] > 1
    assert np.mean(few.labels == many.labels) > 0.998


@pytest.mark.parametrize("ragged", [False, True])
def test_blotch_layers_act_only_on_ragged_scores(ragged):
    image, _, scores = blotchy(0, 5)
    scores = scores if ragged else softmax(logits_of(scene(0)[2], 4) * 3, axis=-1)
    auto = read_model_file("auto")
    boxes = auto | {"layers": [layer for layer in auto["layers"] if layer["kind"] != "blotch"]}
    both, without = (lsm_seg.segment(image, scores, model=model) for model in ("auto", boxes))
    assert both.chosen["temperature"] > 1.5
    assert np.array_equal(both.marginals, without.marginals) != ragged
