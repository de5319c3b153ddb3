"""Group coverage: a group of (variable, label) pairs charges its weight if a labelling takes any of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lsm_seg._base.errors import InputError
from lsm_seg.core.terms.checks import as_indices, as_numbers, as_weights
from lsm_seg.core.terms.protocol import Part
from lsm_seg.core.terms.water_filling import fill_groups


@dataclass(frozen=True, eq=False)
class Coverage:
    """Σ of the weights of the groups that the labelling touches.

    Args:
        groups: each an (M, 2) array or list of (variable, label) pairs. They may overlap. A group that holds
            one label for many variables is a label cost.
        weights: a number, or one for each group.
    """

    groups: Sequence[ArrayLike]
    weights: ArrayLike = 1.0

    def parts(self, variables: int, labels: int) -> list[Part]:
        groups = [_places(group, variables, labels, f"group {at}") for at, group in enumerate(self.groups)]
        weights = as_weights(self.weights, len(groups), "group")
        used = [index for index, group in enumerate(groups) if group.size and weights[index]]
        return [CoveredGroups([groups[index] for index in used], weights[used], labels)] if used else []


def _places(group: ArrayLike, variables: int, labels: int, name: str) -> np.ndarray:
    """Where the group's pairs stand in a flattened (N, L) array, in rising order."""
    pairs = as_numbers(sorted(group) if isinstance(group, set | frozenset) else group, name)
    if pairs.size and (pairs.ndim != 2 or pairs.shape[1] != 2):
        raise InputError(f"{name} must be a list of (variable, label) pairs, not of the shape {pairs.shape}")
    variable, label = pairs.reshape(-1, 2).T
    return np.unique(
        as_indices(variable, variables, name) * np.int64(labels) + as_indices(label, labels, name, "label")
    )


class CoveredGroups:
    """A share has one row for each member of each group: not negative, and summing to the group's weight."""

    has_step = True

    def __init__(self, groups: list[np.ndarray], weights: np.ndarray, labels: int) -> None:
        self._places, self._weights, self._labels = np.concatenate(groups), weights, labels
        self._sizes = np.array([len(group) for group in groups])
        self._starts = np.concatenate([[0], np.cumsum(self._sizes)])
        self._distinct, self._distinct_index = np.unique(self._places, return_inverse=True)
        self.reach = float(np.bincount(self._distinct_index, np.repeat(weights, self._sizes)).max())
        self.separates = all(np.ptp(group % labels) == 0 for group in groups)

    def _largest(self, values: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(values, self._starts[:-1])

    def energy(self, labels: np.ndarray) -> float:
        variable, label = np.divmod(self._places, self._labels)
        return float(self._weights @ self._largest(labels[variable] == label))

    def greedy(self, marginals: np.ndarray, slack: float = 0, vertex: np.ndarray | None = None) -> float:
        values = marginals.reshape(-1)[self._places]
        largest = self._largest(values)
        if vertex is not None:
            on_top = np.where(values == np.repeat(largest, self._sizes), np.arange(values.size), 0)
            share = np.zeros((values.size, 1))
            share[self._largest(on_top), 0] = self._weights
            self.add_share(share, vertex)
        return float(self._weights @ largest)

    def first_share(self, dtype: np.dtype) -> np.ndarray:
        return np.repeat(self._weights / self._sizes, self._sizes).astype(dtype)[:, None]

    def add_share(self, share: np.ndarray, total: np.ndarray) -> None:
        total.reshape(-1)[self._distinct] += np.bincount(self._distinct_index, share[:, 0])

    def step(self, share: np.ndarray, total: np.ndarray, epsilon: float, slack: float = 0) -> None:
        fill_groups(share.reshape(-1), total, self._places, self._starts, self._weights, float(epsilon))
