"""An energy in the form that solvers take: unary energies and submodular parts, in a safe precision."""

import math
from collections.abc import Sequence

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.core.solvers.bounds import entropy, inner_product
from lsm_seg.core.solvers.precision import precision_for, rounding_error
from lsm_seg.core.solvers.rows import map_rows, row_minima
from lsm_seg.core.terms.protocol import Part

_LARGEST = 1e25
_RESOLUTION = 2.0**-50
_LEAST_EPSILON = 1e-90
# A forbidden label's marginal is below exp(−this) before it is set to 0.
_FORBIDDEN_MARGIN = 50
_WORTH_CAPPING = 4  # times the cap


class Problem:
    """E(x) = offset + Σ unary[i, x_i] + Σ parts. Solvers work without the offset.

    Attributes:
        unary: (N, L), with 0 the least of each row. An energy that no part can overcome forbids its label,
            and is capped, which can only raise an upper bound.
        offset: the sum of each variable's least energy.
        allowed: where `unary` is not capped, or None if that is everywhere.
        epsilon: as asked for, or 0 if that is lost in the rounding of the parts.
        least_epsilon: the least that steps can work with.
        spread: the largest of `unary`.
        reach: the most that the parts can add to an entry of `unary`, or take from it.
        tight: whether the LP relaxation's optimum is the least energy.
        allowance: the most that rounding can move a bound. It is added to every bound, so they stay true.
    """

    def __init__(
        self,
        energies: np.ndarray,
        parts: Sequence[Part],
        epsilon: float,
        tol: float,
        prefer_single: bool = False,
    ) -> None:
        self.parts, self._energies = list(parts), energies
        self.variables, self.labels = energies.shape
        self.tight = self.labels == 2 and all(part.separates for part in parts)
        self.reach = sum(part.reach for part in parts)
        _check_range("epsilon", epsilon)
        _check_range("the terms' largest charge on a variable", self.reach)
        minima = _checked_minima(energies)
        self.epsilon = epsilon if epsilon >= max(self.reach * _RESOLUTION, _LEAST_EPSILON) else 0.0

        warmest = self.epsilon or max(min(self.reach, 1), _LEAST_EPSILON)
        cap = 3 * self.reach + _FORBIDDEN_MARGIN * warmest
        self.spread = max(map_rows(lambda rows, least: float(_above(rows, least).max()), energies, minima))
        if capped := self.spread > _WORTH_CAPPING * cap:
            self.spread = cap
        sizes, scale = (self.variables, self.labels, len(parts), self.epsilon), self.spread + self.reach
        self.dtype = precision_for(*sizes, tol, scale, self.tight, prefer_single)
        self.least_epsilon = max((scale or 1) * _RESOLUTION, _LEAST_EPSILON)
        lost_entropy = (epsilon - self.epsilon) * math.log(self.labels)
        self.allowance = self.variables * (rounding_error(self.dtype, *sizes, scale) + lost_entropy)

        self.offset = self._careful_sum(minima)
        if capped or minima.any() or energies.dtype != self.dtype:
            self.unary = np.empty(energies.shape, self.dtype)
            map_rows(self._normalise, energies, minima, self.unary)
        else:
            self.unary = np.require(energies, requirements=["C", "W", "A"])
        self.allowed = self.unary < self.dtype.type(cap) if capped else None

    def _normalise(self, energies: np.ndarray, minima: np.ndarray, unary: np.ndarray) -> None:
        exact = energies.astype(np.result_type(energies, unary), copy=False)
        # The spread was found in the energies' own precision, so allow for its rounding.
        np.minimum(_above(exact, minima), exact.dtype.type(self.spread * (1 + 2.0**-20)), out=unary)

    def _careful_sum(self, values: np.ndarray) -> float:
        """Exact, where a plain sum's rounding would not vanish in the allowance."""
        if float(np.abs(values).max()) <= self.spread + self.reach:
            return float(values.sum(dtype=np.float64))
        return math.fsum(values.tolist())

    def restored(self, upper: float) -> float:
        """An upper bound for the given energies, from one for `unary`. It is rounded upward."""
        return upper - self.offset + 2 * math.ulp(self.offset)

    def given_energy(self, labels: np.ndarray) -> float:
        return self._careful_sum(_chosen(self._energies, labels)) + self._charge(labels)

    def energy(self, labels: np.ndarray) -> float:
        return float(_chosen(self.unary, labels).sum(dtype=np.float64)) + self._charge(labels)

    def _charge(self, labels: np.ndarray) -> float:
        return sum(part.energy(labels) for part in self.parts)

    def greedy(self, marginals: np.ndarray, slack: float = 0, vertex: np.ndarray | None = None) -> float:
        """The Lovász extension f at `marginals`, and in `vertex` the greedy vertex; see `Part.greedy`."""

        def start(marginals: np.ndarray, unary: np.ndarray, vertex: np.ndarray | None = None) -> float:
            if vertex is not None:
                np.copyto(vertex, unary)
            return inner_product(marginals, unary)

        own = sum(map_rows(start, marginals, self.unary, *([] if vertex is None else [vertex])))
        return own + sum(part.greedy(marginals, slack / len(self.parts), vertex) for part in self.parts)

    def lower(self, marginals: np.ndarray, slack: float = 0) -> float:
        """ε H(w) − f(w), which is at most the optimum. Forbidden labels' marginals are set to 0 first."""
        if self.allowed is not None:
            marginals *= self.allowed
        smoothing = self.epsilon and self.epsilon * entropy(marginals)
        return smoothing - self.greedy(marginals, slack) - self.allowance

    def without_forbidden(self, labels: np.ndarray) -> np.ndarray:
        """Replace each forbidden label by its variable's best, which always lowers the energy."""
        if self.allowed is not None:
            forbidden = ~_chosen(self.allowed, labels)
            labels[forbidden] = self.unary[forbidden].argmin(axis=1)
        return labels

    def one_hot(self, labels: np.ndarray) -> np.ndarray:
        marginals = np.zeros_like(self.unary)
        marginals[np.arange(self.variables), labels] = 1
        return marginals


def _chosen(array: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return array.take(np.arange(0, array.size, array.shape[1]) + labels)


def _above(energies: np.ndarray, minima: np.ndarray) -> np.ndarray:
    return energies - np.repeat(minima, energies.shape[1]).reshape(energies.shape)


def _checked_minima(energies: np.ndarray) -> np.ndarray:
    minima = row_minima(energies)
    if not minima.min() > -math.inf:
        raise InputError("the energies hold NaN or -inf; only +inf, which forbids a label, is allowed")
    furthest = int(np.abs(minima).argmax())
    if minima[furthest] == math.inf:
        raise InputError(f"variable {furthest} has no allowed label: all its energies are infinite")
    _check_range(f"the least energy of variable {furthest}", float(minima[furthest]))
    return minima


def _check_range(name: str, number: float) -> None:
    if not abs(number) < _LARGEST:
        raise InputError(f"{name} is {number:g}, but its size must stay below {_LARGEST:g}")
