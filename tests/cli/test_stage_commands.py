import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lsm_seg.models import preset_names
from lsm_seg.models.loading import load_model
from lsm_seg.superpixels import searches
from lsm_seg.unaries import UnaryModel, load_unary_model
from tests.scenes import probabilities, run, scene

pytestmark = pytest.mark.usefixtures("workspace")


def test_infer_reuses_the_other_stages_at_any_beta(monkeypatch):
    assert "21 classes" in run("unary photos/0.png").stderr
    run("superpixels photos/0.png --model 3-layer")
    run("infer photos/0.png --model 3-layer --beta 3 --unary out --superpixels out --no-cache -o files")
    monkeypatch.delattr(searches, "find_layers")
    monkeypatch.delattr(UnaryModel, "coarse_scores")
    run("infer photos/0.png --model 3-layer --beta 3")
    run("infer photos/0.png --model 2-layer --beta 7 -o other")
    np.testing.assert_allclose(np.load("out/0.marginals.npy"), np.load("files/0.marginals.npy"), atol=1e-2)


def test_a_large_images_scores_are_cached_at_the_models_scale():
    image = scene(shape=(500, 700))[0]
    Image.fromarray(image).save("large.png")
    run("unary large.png")
    expected = load_unary_model("mobilenet").probabilities(image)
    np.testing.assert_allclose(np.load("out/large.unary.npy"), expected, atol=1e-4)
    (entry,) = Path("cache").iterdir()
    assert entry.stat().st_size < expected.nbytes / 4


def test_unary_converts_scores():
    run("unary photos --unary scores --threads 1")
    np.testing.assert_allclose(np.load("out/2.unary.npy"), probabilities(scene(2)[2]), atol=1e-6)


def test_the_cache_is_shown_bypassed_and_cleared():
    run("superpixels photos/0.png --model 3-layer --no-cache")
    assert "entries" not in run("cache").output
    run("superpixels photos/0.png --model 3-layer")
    assert "3 entries" in run("cache").output
    run("cache clear")
    assert not list(Path("cache").iterdir())


@pytest.mark.parametrize("name", preset_names())
def test_a_printed_preset_is_a_model_file(name):
    assert name in run("models").output
    Path("mine.yaml").write_bytes(run("models", name).stdout_bytes)
    assert load_model("mine.yaml") == load_model(name)


def test_the_demo_needs_no_network(monkeypatch):
    monkeypatch.delattr("socket.socket")
    assert "public domain" in run("demo").output
    (record,) = Path("out").glob("*.json")
    assert json.loads(record.read_text())["converged"]
    rough, sharp = (np.asarray(Image.open(f"out/{name}.png")) > 0 for name in ("demo-rough", "demo.labels"))
    assert 0.005 < (rough != sharp).mean() < 0.05
    assert Image.open(record.with_suffix(".panel.png")).width > 1000
