import itertools
import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.special import logsumexp

import lsm_seg
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.infer.potentials import potentials_for
from lsm_seg.engine.infer.problem import build_problem, run, solve_problem
from lsm_seg.models.loading import load_model
from lsm_seg.refiner.class_merging import merging_of
from tests.scenes import prepare, refused, scene

Y, X = np.indices((96, 112))
DISC = np.hypot(Y - 48, X - 56) < 28
SHIFTED = np.roll(DISC, 3, axis=1)
LINES = (Y % 24 < 1 + Y // 24) & (abs(X - 56) < 48) & (Y > 0)
DOTS = np.hypot(Y % 24 - 12, X % 24 - 12) < 2.3
both_presets = pytest.mark.parametrize("model", ["auto", "guided"])


def picture(inside, colours=((60, 110, 90), (200, 60, 50))):
    clean = np.array(colours)[inside.astype(int)]
    return (clean + np.random.default_rng(0).normal(0, 5, clean.shape)).astype(np.uint8)


def iou(result, truth):
    return ((result.labels > 0) & truth).sum() / ((result.labels > 0) | truth).sum()


def softened(mask):
    return cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 0.5).clip(0.1, 0.9)


@both_presets
@pytest.mark.parametrize("rough", [SHIFTED, softened(SHIFTED), np.hypot(Y - 48, X - 56) < 32])
def test_a_rough_outline_moves_to_the_edge(model, rough):
    result = lsm_seg.segment(picture(DISC), rough, model=model)
    assert iou(result, DISC) > 0.93 and result.converged
    assert 1 < result.chosen["roughness"] < 8
    assert rough.dtype != bool or result.chosen["doubtful_pixels"] < DISC.size / 2


@both_presets
def test_specks_go(model):
    speckled = DISC ^ (np.random.default_rng(0).random(DISC.shape) < 0.1)
    assert iou(lsm_seg.segment(picture(DISC), speckled, model=model), DISC) > 0.97


@both_presets
@pytest.mark.parametrize("truth", [DISC, LINES, DOTS], ids=["disc", "lines", "dots"])
def test_exact_inputs_are_left_alone(model, truth):
    for given in (truth, softened(truth)):
        assert iou(lsm_seg.segment(picture(truth), given, model=model), truth) > 0.97


@both_presets
def test_an_object_that_the_image_does_not_show_is_not_erased(model):
    mask = SHIFTED + 2 * (np.hypot(Y - 10, X - 10) < 4)
    assert (lsm_seg.segment(picture(DISC), mask, model=model).labels == 2).sum() >= (mask == 2).sum() / 2


def test_a_faint_object_in_a_scan_is_found_beside_air_and_a_hot_pixel():
    scan = np.where(DISC, 70, 40) + np.random.default_rng(0).normal(0, 4, DISC.shape)
    scan[:, :8], scan[0, -1] = -1000, 3000
    assert iou(lsm_seg.segment(scan.astype(np.int16), SHIFTED), DISC) > 0.97


def test_bands_and_volumes_are_guided():
    bands = picture(DISC, ((90,) * 6, (90,) * 5 + (160,)))
    ball = np.linalg.norm(np.indices((24, 32, 32)) - 13, axis=0) < 9
    volume = picture(ball, ((80,), (160,)))[..., 0]
    for image, truth, options in ((bands, DISC, {}), (volume, ball, {"spacing": (1, 1, 1)})):
        result = lsm_seg.segment(image, np.roll(truth, 2, axis=-1), **options)
        assert result.chosen["evidence"] == "guided" and iou(result, truth) > 0.95


def test_a_confidence_of_one_binds_where_it_is_given():
    confidence = np.where(Y < 48, 1, 0.8)
    labels = lsm_seg.segment(picture(DISC), SHIFTED, confidence=confidence).labels > 0
    assert np.array_equal(labels[:48], SHIFTED[:48])
    assert (labels != DISC)[52:].sum() < (SHIFTED != DISC)[52:].sum() / 2


def test_an_infinite_energy_still_forbids():
    energy = np.stack([SHIFTED, ~SHIFTED], axis=-1) * 3.0
    energy[40:50, :, 1] = np.inf
    assert not lsm_seg.segment(picture(DISC), energy, kind="energy").marginals[40:50, :, 1].any()


def test_overrides_apply_and_threads_do_not():
    image, _, logits = scene()
    usual = lsm_seg.segment(image, logits / 2, threads=1)
    assert np.array_equal(lsm_seg.segment(image, logits / 2, threads=3).marginals, usual.marginals)
    overrides = {}, {"beta": 3}, {"gamma": 1}, {"gamma": 1, "theta": 3000}, {"epsilon": 0.5}
    assert len({lsm_seg.segment(image, logits / 2, **each).upper_bound for each in overrides}) == 5
    with refused("need evidence: learned"):
        lsm_seg.segment(image, logits, model={"roughness": 2})


@pytest.mark.parametrize("epsilon", [1, 0.5, 0])
def test_screening_gives_the_whole_problems_answer(epsilon):
    image, _, logits = scene()
    logits[:, :20] *= 6
    screened, whole = (
        lsm_seg.segment(image, logits, epsilon=epsilon, terms=terms)
        for terms in ([], [lsm_seg.Potts([(0, 1)], 0)])
    )
    assert 0 < screened.chosen["doubtful_pixels"] < screened.labels.size
    assert abs(screened.upper_bound - whole.upper_bound) <= max(screened.gap, whole.gap) + 1e-2
    assert np.abs(screened.marginals - whole.marginals).mean() < 2e-3
    assert screened.energy_lower_bound <= whole.energy and whole.energy_lower_bound <= screened.energy


@pytest.mark.parametrize("seed", range(3))
def test_the_certificate_holds_for_every_pixel_and_class_by_enumeration(seed):
    random = np.random.default_rng(seed)
    logits = random.normal(size=(2, 3, 5)) - [0, 0, 5, 5, 5]
    logits[0, 0, 0] = 12
    given = prepare(random.integers(255, size=(2, 3, 3), dtype=np.uint8), logits)
    config = load_model({"evidence": "guided", "gamma": 0.3, "theta": 0, "roughness": 0.5})
    merging = merging_of(given.scores, config.floor)
    evidence, result = potentials_for(given, config, merging), run(given, PredictConfig(config))
    assert merging.kept.tolist() == [0, 1] and 1 < len(evidence.doubtful) < 6

    unary = np.dstack(
        [
            evidence.energy[..., :2],
            evidence.energy[..., 2:] - np.log(merging.divided(np.ones((2, 3, 3), np.float32))[..., 2:]),
        ]
    )
    doubtful = np.isin(np.arange(6), evidence.doubtful).reshape(2, 3)
    labellings = np.array(list(itertools.product(range(5), repeat=6))).reshape(-1, 2, 3)
    energies = unary[(*np.indices((2, 3)), labellings)].sum(axis=(1, 2), dtype=float)
    for axis, along in enumerate(evidence.affinities):
        weights = (
            0.3
            * evidence.edge_strength
            * along
            * np.delete(doubtful, 0, axis)
            * np.delete(doubtful, -1, axis)
        )
        energies += (weights * (np.diff(labellings.clip(0, 2), axis=axis + 1) != 0)).sum(axis=(1, 2))
    assert logsumexp(-energies) <= result.upper_bound and result.energy_lower_bound <= energies.min() + 1e-5
    assert result.energy == pytest.approx(energies[int("".join(map(str, result.labels.flat)), 5)], abs=1e-4)


def test_unlikely_classes_keep_their_own_marginals():
    logits = np.random.default_rng(0).normal(size=(12, 14, 40)).astype(np.float32)
    logits[..., 7], logits[..., 30] = (10 * cv2.resize(np.float32(side), (14, 12)) for side in (DISC, ~DISC))
    result = pickle.loads(pickle.dumps(lsm_seg.segment(picture(DISC), logits, layout="hwc")))
    assert result.marginals.shape == (96, 112, 40) and np.allclose(
        result.marginals.sum(axis=-1), 1, atol=1e-4
    )
    assert np.array_equal(result.marginals.argmax(axis=-1), result.labels)
    assert ((result.labels == 7) == DISC).mean() > 0.99
    one, other = np.argsort(logits[0, 0])[-3:-1]  # They are above the floor.
    odds = result.marginals[4, 4, one] / result.marginals[4, 4, other]
    assert odds == pytest.approx(np.exp(logits[0, 0, one] - logits[0, 0, other]), rel=1e-3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (17, 2)])
def test_tiny_pictures_and_empty_masks(shape):
    image = np.random.default_rng(0).integers(255, size=(*shape, 3), dtype=np.uint8)
    assert not lsm_seg.segment(image, np.zeros(shape, bool)).labels.any()
    assert lsm_seg.segment(image, image[..., 0] > 100).converged


def test_where_the_merged_class_wins_the_label_is_the_likeliest_and_has_its_energy():
    logits = np.log(np.broadcast_to([0.4, 0.33, *[0.045] * 6], (2, 3, 8)))
    given, config = (
        prepare(np.zeros((2, 3, 3), np.uint8), logits),
        load_model({"evidence": "guided", "gamma": 0.05, "roughness": 2}),
    )
    problem = build_problem(given, config)
    energy = problem.potentials.energy
    energy[0, 0] = -np.log([0.1, 0.2, 0.7])  # As a correction might have left it.
    energy[1, 2] = -np.log([0.01, 0.01, 0.98])
    problem = replace(problem, potentials=replace(problem.potentials, specks=None))
    result = solve_problem(problem, PredictConfig(config))
    assert result.labels.tolist() == result.marginals.argmax(axis=-1).tolist() and result.labels[1, 2] > 1
    merged = np.minimum(result.labels, 2)
    unaries = np.take_along_axis(energy, merged[..., None], -1).sum() + np.log(6) * np.sum(merged == 2)
    edges = sum(
        (along * (np.diff(merged, axis=axis) != 0)).sum()
        for axis, along in enumerate(problem.potentials.affinities)
    )
    assert result.energy == pytest.approx(unaries + 0.05 * problem.potentials.edge_strength * edges, abs=1e-4)
