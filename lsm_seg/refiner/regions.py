"""Regions among the doubtful pixels, as wide as the input is rough: bilateral boxes, and mean shift."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import cv2
import numpy as np

from lsm_seg.refiner.refine import Refinement
from lsm_seg.refiner.temperature import large_regions, majority_votes
from lsm_seg.superpixels.bilateral import box_origin
from lsm_seg.superpixels.colour import lab_features

_SAMPLES = 8000
_WIDER = 2  # times, so that a sample still fills the boxes
_LEAST_STRENGTH = 0.1
SETTLED = 0.95  # A pixel this sure of its class is left out of the terms.
_TORN_BETWEEN = 0.12, 0.28  # of the doubtful pixels
_SURE = 0.75  # of the highest probability
_TOLERATED_DISSENT, _TOLERATED_CLASSES = 0.085, 6.5
_MORE_IF_BLOTCHY = 0.45  # of both, since blotches add to them
_PRESENT = 0.005  # of the pixels, at which a class counts half


def _strength(refined: Refinement, regions_of: Callable[[np.ndarray], np.ndarray]) -> float:
    """From 1 to 0, as more of the sure pixels share a region with sure ones of another class."""
    assert refined.stats
    count = refined.probabilities[0].size
    samples = max(_SAMPLES * count // math.prod(refined.stats.shape), 200)  # As dense as in the whole.
    pixels = np.random.default_rng(0).integers(count, size=min(count, samples))
    probabilities = refined.probabilities.reshape(-1, count)[:, pixels]
    sureness = np.maximum(probabilities.max(axis=0) / probabilities.max() - _SURE, 0)
    _, regions = np.unique(regions_of(pixels), return_inverse=True)
    labels = probabilities.argmax(axis=0)
    dissent = 1 - majority_votes(regions, labels, sureness) / sureness.sum(dtype=np.float64)
    # Among many classes, some that are too small to be sure of share their colours with others.
    classes = np.clip(np.bincount(labels) / (_PRESENT * len(pixels)) - 0.5, 0, 1).sum()
    excess = (dissent / _TOLERATED_DISSENT) ** 8 + (classes / _TOLERATED_CLASSES) ** 8
    return float(1 / (1 + excess / (1 + _MORE_IF_BLOTCHY * refined.stats.distrust.blotchiness) ** 8))


class BlotchRegions:
    """Mean shift, as strong as the scores are blotchy. `spatial` is in units of the roughness."""

    def __init__(self, refined: Refinement, spatial: float, colour: float) -> None:
        assert refined.picture is not None and refined.stats
        self._refined, self.strongest = refined, refined.stats.distrust.blotchiness
        self._find = partial(large_regions, refined.picture, spatial * refined.roughness, colour)

    @cached_property
    def _regions(self) -> np.ndarray:
        return self._find()

    def strength(self) -> float:
        return self.strongest * _strength(self._refined, self._regions.take)

    def layers(self, pixels: np.ndarray) -> list[np.ndarray]:
        return [self._regions[pixels]]


class DoubtRegions:
    """`spatial` and `smoothing` are in units of the roughness, and `sides` in L*, a* and b*."""

    strongest = 1.0

    def __init__(
        self,
        refined: Refinement,
        spacing: Sequence[float],
        spatial: float,
        smoothing: float,
        sides: Sequence[float],
        count: int,
    ) -> None:
        assert refined.picture is not None and refined.stats
        self._refined, self._count = refined, count
        self._shape = refined.probabilities.shape[1:]
        reach = max(refined.roughness, 1)
        self._stats = refined.stats
        self._sides = np.array([*(max(spatial * reach / step, 1) for step in spacing), *sides], np.float32)
        rows = refined.picture.reshape(-1, *refined.picture.shape[-2:])
        width = 2 * round(min(1.7 * smoothing * reach, 15)) + 1
        self._colours = cv2.blur(rows, (width, width)).reshape(-1, 3)

    def strength(self) -> float:
        """Regions settle which of several classes a surface has. One object is better off without.

        Doubt along an outline is between two classes. Where none has a majority, a whole surface is torn.
        """
        if not self._refined.several:
            return _LEAST_STRENGTH
        agreement = _strength(self._refined, lambda pixels: self._boxes(self._points(pixels) / _WIDER, 0))
        highest = self._refined.probabilities[..., ::3, ::3].max(axis=0)
        torn = np.count_nonzero(highest < 0.5) / (np.count_nonzero(highest < SETTLED) + 1)
        return max(agreement, float(np.interp(torn, _TORN_BETWEEN, (_LEAST_STRENGTH, 1))))

    def layers(self, pixels: np.ndarray) -> list[np.ndarray]:
        """For each of the shifted grids of boxes, the region of each of `pixels`."""
        points = self._points(pixels)
        return [self._boxes(points, shift) for shift in range(self._count)]

    def _points(self, pixels: np.ndarray) -> np.ndarray:
        colours = lab_features(self._colours[pixels][None])[0].T
        places = map(np.add, np.unravel_index(pixels, self._shape), self._stats.origin)
        return np.vstack([*places, colours], dtype=np.float32) / self._sides[:, None]

    def _boxes(self, points: np.ndarray, shift: int) -> np.ndarray:
        """A number for each box. Among 2³⁰, two boxes seldom share one, which only joins them."""
        numbers = np.zeros(points.shape[1], np.int32)
        for along, origin in zip(points, box_origin(shift, len(points)).astype(np.float32), strict=True):
            numbers = numbers * np.int32(1_000_003) + np.floor(along + origin).astype(np.int32)
        return numbers & np.int32(2**30 - 1)
