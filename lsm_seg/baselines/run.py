"""From a recipe to the baseline that it names."""

from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.baselines.belief_propagation import belief_propagation
from lsm_seg.baselines.dense_crf import dense_crf
from lsm_seg.baselines.grid import PottsGrid
from lsm_seg.baselines.mean_field import mean_field
from lsm_seg.baselines.robust_pn import RobustLayer, alpha_expansion
from lsm_seg.core.solvers.result import Result, StopReason
from lsm_seg.models import Recipe, potts_weights
from lsm_seg.superpixels.searches import Frame

# The module that a method imports, and the package that brings it.
_EXTRAS = {"dense-crf": ("pydensecrf", "pydensecrf2"), "robust-pn": ("maxflow", "PyMaxflow")}


class MissingExtraError(InputError):
    """A baseline's package is not installed."""


def check_baseline(recipe: Recipe) -> None:
    """Refuse a baseline whose extra is missing, or which is given a term that it would leave out."""
    method = recipe.method
    if method == "submodular":
        return
    if method in _EXTRAS and not find_spec(_EXTRAS[method][0]):
        raise MissingExtraError(f"{method} needs the {method} extra: pip install {_EXTRAS[method][1]}")
    shaped = any(layer.function != "power" or layer.spread or layer.classes for layer in recipe.layers)
    for term, unsupported in {
        "a label tree": recipe.tree is not None,
        "label costs": recipe.label_cost or recipe.class_costs,
        "layers": recipe.layers and method != "robust-pn",
        "a layer's function, spread or classes": shaped,
        "gamma": recipe.gamma and method == "dense-crf",
        "epsilon 0": recipe.epsilon == 0 and method != "robust-pn",
    }.items():
        if unsupported:
            raise InputError(f"the method {method} cannot use {term}")


def run_baseline(
    image: np.ndarray,
    energy: np.ndarray,
    recipe: Recipe,
    layers: Sequence[np.ndarray] = (),
    *,
    spacing: Sequence[float] | None = None,
    tol: float = 1e-3,
    max_iter: int = 1000,
) -> Result:
    """No baseline gives a bound, robust-pn gives no marginals, and dense-crf no energy.

    bp and mean-field stop when nothing changes by `tol`; robust-pn when no expansion lowers the energy.
    """
    check_baseline(recipe)
    shape, energy = energy.shape[:-1], energy / recipe.temperature
    if recipe.method == "dense-crf":
        frame = Frame.of(shape, spacing, recipe.reference_size)
        steps = [step / frame.scale for step in frame.spacing]
        marginals = dense_crf(image, energy, recipe.dense_crf, steps, recipe.epsilon).reshape(energy.shape)
        return Result(
            _best(marginals), marginals, iterations=recipe.dense_crf.iterations, solver=recipe.method
        )
    grid = PottsGrid.of(energy, potts_weights(image, recipe.gamma, recipe.theta, spacing))
    if recipe.method == "robust-pn":
        robust = [
            RobustLayer.of(
                regions, charge.alpha or recipe.alpha, recipe.beta * charge.weight, recipe.truncation
            )
            for regions, charge in zip(layers, recipe.charges, strict=True)
        ]
        labels, value, iterations, converged = alpha_expansion(grid, robust, max_iter)
        found = None
    else:
        solve = belief_propagation if recipe.method == "bp" else mean_field
        found, iterations, converged = solve(grid.divided_by(recipe.epsilon), tol, max_iter)
        labels = _best(found)
        found, value = found.reshape(energy.shape), grid.value(labels)
    stop_reason: StopReason = "tolerance" if converged else "max_iter"
    return Result(
        labels.astype(np.int32).reshape(shape),
        found,
        converged=converged,
        iterations=iterations,
        energy=value,
        stop_reason=stop_reason,
        solver=recipe.method,
    )


def _best(marginals: np.ndarray) -> np.ndarray:
    return marginals.argmax(axis=-1).astype(np.int32)
