"""Labelled pictures at a model's scale, and the targets that they give."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np
from tqdm import tqdm

from lsm_seg._base.threads import map_threads
from lsm_seg.unaries.maps import resize

Item = TypeVar("Item")
Answer = TypeVar("Answer")
_POINTS = 4  # pixels looked at along a side of a cell


@dataclass(frozen=True, eq=False)
class Example:
    """A uint8 RGB picture and its int16 labels, -1 where there is none."""

    name: str
    picture: np.ndarray
    labels: np.ndarray

    def mirrored(self) -> "Example":
        return Example(self.name, self.picture[:, ::-1], self.labels[:, ::-1])

    def cropped(self, side: float, corner: np.ndarray, zoom: float) -> "Example":
        """A window of `side` times the size, shown at `zoom` times it. `corner`, from 0 to 1, places it."""
        shape = np.array(self.labels.shape)
        size, shown = np.ceil(shape * side).astype(int), tuple(np.ceil(shape * zoom).astype(int).tolist())
        start = np.rint((shape - size) * corner).astype(int)
        window = tuple(map(slice, start, start + size))
        return Example(
            self.name, resize(self.picture[window], shown), resize_labels(self.labels[window], shown)
        )

    def counts(self, class_count: int) -> np.ndarray:
        return np.bincount(self.labels[self.labels >= 0], minlength=class_count)

    def class_fractions(self, grid: tuple[int, ...], class_count: int) -> np.ndarray:
        """(rows, columns, L): the fraction of each class in each cell of a grid over the picture."""
        rows, columns = grid[:2]
        points = resize_labels(self.labels, (rows * _POINTS, columns * _POINTS))
        y, x = np.nonzero(points >= 0)
        slots = (y // _POINTS * columns + x // _POINTS) * class_count + points[y, x]
        counts = np.bincount(slots, minlength=rows * columns * class_count)
        return counts.reshape(rows, columns, class_count).astype(np.float32) / _POINTS**2


def resize_labels(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(labels.astype(np.int16), (shape[1], shape[0]), interpolation=cv2.INTER_NEAREST_EXACT)


def class_weights(examples: Sequence[Example], class_count: int, power: float) -> np.ndarray:
    """Weights of frequency^-power, which average 1 over the labelled pixels."""
    counts = np.sum([example.counts(class_count) for example in examples], axis=0)
    weights = np.maximum(counts, 1.0) ** -power
    return (weights * counts.sum() / (weights @ counts)).astype(np.float32)


def draw_samples(
    features: np.ndarray, targets: np.ndarray, rate: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About `rate` cells for each unit of target weight, as float16 rows whose targets keep the expectation.

    The first two axes of both arrays are the grid's.
    """
    features, targets = features.reshape(-1, features.shape[-1]), targets.reshape(-1, *targets.shape[2:])
    chance = np.minimum(rate * targets.sum(axis=-1).reshape(len(targets), -1).mean(axis=1), 1)
    drawn = rng.random(len(chance)) < chance
    weights = min(rate, 1) / chance[drawn]
    return features[drawn].astype(np.float16), (targets[drawn].T * weights).T.astype(np.float16)


def map_with_progress(function: Callable[[Item], Answer], items: Sequence[Item], what: str) -> list[Answer]:
    """`map_threads` with a progress bar on a terminal."""
    with tqdm(total=len(items), desc=what, unit="", leave=False, disable=None) as progress:

        def step(item: Item) -> Answer:
            answer = function(item)
            progress.update()
            return answer

        return map_threads(step, items)
