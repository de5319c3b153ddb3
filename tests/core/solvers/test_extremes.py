"""Certificates where numbers are huge, tiny, tied or offset, against enumeration in exact arithmetic.

Set LSM_SEG_TRIALS to try more random models than the suite has time for.
"""

import math
import os
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from lsm_seg import Cardinality, ConvergenceWarning, Coverage, Custom, Potts, Power, solve
from lsm_seg.core.terms import concave, custom
from tests.scenes import refused

SOLVERS = ["soft-move", "frank-wolfe", "frank-wolfe-line-search"]
CHAIN = Potts([(0, 1), (1, 2), (2, 3)], 1.5)
ENERGIES = np.array([[0, 1, 2], [2, 0, 0.5], [0.25, 1, 0], [1, 0, 3]])


def cut(random, variables, labels, weight):
    edges, weights = random.integers(0, variables, (5, 2)), weight(5)
    below, inner, leaves = (
        [0, labels - 1][: min(labels, 2)],
        random.choice([0, 2.0]),
        random.choice([0.5, 1], labels),
    )

    def charge(x):
        apart = [(x[i], x[j], w) for (i, j), w in zip(edges, weights, strict=True) if x[i] != x[j]]
        return [w * (leaves[a] + leaves[b] + inner * ((a in below) != (b in below))) for a, b, w in apart]

    return Potts(edges, weights, [(below, inner)] if inner else (), leaves), charge


def regions(random, variables, labels, weight):
    function = random.choice([Power(0.8), Power(1), concave.minority, concave.pairs, concave.touched])
    members, weights = [random.permutation(variables)[: random.integers(1, 5)] for _ in range(3)], weight(3)

    def charge(x):
        counts = [np.bincount(x[region], minlength=labels) for region in members]
        return [w * each for k, w in zip(counts, weights, strict=True) for each in function(k, k.sum())]

    return Cardinality(members, function, weights), charge


def coverage(random, variables, labels, weight):
    groups, weights = [random.integers(0, (variables, labels), (size, 2)) for size in (1, 3, 6)], weight(3)
    return Coverage(groups, weights), lambda x: weights * [(x[g[:, 0]] == g[:, 1]).any() for g in groups]


def own(random, variables, labels, weight):
    masses, (factor,), separates = (
        random.integers(0, 4, (variables, labels)),
        weight(1),
        random.random() < 0.7,
    )

    def value(chosen):
        return factor * np.sqrt((masses * chosen).sum(axis=0 if separates else None)).sum()

    return Custom(value, separates=separates), lambda x: [value(x[:, None] == np.arange(labels))]


def random_model(seed):
    """Energies, terms, each labelling's exact energy, and settings."""
    random = np.random.default_rng(seed)
    shape = int(random.integers(1, 5)), int(random.integers(1, 4))
    common = 10.0 ** random.integers(-15, 16)

    def numbers(size):
        scale = random.choice([1, common, common, 10.0 ** random.integers(-15, 16)])
        return scale * (random.integers(0, 3, size) if random.random() < 0.4 else 3 * random.random(size))

    energies = numbers(shape)
    if random.random() < 0.4:
        energies += random.choice([-1, 1], (shape[0], 1)) * 10.0 ** random.integers(0, 16)
    if random.random() < 0.4 and shape[1] > 1:
        energies[random.integers(shape[0]), random.integers(shape[1])] = random.choice([1e12, 1e20, np.inf])
    kinds = random.choice([cut, regions, coverage, own], random.integers(0, 4), p=[0.3, 0.3, 0.3, 0.1])
    made = [kind(random, *shape, numbers) for kind in kinds]
    exact = {}
    for x in map(np.array, product(range(shape[1]), repeat=shape[0])):
        pieces = [*energies[np.arange(shape[0]), x], *(each for _, charge in made for each in charge(x))]
        if np.isfinite(pieces).all():
            exact[tuple(x)] = sum(Fraction(float(piece)) for piece in pieces)
    settings = {
        "epsilon": random.choice([0, 0, 1, 1, 1, common, 1e-300, 1e20, 10.0 ** random.integers(-15, 16)]),
        "tol": random.choice([1e-3, 1e-3, 1e-9, 1e-3 * common]),
        "solver": random.choice(["auto", "auto", *SOLVERS[1:]]),
        "max_iter": int(random.choice([1, 5, 30])),
    }
    return energies, [term for term, _ in made], exact, settings


def assert_true_certificate(seed):
    energies, terms, exact, settings = random_model(seed)
    result = solve(energies, terms, **settings)
    epsilon, least = float(settings["epsilon"]), min(exact.values())
    rest = epsilon and epsilon * math.log(sum(math.exp(float(least - e) / epsilon) for e in exact.values()))
    assert Fraction(result.upper_bound) >= Fraction(rest) - least
    assert Fraction(result.energy_lower_bound) <= least
    reach = sum(part.reach for term in terms for part in term.parts(*energies.shape))
    assert result.energy == pytest.approx(float(exact[tuple(result.labels)]), rel=1e-14, abs=1e-13 * reach)
    assert result.marginals.min() >= 0 and result.marginals.sum(axis=1) == pytest.approx(1, abs=1e-6)
    assert not result.marginals[np.isinf(energies)].any()
    assert result.gap >= 0 and result.converged == (result.gap <= settings["tol"] * len(energies))
    assert result.stop_reason != "max_iter" or result.iterations == settings["max_iter"]
    # No upper bound, however it was found, may lie below the lower one.
    other = solve(energies, terms, epsilon=epsilon, tol=1e-12, max_iter=20)
    assert result.upper_bound - result.gap <= other.upper_bound + 4 * math.ulp(other.upper_bound)


@pytest.mark.filterwarnings("error", "ignore::lsm_seg.ConvergenceWarning")
def test_random_models_get_true_certificates():
    for seed in range(int(os.environ.get("LSM_SEG_TRIALS", 150))):
        try:
            assert_true_certificate(seed)
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("epsilon", [0, 1])
@pytest.mark.filterwarnings("ignore::lsm_seg.ConvergenceWarning")
def test_a_constant_for_each_variable_shifts_the_bounds_and_nothing_else(solver, epsilon):
    constants, bounds = np.array([[1e15], [300], [-1e15], [7]]), []
    settings = {"epsilon": epsilon, "solver": solver, "max_iter": 30}
    plain = solve(ENERGIES, CHAIN, **settings)
    moved = solve(
        ENERGIES + constants, CHAIN, **settings, callback=lambda now: bounds.append(now.upper_bound)
    )
    assert np.array_equal(moved.marginals, plain.marginals)
    assert (moved.gap, moved.iterations, moved.converged) == (plain.gap, plain.iterations, plain.converged)
    assert (moved.upper_bound, bounds[-1]) == pytest.approx([plain.upper_bound - 307] * 2, abs=1e-10)
    assert moved.energy == plain.energy + 307
    assert moved.energy_lower_bound == pytest.approx(plain.energy_lower_bound + 307, abs=1e-10)


def test_thousands_of_ties_under_an_offset():
    result = solve(np.full((5000, 2), 300.0), Cardinality([range(5000)]))
    optimum = 5000 * (np.log(2) - 300) + 5000**0.8
    assert result.converged and result.upper_bound - result.gap <= optimum <= result.upper_bound


@pytest.mark.parametrize("weight", [1e-14, 1e-300])
def test_a_weight_lost_in_the_rounding_of_the_energies(weight):
    result = solve([[1000, 1001]], Coverage([[(0, 0)]], weight))
    assert result.converged and 0 <= result.upper_bound - np.logaddexp(-1000, -1001) < 1e-9


@pytest.mark.parametrize("cost", [1e12, 1e20, np.finfo(float).max])
@pytest.mark.parametrize("epsilon", [0, 1])
@pytest.mark.parametrize("labels", [2, 3])
def test_a_huge_cost_forbids_a_label_as_infinity_does(cost, epsilon, labels):
    marked = np.eye(4, labels, -3, bool) | np.eye(4, labels, dtype=bool)
    result, expected = (
        solve(np.where(marked, each, ENERGIES[:, :labels]), CHAIN, epsilon=epsilon) for each in (cost, np.inf)
    )
    assert result.converged and result.iterations < 30 and not result.marginals[marked].any()
    assert (result.upper_bound, result.energy) == (expected.upper_bound, expected.energy)


@pytest.mark.parametrize("solver", SOLVERS)
def test_one_label_leaves_nothing_to_choose(solver):
    result = solve(np.zeros((2, 1)), Cardinality([[0, 1]]), solver=solver)
    assert result.converged and (result.upper_bound, -result.energy) == pytest.approx([2**0.8] * 2)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_tolerance_that_rounding_rules_out_ends_the_run_early(solver):
    with pytest.warns(ConvergenceWarning, match="rounding stopped it"):
        result = solve(ENERGIES, Coverage([[(0, 0)]], 1e13), solver=solver)
    assert result.stop_reason == "precision" and result.iterations < 30 and result.labels[0] == 1


FALSE_CLAIMS = [
    (Custom(lambda chosen: (chosen.sum(axis=0) ** 2).sum(), separates=True), "not submodular"),
    (Custom(lambda chosen: 1e-12 * (chosen[0, 1] and chosen[3, 1])), "not submodular"),
    (Custom(lambda chosen: 5 * np.sqrt(chosen.sum()), separates=True), "does not separate"),
    (Custom(lambda chosen: chosen.sum(), np.zeros_like), "does not sum to its value"),
]


@pytest.mark.parametrize(("term", "cause"), FALSE_CLAIMS)
def test_a_custom_term_is_spot_checked(term, cause):
    with refused(cause):
        solve(ENERGIES, term)


@pytest.mark.parametrize("epsilon", [0, 1])
def test_bounds_that_cross_are_reported(epsilon, monkeypatch):
    monkeypatch.setattr(custom, "spot_check", lambda oracle: None)
    with refused("bounds cross.*not submodular"):
        solve(ENERGIES, FALSE_CLAIMS[2][0], epsilon=epsilon)


def test_a_custom_term_may_round_as_single_precision_does():
    costs = np.random.default_rng(0).random((4, 3), np.float32)
    result = solve(ENERGIES, Custom(lambda chosen: costs[chosen].sum(), separates=True))
    assert result.upper_bound == pytest.approx(solve(ENERGIES + costs).upper_bound, abs=1e-5)
