"""Scores as one plane for each class, which is how a correction reads them."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import cv2
import numpy as np

from lsm_seg._base.threads import map_threads, spans
from lsm_seg.data.classes import VOID
from lsm_seg.data.energies import given_probabilities
from lsm_seg.data.interpret.image_reading import filled
from lsm_seg.data.interpret.label_maps import present_values
from lsm_seg.data.scores import Scores
from lsm_seg.refiner.features import MOST_LOGIT

_LEAST = 1 / (1 + math.exp(MOST_LOGIT))
LEAST_TEMPERED = 1e-12  # Scores that were rounded to 0 are not certain either.
MOST_SMOOTHING = 0.02
LIKELY = 0.3  # the probability that a class must reach somewhere to be corrected
_BLOCK_VALUES = 1 << 17


class ClassStats(NamedTuple):
    """For each class: the pixels that it wins, those on the image's border, and its extreme probabilities."""

    areas: np.ndarray
    borders: np.ndarray
    peaks: np.ndarray
    lows: np.ndarray

    def merged(self, kept: np.ndarray) -> "ClassStats":
        """Of the `kept` classes, and then of all the others as one, which is likely nowhere."""
        merged = ClassStats(*(np.append(each[kept], np.delete(each, kept).sum()) for each in self))
        merged.peaks[-1] = 0
        return merged

    @property
    def ranked(self) -> list[int]:
        """From the class that most surrounds the others. How the classes are numbered decides only ties."""
        return np.lexsort((-self.areas, -self.borders)).tolist()

    @property
    def likely(self) -> list[int]:
        """The classes that are likely somewhere. The first is what the others leave, which spares a pass."""
        likely = [label for label in self.ranked if self.peaks[label] > LIKELY]
        return likely if len(likely) == 2 else sorted(likely, key=lambda label: -self.areas[label])

    @property
    def corrected(self) -> list[int]:
        return self.likely[1:] or self.likely


class ClassProbabilities:
    """A mask is taken to be sure unless a confidence was given: its doubt comes from its outline.

    Attributes:
        hard: whether they are only labels.
        from_network: whether they are scores, and not a mask with a confidence.
        labels: each pixel's likeliest class. An unmarked pixel of a mask has its nearest marked one's.
        peaks, lows: each class's highest probability as it was given, and its lowest up to MOST_SMOOTHING.
    """

    def __init__(self, scores: Scores, lows: np.ndarray | None = None) -> None:
        """`lows` are the classes' lowest probabilities in the whole image, if these scores are a part."""
        self.count, self.from_network, self._tempered = len(scores.classes), not scores.from_mask, False
        if scores.from_mask and not scores.confidence_given:
            scores = replace(scores, confidence=1.0)
        if marks := scores.kind == "labels" and scores.grid == scores.shape:
            scores = replace(scores, values=nearest_marks(scores.values))
        self.hard = marks and not scores.confidence_given
        if self.hard:
            self.labels = scores.values
            self.peaks, self.lows = np.zeros((2, self.count), np.float32)
            self.peaks[present_values(self.labels)] = 1
            return
        self._planes = _planes(scores)
        rows = self._planes.reshape(self.count, -1)
        self.labels, self.peaks = likeliest(self._planes), rows.max(axis=1)
        self.lows = np.minimum(rows.min(axis=1), MOST_SMOOTHING)
        if not scores.confidence_given:
            _unsmooth(self._planes, self.lows if lows is None else lows)

    @cached_property
    def stats(self) -> ClassStats:
        labels = self.labels
        border = np.concatenate([labels.take([0, -1], axis).ravel() for axis in range(labels.ndim)])
        areas = np.array([np.count_nonzero(labels == label) for label in range(self.count)])
        return ClassStats(areas, np.bincount(border, minlength=self.count), self.peaks, self.lows)

    def sampled(self, index: Sequence[np.ndarray]) -> "ClassProbabilities":
        """At the outer product of these positions. The extremes stay the whole's."""
        part = copy.copy(self)
        part.labels = self.labels[np.ix_(*index)]
        if not self.hard:
            part._planes = self._planes[np.ix_(np.arange(self.count), *index)]
        vars(part).pop("stats", None)
        return part

    def temper(self, temperature: float, labels: Sequence[int]) -> None:
        """Among these classes alone, so that merging the others changes nothing. Only the first call acts."""
        if temperature != 1 and not self._tempered:
            temper([self._planes[label] for label in labels], temperature)
        self._tempered = True

    def plane(self, label: int) -> np.ndarray:
        return (self.labels == label).astype(np.float32) if self.hard else self._planes[label]

    def logit(self, label: int, box: Any = ...) -> np.ndarray:
        """The log-odds of a class against all the others."""
        if self.hard:
            logit = np.multiply(self.labels[box] == label, np.float32(2 * MOST_LOGIT))
            return np.subtract(logit, MOST_LOGIT, out=logit)
        probability = np.clip(self._planes[label][box], _LEAST, 1 - _LEAST)
        probability /= 1 - probability
        return np.log(probability, out=probability)

    def lead(self, label: int, box: Any) -> np.ndarray:
        """Its log-odds against the likeliest other class, times the probability of either."""
        if self.hard or self.count == 2:
            return self.logit(label, box)
        planes = self._planes[(slice(None), *box)]
        others = (each.max(axis=0, initial=_LEAST) for each in (planes[:label], planes[label + 1 :]))
        own, rival = np.maximum(planes[label], np.float32(_LEAST)), np.maximum(*others)
        return np.log(own / rival) * (own + rival)


def temper(planes: Sequence[np.ndarray], temperature: float) -> None:
    """In place, keeping their sum."""
    total = reduce(np.add, planes)
    for plane in planes:
        np.log(np.maximum(plane, np.float32(LEAST_TEMPERED), out=plane), out=plane)
        np.exp(plane * np.float32(1 / temperature), out=plane)
    total /= reduce(np.add, planes)
    for plane in planes:
        plane *= total


def likeliest(planes: np.ndarray) -> np.ndarray:
    """argmax over the first axis, which numpy is slow at."""
    labels = np.zeros(planes.shape[1:], np.min_scalar_type(len(planes)))
    best = planes[0]
    for label, plane in enumerate(planes[1:], 1):
        np.maximum(labels, (plane > best) * labels.dtype.type(label), out=labels)
        best = np.maximum(best, plane)
    return labels


def _planes(scores: Scores) -> np.ndarray:
    """(L, *shape) probabilities."""
    coarse = len(scores.shape) == 2 and all(map(int.__lt__, scores.grid, scores.shape))
    if coarse and scores.kind in ("logit", "probability") and scores.valid is None and not scores.from_mask:
        return _enlarged(scores)
    given = given_probabilities(scores)
    given = given if scores.valid is None else filled(given, ~scores.valid)
    return np.ascontiguousarray(np.moveaxis(given, -1, 0))


def _enlarged(scores: Scores) -> np.ndarray:
    """What `Scores.upsampled` would give, but plane by plane, which is several times as fast."""
    cells = np.maximum(scores.values, -1e4 if scores.kind == "logit" else 1e-30, dtype=np.float32)
    planes = np.empty((cells.shape[-1], *scores.shape), np.float32)
    for label, plane in enumerate(planes):
        cv2.resize(np.ascontiguousarray(cells[..., label]), scores.shape[::-1], plane)

    def normalise(rows: slice) -> None:
        block = planes[:, rows]
        if scores.kind == "logit":
            np.exp(np.subtract(block, block.max(axis=0), out=block), out=block)
        block /= block.sum(axis=0)

    map_threads(normalise, spans(scores.shape[0], _BLOCK_VALUES // planes[:, 0].size + 1))
    return planes


def _unsmooth(planes: np.ndarray, lows: np.ndarray) -> None:
    """What a class gets even where it is least likely is no doubt, but a network's label smoothing."""
    least = 0.8 * lows
    if 0.002 < least.sum() < 0.15:
        planes -= least.reshape(-1, *[1] * (planes.ndim - 1))
        planes /= 1 - least.sum()


def nearest_marks(labels: np.ndarray) -> np.ndarray:
    """With the nearest label in place of VOID, or 0 if there is none."""
    unmarked = labels == VOID
    if not unmarked.any() or unmarked.all():
        return np.maximum(labels, 0) if unmarked.any() else labels
    if labels.ndim == 2:
        _, nearest = cv2.distanceTransformWithLabels(
            unmarked.view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )
        return labels[~unmarked][nearest - 1]
    from scipy.ndimage import distance_transform_edt

    return labels[tuple(distance_transform_edt(unmarked, return_distances=False, return_indices=True))]
