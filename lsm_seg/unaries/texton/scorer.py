"""Scoring a picture with a trained texton model."""

from dataclasses import dataclass, fields

import numpy as np

from lsm_seg.unaries.maps import blur, resize, resize_to_multiple
from lsm_seg.unaries.perceptron import Perceptron
from lsm_seg.unaries.texton.descriptors import BLOCK, CELL, DESCRIPTORS, Vocabulary, describe, normalise

# Deviations, in blocks, of the near and the wide Gaussian window. The third window is the whole picture.
WINDOWS = (0.7, 2.0)


@dataclass(frozen=True)
class Encoding:
    """A picture in the vocabularies' terms.

    Attributes:
        cells: (rows, columns, features), what each cell holds by itself.
        windows: for each descriptor, for each window size, a map of normalised Fisher vectors.
    """

    cells: np.ndarray
    windows: list[list[np.ndarray]]


def tiled(picture: np.ndarray, zoom: float = 1.0) -> np.ndarray:
    return resize_to_multiple(picture, CELL * BLOCK, zoom)


def encode(picture: np.ndarray, vocabularies: tuple[Vocabulary, ...]) -> Encoding:
    """Encode a picture that `tiled` has prepared."""
    local, descriptors = describe(picture)
    cells, windows = [local], []
    for descriptor, vocabulary in zip(descriptors, vocabularies, strict=True):
        cells.append(vocabulary.project(descriptor))
        blocks = vocabulary.block_statistics(cells[-1])
        pooled = [*(blur(blocks, sigma) for sigma in WINDOWS), blocks.mean(axis=(0, 1), keepdims=True)]
        windows.append([normalise(vectors) for vectors in pooled])
    return Encoding(np.dstack(cells), windows)


def network_inputs(encoding: Encoding, regressions: np.ndarray) -> np.ndarray:
    """Each cell's own features, beside the class scores of the windows on and around it.

    `regressions` is (descriptors, window sizes, Fisher dimensions + 1, L), with the bias last.
    """
    scores = [
        [Perceptron((layer,))(vectors) for vectors, layer in zip(windows, layers, strict=True)]
        for windows, layers in zip(encoding.windows, regressions, strict=True)
    ]
    near, wide, whole = (np.sum(by_descriptor, axis=0) for by_descriptor in zip(*scores, strict=True))
    layout = _shifted(near, -2, 0), _shifted(near, 2, 0), _shifted(near, 0, -3) + _shifted(near, 0, 3)
    each_descriptor = [by_window[0] + by_window[1] for by_window in scores]
    context = np.dstack([near, wide, np.broadcast_to(whole, near.shape), *layout, *each_descriptor])
    return np.dstack([encoding.cells, resize(context, encoding.cells.shape)])


def _shifted(scores: np.ndarray, down: int, right: int) -> np.ndarray:
    """What lies that many blocks away, or at the border."""
    rows, columns = np.arange(scores.shape[0]) + down, np.arange(scores.shape[1]) + right
    return scores.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")


@dataclass(frozen=True)
class TextonScorer:
    vocabularies: tuple[Vocabulary, ...]
    regressions: np.ndarray
    network: Perceptron

    def logits(self, picture: np.ndarray) -> np.ndarray:
        return self.network(network_inputs(encode(tiled(picture), self.vocabularies), self.regressions))

    def arrays(self) -> dict[str, np.ndarray]:
        vocabularies = {
            f"{descriptor}.{part}": array
            for descriptor, vocabulary in zip(DESCRIPTORS, self.vocabularies, strict=True)
            for part, array in vars(vocabulary).items()
        }
        return {**vocabularies, "regressions": self.regressions, **self.network.arrays()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "TextonScorer":
        parts = [field.name for field in fields(Vocabulary)]
        vocabularies = tuple(
            Vocabulary(*(arrays[f"{descriptor}.{part}"] for part in parts)) for descriptor in DESCRIPTORS
        )
        return cls(vocabularies, arrays["regressions"], Perceptron.from_arrays(arrays))
