"""Merged labels and warm starts save work, and leave the certificate that of the full problem."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.special import entr

from lsm_seg import Cardinality, Potts
from lsm_seg.core.solve import solve_quietly
from lsm_seg.core.solvers import merging
from lsm_seg.core.solvers.progress import Goal
from lsm_seg.core.terms.concave import Power

SIDE, LABELS = 72, 12
ROWS, COLUMNS = np.indices((SIDE, SIDE))
LAYERS = ROWS // 24 * 3 + COLUMNS // 24, (ROWS + COLUMNS) // 36


def energies():
    """Three likely labels, and nine that are rare and differ a little."""
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(SIDE, SIDE, LABELS)), (3, 3, 0))
    noise /= noise.std()
    likely = np.isin(np.arange(LABELS), (1, 4, 11))
    return np.where(likely, noise, 8 + 0.1 * np.arange(LABELS) + 0.2 * noise).reshape(-1, LABELS).astype("f")


def terms(gamma=2.0, beta=20.0, **edges):
    weights = [np.full((SIDE - 1, SIDE), gamma), np.full((SIDE, SIDE - 1), gamma)]
    return [
        *(Cardinality.of_layer(layer, Power(0.8), beta) for layer in LAYERS),
        Potts.on_grid(weights, **edges),
    ]


def objective(unary, marginals, gamma=2.0, beta=20.0):
    """H(w) − f(w), from the definitions."""
    w = marginals.astype(float)
    cut = sum(np.abs(np.diff(w.reshape(SIDE, SIDE, -1), axis=axis)).sum() for axis in (0, 1))
    value = (w * unary).sum() + gamma / 2 * cut
    for layer in LAYERS:
        for region in np.unique(layer):
            falling = -np.sort(-w[layer.ravel() == region], axis=0)
            value += beta * (np.diff(np.arange(len(falling), -1, -1) ** 0.8) @ falling).sum()
    return entr(w).sum() - value


@pytest.fixture
def solved_labels(monkeypatch):
    counts, solver = [], merging.soft_move
    monkeypatch.setattr(merging, "soft_move", lambda *given: counts.append(given[0].labels) or solver(*given))
    return counts


def test_merged_labels_give_the_full_problems_certificate(solved_labels):
    unary, shapes = energies(), set()
    merged = solve_quietly(unary, terms(), Goal(callback=lambda seen: shapes.add(seen.marginals.shape)))
    full = solve_quietly(unary, terms(), Goal(tol=0, max_iter=60))
    assert solved_labels == [4, LABELS] and shapes == {unary.shape}
    assert merged.converged and np.allclose(merged.marginals.sum(axis=1), 1, atol=1e-5)
    assert merged.upper_bound >= objective(unary, full.marginals)
    assert merged.upper_bound - merged.gap <= objective(unary, merged.marginals)
    assert merged.energy_lower_bound <= full.energy


def test_a_label_that_is_likely_at_one_variable_is_not_merged(solved_labels):
    unary = energies()
    unary[1, 0] = -3
    assert solve_quietly(unary, terms(0.1, 0), Goal()).labels[1] == 0
    assert solved_labels == [5]


def test_labels_that_a_term_tells_apart_are_not_merged(solved_labels):
    solve_quietly(energies(), terms(leaf_lengths=np.linspace(0.4, 0.5, LABELS)), Goal())
    assert solved_labels == [LABELS]


def test_a_merge_that_misses_the_tolerance_is_solved_again_in_full(solved_labels):
    """Strong edges between clashing labels make the rare ones likely."""
    unary = energies()
    unary[:, [1, 4, 11]] = 30
    unary[np.arange(len(unary)), np.array([1, 4, 11])[(ROWS + COLUMNS).ravel() % 3]] = 0
    result = solve_quietly(unary, terms(), Goal())
    assert solved_labels == [4, LABELS] and result.converged


@pytest.mark.parametrize("beta", [0, 8])
def test_a_warm_start_saves_sweeps_and_any_start_gives_the_same_optimum(beta):
    unary, shares = energies(), {}
    solve_quietly(unary, terms(5, beta), Goal(shares=shares))
    cold = solve_quietly(unary, terms(5.05, beta), Goal())
    starts = [shares, {at: -50 * each[::-1] for at, each in shares.items()}, {0: np.zeros(3)}]
    warm, *others = (solve_quietly(unary, terms(5.05, beta), Goal(shares=start)) for start in starts)
    assert warm.iterations < cold.iterations
    for result in (warm, *others):
        assert result.converged and abs(result.upper_bound - cold.upper_bound) <= 1e-3 * len(unary)
        assert result.upper_bound >= objective(unary, cold.marginals, 5.05, beta)
