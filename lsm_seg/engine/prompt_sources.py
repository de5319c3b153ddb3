"""Prompts as users give them: numbers, arrays, pictures or files."""

from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lsm_seg._base.errors import InputError
from lsm_seg.core.solvers.result import Result
from lsm_seg.data.decoded import Decoded, Shape
from lsm_seg.data.interpret.score_rules import interpret_scores
from lsm_seg.data.interpret.scribbles import interpret_scribbles
from lsm_seg.data.prompts import Prompts, checked_box, checked_points
from lsm_seg.data.raster import Raster, as_rgb
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.data.void import VOID
from lsm_seg.formats.pictures import decode_picture
from lsm_seg.formats.reading import about
from lsm_seg.formats.registry import decode

_MOST_IN_TURN = 20  # points; any before them are taken together


def turns_of(
    image: Raster,
    objects: Collection[int],
    box: Any = None,
    points: Any = None,
    point_labels: Any = None,
    scribbles: Any = None,
    mask: Any = None,
) -> list[Prompts]:
    """The prompts in the order in which they are taken: points come last, one by one as clicks would.

    `objects` are the classes of earlier prompts, which a point may name too.
    """
    shape = image.shape
    first = replace(
        Prompts(shape) if scribbles is None else Prompts.of_scribbles(_marks_from(scribbles, image)),
        box=None if box is None else checked_box(box, shape),
        mask=None if mask is None else _mask_from(mask, image),
    )
    places, labels = checked_points([] if points is None else points, point_labels, shape)
    if odd := set(labels.tolist()) - {0, 1, *objects, *first.objects}:
        raise InputError(f"point_labels are 1 for the object and 0 for the background, not {odd.pop()}")
    starts = [0, *range(max(len(labels) - _MOST_IN_TURN, 1), len(labels) + 1)]
    turns = [Prompts(shape, places[start:stop], labels[start:stop]) for start, stop in pairwise(starts)]
    if scribbles is not None or box is not None or mask is not None:
        turns.insert(0, first)
    if not turns:
        raise InputError("there is no prompt: give a box, points, scribbles or a mask")
    return turns


def _marks_from(scribbles: Any, image: Raster) -> np.ndarray:
    """(H, W) classes, VOID where nothing is marked."""
    if isinstance(scribbles, str | Path):
        with about(Path(scribbles)):
            return interpret_scribbles(decode(Path(scribbles), "scribbles"), as_rgb(image.pixels))
    return interpret_scribbles(_decoded(scribbles, "scribbles"), as_rgb(image.pixels))


def _mask_from(mask: Any, image: Raster) -> np.ndarray:
    """(H, W) classes. A mask of one object has 0 and 1, unless it gives that object a class number."""
    if isinstance(mask, str | Path):
        with about(Path(mask)):
            return _labels(decode(Path(mask), "a mask"), image.shape)
    return _labels(_decoded(mask.labels if isinstance(mask, Result) else mask, "mask"), image.shape)


def _decoded(values: Any, name: str) -> Decoded:
    return decode_picture(values) if isinstance(values, Image.Image) else Decoded.of(values, name)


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
