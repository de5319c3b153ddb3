"""From a Scene and a model to a Result: evidence, then terms, then the solver."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.arrays.classes import Classes
from lsm_seg.baselines.settings import Baseline
from lsm_seg.core.solve import solve_quietly
from lsm_seg.core.solvers.progress import Goal, Progress
from lsm_seg.core.solvers.result import Result
from lsm_seg.core.terms.protocol import Term
from lsm_seg.datasets.known_classes import known_classes
from lsm_seg.evidence import Evidence
from lsm_seg.evidence.lumping import Lumping, lumping_of
from lsm_seg.models import DEFAULT_MODEL, Recipe
from lsm_seg.models.assembly import build_terms
from lsm_seg.pipeline.evidence import evidence_for
from lsm_seg.pipeline.recipes import Model, load_recipe
from lsm_seg.pipeline.scene import Scene
from lsm_seg.pipeline.screening import solve_screened


def run(
    scene: Scene,
    model: Model = DEFAULT_MODEL,
    terms: Iterable[Term] = (),
    *,
    solver: str = "auto",
    tol: float = 1e-3,
    max_iter: int = 1000,
    callback: Callable[[Progress], None] | None = None,
) -> Result:
    """Solve a model, with any further `terms` over the pixels in row order.

    The labels are positions in `scene.classes`. Nothing is warned of: see the result's `converged`.
    """
    recipe, terms = load_recipe(model), list(terms)
    if recipe.method != "submodular":
        from lsm_seg.baselines.run import run_baseline

        assert isinstance(recipe, Baseline)
        if terms:
            raise InputError(f"the method {recipe.method} cannot use terms")
        energy = np.ascontiguousarray(evidence_for(scene, recipe).energy)
        return run_baseline(scene.image, energy, recipe, scene.layers(recipe), tol=tol, max_iter=max_iter)
    goal, names = Goal(recipe.epsilon, tol, max_iter, callback), _class_names(scene, recipe)
    screened = recipe.evidence != "given" and not terms
    lumping = _lumping(scene, recipe) if screened else None
    evidence = evidence_for(scene, recipe, lumping.scores if lumping else None)
    screened = screened and evidence.doubtful is not None
    own_names = lumping.scores.classes.names if lumping else names
    terms = build_terms(recipe, scene.image, scene.layers(recipe), evidence, own_names, screened) + terms
    result = (
        solve_screened(evidence, terms, goal, solver)
        if screened
        else solve_quietly(evidence.rows, terms, goal, solver)
    )
    assert result.marginals is not None and result.energy is not None
    labels, marginals = result.labels.reshape(scene.shape), result.marginals.reshape(evidence.energy.shape)
    if lumping:
        labels, added = lumping.classes_of(labels)
        divided = partial(lumping.divided, marginals)
        return replace(
            result, labels=labels, marginals=divided, energy=result.energy + added, chosen=evidence.chosen
        )
    nodes = recipe.tree.inner_nodes(names) if recipe.tree else {}
    node_marginals = {name: marginals[..., below].sum(axis=-1) for name, below in nodes.items()}
    return replace(
        result, labels=labels, marginals=marginals, node_marginals=node_marginals, chosen=evidence.chosen
    )


def terms_for(scene: Scene, recipe: Recipe, evidence: Evidence) -> list[Term]:
    return build_terms(recipe, scene.image, scene.layers(recipe), evidence, _class_names(scene, recipe))


def _lumping(scene: Scene, recipe: Recipe) -> Lumping | None:
    """A sum of probabilities stands for its classes only at ε = 1, and only if no setting names one."""
    named = recipe.tree or recipe.class_costs or any(layer.classes for layer in recipe.layers)
    if named or recipe.epsilon != 1:
        return None
    return scene.derived(("lumping", recipe.floor), lambda: lumping_of(scene.scores, recipe.floor))


def _class_names(scene: Scene, recipe: Recipe) -> Sequence[str]:
    """A tree of a known data set's classes says which the unnamed ones are."""
    known = known_classes(len(scene.classes))
    if recipe.tree and known and scene.classes.names == Classes.numbered(len(known)).names:
        with suppress(InputError):
            recipe.tree.inner_nodes(known.names)
            return known.names
    return scene.classes.names
