"""A user's own layers of regions."""

from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError, dimensions
from lsm_seg.data.cropped_masks import CroppedMask, OverlappingMasks
from lsm_seg.data.decoded import as_array
from lsm_seg.data.windows import Shape


def clean_layers(superpixels: Any, shape: Shape) -> list[np.ndarray]:
    """One layer or a stack of them, with any whole numbers for regions, as int32 arrays from 0.

    A pixel that is masked or NaN is in no region, and gets -1. A stack of booleans is of masks, which may
    overlap.
    """
    stacked = isinstance(superpixels, list | tuple) or np.ndim(superpixels) > len(shape)
    stack = superpixels if stacked else [superpixels]
    arrays, layers = [as_array(given, "the superpixels") for given in stack], []
    for other in {each.shape for each in arrays} - {shape}:
        raise InputError(f"the superpixels must be layers of {dimensions(shape)}, not {dimensions(other)}")
    if stacked and all(each.dtype == bool for each in arrays):
        return OverlappingMasks.of(map(CroppedMask.of, arrays), np.ones(len(arrays)), shape)
    for given, layer in zip(stack, arrays, strict=True):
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
