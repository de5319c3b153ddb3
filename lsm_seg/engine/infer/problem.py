"""From a Scene and a model to a Result: evidence, then terms, then the solver."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.core.solve import solve_quietly
from lsm_seg.core.solvers.progress import Goal, Progress
from lsm_seg.core.solvers.result import Result
from lsm_seg.core.terms.protocol import Term
from lsm_seg.data.classes import Classes, known_classes
from lsm_seg.engine.infer.potentials import potentials_for
from lsm_seg.engine.infer.screening import solve_screened
from lsm_seg.engine.read.scene import Scene
from lsm_seg.models import DEFAULT_MODEL, ModelConfig
from lsm_seg.models.assembly import build_terms
from lsm_seg.models.baselines.settings import Baseline
from lsm_seg.models.loading import Model, load_model
from lsm_seg.refiner import Potentials
from lsm_seg.refiner.class_merging import ClassMerging, merging_of


def run(
    scene: Scene,
    model: Model = DEFAULT_MODEL,
    terms: Iterable[Term] = (),
    *,
    solver: str = "auto",
    tol: float = 1e-3,
    max_iter: int = 1000,
    callback: Callable[[Progress], None] | None = None,
    flows: list[np.ndarray] | None = None,
) -> Result:
    """Solve a model, with any further `terms` over the pixels in row order.

    The labels are positions in `scene.classes`. Nothing is warned of: see the result's `converged`.
    """
    config, terms = load_model(model), list(terms)
    if config.method != "submodular":
        from lsm_seg.models.baselines.run import run_baseline

        assert isinstance(config, Baseline)
        if terms:
            raise InputError(f"the method {config.method} cannot use terms")
        energy = np.ascontiguousarray(potentials_for(scene, config).energy)
        return run_baseline(scene.image, energy, config, scene.layers(config), tol=tol, max_iter=max_iter)
    goal, names = Goal(config.epsilon, tol, max_iter, callback, flows), _class_names(scene, config)
    screened = config.evidence != "given" and not terms
    merging = _merging(scene, config) if screened else None
    evidence = potentials_for(scene, config, merging)
    screened = screened and evidence.doubtful is not None
    own_names = merging.scores.classes.names if merging else names
    terms = build_terms(config, scene.image, scene.layers(config), evidence, own_names, screened) + terms
    result = (
        solve_screened(evidence, terms, goal, solver)
        if screened
        else solve_quietly(evidence.rows, terms, goal, solver)
    )
    assert result.marginals is not None and result.energy is not None
    labels, marginals = result.labels.reshape(scene.shape), result.marginals.reshape(evidence.energy.shape)
    if merging:
        labels, added = merging.classes_of(labels)
        divided = partial(merging.divided, marginals)
        return replace(
            result, labels=labels, marginals=divided, energy=result.energy + added, chosen=evidence.chosen
        )
    nodes = config.tree.inner_nodes(names) if config.tree else {}
    node_marginals = {name: marginals[..., below].sum(axis=-1) for name, below in nodes.items()}
    return replace(
        result, labels=labels, marginals=marginals, node_marginals=node_marginals, chosen=evidence.chosen
    )


def terms_for(scene: Scene, config: ModelConfig, evidence: Potentials) -> list[Term]:
    return build_terms(config, scene.image, scene.layers(config), evidence, _class_names(scene, config))


def _merging(scene: Scene, config: ModelConfig) -> ClassMerging | None:
    """A sum of probabilities stands for its classes only at ε = 1, and only if no setting names one."""
    named = config.tree or config.class_costs or any(layer.classes for layer in config.layers)
    if named or config.epsilon != 1:
        return None
    return scene.derived(
        ("merging", config.floor),
        lambda: merging_of(scene.scores, config.floor, scene.stats.classes if scene.stats else None),
    )


def _class_names(scene: Scene, config: ModelConfig) -> Sequence[str]:
    """A tree of a known data set's classes says which the unnamed ones are."""
    known = known_classes(len(scene.classes))
    if config.tree and known and scene.classes.names == Classes.numbered(len(known)).names:
        with suppress(InputError):
            config.tree.inner_nodes(known.names)
            return known.names
    return scene.classes.names
