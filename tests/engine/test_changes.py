import json
import subprocess
import sys
import warnings

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

import lsm_seg
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.engine.result.changes import Loss, describe_losses, find_losses, given_labels
from lsm_seg.models.loading import load_model
from tests.scenes import prepare

FLAT = np.full((60, 80, 3), 128, np.uint8)
MASK = np.zeros((60, 80), np.uint8)
MASK[5:35, 5:35] = MASK[45:56, 60:71] = 1
LINE = np.zeros_like(MASK)
LINE[30:32, 10:70] = 1


def losses_of(sample, labels):
    return find_losses(sample, given_labels(sample.scores), labels)


def without(box, mask=MASK):
    labels = mask.astype(np.int32)
    labels[box] = 0
    return labels


@pytest.mark.parametrize(
    ("box", "expected"),
    [
        (np.s_[5:18], []),
        (np.s_[45:50], []),
        (np.s_[45:54], [(121, 22, (49, 65))]),
        (np.s_[:30], [(1021, 271, None)]),
    ],
)
def test_only_losing_most_of_a_class_or_an_object_is_a_loss(box, expected):
    scene, labels = prepare(FLAT, MASK), without(box)
    losses = losses_of(scene, labels)
    assert [(loss.pixels, loss.kept, loss.at) for loss in losses] == expected
    assert bool(describe_losses(losses, scene.scores, load_model("auto"))) == bool(expected)


def test_specks_and_guesses_may_go():
    specks = np.zeros_like(MASK)
    specks[::4, ::4] = 1
    nothing = np.zeros(MASK.shape, np.int32)
    assert not losses_of(prepare(FLAT, specks), nothing)
    guessed, sure = (prepare(FLAT, np.where(MASK, share, 0.1)) for share in (0.55, 0.9))
    assert not losses_of(guessed, nothing) and losses_of(sure, nothing)


def test_an_object_in_a_volume_is_placed():
    mask = np.zeros((12, 20, 20), np.uint8)
    mask[:, :8], mask[3:8, 12:17, 12:17] = 1, 1
    scene = prepare(np.zeros(mask.shape, np.uint8), mask, spacing=(1, 1, 1))
    assert losses_of(scene, without(np.s_[:, 10:], mask)) == [
        Loss(scene.classes.names[1], 125, 0, (5, 14, 14))
    ]


@pytest.mark.parametrize("kind", ["logit", "energy"])
@pytest.mark.parametrize(("grid", "classes"), [((60, 80), 2), ((60, 80), 5), ((15, 20), 2), ((15, 20), 40)])
def test_the_input_s_labels_are_those_of_no_model(monkeypatch, kind, grid, classes):
    monkeypatch.setattr("lsm_seg.data.scores._BAND_VALUES", 1000)
    values = 10 * gaussian_filter(np.random.default_rng(0).normal(size=(*grid, classes)), (2, 2, 0))
    values[..., 3::2] -= 20
    values[:3, :3] = 0
    values = values if kind == "logit" else -values
    given = given_labels(prepare(FLAT, values, ScoreOptions(kind)).scores)
    plain = lsm_seg.segment(FLAT, values, kind, "unary").labels
    assert (given[:3, :3] == -1).all() and (given == -1).mean() < 0.04
    np.testing.assert_array_equal(np.maximum(given, 0), plain)


@pytest.mark.parametrize(
    ("model", "settings", "remedy"),
    [("refine", {}, {"model": "auto"}), ("guided", {"gamma": 500, "confidence": 0.7}, {"confidence": 0.99})],
)
def test_segment_warns_and_its_remedy_works(model, settings, remedy):
    ((name, value),) = remedy.items()
    with pytest.warns(lsm_seg.LossWarning, match=f"of its 120 pixels.*{name}=.?{value}") as caught:
        lsm_seg.segment(FLAT, LINE, model=model, **settings)
    assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error", lsm_seg.LossWarning)
        labels = lsm_seg.segment(FLAT, LINE, **{"model": model, **settings, **remedy}).labels
    assert labels[LINE == 1].mean() > 0.9


def test_infer_says_what_changed_and_draws_it_without_matplotlib(tmp_path):
    Image.fromarray(FLAT).save(tmp_path / "photo.png")
    Image.fromarray(255 * LINE).save(tmp_path / "mask.png")
    command = "-X importtime -m lsm_seg infer photo.png --unary mask.png --model refine"
    done = subprocess.run([sys.executable, *command.split()], cwd=tmp_path, capture_output=True, text=True)
    assert "2.50% of the pixels changed" in done.stdout and (tmp_path / "out/photo.panel.png").exists()
    assert "kept 0 of its 120 pixels. If that is wrong, use --model auto" in done.stderr
    assert "matplotlib" not in done.stderr
    assert json.loads((tmp_path / "out/photo.json").read_text())["changed"] == 0.025
