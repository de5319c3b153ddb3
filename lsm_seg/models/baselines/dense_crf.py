"""Krähenbühl and Koltun's fully connected CRF, through pydensecrf."""

from collections.abc import Sequence

import numpy as np

from lsm_seg.data.raster import Raster
from lsm_seg.models.baselines.settings import DenseCrfSettings

# Stands in for infinity, which would turn into NaN there.
_FORBIDDEN = 1e6


def dense_crf(
    image: Raster, energy: np.ndarray, settings: DenseCrfSettings, steps: Sequence[float], epsilon: float
) -> np.ndarray:
    """Mean-field marginals (N, L). `steps` holds a pixel's sides, in the unit of the kernels' widths."""
    from scipy.special import softmax

    shape, flat = energy.shape[:-1], energy.reshape(-1, energy.shape[-1])
    # Columns first, as DenseCRF2D has them: the order decides how its lattice lies.
    places = (np.indices(shape).reshape(len(shape), -1) * np.array(steps)[:, None])[::-1]
    colours = image.pixels.reshape(len(flat), -1).T
    if image.valid is None:
        return _mean_field(flat, places, colours, settings, epsilon)
    marginals, joined = softmax(-flat / epsilon, axis=1), image.valid.ravel()
    marginals[joined] = _mean_field(flat[joined], places[:, joined], colours[:, joined], settings, epsilon)
    return marginals


def _mean_field(
    flat: np.ndarray, places: np.ndarray, colours: np.ndarray, settings: DenseCrfSettings, epsilon: float
) -> np.ndarray:
    from pydensecrf.densecrf import DenseCRF

    crf = DenseCRF(*flat.shape)
    excess = np.minimum(flat - flat.min(axis=1, keepdims=True), _FORBIDDEN)
    crf.setUnaryEnergy(np.ascontiguousarray(excess.T / epsilon, np.float32))
    for weight, features in (
        (settings.gaussian_weight, places / settings.gaussian_spatial),
        (
            settings.bilateral_weight,
            np.r_[places / settings.bilateral_spatial, colours / settings.bilateral_colour],
        ),
    ):
        if weight > 0:
            crf.addPairwiseEnergy(np.ascontiguousarray(features, np.float32), compat=weight / epsilon)
    marginals = np.array(np.asarray(crf.inference(settings.iterations)).T, order="C")
    marginals[np.isinf(flat)] = 0
    return marginals
