import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lsm_seg import segment
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.engine.infer.potentials import given_unaries, layers_for
from lsm_seg.formats.registry import decode
from lsm_seg.models import ModelConfig
from tests.scenes import prepare, run, scene

IMAGE, TRUTH, LOGITS = scene()
WINDOW = np.s_[5:31, 50:64]


@pytest.mark.parametrize("scores", [LOGITS, LOGITS[::4, ::4], TRUTH, TRUTH[::4, ::4]])
def test_a_window_holds_that_part_of_the_whole(scores):
    whole = prepare(IMAGE, scores, superpixels=TRUTH)
    part, model = whole.tile(WINDOW), ModelConfig()
    assert whole.scores.grid == scores.shape[:2]
    np.testing.assert_allclose(given_unaries(part, model), given_unaries(whole, model)[WINDOW], atol=1e-5)
    np.testing.assert_array_equal(part.image.pixels, IMAGE[WINDOW])
    np.testing.assert_array_equal(layers_for(part, model), [TRUTH[WINDOW]])


def test_a_window_is_read_alone(tmp_path):
    np.save(tmp_path / "a.npy", IMAGE)
    Image.fromarray(IMAGE).save(tmp_path / "a.png")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(decode(path, "an image", window=WINDOW).array, IMAGE[WINDOW])


def test_a_mask_stays_a_mask():
    usual, stated = (prepare(IMAGE, TRUTH, ScoreOptions(confidence=each)).target for each in (None, 0.7))
    assert (usual.kind, usual.from_mask, usual.confidence) == ("labels", True, 0.7)
    assert stated.confidence_given and not usual.confidence_given


def test_spacing_and_given_layers_serve_evaluation_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lsm_seg.evaluation.report.charts.draw_charts", lambda *_: {})
    images, truth, logits = map(np.stack, zip(*(scene(seed, (16, 20)) for seed in range(5)), strict=True))
    arrays = {"images": images[..., 0], "truth": truth, "scores": logits, "layers": truth // 2}
    for name, array in arrays.items():
        Path(name).mkdir()
        np.save(f"{name}/scan.npy", array)
    common = "--unary scores --superpixels layers --threads 1 --spacing"
    for depth in (1, 9):  # In one folder: progress at another spacing must not be taken as done.
        run(f"evaluate --images images --truth truth --model unary,2-layer-pair -o out {common} {depth},1,1")
        models = json.loads(Path("out/metrics.json").read_text())["models"]
        for name, layers in (("unary", None), ("2-layer-pair", truth // 2)):
            result = segment(images[..., 0], logits, model=name, superpixels=layers, spacing=(depth, 1, 1))
            loss = -np.log(np.take_along_axis(result.marginals, truth[..., None], -1).clip(1e-8)).mean()
            assert models[name]["all"]["kl"] == pytest.approx(loss, rel=1e-4)
    assert "epsilon 1" in run(f"tradeoff images --epsilons 1 --max-iter 2 {common} 9,1,1").output
