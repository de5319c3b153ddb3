"""A user's own submodular term, known only by its value or by its greedy vertex."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from lsm_seg._base.errors import InputError
from lsm_seg.core.terms.checks import as_members, as_numbers
from lsm_seg.core.terms.min_norm import project
from lsm_seg.core.terms.protocol import Part
from lsm_seg.core.terms.spot_check import spot_check


@dataclass(frozen=True, eq=False)
class Custom:
    """A submodular function F of a set of (variable, label) pairs, with F(∅) = 0. Give `value` or `vertex`.

    The bounds hold only if F is submodular. It is spot-checked, which is no proof: see `check_submodular`.

    Args:
        value: F of a set, which comes as a boolean (variables, labels) array. Any set may come, with several
            labels for a variable or none.
        vertex: for an array of weights of that shape, the gain in F of each pair when pairs are added from
            the largest weight down. It spares one call of `value` for every pair.
        variables: the variables that F depends on, which are the rows of those arrays. All by default.
        separates: F is a sum of one function for each label. Soft-move, the faster solver, needs that.
    """

    value: Callable[[np.ndarray], float] | None = None
    vertex: Callable[[np.ndarray], ArrayLike] | None = None
    variables: ArrayLike | None = None
    separates: bool = False

    def parts(self, variables: int, labels: int) -> list[Part]:
        oracle = Oracle(self, variables, labels)
        if not oracle.shape[0]:
            return []
        spot_check(oracle)
        return [oracle]


def _ranks(values: np.ndarray) -> np.ndarray:
    """Distinct weights in (0, 1] in the order of `values`, so that no function can break ties its own way."""
    ranks = np.empty(values.size)
    ranks[np.argsort(values, axis=None, kind="stable")] = np.arange(1, values.size + 1) / values.size
    return ranks.reshape(values.shape)


class Oracle:
    """A share has the shape of the term's own arrays."""

    def __init__(self, term: Custom, variables: int, labels: int) -> None:
        if not callable(term.value) and not callable(term.vertex):
            raise InputError("a custom term needs a function for its value or for its vertex")
        given = np.arange(variables) if term.variables is None else term.variables
        self._term, self._members = term, as_members(given, variables, "the custom term")
        self.shape = len(self._members), labels
        self.has_step = self.separates = term.separates
        if empty := self.value(np.zeros(self.shape, bool)):
            raise InputError(
                f"a custom term must be 0 for the empty set, not {empty:g}; subtract that from it"
            )

    def value(self, chosen: np.ndarray) -> float:
        if self._term.value is None:
            return float(self.vertex(chosen.astype(float))[chosen].sum())
        value = as_numbers(self._term.value(chosen.copy()), "a custom term's value")
        if value.shape or not np.isfinite(value):
            raise InputError(f"a custom term's value must be one finite number, not {value.ravel()[:3]}")
        return float(value)

    def vertex(self, weights: np.ndarray) -> np.ndarray:
        if self._term.vertex is None:
            return self._gains(weights.ravel(), np.arange(weights.size)).reshape(self.shape)
        vertex = as_numbers(self._term.vertex(_ranks(weights)), "a custom term's vertex")
        if vertex.shape != self.shape or not np.isfinite(vertex).all():
            raise InputError(f"a custom term's vertex must be finite and of the shape {self.shape}")
        return vertex.copy()

    def _gains(self, weights: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Edmonds' greedy algorithm on the pairs at flat `places`."""
        chosen, gains, before = np.zeros(self.shape, bool), np.empty(len(places)), 0.0
        for index in np.argsort(-weights, kind="stable"):
            chosen.flat[places[index]] = True
            after = self.value(chosen)
            gains[index], before = after - before, after
        return gains

    def _label_vertex(self, label: int, weights: np.ndarray) -> np.ndarray:
        if self._term.vertex is None:
            return self._gains(weights, np.arange(len(weights)) * self.shape[1] + label)
        return self.vertex(np.broadcast_to(weights[:, None], self.shape))[:, label]

    @cached_property
    def reach(self) -> float:
        """From an order and its reverse: with A before e and B after, F(e) ≤ F(A + e) + F(B + e) − F(V).

        Likewise F(V) − F(V − e) ≥ F(V) − F(A) − F(B), and those two bound entry e of any base.
        """
        rising = np.arange(np.prod(self.shape), dtype=float).reshape(self.shape)
        forward, backward = self.vertex(-rising).ravel(), self.vertex(rising).ravel()
        most = np.cumsum(forward) + np.cumsum(backward[::-1])[::-1] - forward.sum()
        return float(max(np.abs(most).max(), np.abs(forward + backward - most).max()))

    def energy(self, labels: np.ndarray) -> float:
        return self.value(labels[self._members, None] == np.arange(self.shape[1]))

    def greedy(self, marginals: np.ndarray, slack: float = 0, vertex: np.ndarray | None = None) -> float:
        own = self.vertex(marginals[self._members])
        if vertex is not None:
            self.add_share(own, vertex)
        return float(np.vdot(own, marginals[self._members]))

    def first_share(self, dtype: np.dtype) -> np.ndarray:
        return self.vertex(np.zeros(self.shape)).astype(dtype, order="C")

    def add_share(self, share: np.ndarray, total: np.ndarray) -> None:
        total[self._members] += share

    def step(self, share: np.ndarray, total: np.ndarray, epsilon: float, slack: float = 0) -> None:
        scores = -total[self._members].astype(np.float64)
        for label in range(self.shape[1]):
            scores[:, label] += share[:, label]
            others = np.delete(scores, label, axis=1) / epsilon
            target = scores[:, label] - epsilon * np.logaddexp.reduce(others, axis=1)
            share[:, label] = project(target, partial(self._label_vertex, label), share[:, label])
            scores[:, label] -= share[:, label]
        total[self._members] = -scores
