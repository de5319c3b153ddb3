"""One crop and a model: its potentials and terms make a problem, which the solver answers."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.core.solve import solve_quietly
from lsm_seg.core.solvers.progress import Goal
from lsm_seg.core.solvers.result import Result
from lsm_seg.core.terms.protocol import Term
from lsm_seg.data.classes import Classes, known_classes
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.infer.potentials import layers_for, potentials_for
from lsm_seg.engine.infer.screening import solve_screened
from lsm_seg.engine.read.sample import Sample
from lsm_seg.models import ModelConfig
from lsm_seg.models.assembly import build_terms
from lsm_seg.models.baselines.settings import Baseline
from lsm_seg.refiner import Potentials
from lsm_seg.refiner.class_merging import ClassMerging, merging_of
from lsm_seg.refiner.specks import Levelled

_MOST_SOLVES = 5
_MARGIN = 0.3  # the log-odds by which a speck is outweighed


@dataclass(frozen=True, eq=False)
class CropProblem:
    """The terms' variables are the pixels in row order or, if it is `screened`, only the doubtful ones."""

    potentials: Potentials
    terms: Sequence[Term]
    screened: bool
    merging: ClassMerging | None


def build_problem(sample: Sample, model: ModelConfig, shortcuts: bool = True) -> CropProblem:
    """With `shortcuts`, settled pixels are screened out, and classes that are likely nowhere are merged."""
    shortcuts = shortcuts and model.evidence != "given"
    merging = _merging(sample, model) if shortcuts else None
    potentials = potentials_for(sample, model, merging)
    screened = shortcuts and potentials.doubtful is not None
    names = merging.scores.classes.names if merging else _class_names(sample, model)
    terms = build_terms(model, sample.raster, layers_for(sample, model), potentials, names, screened)
    return CropProblem(potentials, terms, screened, merging)


def solve_problem(problem: CropProblem, config: PredictConfig) -> Result:
    """The labels are positions in the crop's classes. Nothing is warned of: see the result's `converged`."""
    merging, terms = problem.merging, [*problem.terms, *config.terms]
    potentials, result = _without_new_specks(replace(problem, terms=terms), config)
    assert result.marginals is not None
    marginals = result.marginals.reshape(potentials.energy.shape)
    result = replace(
        result,
        labels=result.labels.reshape(marginals.shape[:-1]),
        marginals=marginals,
        chosen=potentials.chosen,
    )
    if not merging:
        return result
    if result.labels.max() < len(merging.kept):
        labels = merging.kept.astype(result.labels.dtype)[result.labels]
        return replace(result, labels=labels, marginals=partial(merging.divided, marginals))
    # The merged class is no label, and where it has won, any class may be the likeliest.
    divided = merging.divided(marginals)
    labels = divided.argmax(axis=-1).astype(result.labels.dtype)
    merged = merging.positions[labels].ravel()
    pixels, own = np.arange(labels.size), merged[potentials.doubtful] if problem.screened else merged
    unaries = potentials.rows[pixels, merged] - np.log(
        divided.max(axis=-1).ravel() / marginals.reshape(labels.size, -1)[pixels, merged]
    )
    parts = [part for term in terms for part in term.parts(len(own), marginals.shape[-1])]
    energy = float(unaries.sum(dtype=np.float64)) + sum(part.energy(own) for part in parts)
    return replace(result, labels=labels, marginals=divided, energy=energy)


def _without_new_specks(problem: CropProblem, config: PredictConfig) -> tuple[Potentials, Result]:
    potentials, specks = problem.potentials, problem.potentials.specks
    goal = Goal(config.model.epsilon, config.tol, config.max_iter, config.callback, config.shares)

    def solve(goal: Goal) -> Result:
        if problem.screened:
            return solve_screened(potentials, problem.terms, goal, config.solver)
        return solve_quietly(potentials.rows, problem.terms, goal, config.solver)

    if specks is None:
        return potentials, solve(goal)
    variables = potentials.doubtful if problem.screened else np.arange(specks.labels.size)
    assert variables is not None

    def favour(pixels: np.ndarray, labels: np.ndarray, amounts: np.ndarray) -> None:
        nonlocal potentials
        potentials = replace(potentials, energy=potentials.energy.copy("K"))
        potentials.energy[(*np.unravel_index(pixels, specks.labels.shape), labels)] -= amounts

    result = solve_without_specks(solve, goal, partial(specks.among, variables), variables, favour)
    return potentials, result


def solve_without_specks(
    solve: Callable[[Goal], Result],
    goal: Goal,
    among: Callable[[np.ndarray], Levelled],
    variables: np.ndarray,
    favour: Callable[[np.ndarray, np.ndarray, np.ndarray], None],
) -> Result:
    """Most go within the tolerance. Where the terms insist on some, the unary energies answer them.

    Args:
        among: finds the new specks in the solver's marginals, whose rows are the result's `variables`.
        favour: lowers the energies of some of those, for a label each, by so much.
    """
    offers: list[Levelled] = []

    def preferred(marginals: np.ndarray) -> np.ndarray | None:
        offers.append(found := among(marginals))
        return found.within(marginals) if len(found.rows) else None

    goal = replace(goal, preferred=preferred, shares={})  # Each solve starts the next.
    for further in reversed(range(_MOST_SOLVES)):
        result = solve(goal)
        if not (further and result.converged and offers):  # At ε = 0 there are no marginals to move.
            break
        found = offers.pop()
        if np.array_equal(result.labels[variables[found.rows]], found.labels):
            break
        favour(variables[found.rows], found.labels, goal.epsilon * (found.gained_odds + _MARGIN))
    return result


def run(sample: Sample, config: PredictConfig) -> Result:
    """Any model on a crop."""
    model = config.model
    if model.method != "submodular":
        from lsm_seg.models.baselines.run import run_baseline

        assert isinstance(model, Baseline)
        if config.terms:
            raise InputError(f"the method {model.method} cannot use terms")
        energy, layers = np.ascontiguousarray(potentials_for(sample, model).energy), layers_for(sample, model)
        return run_baseline(sample.raster, energy, model, layers, tol=config.tol, max_iter=config.max_iter)
    # The user's terms are over all pixels and classes.
    result = solve_problem(build_problem(sample, model, shortcuts=not config.terms), config)
    if not model.tree:
        return result
    return replace(result, node_marginals=node_marginals(sample, model, np.asarray(result.marginals)))


def node_marginals(sample: Sample, model: ModelConfig, marginals: np.ndarray) -> dict[str, np.ndarray]:
    nodes = model.tree.inner_nodes(_class_names(sample, model)) if model.tree else {}
    return {name: marginals[..., below].sum(axis=-1) for name, below in nodes.items()}


def _merging(sample: Sample, config: ModelConfig) -> ClassMerging | None:
    """A sum of probabilities stands for its classes only at ε = 1, and only if no setting names one."""
    if config.names_classes or config.epsilon != 1 or sample.answers:
        return None
    whole = sample.stats.classes if sample.stats else None
    return sample.derived(("merging", config.floor), lambda: merging_of(sample.scores, config.floor, whole))


def _class_names(sample: Sample, config: ModelConfig) -> Sequence[str]:
    """A tree of a known data set's classes says which the unnamed ones are."""
    known = known_classes(len(sample.classes))
    if config.tree and known and sample.classes.names == Classes.numbered(len(known)).names:
        with suppress(InputError):
            config.tree.inner_nodes(known.names)
            return known.names
    return sample.classes.names
