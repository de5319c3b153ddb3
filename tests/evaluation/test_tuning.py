import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from lsm_seg.data.classes import MSRC_CLASSES
from lsm_seg.engine.infer import potentials as evidence
from lsm_seg.evaluation.datasets.msrc import Msrc
from lsm_seg.evaluation.metrics import bootstrap_draws, central_interval
from lsm_seg.models.loading import load_model
from tests.evaluation.miniature import NAMES


@pytest.fixture
def tune(run, solves):
    Path("weak.yaml").write_text("{method: bp, gamma: 0.05}")
    return lambda *options, **settings: run("tune", "--model", "weak.yaml", *options, **settings)


def test_the_reported_gain_is_what_evaluate_finds_on_the_held_out_images(tune, run):
    result = tune("--trials", 12, "--objective", "accuracy@2", "--fix", "theta")
    found, (check,) = result.summary, result.summary["checks"]
    assert sorted(found["fitted"] + found["held_out"]) == sorted(NAMES) and len(found["trials"]) == 12
    assert "Gain over the starting model" in result.stdout and load_model("out/tuned.yaml").theta == 10
    Path("held.txt").write_text("\n".join(found["held_out"]))
    options = ["--model", "unary,weak.yaml,out/tuned.yaml", "--split", "held.txt", "--trimap", 2]
    models = run("evaluate", *options, output="check").summary["models"]
    assert [bands["2"]["accuracy"] for bands in models.values()] == [
        check[key] for key in ("scores", "start", "tuned")
    ]
    assert check["over_start"]["gain"] == check["tuned"] - check["start"]


def test_tuning_is_seeded_and_blind_to_the_held_out_truth(tune, mini):
    first = tune("--trials", 10, "--truth", "standard").summary
    for name in first["held_out"]:
        Image.new("RGB", (32, 24), (128, 0, 0)).save(Msrc(mini).truth_path(name))
    second = tune("--trials", 10, "--truth", "standard", output="second").summary
    assert first["trials"] == second["trials"] and first["checks"] != second["checks"]


def test_a_longer_run_replays_the_shorter_one(tune, solves):
    tune("--trials", 3)
    tune("--trials", 5)
    assert len(solves) == len(set(solves))


def test_trials_stay_in_a_given_range(tune):
    _, *trials = tune("--trials", 4, "--range", "gamma", 0.04, 0.06).summary["trials"]
    assert len(trials) == 3 and all(0.04 <= trial["values"]["gamma"] <= 0.06 for trial in trials)


def test_no_time_means_no_gain_and_says_so(tune):
    result = tune("--seconds", 0, "--holdout", 0)
    assert len(result.summary["trials"]) == 1
    assert [check["objective"] for check in result.summary["checks"]] == ["miou", "kl"]
    assert "No gain over the starting model" in result.stdout and "No image was held out" in result.stdout


def test_several_unaries_and_objectives_weigh_alike(tune, mini):
    Path("flat").mkdir()
    for name in NAMES:
        np.save(f"flat/{name}.npy", 0.5 * np.load(mini / "scores" / f"{name}.npy") + 0.5 / 21)
        shutil.copy(Msrc(mini).image_path(name), Msrc(mini).image_path(f"copy{name}"))
        shutil.copy(Msrc(mini).truth_path(name), Msrc(mini).truth_path(f"copy{name}"))
        for folder in (Path("flat"), mini / "scores"):
            shutil.copy(folder / f"{name}.npy", folder / f"copy{name}.npy")
    unaries, goals = (
        ["--unary", "flat", "--unary", mini / "scores"],
        ["--objective", "kl", "--objective", "ece"],
    )
    found = tune(
        *unaries, *goals, "--trials", 9, "--holdout", 0, "--split", "all", "--truth", "standard"
    ).summary
    losses = [trial["loss"] for trial in found["trials"]]
    assert len(found["checks"]) == 4 and None in losses  # With 16 images, poor trials are dropped early.
    assert min(filter(None, losses)) == pytest.approx(
        np.mean([check["tuned"] / check["scores"] for check in found["checks"]])
    )


def test_what_loses_on_the_held_out_images_is_not_returned(tune, run, mini):
    options = ["--trials", 6, "--truth", "standard", "--objective", "miou"]
    first = tune(*options).summary
    assert first["kept"] == "tuned" and first["checks"][0]["over_scores"]["gain"] > 0
    for name in first["held_out"]:  # There the noise is now the truth, so any smoothing harms.
        labels = np.load(mini / "scores" / f"{name}.npy").argmax(axis=-1)
        Image.fromarray(np.array(MSRC_CLASSES.colours, np.uint8)[labels]).save(Msrc(mini).truth_path(name))
    result = tune(*options)
    assert result.summary["kept"] == "scores" and "leaves them as they are" in result.stdout
    Path("held.txt").write_text("\n".join(first["held_out"]))
    options = ["--model", "out/tuned.yaml", "--split", "held.txt", "--truth", "standard"]
    assert run("evaluate", *options, output="check").summary["models"]["tuned"]["all"]["miou"] == 1


@pytest.mark.parametrize(("share", "judgements"), [(0.5, 3), (1e-9, 3 * 4)])
def test_the_default_s_trials_share_evidence_if_it_fits(run, monkeypatch, share, judgements):
    calls, refine = [], evidence.refine
    monkeypatch.setattr(evidence, "refine", lambda *arguments: calls.append(1) or refine(*arguments))
    monkeypatch.setattr("lsm_seg.cli.tune._KEPT_FRACTION", share)
    found = run("tune", "--limit", 3, "--trials", 4, "--fix", "roughness", "--holdout", 0).summary
    assert len(calls) == judgements and len(found["trials"]) == 4


def test_a_roughness_is_chosen_before_the_trials(run):
    found = run(
        "tune", "--model", "guided", "--limit", 2, "--trials", 2, "--range", "roughness", 2, 3
    ).summary
    first, second = (trial["values"].get("roughness") for trial in found["trials"])
    assert first == second and (first is None or 2 <= first <= 3)
    assert found["parameters"]["roughness"]["start"] is None
    assert all(
        check["over_scores"]["gain"] >= 0 <= check["over_start"]["gain"] for check in found["checks"][:1]
    )


def test_the_dense_crf_is_tuned_too(run):
    pytest.importorskip("pydensecrf")
    found = run("tune", "--model", "dense-crf", "--trials", 4, "--objective", "kl", "--limit", 3).summary
    weight = found["parameters"]["dense_crf.bilateral_weight"]["tuned"]
    assert load_model("out/tuned.yaml").dense_crf.bilateral_weight == weight


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--fix", "beta"], "parameters are"),
        (["--range", "gamma", 2, 1], "the lower first"),
        (["--range", "gamma", 1, "inf"], "gamma: should be a finite number"),
        (["--objective", "f2"], "not one of"),
        (["--limit", 1], "none to fit"),
    ],
)
def test_bad_options_get_one_line(tune, options, message):
    assert message in tune(*options, exit_code=1).stderr


def test_the_bootstrap_agrees_with_scipy():
    values = np.random.default_rng(0).exponential(size=100)
    expected = stats.bootstrap([values], np.mean, method="percentile", random_state=0).confidence_interval
    assert central_interval(bootstrap_draws(100) @ values / 100) == pytest.approx(tuple(expected), abs=0.03)
