"""From a Scene and a model to a Result: evidence, then terms, then the solver."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from lsm_seg._base.errors import InputError
from lsm_seg.arrays.classes import Classes
from lsm_seg.baselines.settings import Baseline
from lsm_seg.core.solve import solve_quietly
from lsm_seg.core.solvers.progress import Goal, Progress
from lsm_seg.core.solvers.result import Result
from lsm_seg.core.terms.protocol import Term
from lsm_seg.datasets.known_classes import known_classes
from lsm_seg.evidence import Evidence
from lsm_seg.evidence.contrast import contrast_affinities
from lsm_seg.models import DEFAULT_MODEL, Recipe
from lsm_seg.models.assembly import build_terms
from lsm_seg.pipeline.recipes import Model, load_recipe
from lsm_seg.pipeline.scene import Scene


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
    evidence = evidence_for(scene, recipe)
    if recipe.method != "submodular":
        from lsm_seg.baselines.run import run_baseline

        assert isinstance(recipe, Baseline)
        if terms:
            raise InputError(f"the method {recipe.method} cannot use terms")
        return run_baseline(
            scene.image, evidence.energy, recipe, scene.layers(recipe), tol=tol, max_iter=max_iter
        )
    goal = Goal(recipe.epsilon, tol, max_iter, callback)
    result = solve_quietly(evidence.rows, [*terms_for(scene, recipe, evidence), *terms], goal, solver)
    assert result.marginals is not None
    marginals = result.marginals.reshape(evidence.energy.shape)
    nodes = recipe.tree.inner_nodes(_class_names(scene, recipe)) if recipe.tree else {}
    return replace(
        result,
        labels=result.labels.reshape(scene.shape),
        marginals=marginals,
        node_marginals={name: marginals[..., below].sum(axis=-1) for name, below in nodes.items()},
    )


def evidence_for(scene: Scene, recipe: Recipe) -> Evidence:
    """The one place that chooses what a model starts from."""
    has_edges = recipe.gamma > 0 and recipe.method == "submodular"
    return Evidence(
        scene.energy(recipe), contrast_affinities(scene.image.pixels, recipe.theta) if has_edges else ()
    )


def terms_for(scene: Scene, recipe: Recipe, evidence: Evidence) -> list[Term]:
    return build_terms(
        recipe, scene.image, scene.layers(recipe), evidence.affinities, _class_names(scene, recipe)
    )


def _class_names(scene: Scene, recipe: Recipe) -> Sequence[str]:
    """A tree of a known data set's classes says which the unnamed ones are."""
    known = known_classes(len(scene.classes))
    if recipe.tree and known and scene.classes.names == Classes.numbered(len(known)).names:
        with suppress(InputError):
            recipe.tree.inner_nodes(known.names)
            return known.names
    return scene.classes.names
