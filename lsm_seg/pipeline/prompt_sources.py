"""Scribbles and masks for a cut-out, from arrays, pictures or files."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lsm_seg._base.errors import InputError
from lsm_seg.arrays.decoded import Decoded, Shape
from lsm_seg.arrays.raster import Raster, as_rgb
from lsm_seg.arrays.score_rules import interpret_scores
from lsm_seg.arrays.scores import ScoreOptions
from lsm_seg.arrays.strokes import interpret_strokes
from lsm_seg.core.solvers.result import Result
from lsm_seg.io.formats import decode
from lsm_seg.io.pictures import decode_picture
from lsm_seg.io.reading import about


def marks_from(scribbles: Any, image: Raster) -> np.ndarray:
    """(H, W) classes, VOID where nothing is marked."""
    if isinstance(scribbles, str | Path):
        with about(Path(scribbles)):
            return interpret_strokes(decode(Path(scribbles), "scribbles"), as_rgb(image.pixels))
    return interpret_strokes(_decoded(scribbles, "scribbles"), as_rgb(image.pixels))


def mask_from(mask: Any, image: Raster) -> np.ndarray:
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
    values = np.array(scores.classes.values)
    if values.min() < 0:
        raise InputError(f"the classes of a mask are whole numbers from 0, not {values.min()}")
    if values.tolist() == [0, 255]:
        values[1] = 1
    return values[np.maximum(scores.best_labels(), 0)]
