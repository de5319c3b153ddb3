"""What a long run says of itself where there is no terminal."""

import re
from pathlib import Path

import numpy as np

from lsm_seg._base import countdown
from lsm_seg._base.countdown import Countdown


def test_the_time_left_follows_cost_and_workers_and_leaves_out_the_first_step(monkeypatch, capsys):
    clock = [0.0]
    monkeypatch.setattr(countdown.time, "monotonic", lambda: clock[0])
    counter = Countdown(1002, "solves", 2402, "Try a sample.")
    for seconds, count, cost, workers in [(15, 1, 1, 2), (1, 1, 1, 2), (10, 10, 20, 1), (290, 290, 580, 1)]:
        clock[0] += seconds
        counter.advance(count, cost, workers)
    assert capsys.readouterr().err.splitlines() == [
        "1,002 solves will take about 20 min. Try a sample.",
        "302 of 1,002 solves, about 15 min left",
    ]


def test_cv_counts_every_solve_once_and_warm_starts_change_no_result(run, solves, monkeypatch):
    for name in ("_FIRST_ESTIMATE", "_WORTH_SAYING", "_BETWEEN_LINES"):
        monkeypatch.setattr(countdown, name, 0)
    grid = "models:\n  pair: {gamma: 2, theta: [1, 2]}\n  bp: {gamma: {from: pair}, theta: [1]}"
    Path("grid.yaml").write_text(grid)
    done = run("cv", "--grid", "grid.yaml", "--folds", 2, "--select", "kl", "--tol", 1e-4)
    total = len(solves)
    assert f"{total} solves will take about" in done.stderr
    assert re.findall(rf"(\d+) of {total} solves", done.stderr) == list(map(str, range(2, total)))
    cold = run(
        "evaluate", "--model", "pair", "--gamma", 2, "--theta", 2, "--tol", 1e-4, output="cold"
    ).summary
    warm = done.summary["cv"]["models"]["pair"]["grid"][1]["loss"]
    rows = [each["all"] for each in cold["images"]["pair"].values()]
    assert abs(warm - np.average([row["kl"] for row in rows], weights=[row["pixels"] for row in rows])) < 2e-3
