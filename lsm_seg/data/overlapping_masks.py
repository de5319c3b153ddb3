"""Masks that may overlap, as a few layers in which they do not."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.data.decoded import Shape

USUAL_DEPTH = 6  # layers, for an estimate of memory


class OverlappingMasks(list[np.ndarray]):
    """Layers that hold each pixel's mask by its number, or -1. `confidence` has an entry for each mask."""

    def __init__(self, layers: Iterable[np.ndarray] = (), confidence: Any = ()) -> None:
        super().__init__(layers)
        self.confidence = np.asarray(confidence, np.float32)

    @classmethod
    def of(cls, masks: Iterable[CroppedMask], confidence: Any, shape: Shape) -> "OverlappingMasks":
        """Each mask goes into the first layer that has room for it."""
        layers: list[np.ndarray] = []
        for number, mask in enumerate(masks):
            free = next((each for each in layers if (each[mask.window][mask.values] < 0).all()), None)
            if free is None:
                layers.append(free := np.full(shape, -1, np.int32))
            free[mask.window][mask.values] = number
        return cls(layers, confidence)


def each_layer(
    function: Callable[[np.ndarray], np.ndarray], layers: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Overlapping masks stay such."""
    mapped = list(map(function, layers))
    return OverlappingMasks(mapped, layers.confidence) if isinstance(layers, OverlappingMasks) else mapped


def layer_count(planes: int, dtype: np.dtype | None) -> int:
    """How many layers a stack will take, judged by its header."""
    return min(planes, USUAL_DEPTH) if dtype == np.dtype(bool) else planes
