"""A user's own layers of regions."""

from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import dimensions
from lsm_seg.data.decoded import Shape, as_array


def clean_layers(superpixels: Any, shape: Shape) -> list[np.ndarray]:
    """One layer or a stack of them, with any whole numbers for regions, as int32 arrays from 0.

    A pixel that is masked or NaN is in no region, and gets -1.
    """
    stacked = isinstance(superpixels, list | tuple) or np.ndim(superpixels) > len(shape)
    layers = []
    for given in superpixels if stacked else [superpixels]:
        layer = as_array(given, "the superpixels")
        if layer.shape != shape:
            raise InputError(
                f"the superpixels must be layers of {dimensions(shape)}, not {dimensions(layer.shape)}"
            )
        outside = np.ma.getmask(given) | (layer.dtype.kind == "f" and np.isnan(layer))
        if outside.any():
            layer = np.where(outside, layer.dtype.type(0), layer)
        if layer.dtype.kind == "f" and not np.all(np.isfinite(layer) & (layer == np.rint(layer))):
            raise InputError("the superpixels must be whole numbers")
        if layer.min() < 0 or layer.max() >= layer.size:
            layer = np.unique(layer, return_inverse=True)[1].reshape(shape)
        layer = np.require(layer, np.int32, ["C", "A", "W"])
        layers.append(np.where(outside, np.int32(-1), layer) if outside.any() else layer)
    return layers
