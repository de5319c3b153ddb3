"""What a solver may ask of a term. Arrays over (variable, label) are C-contiguous (N, L) floats."""

from typing import Protocol, runtime_checkable

import numpy as np


class Part(Protocol):
    """A submodular function F_r of (variable, label) pairs whose soft-move step can be taken exactly."""

    @property
    def reach(self) -> float:
        """No entry of any point of the base polytope is larger than this in magnitude."""

    @property
    def has_step(self) -> bool:
        """Whether soft-move can use this part; Frank-Wolfe can use any."""

    @property
    def separates(self) -> bool:
        """Whether F_r is a sum of one function for each label, which makes two-label MAP exact."""

    def energy(self, labels: np.ndarray) -> float:
        """F_r at a labelling (N,)."""

    def greedy(self, marginals: np.ndarray, slack: float = 0, vertex: np.ndarray | None = None) -> float:
        """Edmonds' greedy algorithm: return the Lovász extension, and add its maximiser to `vertex`.

        With a `slack`, the point may fall short by that much for each variable, and the value may be too
        high by as much, never too low.
        """

    def first_share(self, dtype: np.dtype) -> np.ndarray:
        """A point of the base polytope, in a layout of the part's own that is linear in the point."""

    def add_share(self, share: np.ndarray, total: np.ndarray) -> None:
        """Add the point `share` to `total`."""

    def step(self, share: np.ndarray, total: np.ndarray, epsilon: float, slack: float = 0) -> None:
        """Move `share`, and `total` with it, to lower the bound: one block step for each label in turn.

        Whatever it was before, `share` ends in the base polytope. A `slack` above 0 allows steps that
        leave about that much gap for each variable; at 0 they are exact.
        """


@runtime_checkable
class RegionPart(Part, Protocol):
    """A part that treats the variables of a region alike, so that it can be solved on cells of them."""

    @property
    def firmness(self) -> float:
        """About how large a difference of energy within a region its share can even out."""

    def partition(self, variables: int) -> np.ndarray:
        """Each variable's region; those in none share the last number."""

    def on_cells(self, regions: np.ndarray, masses: np.ndarray) -> Part:
        """The part on cells, each of `masses` variables in one of `regions`. Good only with no slack."""

    def share_from(
        self, coarse: np.ndarray, cells: np.ndarray, detail: np.ndarray, factor: float
    ) -> np.ndarray:
        """coarse[cells] + factor × detail, in the layout of a share."""


@runtime_checkable
class MergeablePart(Protocol):
    def on_labels(self, count: int) -> Part | None:
        """The same part on `count` labels, or None unless it treats all labels alike."""


@runtime_checkable
class Term(Protocol):
    """A sum of parts, checked against the size of the problem when it is split."""

    def parts(self, variables: int, labels: int) -> list[Part]: ...
