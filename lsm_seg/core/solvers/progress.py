"""A solver's settings, and what it shows of itself while it runs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.forks import forks_wait
from lsm_seg.core.solvers.problem import Problem

Shares = dict[int, np.ndarray]  # by the position of their part
_LEFT_FOR_PREFERRED = 0.1  # of the tolerance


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
    """Solve at `epsilon` to a gap of `tol` for each variable, within `max_iter` iterations.

    `shares` is a warm start for a series of similar problems: soft-move starts from those dual variables
    that fit, and leaves its own there. Whatever it holds, the certificate is true.

    `preferred` may offer marginals in place of the last ones. They are taken if their gap is within `tol`.
    """

    epsilon: float = 1.0
    tol: float = 1e-3
    max_iter: int = 1000
    callback: Callable[[Progress], None] | None = None
    shares: Shares | None = None
    preferred: Callable[[np.ndarray], np.ndarray | None] | None = None

    def __post_init__(self) -> None:
        for name in ("epsilon", "tol"):
            if not 0 <= getattr(self, name) < math.inf:
                raise InputError(f"{name} must be a finite number of at least 0, not {getattr(self, name)}")
        if not isinstance(self.max_iter, Integral) or self.max_iter < 1:
            raise InputError(f"max_iter must be a whole number of at least 1, not {self.max_iter}")

    @property
    def gap_slack(self) -> float:
        """How far a measured gap may be overstated, for each variable, to spare a sort."""
        return self.tol / 10

    def wanted_gap(self, problem: Problem) -> float:
        """Where to stop: at `tol`, or as near as rounding allows. A `tol` of 0 asks for every iteration."""
        tol = self.tol * (1 - _LEFT_FOR_PREFERRED * bool(self.preferred))
        return tol and max(tol * problem.variables, 3 * problem.allowance)

    def report(
        self, problem: Problem, iteration: int, upper: float, gap: float, marginals: np.ndarray
    ) -> None:
        with forks_wait(False):  # Between iterations no lock is held, and a callback may wait for anything.
            if self.callback:
                bound = problem.restored(upper + problem.allowance)
                self.callback(Progress(iteration, bound, max(gap, 0.0), marginals))
