"""From an image and its scores to a result."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg import models
from lsm_seg._base.errors import ConvergenceWarning, InputError
from lsm_seg._base.threads import use_threads
from lsm_seg.core.solvers.result import Result, shortfall
from lsm_seg.io.cache import StageCache
from lsm_seg.io.class_files import read_classes
from lsm_seg.io.classes import MSRC_CLASSES, Classes
from lsm_seg.io.images import clean_image, is_volume
from lsm_seg.io.label_maps import Code
from lsm_seg.io.layers import clean_layers
from lsm_seg.io.scores import ScoreOptions, array_scores
from lsm_seg.stages import find_layers


def segment(
    image: Any,
    scores: Any,
    kind: str = "auto",
    model: str | Path = models.DEFAULT_MODEL,
    superpixels: Any = None,
    solver: str = "auto",
    tol: float = 1e-3,
    max_iter: int = 1000,
    *,
    alpha: float | None = None,
    beta: float | None = None,
    gamma: float | None = None,
    theta: float | None = None,
    epsilon: float | None = None,
    layout: str | None = None,
    classes: Sequence[str] | str | Path | None = None,
    confidence: float = 0.7,
    unknown: Code | list[Code] | None = None,
    spacing: Sequence[float] | None = None,
    threads: int | None = None,
) -> Result:
    """Refine rough class scores into labels, marginals and a certificate. The disk cache is not used.

    Args:
        image: an array, tensor or Pillow image: (H, W), (H, W, C) or (C, H, W), or a volume.
        scores: an array or tensor with the classes first or last, at the image's size or coarser; one
            sigmoid channel; or a mask of labels.
        kind: "probability", "logit", "energy" or "labels". "auto" tells by their sums, or raises.
        model: a preset's name or a model file.
        superpixels: (layers, H, W) whole numbers that replace the model's layers.
        solver: "soft-move", "frank-wolfe" or "frank-wolfe-line-search"; "auto" is the fastest for the model.
        tol: the gap to reach, in nats a pixel.
        max_iter: the most iterations.
        alpha, beta, gamma, theta, epsilon: override the model's values.
        layout: the order of the scores' axes, such as "chw", where their sizes do not tell.
        classes: names in the scores' order, a class file or "msrc". A label tree needs them.
        confidence: the probability that a mask's label is right.
        unknown: a mask's value or (r, g, b) for unlabelled pixels, or a list of them.
        spacing: the step along each axis. Three numbers also say that the image is a volume.
        threads: how many cores to use; all by default.

    Returns:
        A Result. For a mask, its labels are the mask's own values, and its marginals are in their order.

    Raises:
        InputError: an array or setting cannot be used.

    Warns:
        ConvergenceWarning: the gap did not reach `tol`.
    """
    overrides = {"alpha": alpha, "beta": beta, "gamma": gamma, "theta": theta, "epsilon": epsilon}
    recipe = models.load_recipe(model).override(overrides)
    unknown = [] if unknown is None else unknown if isinstance(unknown, list) else [unknown]
    options = ScoreOptions(kind, layout, _given_classes(classes), confidence, tuple(unknown))
    with use_threads(threads):
        volume = is_volume(spacing, getattr(scores, "shape", None), layout, getattr(image, "shape", None))
        image = clean_image(image, volume)
        shape = image.shape[:-1]
        checked = array_scores(scores, shape, options)
        if superpixels is None:
            layers = find_layers(image, recipe, StageCache(None), spacing)
        else:
            layers = clean_layers(superpixels, shape)
            recipe = recipe.with_given_layers(len(layers))
        result = infer(
            image,
            checked.energy(recipe.floor),
            recipe,
            layers,
            class_names=checked.classes.names,
            spacing=spacing,
            solver=solver,
            tol=tol,
            max_iter=max_iter,
        )
    if result.converged is False:
        warnings.warn(shortfall(result, tol), ConvergenceWarning, stacklevel=2)
    values = checked.classes.values
    return (
        result
        if values == tuple(range(len(values)))
        else replace(result, labels=np.array(values)[result.labels])
    )


def infer(
    image: np.ndarray,
    energy: np.ndarray,
    recipe: models.Recipe,
    layers: Sequence[np.ndarray],
    *,
    class_names: Sequence[str] | None = None,
    spacing: Sequence[float] | None = None,
    solver: str = "auto",
    tol: float = 1e-3,
    max_iter: int = 1000,
    callback: Callable[[Any], None] | None = None,
) -> Result:
    """Run the recipe's method on a clean image, an energy and the recipe's layers."""
    if recipe.method != "submodular":
        from lsm_seg.baselines import run_baseline

        return run_baseline(image, energy, recipe, layers, spacing=spacing, tol=tol, max_iter=max_iter)
    if recipe.tree and class_names == Classes.numbered(len(MSRC_CLASSES)).names:
        with suppress(InputError):  # A tree of MSRC's classes says which 21 these unnamed ones are.
            recipe.tree.inner_nodes(MSRC_CLASSES.names)
            class_names = MSRC_CLASSES.names
    return models.solve_model(
        image,
        energy,
        recipe,
        layers,
        class_names=class_names,
        spacing=spacing,
        solver=solver,
        tol=tol,
        max_iter=max_iter,
        callback=callback,
    )


def _given_classes(classes: Sequence[str] | str | Path | None) -> Classes | None:
    if classes is None:
        return None
    return read_classes(classes) if isinstance(classes, str | PathLike) else Classes.named(map(str, classes))
