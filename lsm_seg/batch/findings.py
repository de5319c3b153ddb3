"""What a record keeps of each mask or annotation for the review."""

from typing import Any

import numpy as np

from lsm_seg.arrays.decoded import Window
from lsm_seg.arrays.patches import whole
from lsm_seg.arrays.raster import Raster
from lsm_seg.core.solvers.result import Result
from lsm_seg.evaluation.doubt import doubt_of
from lsm_seg.evidence.network import load_network
from lsm_seg.evidence.second_look import misplaced
from lsm_seg.models import Recipe
from lsm_seg.report.review import sketch_of


def finding(
    image: Raster,
    recipe: Recipe,
    before: np.ndarray,
    after: np.ndarray,
    marginals: np.ndarray | None,
    window: Window,
    background: int = 0,
    claimed: bool = True,
) -> dict[str, Any]:
    """From the labels in a window.

    Unless `before` is `claimed` to be right, as a box is not, only the result's uncertainty counts.
    """
    doubt = doubt_of(before if claimed else after, after, marginals, background)
    if claimed and recipe.evidence == "learned":
        corner = tuple(part.start for part in window)
        gross = misplaced(image, before, corner, background, load_network(recipe.network))
        doubt = doubt._replace(doubt=min(doubt.doubt + gross, 1))
    figures = {name: round(value, 4) for name, value in doubt._asdict().items()}
    return figures | {"sketch": sketch_of(before, after, window, background)}


def mask_finding(image: Raster, recipe: Recipe, before: np.ndarray, result: Result) -> dict[str, Any]:
    """Of a whole image, whose commonest class is taken for its background."""
    background = int(np.bincount(result.labels.ravel()[::7]).argmax())
    return finding(image, recipe, before, result.labels, result.marginals, whole(before.shape), background)
