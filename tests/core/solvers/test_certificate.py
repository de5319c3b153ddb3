"""Single precision and threads change neither the truth of the certificate nor the result."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.special import entr, softmax

import lsm_seg
from lsm_seg.core.solvers import bounds
from lsm_seg.core.solvers.problem import Problem
from lsm_seg.core.terms.concave import minority
from tests import slow_passes as slow

SIDE, LABELS = 80, 12
NUMBERS = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
EDGES = np.c_[NUMBERS[:, :-1].ravel(), NUMBERS[:, 1:].ravel()]
ROWS = [NUMBERS[top : top + 16].ravel() for top in range(0, SIDE, 16)]
COLUMNS = [NUMBERS[:, left : left + 10].ravel() for left in range(0, SIDE, 10)]
MODELS = {"power": (lsm_seg.Power(0.8), 50), "minority": (minority, 0.4)}


def model(name, offset=0):
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(SIDE, SIDE, LABELS)), (3, 3, 0))
    energies = (25 * noise + offset).reshape(-1, LABELS).astype(np.float32)
    return energies, [lsm_seg.Cardinality(ROWS + COLUMNS, *MODELS[name]), lsm_seg.Potts(EDGES, 0.5)]


def objective(name, energies, marginals, potts=0.5):
    """H(w) − f(w), in double precision."""
    marginals = marginals.astype(float)
    function, weight = MODELS[name]
    value = (energies * marginals).sum() + potts / 2 * np.abs(np.diff(marginals[EDGES], axis=1)).sum()
    for region in ROWS + COLUMNS:
        value += weight * (slow.gains(function, len(region)) @ -np.sort(-marginals[region], axis=0)).sum()
    return entr(marginals).sum() - value


@pytest.mark.filterwarnings("ignore::lsm_seg.ConvergenceWarning")
@pytest.mark.parametrize("offset", [0, 300])
@pytest.mark.parametrize("name", MODELS)
def test_single_precision_certificates_are_true(name, offset):
    energies, terms = model(name, offset)
    parts = [part for term in terms for part in term.parts(*energies.shape)]
    assert [Problem(energies, parts, 1, tol).dtype for tol in (1e-3, 1e-6)] == [np.float32, np.float64]
    fine = lsm_seg.solve(energies, terms, tol=1e-6)
    for solver in ("soft-move", "frank-wolfe"):
        result = lsm_seg.solve(energies, terms, solver=solver, max_iter=100)
        assert result.upper_bound >= fine.upper_bound >= objective(name, energies, fine.marginals)
        assert result.upper_bound - result.gap <= objective(name, energies, result.marginals)
        assert result.converged or solver == "frank-wolfe"


@pytest.mark.filterwarnings("ignore::lsm_seg.ConvergenceWarning")
@pytest.mark.parametrize("settings", [{}, {"epsilon": 0}, {"solver": "frank-wolfe-line-search"}])
@pytest.mark.parametrize("name", MODELS)
def test_the_result_is_identical_for_any_thread_count(name, settings):
    first, *others = (lsm_seg.solve(*model(name), threads=n, max_iter=8, **settings) for n in (1, 1, 2, 5))
    for other in others:
        assert np.array_equal(other.marginals, first.marginals) and np.array_equal(other.labels, first.labels)
        assert (other.upper_bound, other.gap, other.energy) == (first.upper_bound, first.gap, first.energy)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [0, 1, 1e4])
@pytest.mark.parametrize("epsilon", [0.01, 1, 50])
def test_softmin_and_entropy_match_scipy(epsilon, scale, dtype):
    total = (scale * np.random.default_rng(0).normal(size=(6000, 21))).astype(dtype)
    marginals, error = np.empty_like(total), 20 * float(np.finfo(dtype).eps)
    upper, least = bounds.softmin(total, epsilon, marginals)
    assert upper == pytest.approx(slow.upper_bound(total, epsilon), rel=error)
    assert least == pytest.approx(total.min(axis=1).sum(dtype=float))
    assert np.abs(marginals - softmax(-total.astype(float) / epsilon, axis=1)).max() < 100 * error
    assert bounds.entropy(marginals) == pytest.approx(entr(marginals.astype(float)).sum(), rel=1e-5, abs=1e-6)


def test_marginals_from_cells_carry_a_true_certificate():
    energies, _ = model("power")
    terms = lsm_seg.Cardinality(ROWS + COLUMNS, lsm_seg.Power(0.8), 50)
    energies = energies / 10
    result, fine = (lsm_seg.solve(energies, terms, tol=tol) for tol in (1e-3, 1e-7))
    assert result.converged and len(np.unique(result.marginals, axis=0)) <= len(ROWS) * len(COLUMNS) * LABELS
    lower = objective("power", energies, result.marginals, potts=0)
    assert result.upper_bound - result.gap <= lower <= fine.upper_bound <= result.upper_bound
    assert lower == pytest.approx(result.upper_bound - result.gap, abs=1e-4 * len(energies))
