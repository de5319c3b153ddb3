"""Both solvers against scipy, enumeration and a conic solver's stored answers."""

import numpy as np
import pytest

import lsm_seg
from lsm_seg.data.energies import given_energy
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.formats.load import read_image
from tests import small_models
from tests.scenes import read_scores
from tests.small_models import KINDS, STEPPING, SmallModel

MIXTURES = [
    *([kind] for kind in STEPPING),
    [small_models.potts, small_models.power],
    [small_models.tree, small_models.coverage, small_models.by_vertex],
    [small_models.concave_by_label, small_models.label_costs, small_models.by_value],
]


def name(kinds):
    return "+".join(kind.__name__ for kind in kinds)


def brackets(result, optimum, error=1e-6):
    return result.upper_bound - result.gap - error <= optimum <= result.upper_bound + error


@pytest.mark.parametrize("epsilon", [0.4, 1, 3])
@pytest.mark.parametrize("kinds", MIXTURES, ids=name)
def test_soft_move_reaches_an_independent_optimum(kinds, epsilon):
    model = SmallModel(kinds, seed=1)
    optimum, marginals = model.optimum(epsilon)
    result = lsm_seg.solve(model.energies, model.terms, epsilon=epsilon, tol=1e-8)
    assert (result.solver, result.stop_reason) == ("soft-move", "tolerance")
    assert brackets(result, optimum)
    assert result.marginals == pytest.approx(marginals, abs=1e-3)


@pytest.mark.parametrize("solver", ["frank-wolfe", "frank-wolfe-line-search"])
@pytest.mark.parametrize(
    "kinds", [*MIXTURES[-3:], [small_models.across_labels, small_models.potts]], ids=name
)
def test_frank_wolfe_reaches_an_independent_optimum(kinds, solver):
    model = SmallModel(kinds, seed=2)
    optimum, marginals = model.optimum(1)
    result = lsm_seg.solve(model.energies, model.terms, solver=solver, tol=2e-3, max_iter=5000)
    assert result.converged and brackets(result, optimum)
    assert result.marginals == pytest.approx(marginals, abs=3e-2)


@pytest.mark.filterwarnings("ignore::lsm_seg.ConvergenceWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_bounds_hold_however_early_the_solver_stops(kind):
    model = SmallModel([kind, small_models.potts], seed=3)
    for solver in ("auto", "frank-wolfe"):
        for max_iter in (1, 3, 30):
            result = lsm_seg.solve(model.energies, model.terms, solver=solver, tol=0, max_iter=max_iter)
            assert result.upper_bound >= model.log_z
            assert result.energy_lower_bound <= model.all_energies.min()
            assert result.energy == pytest.approx(model.energy(result.labels))
            weights = result.marginals.astype(float)
            objective = result.entropy.sum() - model.lovasz(weights) - np.vdot(weights, model.energies)
            assert result.upper_bound - result.gap == pytest.approx(objective, abs=1e-4)


def test_without_terms_the_answer_is_exact():
    model = SmallModel([], seed=0)
    result = lsm_seg.solve(model.energies)
    assert result.upper_bound == pytest.approx(model.log_z)
    assert result.energy == pytest.approx(model.all_energies.min())


@pytest.mark.parametrize("solver", ["soft-move", "frank-wolfe"])
@pytest.mark.parametrize("epsilon", [0, 1])
@pytest.mark.filterwarnings("ignore::lsm_seg.ConvergenceWarning")
def test_a_forbidden_label_has_no_mass_and_the_bounds_hold(solver, epsilon):
    model = SmallModel([small_models.potts, small_models.power, small_models.coverage], seed=4)
    model.energies[[0, 0, 2, 4], [0, 1, 2, 0]] = np.inf
    result = lsm_seg.solve(model.energies, model.terms, epsilon=epsilon, solver=solver, max_iter=200)
    assert not result.marginals[np.isinf(model.energies)].any()
    assert result.marginals.sum(axis=1) == pytest.approx(1, abs=1e-6)
    assert result.energy_lower_bound <= model.all_energies.min() <= result.energy + 1e-9 < np.inf
    assert not epsilon or result.upper_bound >= model.log_z


@pytest.mark.parametrize(("solver", "tol", "error"), [("soft-move", 1e-6, 3e-3), ("frank-wolfe", 1e-3, 3e-2)])
def test_reference_models(shared, solver, tol, error):
    paths = sorted((shared / "reference").glob("*.npz"))
    assert paths
    for path in paths:
        stored = np.load(path)
        result = lsm_seg.segment(
            stored["image"],
            stored["energy"],
            "energy",
            "3-layer" if len(stored["superpixels"]) else "pair",
            stored["superpixels"] if len(stored["superpixels"]) else None,
            solver,
            tol,
            max_iter=20_000,
            layout="hwc",
            **{key: float(stored[key]) for key in ("alpha", "beta", "gamma", "theta", "epsilon")},
        )
        assert brackets(result, stored["optimum"], 1e-4), path.name
        assert result.marginals == pytest.approx(stored["marginals"], abs=error), path.name


@pytest.mark.parametrize(
    ("image", "beta", "low", "high"),
    [
        ("1_9_s", 50, 1778427.8, 1778429.3),
        ("1_9_s", 10, 348419.9, 348420.1),
        ("2_14_s", 50, 1674088.6, 1674092.2),
        ("2_14_s", 10, 330315.7, 330315.9),
    ],
)
def test_real_images_overlap_the_known_intervals(msrc, image, beta, low, high):
    picture, layers = read_image(msrc / "Images" / f"{image}.bmp"), np.load(msrc / "Edison" / f"{image}.npy")
    scores = read_scores(msrc / "TextonBoost" / f"{image}.c_unary", picture.shape[:2], ScoreOptions())
    result = lsm_seg.segment(picture, given_energy(scores), "energy", "3-layer", layers, beta=beta)
    assert result.gap <= 1e-3 * result.labels.size
    assert result.upper_bound >= low and result.upper_bound - result.gap <= high
