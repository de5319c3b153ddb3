"""Prompts as users give them: numbers, arrays, pictures or files."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.core.solvers.result import Result
from lsm_seg.data.classes import VOID
from lsm_seg.data.decoded import Decoded, Shape
from lsm_seg.data.interpret.score_rules import interpret_scores
from lsm_seg.data.interpret.scribbles import interpret_scribbles
from lsm_seg.data.prompts import Prompts, checked_box, checked_points
from lsm_seg.data.raster import Raster, as_rgb
from lsm_seg.data.score_options import ScoreOptions
from lsm_seg.engine.read.lazy import LazyRaster
from lsm_seg.engine.read.prepare import decoded_values
from lsm_seg.formats.reading import about
from lsm_seg.formats.registry import decode


def prompts_of(
    image: Raster | LazyRaster,
    objects: Collection[int] = (),
    box: Any = None,
    points: Any = None,
    point_labels: Any = None,
    scribbles: Any = None,
    mask: Any = None,
) -> Prompts:
    """`objects` are the classes of earlier prompts, which a point may name too."""
    shape = image.shape
    first = replace(
        Prompts(shape) if scribbles is None else Prompts.of_scribbles(_marks_from(scribbles, image)),
        box=None if box is None else checked_box(box, shape),
        mask=None if mask is None else _mask_from(mask, shape),
    )
    places, labels = checked_points([] if points is None else points, point_labels, shape)
    if odd := set(labels.tolist()) - {0, 1, *objects, *first.objects}:
        raise InputError(f"point_labels are 1 for the object and 0 for the background, not {odd.pop()}")
    if scribbles is None and box is None and mask is None and not len(labels):
        raise InputError("there is no prompt: give a box, points, scribbles or a mask")
    return first.joined(Prompts(shape, places, labels))


def _marks_from(scribbles: Any, image: Raster | LazyRaster) -> np.ndarray:
    """(H, W) classes, VOID where nothing is marked."""
    photograph = as_rgb(image.pixels[()])
    if isinstance(scribbles, str | Path):
        with about(Path(scribbles)):
            return interpret_scribbles(decode(Path(scribbles), "scribbles"), photograph)
    return interpret_scribbles(decoded_values(scribbles, "scribbles"), photograph)


def _mask_from(mask: Any, shape: Shape) -> np.ndarray:
    """(H, W) classes. A mask of one object has 0 and 1, unless it gives that object a class number."""
    if isinstance(mask, str | Path):
        with about(Path(mask)):
            return _labels(decode(Path(mask), "a mask"), shape)
    return _labels(decoded_values(mask.labels if isinstance(mask, Result) else mask, "mask"), shape)


def _labels(decoded: Decoded, shape: Shape) -> np.ndarray:
    if decoded.alpha is not None and decoded.alpha.min() < 128:  # A cut-out.
        decoded = Decoded.of(decoded.alpha >= 128)
    array = decoded.array
    numbers = array.dtype.kind == "f" and array.size == np.prod(array.shape[-2:]) and (array % 1).any()
    # Segment Anything hands back logits.
    kind = "auto" if not numbers else "probability" if array.min() >= 0 and array.max() <= 1 else "logit"
    scores = interpret_scores(decoded, shape, ScoreOptions(kind))
    if scores.kind == "labels" and np.mean(scores.values == VOID) > 0.5:
        raise InputError("the mask leaves most pixels unmarked; give it as scribbles")
    values = np.array(scores.classes.values)
    if values.min() < 0:
        raise InputError(f"the classes of a mask are whole numbers from 0, not {values.min()}")
    if values.tolist() == [0, 255]:
        values[1] = 1
    return values[np.maximum(scores.best_labels(), 0)]
