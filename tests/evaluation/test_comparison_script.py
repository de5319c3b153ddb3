import numpy as np
import pytest
from click.testing import CliRunner
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.metrics import log_loss, roc_auc_score

from lsm_seg.core.solvers.result import Result


@pytest.fixture
def script(load_script):
    return load_script("compare_dense_crf")


def test_temperature_and_uncertainty_agree_with_scipy_and_scikit_learn(script):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(150, 200, 4))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=-1)
    truth[:10] = -1
    result = Result(logits.argmax(axis=-1), softmax(2.5 * logits, axis=-1).astype(np.float32))
    scored = truth >= 0

    def loss(temperature):
        return log_loss(truth[scored], softmax(2.5 * logits[scored] / temperature, axis=-1))

    temperature = script["best_temperature"](script["losses_by_temperature"](result, truth)[None])
    assert temperature == pytest.approx(minimize_scalar(loss, bounds=(1, 5)).x, rel=0.05)
    figures = script["figures"](script["pixel_sums"](result, truth, temperature))
    right, entropy = (result.labels == truth)[scored], result.entropy[scored]
    expected = {
        "Accuracy %": 100 * right.mean(),
        "KL": loss(1),
        "KL, tempered": loss(temperature),
        "Entropy AUC": roc_auc_score(~right, entropy),
        "Surest 90 %, accuracy %": 100 * right[entropy <= np.quantile(entropy, 0.9)].mean(),
    }
    assert {key: figures[key] for key in expected} == pytest.approx(expected, rel=2e-3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # With no wrong pixel, entropy has nothing to rank.
def test_its_table_holds_what_evaluate_finds(script, run, mini, solves):
    pytest.importorskip("pydensecrf")
    options = [f"--unary={mini / 'scores'}", "--model=bp", "--model=mean-field", "--trials=2", "--threads=1"]
    output = CliRunner().invoke(script["compare"], [*options, "-o", "both"], catch_exceptions=False).stdout
    models = "unary,both/dense-crf-scores/tuned.yaml,bp,mean-field"
    found = run("evaluate", "--model", models).summary["models"].values()
    accuracies = " | ".join(f"{100 * bands['5']['accuracy']:.2f}" for bands in found)
    assert f"| Band accuracy % | {accuracies} |" in output
    for metric in ("kl", "ece"):
        assert (
            f"| {metric.upper()} | " + " | ".join(f"{bands['all'][metric]:.3f}" for bands in found) in output
        )
