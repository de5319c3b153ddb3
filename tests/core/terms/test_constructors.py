"""Layers, grids and paths against the same terms spelt out as regions and edges."""

import numpy as np
import pytest

from lsm_seg import Cardinality, Potts, Power, solve
from tests.scenes import refused

RANDOM = np.random.default_rng(0)
NUMBERS = np.arange(24).reshape(2, 3, 4)
ENERGIES = RANDOM.normal(size=(24, 3))


def assert_same(term, spelt_out):
    result, expected = (solve(ENERGIES, each, tol=1e-8) for each in (term, spelt_out))
    assert result.upper_bound == pytest.approx(expected.upper_bound, abs=1e-6)
    assert result.energy == pytest.approx(expected.energy)


@pytest.mark.parametrize("spacing", [1, 10**8])
def test_a_layer_may_skip_numbers_and_leave_variables_out(spacing):
    layer, weights = RANDOM.choice([-7, -1, 0, 2, 3], NUMBERS.shape), np.array([1.0, 9, 2, 3, 9])
    regions = [NUMBERS[layer == number] for number in range(5)]
    weights = weights if spacing == 1 else 2
    term = Cardinality.of_layer(layer * spacing, Power(), weights, [1, 2, 3])
    assert_same(term, Cardinality(regions, Power(), weights, [1, 2, 3]))
    assert_same(Cardinality.of_layer(np.full(24, -1), Power()), [])


def test_a_grid_joins_neighbours_along_each_axis():
    weights = [RANDOM.random(np.diff(NUMBERS, axis=axis).shape) for axis in range(3)]
    ends = [np.concatenate([np.delete(NUMBERS, at, axis).ravel() for axis in range(3)]) for at in (0, -1)]
    tree = [([0, 1], 0.7)], [0.1, 0.2, 0.3]
    flat = np.concatenate([along.ravel() for along in weights])
    assert_same(Potts.on_grid(weights, *tree), Potts(np.transpose(ends), flat, *tree))


def test_paths_end_at_a_weight_of_zero():
    term = Potts.on_paths([([5, 2, 7, 0, 9], [1, 2, 0, 3, 0]), ([], []), ([2, 0], [4, 0])])
    assert_same(term, Potts([(5, 2), (2, 7), (0, 9), (2, 0)], [1, 2, 3, 4]))


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        (Cardinality.of_layer([0, 1], Power()), "2 region numbers, for 24"),
        (Cardinality.of_layer(NUMBERS / 2, Power()), "integers"),
        (Cardinality.of_layer(NUMBERS, Power(), [1, 2]), r"one for each region \(24\)"),
        (Potts.on_grid([np.ones((4, 6)), np.ones((4, 6))]), "one shorter"),
        (Potts.on_grid([-np.ones(23)]), "weight -1"),
        (Potts.on_paths([([0, 24], [1, 0])]), "number 24"),
        (Potts.on_paths([([0, 1, 0], [1, 1, 0])]), "twice"),
        (Potts.on_paths([([0, -1], [1, 0])]), "negative"),
        (Potts.on_paths([([0, 1], [1, 1])]), "last is 0"),
    ],
)
def test_what_does_not_fit_is_refused(term, cause):
    with refused(cause):
        solve(ENERGIES, term)
