from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

import lsm_seg
from lsm_seg.training.unaries import textonboost as training
from lsm_seg.training.unaries.examples import Example
from lsm_seg.training.unaries.joint_boosting import THRESHOLDS, best_stump, boost, responses
from lsm_seg.unaries.textonboost.scorer import STRIDE, Stumps, TextonBoostScorer
from lsm_seg.unaries.textonboost.textons import describe, textons
from tests.scenes import run
from tests.unaries.landscapes import landscape


@pytest.fixture(scope="module")
def shipped():
    return lsm_seg.load_unary_model("textonboost").scorer


@pytest.mark.parametrize("shape", [(21, 30), (12, 9), (1, 7)])
def test_scores_are_sums_of_stumps_on_counts_in_boxes(shipped, shape):
    rng = np.random.default_rng(0)
    picture = np.float32(landscape(0)[0][: shape[0], : shape[1]])
    maps, corners = textons(picture, shipped.codebooks), rng.integers(-20, 10, (60, 2))
    stumps = Stumps(
        rng.choice(maps.ravel(), 60),
        np.int16(np.hstack([corners, corners + rng.integers(1, 40, (60, 2))])),
        np.int32(rng.integers(1, 4, 60)),
        np.float32(rng.normal(size=(60, 3)) * (rng.random((60, 3)) < 0.6)),
    )
    found = TextonBoostScorer(shipped.codebooks, stumps, np.float32([1, 2, 3])).of_one_view(picture)
    for cell in np.ndindex(found.shape[:2]):
        expected = np.array([1.0, 2, 3])
        for texton, box, threshold, step in zip(*stumps, strict=True):
            top, left, bottom, right = np.maximum(STRIDE * (box + np.tile(cell, 2)), 0)
            expected += step * ((maps[:, top:bottom, left:right] == texton).sum() >= threshold)
        np.testing.assert_allclose(found[cell], expected, atol=1e-4)


def test_a_word_is_the_nearest_by_the_mahalanobis_distance(monkeypatch):
    monkeypatch.setitem(training.WORDS, "colour", 8)
    example = Example("a", *landscape(1))
    book = training._learn_codebooks([example], np.random.default_rng(0))[1]
    colours = describe(example.picture)[1]
    words, rows = book.nearest(colours).ravel(), colours.reshape(-1, 3)
    means = [rows[words == word].mean(axis=0) for word in range(8)]
    covariance = np.cov(rows.T) + 1e-3 * np.linalg.eigvalsh(np.cov(rows.T))[-1] * np.eye(3)
    assert np.mean(cdist(rows, means, "mahalanobis", VI=np.linalg.inv(covariance)).argmin(1) == words) > 0.85


def problem(seed):
    """Two pictures of 6 × 8 cells on one sheet, with four classes that follow the counts."""
    rng = np.random.default_rng(seed)
    counts, (y, x) = np.uint8(rng.poisson(1, (12, 8))), np.indices((12, 8)).reshape(2, -1)
    labels = np.int32((counts.ravel() + (rng.random(96) < 0.3)) % 4)
    weights = np.float32(rng.uniform(0.2, 2, (96, 4)))
    return counts, np.int32([y, x, y // 6 * 6, y // 6 * 6 + 6]), labels, weights


def squared_error(targets, weights, fired, shared):
    """Of the best scores for that stump, by least squares."""
    sides = np.zeros((len(fired), 4, 6))
    sides[:, range(4), range(4)] = ~shared
    sides[:, shared, 4], sides[:, shared, 5] = ~fired[:, None], fired[:, None]
    root = np.sqrt(weights.ravel())
    design, wanted = sides.reshape(-1, 6) * root[:, None], targets.ravel() * root
    fit = np.linalg.lstsq(design, wanted, rcond=None)[0]
    return ((design @ fit - wanted) ** 2).sum(), sides @ fit


def test_a_box_ends_at_its_own_picture():
    counts, places, *_ = problem(0)
    found = responses(places, cv2.integral(counts), np.array([-2, -9, 4, 1]))
    expected = [counts[max(y - 2, top) : min(y + 4, end), : x + 1].sum() for y, x, top, end in places.T]
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("seed", range(4))
def test_the_chosen_stump_is_nearly_the_best_of_all_sharings_and_its_step_is_least_squares(seed):
    counts, places, labels, weights = problem(seed)
    table, boxes = cv2.integral(counts), np.array([[-1, -1, 2, 2], [0, 0, 1, 1], [1, -3, 4, 0]])
    targets = np.where(labels[:, None] == np.arange(4), 1.0, -1.0)
    sharings = [np.isin(range(4), each) for size in range(5) for each in combinations(range(4), size)]

    def error(box, level, shared):
        return squared_error(
            targets, weights, responses(places, table, boxes[box]) >= THRESHOLDS[level], shared
        )

    start = error(0, 0, sharings[0])[0]
    least = min(error(box, level, shared)[0] for box, level in np.ndindex(3, 7) for shared in sharings)
    gain, box, level, shared = best_stump(places, labels, weights, table, boxes)
    left, scores = error(box, level, shared)
    assert gain == pytest.approx(start - left, rel=1e-3) and gain > 0.95 * (start - least)

    signed, fired = (
        np.float32(targets * weights).T.copy(),
        responses(places, table, boxes[box]) >= THRESHOLDS[level],
    )
    np.testing.assert_allclose(boost(signed, fired, shared, 0.5)[fired.astype(int)], scores / 2, atol=1e-5)
    expected = targets * weights * np.exp(-targets * scores / 2)
    np.testing.assert_allclose(signed.T / abs(signed).sum(), expected / abs(expected).sum(), rtol=1e-4)


def test_damaged_stumps_are_refused(shipped):
    with pytest.raises(ValueError, match="differ in length"):
        TextonBoostScorer.from_arrays(shipped.arrays() | {"stumps.boxes": shipped.stumps.boxes[:5]})


def test_a_folder_of_its_name_is_told_by_a_slash_or_as_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("textonboost").mkdir()
    picture, labels = landscape(0)
    Image.fromarray(picture).save("a.png")
    np.save("textonboost/a.npy", np.float32(np.eye(3)[labels] * 0.7 + 0.1))
    counts = [
        len(lsm_seg.segment("a.png", unary, model="unary").classes)
        for unary in ("textonboost/", Path("textonboost"), "textonboost")
    ]
    assert counts == [3, 3, 21]


def test_a_trained_model_labels_new_pictures_and_is_the_same_on_two_threads(workspace):
    train = "train textonboost --images photos --truth masks --classes classes.csv --size 64"
    for threads in (1, 2):
        run(f"{train} --threads {threads} -o {threads}.npz")
    assert Path("1.npz").read_bytes() == Path("2.npz").read_bytes()
    picture, labels = landscape(99)
    assert np.mean(lsm_seg.load_unary_model("1.npz").probabilities(picture).argmax(-1) == labels) > 0.9
