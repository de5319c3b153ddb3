"""The default models do what they are for."""

import cv2
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import lsm_seg
from tests.scenes import scene

pytestmark = pytest.mark.parametrize("model", ["refine", "fast"])


def rough_scene():
    """Scores as a network gives them: smooth, and off the image's edges."""
    image, truth, _ = scene(shape=(120, 160))
    return image, truth, gaussian_filter(4.0 * np.eye(3)[np.roll(truth, (4, 5), (0, 1))], (5, 5, 0))


def test_borders_move_to_the_images_edges(model):
    image, truth, logits = rough_scene()
    result = lsm_seg.segment(image, logits, "logit", model)
    assert result.converged
    assert (result.labels != truth).mean() < 0.4 * (logits.argmax(axis=2) != truth).mean()


def test_an_enlarged_image_gives_nearly_the_same_answer(model):
    image, _, logits = rough_scene()
    small = lsm_seg.segment(image, logits, "logit", model)
    large = lsm_seg.segment(image.repeat(3, 0).repeat(3, 1), logits, "logit", model)
    reduced = cv2.resize(large.marginals, (160, 120), interpolation=cv2.INTER_AREA)
    assert (reduced.argmax(axis=2) == small.labels).mean() > 0.99
    assert np.abs(reduced - small.marginals).mean() < 0.01


def test_given_layers_keep_the_models_function_and_strength(model):
    image, truth, logits = rough_scene()
    result = lsm_seg.segment(image, logits, "logit", model, superpixels=np.stack([truth] * 3))
    assert (result.labels != truth).mean() < 0.7 * (logits.argmax(axis=2) != truth).mean()
