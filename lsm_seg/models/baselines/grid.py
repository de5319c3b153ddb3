"""The Potts grid as flat arrays, which all the grid baselines share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class PottsGrid:
    """Pixel i pays weights[a, i] to differ from pixel i + strides[a]. The weight is 0 where an axis ends."""

    energy: np.ndarray  # (N, L)
    weights: np.ndarray  # (axes, N)
    strides: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def of(cls, energy: np.ndarray, weights: Sequence[np.ndarray]) -> "PottsGrid":
        """From energies (*shape, L), and for each axis the weights, which are one shorter along it."""
        shape = energy.shape[:-1]
        padded = np.zeros((len(shape), *shape), np.float32)
        for axis, along in enumerate(weights):
            padded[axis][tuple(map(slice, along.shape))] = along
        strides = np.array([np.prod(shape[axis + 1 :], dtype=np.int64) for axis in range(len(shape))])
        return cls(energy.reshape(-1, energy.shape[-1]), padded.reshape(len(shape), -1), strides, shape)

    def value(self, labels: np.ndarray) -> float:
        """The energy of flat labels."""
        total = self.energy[np.arange(len(labels)), labels].sum(dtype=float)
        for weights, stride in zip(self.weights, self.strides, strict=True):
            total += weights[:-stride][labels[:-stride] != labels[stride:]].sum(dtype=float)
        return float(total)

    def divided_by(self, epsilon: float) -> "PottsGrid":
        return (
            self
            if epsilon == 1
            else replace(self, energy=self.energy / epsilon, weights=self.weights / epsilon)
        )

    def excess_energy(self) -> np.ndarray:
        """The energies less each pixel's least, as float32."""
        return (self.energy - self.energy.min(axis=1, keepdims=True)).astype(np.float32, copy=False)
