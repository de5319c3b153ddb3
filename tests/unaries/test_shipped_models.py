import socket
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data
from sklearn.datasets import load_sample_image

from lsm_seg import unaries
from lsm_seg.data.classes import MSRC_CLASSES
from lsm_seg.evaluation.datasets.msrc import Msrc, split_names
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
    labels = np.asarray(Image.open("out/photo.labels.png"))[[30, 110, 195], [250, 100, 270]]
    assert [MSRC_CLASSES.names[label] for label in labels] == ["sky", "building", "tree"]


def test_a_cat_is_a_cat_and_a_cup_of_coffee_is_unknown(workspace):
    Image.fromarray(data.chelsea()).reduce(2).save("cat.png")
    Image.fromarray(data.coffee()).reduce(2).save("coffee.png")
    done = run("infer cat.png coffee.png --model unary")
    cat, coffee = (np.asarray(Image.open(f"out/{name}.labels.png")) for name in ("cat", "coffee"))
    assert (cat == MSRC_CLASSES.names.index("cat")).mean() > 0.95 and 255 not in cat
    assert (coffee == 255).mean() > 0.8
    assert "found cat" in done.stdout and "found unknown" in done.stdout
    assert done.stderr.count("unlike anything") == 1
    unknown = load_unary_model("mobilenet").unknown(np.asarray(Image.open("coffee.png")))
    assert np.array_equal(unknown, coffee == 255)
    run("infer coffee.png --model unary --min-confidence 0")
    assert 255 not in np.asarray(Image.open("out/coffee.labels.png"))


def test_tiles_mark_the_same_pixels_unknown(workspace):
    Image.fromarray(data.astronaut()).resize((1100, 1100)).save("large.png")
    run("infer large.png --model unary --outputs labels -o whole")
    assert "tiles" in run("infer large.png --model unary --outputs labels -o tiled --max-memory 0.6").stdout
    whole, tiled = (np.asarray(Image.open(f"{name}/large.labels.png")) == 255 for name in ("whole", "tiled"))
    assert 0.1 < whole.mean() < 0.6 and (whole != tiled).mean() < 0.01


def test_a_large_photograph_is_scored_at_the_scale_of_training(texton):
    small = np.asarray(Image.fromarray(data.chelsea()).resize((320, 213)))
    large = texton.probabilities(small.repeat(3, axis=0).repeat(3, axis=1))
    np.testing.assert_allclose(large[1::3, 1::3], texton.probabilities(small), atol=1e-4)


@pytest.mark.parametrize("kind", ["texton", "textonboost", "mobilenet"])
@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 900, 3), (700, 1, 1), (37, 53, 1)])
def test_any_shape_gives_probabilities(kind, shape):
    probabilities = load_unary_model(kind).probabilities(
        np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    )
    assert (probabilities.shape, probabilities.dtype) == ((*shape[:2], 21), np.float32)
    assert probabilities.min() > 0
    np.testing.assert_allclose(probabilities.sum(axis=2), 1, atol=1e-3)


@pytest.mark.parametrize(("shape", "message"), [((4, 8, 8, 1), "volumes"), ((8, 8, 5), "5 channels")])
def test_what_is_no_photograph_is_refused(texton, shape, message):
    with refused(message):
        texton.probabilities(np.zeros(shape, np.uint8))


@pytest.mark.parametrize(
    ("kind", "least", "excess"), [("texton", 0.79, 0), ("textonboost", 0.8, 0.12), ("mobilenet", 0.87, 0)]
)
def test_is_accurate_and_calibrated_on_msrc(kind, least, excess, msrc):
    """Fails when the descriptors and the shipped weights drift apart."""
    model, right, confidence = load_unary_model(kind), [], []
    for name in sorted(split_names("validation"))[::3]:
        truth = Msrc(msrc).truth(name)
        probabilities = model.probabilities(read_image(Msrc(msrc).image_path(name)))[truth >= 0]
        right.append(probabilities.argmax(axis=1) == truth[truth >= 0])
        confidence.append(probabilities.max(axis=1))
    accuracy = np.concatenate(right).mean()
    assert accuracy > least
    assert np.concatenate(confidence).mean() == pytest.approx(accuracy + excess, abs=0.06)
