"""Networks of format 1 still open, and give the same numbers."""

import os

import numpy as np
from PIL import Image

import lsm_seg
from lsm_seg.refiner.network import ObjectNetwork, load_network
from lsm_seg.refiner.object_inputs import colour_cells, object_inputs
from lsm_seg.unaries.mobilenet import _trunk
from tests.released.cases import FILES

FOLDER = FILES / "network"


def test_the_network_gives_its_outputs():
    inputs = np.random.default_rng(0).normal(size=(12, 16, 32)).astype(np.float32)
    expected = np.load(FOLDER / "answers.npz")["outputs"]
    np.testing.assert_allclose(load_network(FOLDER / "mine.onnx")(inputs), expected, atol=1e-3)


def test_its_model_file_refines_a_mask():
    mask = np.array(Image.open(FILES / "mask.png")) == 20
    result = lsm_seg.segment(Image.open(FILES / "scene.png"), mask, model=FOLDER / "mine.yaml")
    assert result.chosen["network"] == load_network(FOLDER / "mine.onnx").digest[:12]
    assert np.mean(result.labels == np.load(FOLDER / "answers.npz")["labels"]) > 0.9


def test_an_object_network_of_format_1_gets_the_same_channels():
    """The stored one is linear in them, so any change to one of them shows."""
    stored = np.load(FOLDER / "trunk-and-objects.npz")
    inputs = object_inputs(colour_cells(stored["crop"]), np.where(stored["mask"], *np.float32([4, -4])))
    outputs = ObjectNetwork(FOLDER / "objects.onnx")(stored["crop"], inputs[None])
    np.testing.assert_allclose(outputs, stored["objects"], atol=0.02)


def test_the_trunk_gives_the_features_that_users_trained_their_heads_on():
    stored = np.load(FOLDER / "trunk-and-objects.npz")
    for depth, features in enumerate(_trunk(os.getpid())(np.float32(stored["crop"]))):
        np.testing.assert_allclose(features[:, :16], stored[f"trunk{depth}"], atol=0.02, rtol=0.01)
