"""ε = 0, and the papers' statements about small ε."""

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import maximum_flow

import lsm_seg
from tests import small_models
from tests.small_models import SEPARATING, STEPPING, VARIABLES, SmallModel


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", STEPPING)
def test_annealing_reaches_the_relaxations_optimum(kind, seed):
    model = SmallModel([kind, small_models.potts], seed)
    result = lsm_seg.solve(model.energies, model.terms, epsilon=0, tol=1e-4)
    relaxed, weights = model.relaxed_minimum(), result.marginals.astype(float)
    assert relaxed - 1e-4 * VARIABLES <= result.energy_lower_bound <= relaxed + 1e-9
    assert model.lovasz(weights) + np.vdot(weights, model.energies) <= relaxed + 1e-4 * VARIABLES + 1e-5
    assert result.energy == pytest.approx(model.energy(result.labels))


def test_a_fractional_optimum_is_kept_apart_from_the_labels():
    # Each corner of a triangle forbids its own label: halves cost 1.5, and any labelling 2.
    energies = np.where(np.eye(3), np.inf, 0)
    result = lsm_seg.solve(energies, lsm_seg.Potts([(0, 1), (1, 2), (0, 2)]), epsilon=0, tol=1e-5)
    assert result.energy == pytest.approx(2)
    assert result.energy_lower_bound == pytest.approx(1.5, abs=1e-4)
    assert result.marginals == pytest.approx((1 - np.eye(3)) / 2, abs=1e-3)


@pytest.mark.filterwarnings("ignore::lsm_seg.ConvergenceWarning")
def test_subgradient_frank_wolfe_gives_true_bounds():
    model = SmallModel([small_models.potts, small_models.power], seed=0)
    result = lsm_seg.solve(model.energies, model.terms, epsilon=0, solver="frank-wolfe", max_iter=300)
    assert model.relaxed_minimum() - 0.2 <= result.energy_lower_bound <= model.relaxed_minimum() + 1e-9
    assert result.energy == pytest.approx(model.all_energies.min())


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("kind", SEPARATING)
def test_two_labels_give_the_exact_minimum(kind, ties):
    for seed in range(5):
        model = SmallModel([kind, small_models.potts], seed, labels=2)
        model.energies = (model.energies / 2).round() if ties else model.energies
        result = lsm_seg.solve(model.energies, model.terms, epsilon=0)
        assert model.energy(result.labels) == pytest.approx(model.all_energies.min(), abs=1e-9)
        assert result.energy_lower_bound == pytest.approx(result.energy, abs=1e-6)


def test_two_labels_match_a_maximum_flow_at_image_size():
    random = np.random.default_rng(0)
    numbers = np.arange(213 * 320).reshape(213, 320)
    edges = np.r_[
        np.c_[numbers[:, :-1].flat, numbers[:, 1:].flat], np.c_[numbers[:-1].flat, numbers[1:].flat]
    ]
    weights, energies = random.integers(0, 30, len(edges)), random.integers(0, 60, (numbers.size, 2))
    energies[:, 0] += 10 * (np.sin(numbers // 320 / 15) * np.cos(numbers % 320 / 20) > 0).ravel()
    energies[:, 1] += 5

    source, sink, pixels = (
        np.full(numbers.size, numbers.size),
        np.full(numbers.size, numbers.size + 1),
        numbers.flat,
    )
    tails, heads = (
        np.r_[edges[:, 0], edges[:, 1], source, pixels],
        np.r_[edges[:, 1], edges[:, 0], pixels, sink],
    )
    graph = coo_array((np.r_[weights, weights, energies.T.flat], (tails, heads)), shape=(sink[0] + 1,) * 2)
    least = maximum_flow(graph.tocsr().astype(np.int32), source[0], sink[0]).flow_value

    result = lsm_seg.solve(energies, lsm_seg.Potts(edges, weights), epsilon=0)
    assert result.energy == least


@pytest.mark.parametrize("kind", [small_models.potts, small_models.tree])
def test_the_bound_tends_to_the_lp_optimum(kind):
    """Pansari's Propositions 1 and 3."""
    model = SmallModel([kind], seed=5, labels=4)
    excesses = [
        lsm_seg.solve(model.energies, model.terms, epsilon=epsilon, tol=1e-7).upper_bound
        + model.relaxed_minimum()
        for epsilon in (1, 0.1, 0.01, 1e-4)
    ]
    assert np.diff(excesses).max() < 1e-6
    assert -1e-9 <= excesses[-1] <= 1e-4 * VARIABLES * np.log(4)


@pytest.mark.parametrize("kind", [small_models.potts, small_models.tree])
def test_the_extension_is_the_lp_objective_and_the_vertex_its_subgradient(kind):
    """Pansari's Propositions 2, 4 and 5."""
    model = SmallModel([kind], seed=6, labels=4)
    (term,) = model.terms
    nodes = [*term.inner_nodes, *enumerate(np.broadcast_to(term.leaf_lengths, 4))]

    def objective(y):
        masses = [(y[:, np.atleast_1d(below)].sum(axis=1), length) for below, length in nodes]
        return sum(length * term.weights @ np.abs(np.diff(z[term.edges])[:, 0]) for z, length in masses)

    points = model.random.dirichlet(np.ones(4), (20, VARIABLES))
    for point in points[:5]:
        vertex = np.zeros(model.shape)
        assert sum(part.greedy(point, vertex=vertex) for part in model.parts) == pytest.approx(
            objective(point)
        )
        assert all(objective(y) >= objective(point) + np.vdot(vertex, y - point) - 1e-9 for y in points)


def smoothing_error(model, epsilon, relaxed):
    weights = lsm_seg.solve(model.energies, model.terms, epsilon=epsilon, tol=1e-8).marginals.astype(float)
    return model.lovasz(weights) + np.vdot(weights, model.energies) - relaxed


@pytest.mark.parametrize("epsilon", [0.1, 1, 10])
def test_theorem_1_bounds_the_cost_of_smoothing(epsilon):
    for seed in range(3):
        model = SmallModel([small_models.potts, small_models.power], seed)
        assert (
            -1e-5
            <= smoothing_error(model, epsilon, model.relaxed_minimum())
            <= epsilon * VARIABLES * np.log(3)
        )


@pytest.mark.parametrize(("epsilon", "labels"), [(0.3, 3), (2, 21)])
def test_lemma_2s_example_reaches_its_value(epsilon, labels):
    model = SmallModel([], seed=0, labels=labels)
    model.energies = np.zeros(model.shape)
    model.energies[:, 0] = -epsilon * np.log(labels - 1)
    error = smoothing_error(model, epsilon, model.energies.min(axis=1).sum())
    assert error == pytest.approx(epsilon * VARIABLES * np.log(labels - 1) / 2, rel=1e-5)
