"""A network that `train refiner` wrote in format 1 still opens, and gives the same numbers."""

import numpy as np
from PIL import Image

import lsm_seg
from lsm_seg.refiner.network import load_network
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
