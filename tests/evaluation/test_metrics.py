import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.special import softmax
from sklearn import metrics as sklearn

from lsm_seg.evaluation.accumulator import FALSE_POSITIVE_RATES, MetricAccumulator, trimap_rings
from lsm_seg.evaluation.metrics import METRICS, Pool

WIDTHS = [0, 2, 5]


def plain_trimap(truth, width):
    inside = np.zeros(truth.shape, bool)
    padded = np.pad(truth, 1, mode="edge")
    for row, column in np.ndindex(truth.shape):
        if np.ptp([*padded[row : row + 3, column + 1], *padded[row + 1, column : column + 3]]):
            inside[max(row - width, 0) : row + width + 1, max(column - width, 0) : column + width + 1] = True
    return inside & (truth >= 0)


def scene(seed, kind="smooth"):
    """A truth with void in it and without the last of five classes, and marginals that resemble it."""
    rng = np.random.default_rng(seed)
    truth = gaussian_filter(rng.normal(size=(60, 70, 5)), (9, 9, 0)).argmax(axis=-1) - 1
    logits = 2 * (truth[..., None] == np.arange(5)) + rng.normal(size=(60, 70, 5))
    marginals = softmax(logits * {"smooth": 1, "saturated": 30, "floored": 6}[kind], axis=-1)
    if kind == "floored":  # As TextonBoost's files are: nearly all tie, but for what renormalising adds.
        marginals = np.maximum(marginals.round(3), 1e-4)
        marginals /= marginals.sum(axis=-1, keepdims=True)
    return truth, marginals.astype(np.float32)


def measure(truth, labels, marginals):
    return MetricAccumulator(truth, WIDTHS, 5).measure(labels, marginals)


@pytest.mark.parametrize("seed", range(3))
def test_trimaps_follow_their_definition(seed):
    truth, _ = scene(seed)
    rings = trimap_rings(truth, WIDTHS)
    for ring, width in enumerate(WIDTHS):
        np.testing.assert_array_equal((rings >= 0) & (rings <= ring), plain_trimap(truth, width))


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("kind", ["smooth", "saturated", "floored"])
@pytest.mark.parametrize("rings", [1, 3, None])
def test_metrics_agree_with_scikit_learn(kind, rings):
    scenes = [scene(seed, kind) for seed in range(3)]
    pool = Pool([measure(truth, marginals.argmax(-1), marginals) for truth, marginals in scenes], rings)
    scored = np.stack(
        [plain_trimap(truth, WIDTHS[rings - 1]) if rings else truth >= 0 for truth, _ in scenes]
    )
    truth, marginals = (np.stack(part)[scored] for part in zip(*scenes, strict=True))
    labels, top, present = marginals.argmax(-1), marginals.max(-1).astype(float), np.unique(truth)
    bins = np.minimum((top * 15).astype(int), 14)
    expected = {
        "accuracy": sklearn.accuracy_score(truth, labels),
        "class_accuracy": sklearn.balanced_accuracy_score(truth, labels),
        "miou": sklearn.jaccard_score(truth, labels, labels=present, average="macro"),
        "kl": -np.log(np.maximum(marginals[np.arange(len(truth)), truth], 1e-8)).mean(),
        "confidence": top.mean(),
        "ece": sum(
            np.mean(bins == k) * abs(np.mean((top - (labels == truth))[bins == k])) for k in set(bins)
        ),
    }
    assert {name: pool.metric(name) for name in expected} == pytest.approx(expected, rel=1e-5)
    areas = [sklearn.roc_auc_score(truth == label, marginals[:, label]) for label in present]
    assert pool.metric("auc") == pytest.approx(np.mean(areas), abs=3e-4)
    assert np.trapezoid(pool.macro_roc, FALSE_POSITIVE_RATES) == pytest.approx(np.mean(areas), abs=3e-3)
    assert np.isnan(pool.by_class("miou")[4])


def test_what_cannot_be_given_is_absent():
    truth, marginals = scene(0)
    labels_only = Pool([measure(truth, marginals.argmax(-1), None)])
    assert [name for name in METRICS if labels_only.metric(name) is None] == ["auc", "kl", "ece"]

    one_class = measure(np.ones_like(truth), marginals.argmax(-1), marginals)
    assert [name for name in METRICS if Pool([one_class]).metric(name) is None] == ["auc"]
    assert all(Pool([one_class], 1).metric(name) is None for name in METRICS)

    all_void = measure(np.full_like(truth, -1), marginals.argmax(-1), marginals)
    some = measure(truth, marginals.argmax(-1), marginals)
    assert all(Pool([all_void, some]).metric(name) == Pool([some]).metric(name) for name in METRICS)
