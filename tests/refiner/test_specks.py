"""Refining adds no specks, as counted by scikit-image."""

import cv2
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage import data
from skimage.measure import label

import lsm_seg
from lsm_seg.core.solve import solve_quietly
from lsm_seg.core.solvers.progress import Goal
from lsm_seg.refiner.specks import SPECK, Specks


def speck_count(labels, least=SPECK):
    return np.count_nonzero(np.bincount(label(labels + 1, connectivity=1).ravel())[1:] < least)


def in_specks(labels):
    pieces = label(labels + 1, connectivity=1)
    return np.bincount(pieces.ravel())[pieces] < SPECK


def smooth_planes(random, shape, width):
    return np.stack([gaussian_filter(random.normal(size=shape), width) for _ in range(4)])


@pytest.mark.parametrize("shape", [(40, 50), (1, 90), (9, 12, 14)])
@pytest.mark.parametrize("seed", range(8))
def test_only_new_specks_change_and_each_one_left_stands_for_one_of_the_input(seed, shape):
    random = np.random.default_rng(seed)
    logits = smooth_planes(random, shape, 2)
    planes = np.exp(logits / logits.std() + 0.5 * random.normal(size=logits.shape)).astype(np.float32)
    planes /= planes.sum(axis=0)
    given, before, nothing = logits.argmax(axis=0), planes.argmax(axis=0), np.zeros(shape, bool)
    Specks.levelled(planes, given, nothing)
    after = planes.argmax(axis=0)
    assert speck_count(after) <= speck_count(given, 2 * SPECK) < speck_count(before)
    assert np.array_equal(after[~in_specks(before)], before[~in_specks(before)])
    np.testing.assert_allclose(planes.sum(axis=0), 1, atol=1e-5)
    assert np.array_equal(Specks.levelled(planes.copy(), after, nothing).labels, after)


def test_a_fixed_pixel_keeps_its_speck():
    planes = np.stack([np.full((9, 9), 0.8, np.float32), np.full((9, 9), 0.2, np.float32)])
    planes[:, 2, 2:4] = planes[:, 6, 2:4] = [[0.1], [0.9]]
    fixed = np.zeros((9, 9), bool)
    fixed[2, 3] = True
    assert np.argwhere(Specks.levelled(planes, np.zeros((9, 9), int), fixed).labels).tolist() == [
        [2, 2],
        [2, 3],
    ]


@pytest.mark.parametrize("model", ["auto", "guided"])
@pytest.mark.parametrize("seed", range(3))
def test_smooth_scores_of_a_busy_photograph_gain_no_specks_and_keep_their_certificate(seed, model):
    image = cv2.resize((data.astronaut, data.coffee, data.chelsea)[seed](), (200, 160))
    logits = np.moveaxis(smooth_planes(np.random.default_rng(seed), (160, 200), 9), 0, -1)
    logits = np.float32(1.5 * logits / logits.std())
    result = lsm_seg.segment(image, logits, model=model)
    assert result.changed > 0 and result.gap <= 1e-3 * result.labels.size
    assert np.array_equal(result.labels, result.marginals.argmax(axis=-1))
    for least in (4, 10):
        assert speck_count(result.labels, least) <= speck_count(logits.argmax(axis=-1), 2 * least)


@pytest.mark.parametrize("solver", ["soft-move", "frank-wolfe-line-search"])
def test_preferred_marginals_are_taken_only_within_the_tolerance_and_with_their_own_gap(solver):
    energies = np.random.default_rng(0).normal(size=(50, 3))
    for moved, taken in ((0.02, True), (0.9, False)):
        offered = []

        def preferred(marginals, moved=moved, offered=offered):
            offered.append((1 - moved) * marginals + moved * np.eye(3)[0])
            return offered[-1]

        result = solve_quietly(energies, [], Goal(tol=0.01, preferred=preferred), solver)
        found, exact = result.marginals, np.exp(-energies) / np.exp(-energies).sum(axis=1, keepdims=True)
        assert np.allclose(found, offered[-1], atol=1e-6) == taken and result.converged
        assert result.gap == pytest.approx((found * np.log(found / exact)).sum(), abs=1e-3)
