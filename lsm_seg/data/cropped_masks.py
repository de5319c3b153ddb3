"""Masks that cost no more than their own pixels, and the few layers in which many of them fit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.windows import Shape, Window, common, extent, whole, within

USUAL_DEPTH = 6  # layers, for an estimate of memory


@dataclass(frozen=True, eq=False)
class CroppedMask:
    """A mask, or probabilities, in `window`. Everything outside it is 0."""

    window: Window
    values: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "CroppedMask":
        """A whole picture's values, cut down to those that are not 0."""
        return cls(whole(values.shape), values).trimmed()

    @property
    def mask(self) -> "CroppedMask":
        return self if self.values.dtype == bool else CroppedMask(self.window, self.values > 0.5)

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask.values))

    def trimmed(self) -> "CroppedMask":
        values, window = self.values, []
        for axis, part in enumerate(self.window):
            filled = np.flatnonzero(values.any(axis=tuple(set(range(values.ndim)) - {axis})))
            start, stop = (int(filled[0]), int(filled[-1]) + 1) if len(filled) else (0, 0)
            values = values[(*[slice(None)] * axis, slice(start, stop))]
            window.append(slice(part.start + start, part.start + stop))
        return CroppedMask(tuple(window), values.copy())

    def within(self, window: Window) -> np.ndarray:
        """The values in any other window."""
        values = np.zeros(extent(window), self.values.dtype)
        shared = common(self.window, window)
        values[within(shared, window)] = self.values[within(shared, self.window)]
        return values

    def overlap(self, other: "CroppedMask") -> int:
        shared = common(self.window, other.window)
        return int(np.count_nonzero(self.mask.within(shared) & other.mask.within(shared)))

    def iou(self, other: "CroppedMask") -> float:
        shared = self.overlap(other)
        return shared / either if (either := self.area + other.area - shared) else 1.0


class Box(NamedTuple):
    """The first pixel is the box (0, 0, 1, 1)."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, points: np.ndarray, shape: Shape) -> "Box":
        """Around (x, y) points, as far as they lie in the picture."""
        inside = np.clip(points, 0, shape[::-1])
        if np.ptp(inside, axis=0).min() < 1:
            raise InputError("its box holds no pixel of the image")
        return cls(*inside.min(axis=0).tolist(), *inside.max(axis=0).tolist())

    @property
    def filled(self) -> CroppedMask:
        left, top, right, bottom = (int(side + 0.5) for side in self)
        return CroppedMask(
            (slice(top, bottom), slice(left, right)), np.ones((bottom - top, right - left), bool)
        )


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
