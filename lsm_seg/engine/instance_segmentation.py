"""`segment_instances`: many masks of one image in one call."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.errors import ConvergenceWarning, InputError
from lsm_seg._base.threads import use_threads
from lsm_seg.data.classes import Code
from lsm_seg.data.decoded import as_array
from lsm_seg.data.interpret.instances import InstanceSet, interpret_instances
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.engine.instance_results import Instances
from lsm_seg.engine.instances import InstanceRefiner
from lsm_seg.engine.prepare import decoded_values, given_layers, prepare_image, says_volume
from lsm_seg.models import DEFAULT_MODEL, ModelConfig
from lsm_seg.models.loading import load_model


def segment_instances(
    image: Any,
    masks: Any,
    exclusive: bool = False,
    *,
    model: str | Path | Mapping[str, Any] = DEFAULT_MODEL,
    solver: str = "auto",
    tol: float = 1e-3,
    max_iter: int = 1000,
    layout: str | None = None,
    fit: str | None = None,
    confidence: float | None = None,
    unknown: Code | list[Code] | None = None,
    spacing: Sequence[float] | None = None,
    threads: int | None = None,
) -> Instances:
    """Refine each instance of an image in a window around itself.

    Args:
        image: as for `segment`.
        masks: an (N, H, W) stack or a list of masks, probabilities or logits; or a map of ids, in which 0 is
            the background.
        exclusive: solve neighbours jointly, so that they neither overlap nor leave a seam.
        unknown: a value or colour of a map that is no instance, or a list of them.
        model, solver, tol, max_iter, layout, fit, confidence, spacing, threads: as for `segment`.

    Returns:
        Instances, in the stack's order or by rising id.

    Raises:
        InputError: an array or setting cannot be used.

    Warns:
        ConvergenceWarning: a window's gap did not reach `tol`.
    """
    unknown = [] if unknown is None else unknown if isinstance(unknown, list) else [unknown]
    options = ScoreOptions("instances", layout, None, confidence, tuple(unknown), fit)
    solving = {"solver": solver, "tol": tol, "max_iter": max_iter}
    with use_threads(threads):
        return refine_arrays(image, masks, options, load_model(model), solving, exclusive, spacing=spacing)


def refine_arrays(
    image: Any,
    masks: Any,
    options: ScoreOptions,
    config: ModelConfig,
    solving: Mapping[str, Any],
    exclusive: bool = False,
    superpixels: Any = None,
    spacing: Sequence[float] | None = None,
    window: Sequence[float] | None = None,
) -> Instances:
    """For the options' kind, instances or multilabel."""
    if isinstance(masks, list | tuple) and masks:
        planes = [decoded_values(mask, "each mask").array for mask in masks]
        if len({plane.shape for plane in planes}) > 1:
            raise InputError("the masks in a list must have one shape")
        masks = as_array(np.stack(planes), "the masks")
    none = (isinstance(masks, list | tuple) and not masks) or tuple(getattr(masks, "shape", ()))[:1] == (0,)
    raster = prepare_image(
        image, says_volume(image, None if none else masks, options, spacing), spacing, window
    )
    rough = (
        InstanceSet.numbered([], "no masks")
        if none
        else interpret_instances(decoded_values(masks, "the masks"), raster.shape, options)
    )
    refiner = InstanceRefiner(raster, config, options, solving, given_layers(superpixels, raster.shape))
    instances = refiner.refine(rough.patches, rough.classes.values[1:], exclusive)
    if shortfall := instances.shortfall(solving["tol"]):
        warnings.warn(shortfall, ConvergenceWarning, stacklevel=3)
    return instances
