"""What must hold of every term, against its definition in `small_models`."""

import numpy as np
import pytest
from scipy.special import logsumexp

from lsm_seg.core.solvers.dual_state import DualState
from tests.small_models import KINDS, STEPPING, SmallModel, tree

pytestmark = pytest.mark.parametrize("seed", range(3))


def greedy(model, weights):
    vertex = np.zeros(model.shape)
    return sum(part.greedy(weights.astype(float), vertex=vertex) for part in model.parts), vertex


def marginals(model):
    """Rounded, so that some tie."""
    return model.random.dirichlet(np.ones(model.shape[1]), model.shape[0]).round(1)


# A tree's elements are its nodes, on which it is the cut that `potts` covers.
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind is not tree])
def test_is_submodular(kind, seed):
    model = SmallModel([kind], seed)
    for _ in range(20):
        first, second = model.random.random((2, *model.shape)) < 0.4
        sets = first, second, first | second, first & second
        values = [greedy(model, chosen)[0] for chosen in sets]
        assert values == pytest.approx([model.value(chosen) for chosen in sets], abs=1e-9)
        assert values[0] + values[1] >= values[2] + values[3] - 1e-9


@pytest.mark.parametrize("kind", KINDS)
def test_extension_is_the_energy_at_labellings(kind, seed):
    model = SmallModel([kind], seed, labels=4)
    for labels in model.random.integers(0, 4, (10, model.shape[0])):
        chosen = np.eye(4, dtype=bool)[labels]
        assert greedy(model, chosen)[0] == pytest.approx(model.value(chosen))
        assert sum(part.energy(labels) for part in model.parts) == pytest.approx(model.value(chosen))


@pytest.mark.parametrize("kind", KINDS)
def test_vertex_is_a_base_that_attains_the_extension(kind, seed):
    model = SmallModel([kind], seed)
    weights = marginals(model)
    value, vertex = greedy(model, weights)
    assert value == pytest.approx(model.lovasz(weights))
    assert np.vdot(vertex, weights) == pytest.approx(value)
    assert model.distance_to_polytope(vertex) < 1e-7
    assert np.abs(vertex).max() <= sum(part.reach for part in model.parts) + 1e-9


@pytest.mark.parametrize("epsilon", [1e-3, 1, 30])
@pytest.mark.parametrize("kind", STEPPING)
def test_steps_stay_in_the_polytope_and_lower_the_bound(kind, epsilon, seed):
    model = SmallModel([kind], seed)
    state = DualState(model.energies, model.parts)
    assert model.distance_to_polytope(state.total - model.energies) < 1e-7
    bounds = []
    for _ in range(4):
        bounds.append(epsilon * logsumexp(-state.total / epsilon, axis=1).sum())
        state.sweep(epsilon)
    assert np.diff(bounds).max() < 1e-9
    stepped = state.total.copy()
    state.add_up()
    assert stepped == pytest.approx(state.total, abs=1e-9)
    assert model.distance_to_polytope(state.total - model.energies) < 1e-7


@pytest.mark.parametrize("kind", STEPPING)
def test_a_step_brings_any_share_into_the_polytope(kind, seed):
    model = SmallModel([kind], seed)
    shares = [model.random.normal(0, 5, part.first_share(np.float64).shape) for part in model.parts]
    state = DualState(model.energies * 1e3, model.parts, shares)
    state.sweep(1.0, slack=0.1)
    assert model.distance_to_polytope(state.total - state.unary) < 1e-7
