"""An energy in the form that solvers take: unary energies and submodular parts, in a safe precision."""

import math
from collections.abc import Sequence

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.core.solvers.bounds import entropy, inner_product
from lsm_seg.core.solvers.precision import precision_for, rounding_error
from lsm_seg.core.terms.protocol import Part

_LARGEST_ENERGY = 1e25
# A forbidden label's marginal is below exp(−this) before it is set to 0.
_FORBIDDEN_MARGIN = 50


class Problem:
    """E(x) = Σ unary[i, x_i] + Σ parts.

    Attributes:
        unary: (N, L), finite: a forbidden label has an energy that no part can overcome.
        tight: whether the LP relaxation's optimum is the least energy.
        forbidden: where the given energy was infinite, or None.
        allowance: the most that rounding can move a bound. It is added to every bound, so they stay true.
    """

    def __init__(
        self,
        unary: np.ndarray,
        parts: Sequence[Part],
        epsilon: float,
        tol: float,
        prefer_single: bool = False,
    ) -> None:
        self.parts = list(parts)
        self.variables, self.labels = unary.shape
        self.tight = self.labels == 2 and all(part.separates for part in parts)
        self.forbidden: np.ndarray | None = None
        reach = sum(part.reach for part in parts)
        low, high = float(unary.min()), float(unary.max())
        if not low > -math.inf:
            raise InputError("the energies hold NaN or -inf; only +inf, which forbids a label, is allowed")
        if high == math.inf:
            self.forbidden = np.isinf(unary)
            if (stuck := np.flatnonzero(self.forbidden.all(axis=1))).size:
                raise InputError(f"variable {stuck[0]} has no allowed label: all its energies are infinite")
            high = float(unary.max(where=~self.forbidden, initial=low))
            high += 2 * reach + _FORBIDDEN_MARGIN * max(epsilon, 1)
        scale = max(-low, high) + reach
        if not max(scale, epsilon) < _LARGEST_ENERGY:
            raise InputError(
                f"energies, weights and epsilon must stay below {_LARGEST_ENERGY:g}; inf forbids a label"
            )

        self.dtype = precision_for(
            self.variables, self.labels, len(parts), epsilon, tol, scale, self.tight, prefer_single
        )
        self.allowance = self.variables * rounding_error(self.dtype, self.labels, len(parts), epsilon, scale)
        if self.forbidden is not None:
            unary = np.where(self.forbidden, self.dtype.type(high), unary)
        self.unary = np.require(unary, self.dtype, ["C", "W", "A"])

    def energy(self, labels: np.ndarray) -> float:
        chosen = self.unary.reshape(-1)[np.arange(0, self.unary.size, self.labels) + labels]
        return float(chosen.sum(dtype=np.float64)) + sum(part.energy(labels) for part in self.parts)

    def greedy(self, marginals: np.ndarray, slack: float = 0, vertex: np.ndarray | None = None) -> float:
        """The Lovász extension f at `marginals`, and in `vertex` the greedy vertex; see `Part.greedy`."""
        if vertex is not None:
            np.copyto(vertex, self.unary)
        values = [part.greedy(marginals, slack / len(self.parts), vertex) for part in self.parts]
        return inner_product(marginals, self.unary) + sum(values)

    def lower(self, marginals: np.ndarray, epsilon: float, slack: float = 0) -> float:
        """ε H(w) − f(w), which is at most the optimum. Forbidden labels' marginals are set to 0 first."""
        if self.forbidden is not None:
            marginals[self.forbidden] = 0
        return (epsilon and epsilon * entropy(marginals)) - self.greedy(marginals, slack) - self.allowance

    def one_hot(self, labels: np.ndarray) -> np.ndarray:
        marginals = np.zeros_like(self.unary)
        marginals[np.arange(self.variables), labels] = 1
        return marginals
