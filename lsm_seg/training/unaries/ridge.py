"""Ridge regression from running sums, which also gives each fold's held-out fit at little cost."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve


class FoldedRidge:
    """Weighted least squares with a bias. Memory does not grow with the number of samples."""

    def __init__(self, folds: int, dimensions: int, outputs: int) -> None:
        self._gram = np.zeros((folds, dimensions + 1, dimensions + 1), np.float32)
        self._moments = np.zeros((folds, dimensions + 1, outputs), np.float32)

    def add(self, fold: int, features: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> None:
        root = np.sqrt(weights, dtype=np.float32)[:, None]
        design = np.hstack([features * root, root])
        self._gram[fold] += design.T @ design
        self._moments[fold] += design.T @ (targets * root)

    def solve(self, penalty: float, without: int | None = None) -> np.ndarray:
        """(dimensions + 1, outputs) coefficients, the bias last, from all folds but `without`."""
        folds = [fold for fold in range(len(self._gram)) if fold != without]
        gram = self._gram[folds].sum(axis=0)
        gram[np.diag_indices_from(gram)] += penalty
        factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
        return cho_solve(factor, self._moments[folds].sum(axis=0), check_finite=False)
