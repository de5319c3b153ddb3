"""Trimaps: the bands of pixels around the truth's boundaries."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import distance_transform_cdt
from skimage.segmentation import find_boundaries

from lsm_seg.data.void import VOID


def band_names(widths: Sequence[int]) -> list[str]:
    """Band b holds rings 0 to b, so the last is the whole image."""
    return [*map(str, widths), "all"]


def trimap_rings(truth: np.ndarray, widths: Sequence[int]) -> np.ndarray:
    """For each pixel, the index of the first of the rising `widths` whose trimap holds it.

    A pixel outside them all gets len(widths), and a void one -1. A boundary pixel has a 4-neighbour of
    another value, void included; the trimap of width h is the (2h + 1)² squares around boundary pixels.
    """
    boundary = find_boundaries(truth, connectivity=1, mode="thick")
    rings = np.full(truth.shape, len(widths), np.int16)
    if boundary.any():
        rings[...] = np.searchsorted(widths, distance_transform_cdt(~boundary, metric="chessboard"))
    rings[truth == VOID] = -1
    return rings
