"""Today's answers against those of release 0.1.0. They allow for rounding, and for another route to `tol`."""

import numpy as np
import pytest

from tests.released.cases import EXTRAS, FILES, HERE, QUESTIONS, answer, run

with np.load(HERE / "answers.npz") as archive:
    RELEASED = dict(archive)


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_named_model_keeps_its_answer(question):
    if extra := EXTRAS.get(question.partition("-")[2]):
        pytest.importorskip(extra)
    now = answer(question)
    then = {key.partition("/")[2]: array for key, array in RELEASED.items() if key.startswith(f"{question}/")}
    assert {name: array.shape for name, array in now.items()} == {name: then[name].shape for name in then}
    assert np.mean(now["labels"] == then["labels"]) > 0.99
    if "marginals" in then:
        assert np.abs(now["marginals"].astype(float) - then["marginals"]).mean() < 0.005

    pixels = then["labels"].size
    assert np.isnan(now["certificate"]).tolist() == np.isnan(then["certificate"]).tolist()
    (upper, gap, energy, _), (old_upper, old_gap, old_energy, _) = now["certificate"], then["certificate"]
    if not np.isnan(old_upper):
        # Each interval holds the optimum, so they meet unless the model has changed.
        slack = 3e-4 * pixels
        assert upper - gap - slack <= old_upper and old_upper - old_gap - slack <= upper
        assert gap <= 1e-3 * pixels
    elif not np.isnan(old_energy):
        assert energy == pytest.approx(old_energy, abs=3e-3 * pixels)


@pytest.mark.parametrize(("name", "model"), [("texton", "texton"), ("trained", "trained.npz")])
def test_a_unary_model_keeps_its_scores(name, model, tmp_path, monkeypatch):
    monkeypatch.chdir(FILES)
    run("unary photos/1.png --no-cache --unary", model, "-o", tmp_path)
    np.testing.assert_allclose(
        np.load(tmp_path / "1.unary.npy")[::4, ::4], RELEASED[f"unary/{name}"], atol=0.02
    )
