import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from sklearn.metrics import jaccard_score

import lsm_seg
from tests.scenes import scene


def test_its_figures_are_those_of_segment_and_a_second_run_solves_nothing(load_script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image, truth, _ = scene()
    truth = (truth == 2).astype(np.uint8)
    masks = [np.roll(truth, shift, axis=1) for shift in (2, 5)]
    for part in ("validation", "test"):
        for folder, files in {"images": [image] * 2, "truth": [truth] * 2, "rough/warp": masks}.items():
            Path("data/grabcut", part, folder).mkdir(parents=True)
            for name, pixels in enumerate(files):
                Image.fromarray(pixels).save(f"data/grabcut/{part}/{folder}/{name}.png")

    def benchmark():
        options = [
            "data",
            "work",
            "--cases=warp,exact",
            "--rows=",
            "--temper",
            "--model",
            "mine",
            "{method: bp, gamma: 9}",
        ]
        return CliRunner().invoke(
            load_script("benchmark_masks")["benchmark"], options, catch_exceptions=False
        )

    table = benchmark().stdout
    cases = json.loads(Path("work/test.json").read_text())["cases"]
    before = np.array([jaccard_score(truth.ravel(), mask.ravel()) for mask in masks])
    results = [lsm_seg.segment(image, mask, model={"method": "bp", "gamma": 9}).labels for mask in masks]
    after = np.array([jaccard_score(truth.ravel(), labels.ravel()) for labels in results])
    given, mine = cases["grabcut/warp"].values()
    assert (given["iou"], mine["iou"]) == pytest.approx((before.mean(), after.mean()))
    assert mine["worst_change"] == pytest.approx(min(after - before)) and mine["worst_change"] != 0
    assert cases["grabcut/exact"]["input"]["iou"] == 1
    assert f"| `mine` | {100 * after.mean():.1f} |" in table
    monkeypatch.setattr("mask_cases.predict", lambda *_, **__: pytest.fail("solved again"))
    assert benchmark().stdout == table
