from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lsm_seg._base.errors import InputError
from lsm_seg.evaluation import evaluator
from lsm_seg.evaluation.cross_validation import THESIS_GRID, read_grids
from lsm_seg.evaluation.datasets.msrc import Msrc
from lsm_seg.models.loading import load_model
from tests.evaluation.miniature import NAMES

CONFIGS = Path(__file__).parents[2] / "configs"
GAMMAS = [0.1, 1.5, 2, 3]
GRID = f"""
models:
  bp: {{gamma: {GAMMAS}, theta: 0.1}}
  mean-field: {{gamma: {{from: bp}}, theta: [1, 100]}}
"""


@pytest.fixture
def cv(run, solves):
    Path("grid.yaml").write_text(GRID)
    return lambda *options, **settings: run("cv", "--grid", "grid.yaml", "--folds", 4, *options, **settings)


@pytest.mark.parametrize(
    ("select", "band", "metric", "sign"), [("accuracy", "all", "accuracy", -1), ("kl@5", "5", "kl", 1)]
)
def test_each_fold_is_scored_with_the_choice_of_the_others(cv, run, select, band, metric, sign):
    summary = cv("--select", select).summary
    folds, found = summary["cv"]["folds"], summary["cv"]["models"]["bp"]
    assert sorted(name for fold in folds for name in fold) == sorted(NAMES)
    images = {
        gamma: run("evaluate", "--model", "bp", "--gamma", gamma, "--theta", 0.1, output="each").summary[
            "images"
        ]["bp"]
        for gamma in GAMMAS
    }

    def pooled(gamma, names, band=band, metric=metric):
        rows = [images[gamma][name][band] for name in names]
        return np.average([row[metric] for row in rows], weights=[row["pixels"] for row in rows])

    for fold, reported in zip(folds, found["folds"], strict=True):
        choice = reported["choice"]["gamma"]
        losses = {gamma: sign * pooled(gamma, set(NAMES) - set(fold)) for gamma in GAMMAS}
        assert losses[choice] == pytest.approx(min(losses.values()))
        assert reported["accuracy"] == pytest.approx(pooled(choice, fold, "all", "accuracy"))
    accuracies = [fold["accuracy"] for fold in found["folds"]]
    assert (found["mean"]["accuracy"], found["deviation"]["accuracy"]) == (
        np.mean(accuracies),
        np.std(accuracies, ddof=1),
    )
    winner = load_model("out/winners/bp.yaml").gamma
    assert sign * pooled(winner, NAMES) == pytest.approx(min(sign * pooled(gamma, NAMES) for gamma in GAMMAS))

    times_chosen = Counter(fold["choice"]["gamma"] for fold in found["folds"])
    assert times_chosen[load_model("out/winners/mean-field.yaml").gamma] == max(times_chosen.values())


def test_a_fold_s_own_truth_does_not_sway_its_choice(cv, mini):
    before = cv("--truth", "standard", "--select", "kl").summary["cv"]
    for name in before["folds"][0]:
        Image.new("RGB", (32, 24), (0, 0, 128)).save(Msrc(mini).truth_path(name))
    after = cv("--truth", "standard", "--select", "kl").summary["cv"]
    old, new = ([fold["choice"] for fold in found["models"]["bp"]["folds"]] for found in (before, after))
    assert old[0] == new[0] and old[1] != new[1]


def test_each_image_and_setting_is_solved_once(cv, solves):
    result = cv()
    assert len(solves) == len(set(solves)) == len(NAMES) * (len(GAMMAS) + 2 + 1)  # The last is the input.
    assert "±" in result.stdout and "mean-field lies on the grid's edge: theta" in result.stdout
    cv("--folds", 2, "--select", "auc")
    assert len(solves) == len(set(solves))


def test_an_image_that_fails_late_is_left_out_of_earlier_models_too(cv, monkeypatch):
    solve, failed = evaluator.predict, []

    def failing_once(sample, config, *rest, **options):
        if config.model.method == "mean-field" and not failed:
            failed.append(True)
            raise MemoryError
        return solve(sample, config, *rest, **options)

    monkeypatch.setattr(evaluator, "predict", failing_once)
    summary = cv(exit_code=1).summary
    assert [len(images) for images in summary["images"].values()] == [7, 7]
    assert "9 folds need" in cv("--folds", 9, exit_code=1).stderr


def test_the_shipped_grid_is_the_thesis_s_table():
    grids = {search.name: search for search in read_grids([THESIS_GRID])}
    assert read_grids([CONFIGS / "grid.yaml"]) == list(grids.values())
    for name in ("pair", "bp", "mean-field"):
        assert grids[name].axes == {"theta": [0.01, 0.1, 1, 10, 100], "gamma": [0.1, 0.5, 1, 5]}
    for name in ("2-layer", "2-layer-pair", "3-layer"):
        assert grids[name].axes == {"alpha": [0.8, 0.9], "beta": [25, 37.5, 50, 62.5, 75]}
    assert grids["2-layer-pair"].inherited == {"theta": "pair", "gamma": "pair"}
    assert grids["pair"].edges({"theta": 100, "gamma": 1}) == {"theta": "highest"}


def test_the_other_shipped_grids_load(monkeypatch):
    monkeypatch.setattr("lsm_seg.models.baselines.settings.find_spec", bool)
    assert len(read_grids([CONFIGS / "grid-wide.yaml", CONFIGS / "grid-baselines.yaml"])) == 9


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("pair: {gama: [1]}", "pair: gama: unknown key"),
        ("pair: {gamma: []}", "gamma"),
        ("pair: {gamma: [1, one]}", "pair: gamma.1: .*not one"),
        ("pair:\n    gamma: 0.5, 1", "in brackets"),
        ("pair: {gamma: [nan]}", "finite"),
        ("pair: {gamma: [-1]}", "gamma"),
        ("pair: {gamma: {from: bp}}", "an earlier model"),
        ("pairs: {}", "neither a file"),
    ],
)
def test_a_bad_grid_is_refused_by_key(tmp_path, entry, message):
    (tmp_path / "grid.yaml").write_text(f"models:\n  {entry}\n")
    with pytest.raises(InputError, match=rf"grid\.yaml: .*{message}"):
        read_grids([tmp_path / "grid.yaml"])
