"""`solve` at its door: what it refuses, and what it says when it stops short."""

import numpy as np
import pytest

from lsm_seg import Cardinality, ConvergenceWarning, Coverage, Custom, Potts, Power, check_submodular, solve
from tests.scenes import refused
from tests.small_models import SmallModel, across_labels, by_value, by_vertex, potts, power

ENERGIES = np.arange(12.0).reshape(4, 3) % 5


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        (Potts([(0, 1), (2, 4)]), "edge 1 has the variable 4"),
        (Potts([(0, -1)]), "edge 0 has the variable -1"),
        (Potts([(0, 1.5)]), "1.5"),
        (Potts([0, 1, 2]), r"\(E, 2\)"),
        (Potts([(0, 1), (1, 2)], [1, -2]), "edge 1 has the weight -2"),
        (Potts([(0, 1)], np.nan), "weight nan"),
        (Potts([(0, 1)], [1, 2]), "one for each edge"),
        (Potts([(0, 1)], inner_nodes=[([0, 3], 1)]), "inner node 0 has the label 3"),
        (Cardinality([[0, 1], [2, 9]]), "region 1 has the variable 9"),
        (Cardinality([[0, 1, 1]]), "region 0 repeats the variable 1"),
        (Cardinality([[0, 1]], weights=-1), "region 0 has the weight -1"),
        (Cardinality([[0, 1, 2]], lambda k, n: k**2), "not concave"),
        (Cardinality([[0, 1, 2]], lambda k, n: k + 1), "0 at a count of 0"),
        (Cardinality([[0, 1]], [Power(), Power()]), "one for each label"),
        (Coverage([[(0, 3)]]), "label 3"),
        (Coverage([[(4, 0)]]), "variable 4"),
        (Coverage([[(0, 0)]], -1), "weight -1"),
        ("potts", "not str"),
    ],
)
def test_a_bad_term_is_refused_by_name(term, cause):
    with refused(cause):
        solve(ENERGIES, [term])


@pytest.mark.parametrize(
    ("energies", "cause"),
    [
        ([[0, 1], [np.inf, np.inf]], "variable 1 has no allowed label"),
        ([[0, np.nan]], "NaN"),
        ([[0, -np.inf]], "-inf"),
        ([[0, 1], [-1e300, 0]], r"variable 1 is -1e\+300, but its size must stay below"),
        ([0, 1], "shape"),
        ([["a"]], "numbers"),
    ],
)
def test_bad_energies_are_refused(energies, cause):
    with refused(cause):
        solve(energies)


@pytest.mark.parametrize(
    "setting", [{"epsilon": -1}, {"tol": np.nan}, {"max_iter": 0}, {"solver": "newton"}, {"threads": 0}]
)
def test_a_bad_setting_is_refused_by_name(setting):
    with refused(next(iter(setting))):
        solve(ENERGIES, **setting)


def test_a_term_across_labels_needs_frank_wolfe():
    model = SmallModel([across_labels], seed=0)
    assert solve(model.energies, model.terms, tol=0.05).solver == "frank-wolfe"
    with refused("separate by label"):
        solve(model.energies, model.terms, solver="soft-move")


@pytest.mark.parametrize("solver", ["soft-move", "frank-wolfe"])
def test_stopping_short_is_said_and_the_callback_sees_every_iteration(solver):
    model, seen = SmallModel([potts, power], seed=0), []
    with pytest.warns(ConvergenceWarning, match="iteration limit of 3"):
        result = solve(model.energies, model.terms, solver=solver, tol=0, max_iter=3, callback=seen.append)
    assert (result.converged, result.stop_reason) == (False, "max_iter")
    assert [progress.iteration for progress in seen] == [1, 2, 3]


@pytest.mark.parametrize("kind", [by_value, by_vertex, across_labels])
def test_the_random_check_passes_submodular_terms(kind):
    model = SmallModel([kind], seed=0)
    assert check_submodular(model.terms[0], *model.shape) is None


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        (Custom(value=lambda chosen: chosen.sum() ** 1.1), "not submodular"),
        (Custom(value=lambda chosen: np.sqrt(chosen.sum()), separates=True), "does not separate"),
        (Custom(value=lambda chosen: chosen.sum(), vertex=np.zeros_like), "does not sum to its value"),
    ],
)
def test_the_random_check_finds_a_counterexample(term, cause):
    with refused(cause):
        check_submodular(term, 4, 3)
