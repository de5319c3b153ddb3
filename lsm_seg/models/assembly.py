"""Turn a recipe, an image and its layers into submodular parts, and solve them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.core.solvers.choice import run_solver
from lsm_seg.core.solvers.progress import Goal, Progress
from lsm_seg.core.solvers.result import Result
from lsm_seg.core.terms.cardinality import DisjointRegions
from lsm_seg.core.terms.concave import Concave, Interpolated, Power, minority, pairs, touched
from lsm_seg.core.terms.cut import DisjointPaths, TreeMetric
from lsm_seg.core.terms.protocol import Part
from lsm_seg.io.layers import clean_layers
from lsm_seg.models.layers import LayerCharge
from lsm_seg.models.recipe import Recipe
from lsm_seg.superpixels.colour import colour_spread, lab_features
from lsm_seg.superpixels.searches import Frame


def solve_model(
    image: np.ndarray,
    energy: np.ndarray,
    recipe: Recipe,
    layers: Sequence[np.ndarray],
    *,
    class_names: Sequence[str] | None = None,
    spacing: Sequence[float] | None = None,
    solver: str = "auto",
    tol: float = 1e-3,
    max_iter: int = 1000,
    callback: Callable[[Progress], None] | None = None,
) -> Result:
    """Solve `recipe` for a clean image, its (*shape, L) energy, and one integer array for each layer."""
    goal = Goal(recipe.epsilon, tol, max_iter, callback)
    names = list(class_names or map(str, range(energy.shape[-1])))
    result = run_solver(
        unary_of(energy, recipe), assemble(image, recipe, layers, names, spacing), solver, goal
    )
    assert result.marginals is not None
    marginals = result.marginals.reshape(energy.shape)
    nodes = recipe.tree.inner_nodes(names) if recipe.tree else {}
    return replace(
        result,
        labels=result.labels.reshape(energy.shape[:-1]),
        marginals=marginals,
        node_marginals={name: marginals[..., below].sum(axis=-1) for name, below in nodes.items()},
    )


def unary_of(energy: np.ndarray, recipe: Recipe) -> np.ndarray:
    """The (N, L) unary term: the energy at the recipe's temperature."""
    unary = energy.reshape(-1, energy.shape[-1])
    return unary if recipe.temperature == 1 else unary / recipe.temperature


def assemble(
    image: np.ndarray,
    recipe: Recipe,
    layers: Sequence[np.ndarray],
    names: Sequence[str],
    spacing: Sequence[float] | None = None,
) -> list[Part]:
    """Every term but the unary one. Terms whose weight is 0 are left out."""
    shape = image.shape[:-1]
    frame = Frame.of(shape, spacing, recipe.reference_size)
    charges = recipe.with_given_layers(len(layers)).charges
    features = lab_features(image) if any(charge.spread for charge in charges) else image
    parts: list[Part] = [
        _layer_part(layer.ravel(), charge, recipe, frame, features, names)
        for layer, charge in zip(clean_layers(list(layers), shape), charges, strict=True)
        if recipe.beta * charge.weight > 0
    ]
    _refuse_unknown(recipe.class_costs, names, "class_costs")
    costs = np.array([recipe.class_costs.get(name, recipe.label_cost) for name in names]) * frame.area
    if costs.any():
        parts.append(
            DisjointRegions.of_layer(
                np.zeros(image[..., 0].size, np.int32), [touched] * len(names), np.ones(1), costs
            )
        )
    if recipe.gamma > 0:
        metric = _metric(recipe, names)
        weights = potts_weights(image, recipe.gamma * frame.scale, recipe.theta, spacing)
        parts += [
            DisjointPaths.along_axis(along, axis, metric) for axis, along in enumerate(weights) if along.size
        ]
    return parts


def potts_weights(
    image: np.ndarray, gamma: float, theta: float, spacing: Sequence[float] | None = None
) -> list[np.ndarray]:
    """γ exp(−θ ‖I_i − I_j‖² / 255²) between neighbours along each axis, less where they lie further apart."""
    values = image.astype(np.float32, copy=False)
    weights = []
    for axis, step in enumerate(Frame.of(image.shape[:-1], spacing, None).spacing):
        differences = np.diff(values, axis=axis)
        contrast = np.einsum("...c,...c->...", differences, differences).astype(np.float64)
        weights.append(gamma / step * np.exp(-theta / 255**2 * contrast))
    return weights


def _metric(recipe: Recipe, names: Sequence[str]) -> TreeMetric:
    if (tree := recipe.tree) is None:
        return TreeMetric.of(len(names))
    inner = [(below, tree.length(name)) for name, below in tree.inner_nodes(names).items()]
    return TreeMetric.of(len(names), inner, [tree.length(name) for name in names])


def _layer_part(
    regions: np.ndarray,
    charge: LayerCharge,
    recipe: Recipe,
    frame: Frame,
    features: np.ndarray,
    names: Sequence[str],
) -> Part:
    _refuse_unknown(charge.classes, names, "a layer's classes")
    power = Power(charge.alpha or recipe.alpha)
    named: dict[object, Concave] = {"power": power, "pairs": pairs, "minority": minority}
    functions, label_weights = [], []
    for own in map(charge.classes.get, names):
        given = (own and own.function) or charge.function
        functions.append(named.get(given) or named.setdefault(given, Interpolated(given)))
        # The other functions grow in proportion to the area by themselves.
        growth = frame.area ** (1 - power.alpha) if given == "power" else 1
        label_weights.append(growth * (own.weight if own else 1))
    weights = np.full(regions.max() + 1, recipe.beta * charge.weight)
    if charge.spread:
        weights *= np.exp(-charge.spread * colour_spread(features, regions))
    return DisjointRegions.of_layer(regions, functions, weights, np.array(label_weights, np.float64))


def _refuse_unknown(given: Iterable[str], names: Sequence[str], key: str) -> None:
    if unknown := [name for name in given if name not in names]:
        raise InputError(f"{key} names {', '.join(unknown)}, but the classes are {', '.join(names)}")
