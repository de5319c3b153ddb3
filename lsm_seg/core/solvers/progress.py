"""A solver's settings, and what it shows of itself while it runs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.core.solvers.problem import Problem
from lsm_seg.core.solvers.result import Result


@dataclass(frozen=True, eq=False)
class Progress:
    """The state after an iteration.

    Attributes:
        iteration: from 1.
        upper_bound: the current bound.
        gap: the latest total gap; soft-move does not measure it after every sweep.
        marginals: (N, L), the solver's own array: read it during the call, and copy what you keep.
    """

    iteration: int
    upper_bound: float
    gap: float
    marginals: np.ndarray


@dataclass(frozen=True)
class Goal:
    """Solve at `epsilon` to a gap of `tol` for each variable, within `max_iter` iterations."""

    epsilon: float = 1.0
    tol: float = 1e-3
    max_iter: int = 1000
    callback: Callable[[Progress], None] | None = None

    def __post_init__(self) -> None:
        for name in ("epsilon", "tol"):
            if not 0 <= getattr(self, name) < math.inf:
                raise InputError(f"{name} must be a finite number of at least 0, not {getattr(self, name)}")
        if not isinstance(self.max_iter, Integral) or self.max_iter < 1:
            raise InputError(f"max_iter must be a whole number of at least 1, not {self.max_iter}")

    @property
    def gap_slack(self) -> float:
        """How far a measured gap may be overstated, for each variable, to spare a sort."""
        return self.tol / 25

    def report(self, iteration: int, upper: float, gap: float, marginals: np.ndarray) -> None:
        if self.callback:
            self.callback(Progress(iteration, upper, gap, marginals))


@dataclass(frozen=True, eq=False)
class Certificate:
    """`lower` belongs to `marginals`; `upper` and `least` (Σ min s) come from points of the base polytope."""

    marginals: np.ndarray
    upper: float
    lower: float
    least: float

    @property
    def gap(self) -> float:
        return max(self.upper - self.lower, 0.0)

    def meets(self, goal: Goal) -> bool:
        return self.gap <= goal.tol * len(self.marginals)

    def result(
        self,
        problem: Problem,
        goal: Goal,
        solver: str,
        iterations: int,
        labels: np.ndarray | None = None,
    ) -> Result:
        labels = self.marginals.argmax(axis=1) if labels is None else labels
        return Result(
            labels=labels,
            marginals=self.marginals.astype(np.float32, copy=False),
            upper_bound=self.upper,
            gap=self.gap,
            converged=self.meets(goal),
            iterations=iterations,
            energy=problem.energy(labels),
            energy_lower_bound=self.least,
            stop_reason="tolerance" if self.meets(goal) else "max_iter",
            solver=solver,
        )


def certify(problem: Problem, goal: Goal, marginals: np.ndarray, upper: float, least: float) -> Certificate:
    """Measure the gap between `marginals` and the bounds that `bounds.softmin` gave for a feasible point."""
    lower = problem.lower(marginals, goal.epsilon, goal.gap_slack)
    return Certificate(marginals, upper + problem.allowance, lower, least - problem.allowance)
