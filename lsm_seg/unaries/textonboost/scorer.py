"""Scoring a picture with boosted texture-layout filters."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from lsm_seg._base.compiled import kernel
from lsm_seg._base.threads import map_threads
from lsm_seg.unaries.textonboost.textons import WORDS, Codebook, textons

STRIDE = 2  # pixels along a side of the cells that are scored


class Stumps(NamedTuple):
    """Each adds its step to a cell's scores if a box near it holds at least so many pixels of a texton.

    Attributes:
        boxes: (top, left, bottom, right), in cells from it. What lies outside the picture holds no texton.
        steps: (stumps, L): one value for the classes that share the stump, and 0 for the others.
    """

    textons: np.ndarray
    boxes: np.ndarray
    thresholds: np.ndarray
    steps: np.ndarray


@dataclass(frozen=True)
class TextonBoostScorer:
    codebooks: tuple[Codebook, ...]
    stumps: Stumps
    bias: np.ndarray

    def logits(self, picture: np.ndarray) -> np.ndarray:
        """The mean over the picture and its mirror image, as it was trained on both."""
        own, mirrored = map_threads(self.of_one_view, [picture, picture[:, ::-1]])
        return (own + mirrored[:, ::-1]) / 2

    def of_one_view(self, picture: np.ndarray) -> np.ndarray:
        maps = textons(picture, self.codebooks)
        rows, columns = (-(-side // STRIDE) for side in maps.shape[1:])
        scores = np.zeros((rows, len(self.bias), columns), np.float32)
        cells = np.ravel_multi_index(tuple(np.indices(maps.shape[1:]) // STRIDE), (rows, columns)).ravel()
        # Each texton's cells, one for each of its pixels.
        order = np.argsort(maps, axis=None, kind="stable")
        cells_of = np.split(cells[order % len(cells)], np.bincount(maps.ravel()).cumsum())
        for texton, own in enumerate(cells_of):
            if len(own) and len(stumps := np.flatnonzero(self.stumps.textons == texton)):
                counts = np.bincount(own, minlength=rows * columns).astype(np.uint8).reshape(rows, columns)
                _add_stumps(scores, cv2.integral(counts), *(each[stumps] for each in self.stumps[1:]))
        return np.ascontiguousarray(scores.transpose(0, 2, 1)) + self.bias

    def arrays(self) -> dict[str, np.ndarray]:
        parts = {name: book._asdict() for name, book in zip(WORDS, self.codebooks, strict=True)}
        parts["stumps"] = self.stumps._asdict()
        named = {f"{name}.{field}": array for name, part in parts.items() for field, array in part.items()}
        return {**named, "bias": self.bias}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "TextonBoostScorer":
        books = tuple(Codebook(*(arrays[f"{name}.{field}"] for field in Codebook._fields)) for name in WORDS)
        stumps = Stumps(*(arrays[f"stumps.{field}"] for field in Stumps._fields))
        count = len(stumps.textons)
        # The kernel checks no index.
        if [each.shape for each in stumps[1:]] != [(count, 4), (count,), (count, len(arrays["bias"]))]:
            raise ValueError("the arrays of its stumps differ in length")
        return cls(books, stumps, arrays["bias"])


@kernel
def _add_stumps(
    scores: np.ndarray, table: np.ndarray, boxes: np.ndarray, thresholds: np.ndarray, steps: np.ndarray
) -> None:
    """To (rows, L, columns) scores, from one texton's integral image."""
    height, count, width = scores.shape
    # Between a box's top and bottom, the texton's pixels left of each column, from a whole width outside.
    running, fired = np.zeros(3 * width + 1, np.int32), np.empty(width, np.float32)
    inside, beyond = running[width : 2 * width + 1], running[2 * width + 1 :]
    for y in range(height):
        for stump in range(len(boxes)):
            top = table[min(max(y + boxes[stump, 0], 0), height)]
            bottom = table[min(max(y + boxes[stump, 2], 0), height)]
            total, least = bottom[width] - top[width], thresholds[stump]
            if total < least:
                continue
            for x in range(width + 1):
                inside[x] = bottom[x] - top[x]
            for x in range(width):
                beyond[x] = total
            left = running[width + min(max(boxes[stump, 1], -width), width) :]
            right = running[width + min(max(boxes[stump, 3], -width), width) :]
            for x in range(width):
                fired[x] = np.int32(right[x] - left[x]) >= least
            for label in range(count):
                step = steps[stump, label]
                if step != 0:
                    for x in range(width):
                        scores[y, label, x] += step * fired[x]
