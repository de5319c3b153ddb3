"""What a record keeps of each mask or annotation for the review."""

from typing import Any

import numpy as np

from lsm_seg.core.solvers.result import Result
from lsm_seg.data.cropped_masks import whole
from lsm_seg.data.decoded import Window
from lsm_seg.data.raster import Raster
from lsm_seg.models import ModelConfig
from lsm_seg.refiner.network import load_network
from lsm_seg.refiner.second_look import misplaced
from lsm_seg.runner.doubt import doubt_of
from lsm_seg.runner.review_page import sketch_of


def finding(
    image: Raster,
    config: ModelConfig,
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
    if claimed and config.evidence == "learned":
        corner = tuple(part.start for part in window)
        gross = misplaced(image, before, corner, background, load_network(config.network))
        doubt = doubt._replace(doubt=min(doubt.doubt + gross, 1))
    figures = {name: round(value, 4) for name, value in doubt._asdict().items()}
    return figures | {"sketch": sketch_of(before, after, window, background)}


def mask_finding(image: Raster, config: ModelConfig, before: np.ndarray, result: Result) -> dict[str, Any]:
    """Of a whole image, whose commonest class is taken for its background."""
    background = int(np.bincount(result.labels.ravel()[::7]).argmax())
    return finding(image, config, before, result.labels, result.marginals, whole(before.shape), background)
