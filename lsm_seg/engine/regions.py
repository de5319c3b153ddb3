"""Mean-shift regions of a user's image."""

from typing import Any

import numpy as np

from lsm_seg._base.threads import use_threads
from lsm_seg.engine.prepare import prepare_image
from lsm_seg.formats.settings_files import validated
from lsm_seg.models.layers import MeanShiftLayer
from lsm_seg.superpixels.mean_shift import mean_shift_regions


def mean_shift(
    image: Any, spatial: float = 7, colour: float = 4, min_size: int = 500, *, threads: int | None = None
) -> np.ndarray:
    """Cut an image into connected regions of like colour, numbered from 0 in an (H, W) array.

    Args:
        image: an array, tensor or Pillow image: (H, W), (H, W, C) or (C, H, W).
        spatial: the bandwidth in pixels. Raising it smooths over more texture, and takes longer.
        colour: the bandwidth in L*u*v* units. Raising it joins less similar colours.
        min_size: a region with fewer pixels joins its most similar neighbour.
        threads: how many cores to use; all by default.
    """
    layer = validated(MeanShiftLayer, {"spatial": spatial, "colour": colour, "min_size": min_size})
    with use_threads(threads):
        return mean_shift_regions(
            prepare_image(image, False).pixels, layer.spatial, layer.colour, layer.min_size
        )
