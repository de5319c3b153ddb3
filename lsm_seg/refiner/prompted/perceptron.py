"""The two small perceptrons that weigh cues: one of a border between patches, one of a patch."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

SHIPPED = Path(__file__).parent.parent / "weights" / "prompted.npz"


class Perceptron(NamedTuple):
    """Each layer is a matrix whose last row is its bias. All but the last are rectified."""

    layers: Sequence[np.ndarray]

    def __call__(self, cues: np.ndarray) -> np.ndarray:
        """(N,) log-odds from (cues, N)."""
        values = cues.T
        for layer in self.layers[:-1]:
            values = np.maximum(values @ layer[:-1] + layer[-1], 0)
        return values @ self.layers[-1][:-1, 0] + self.layers[-1][-1, 0]


class Judges(NamedTuple):
    border: Perceptron
    patch: Perceptron

    def save(self, path: Path) -> None:
        layers = {
            f"{name}{index}": layer.astype(np.float32)
            for name, refine in self._asdict().items()
            for index, layer in enumerate(refine.layers)
        }
        np.savez(path, allow_pickle=False, **layers)


@cache
def load_judges(path: Path = SHIPPED) -> Judges:
    with np.load(path) as stored:
        return Judges(
            *(Perceptron([stored[key] for key in stored if name in key]) for name in Judges._fields)
        )
