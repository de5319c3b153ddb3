import socket
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data
from sklearn.datasets import load_sample_image

from lsm_seg import unaries
from lsm_seg.data.known_classes import MSRC_CLASSES
from lsm_seg.evaluation.datasets.msrc import Msrc
from lsm_seg.evaluation.datasets.msrc_split import split_names
from lsm_seg.formats.load import read_image
from lsm_seg.unaries import KINDS, load_unary_model
from tests.scenes import refused, run


@pytest.fixture(scope="module")
def texton():
    return load_unary_model("texton")


@pytest.mark.parametrize("kind", KINDS)
def test_shipped_models_are_small_and_never_saw_test(kind):
    model = load_unary_model(kind)
    assert (Path(unaries.__file__).parent / "weights" / f"{kind}.npz").stat().st_size < 10**7
    assert (model.kind, model.classes) == (kind, MSRC_CLASSES)
    assert set(model.trained_on) == set(split_names("train"))
    assert set(model.calibrated_on) == set(split_names("validation"))


def test_a_photograph_alone_is_segmented_offline_with_a_word_on_the_limits(workspace, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))
    Image.fromarray(load_sample_image("china.jpg")).reduce(2).save("photo.jpg")
    notice = run("infer photo.jpg --model unary").stderr
    assert "only 21 classes" in notice
    assert "non-commercial" in notice
    names = np.array(MSRC_CLASSES.names)[np.asarray(Image.open("out/photo.labels.png"))]
    assert (names[30, 250], names[110, 100], names[195, 270]) == ("sky", "building", "tree")


def test_a_large_photograph_is_scored_at_the_scale_of_training(texton):
    small = np.asarray(Image.fromarray(data.chelsea()).resize((320, 213)))
    large = texton.probabilities(small.repeat(3, axis=0).repeat(3, axis=1))
    np.testing.assert_allclose(large[1::3, 1::3], texton.probabilities(small), atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 900, 3), (700, 1, 1), (37, 53, 1)])
def test_any_shape_gives_probabilities(texton, shape):
    probabilities = texton.probabilities(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    assert (probabilities.shape, probabilities.dtype) == ((*shape[:2], 21), np.float32)
    assert probabilities.min() > 0
    np.testing.assert_allclose(probabilities.sum(axis=2), 1, atol=1e-3)


@pytest.mark.parametrize(("shape", "message"), [((4, 8, 8, 1), "volumes"), ((8, 8, 5), "5 channels")])
def test_what_is_no_photograph_is_refused(texton, shape, message):
    with refused(message):
        texton.probabilities(np.zeros(shape, np.uint8))


def test_texton_is_accurate_and_calibrated_on_msrc(texton, msrc):
    """Fails when the descriptors and the shipped weights drift apart."""
    right, confidence = [], []
    for name in sorted(split_names("validation"))[::3]:
        truth = Msrc(msrc).truth(name)
        probabilities = texton.probabilities(read_image(Msrc(msrc).image_path(name)))[truth >= 0]
        right.append(probabilities.argmax(axis=1) == truth[truth >= 0])
        confidence.append(probabilities.max(axis=1))
    accuracy = np.concatenate(right).mean()
    assert accuracy > 0.79
    assert np.concatenate(confidence).mean() == pytest.approx(accuracy, abs=0.06)
