"""Soft-move making: the thesis's Algorithm 2, as exact block steps on one part and label at a time."""

import math

import numpy as np

from lsm_seg.core.solvers.bounds import softmin, upper_bounds
from lsm_seg.core.solvers.cells import first_shares
from lsm_seg.core.solvers.problem import Problem
from lsm_seg.core.solvers.progress import Certificate, Goal
from lsm_seg.core.solvers.result import Result
from lsm_seg.core.solvers.shares import Shares

_PLAIN_SWEEPS = 2  # most problems end within these, and so never hold the momentum's copy of the shares
_LONGEST_WAIT = 10


def step_slack(tol: float, sweep: int) -> float:
    """The gap that inexact steps may leave. It shrinks, so it cannot keep a solve from ending."""
    return 0.3 * tol / (1 + sweep / 8)


def sweeps_to_wait(gap: float, wanted: float, sweep: int) -> int:
    """Measuring the gap costs most of a sweep, so wait until one that fell as 1 / sweep² would nearly do."""
    expected = sweep * (gap / wanted) ** 0.45 if wanted else math.inf
    return max(round(min(expected - sweep, sweep + 2, _LONGEST_WAIT)), 1)


def soft_move(problem: Problem, goal: Goal) -> Result:
    state, on_cells = first_shares(problem, goal.epsilon, goal.tol)
    marginals = np.empty_like(problem.unary)
    upper = gap = math.inf
    next_check = 2 if on_cells else 1
    wanted = goal.tol * problem.variables
    for sweep in range(1, goal.max_iter + 1):
        if sweep > _PLAIN_SWEEPS:
            state.coast(upper)
        state.sweep(goal.epsilon, step_slack(goal.tol, sweep))
        upper, _ = softmin(state.total, goal.epsilon, marginals)
        # The cells' marginals often suffice long before the sweeps' own ones tie as neatly.
        if on_cells and upper + problem.allowance - on_cells.lower <= wanted:
            np.take(on_cells.marginals, on_cells.cells, axis=0, out=marginals, mode="clip")
            lower = on_cells.lower
            gap = upper + problem.allowance - lower
        elif sweep >= min(next_check, goal.max_iter):
            lower = problem.lower(marginals, goal.epsilon, goal.gap_slack)
            gap = upper + problem.allowance - lower
            next_check = sweep + sweeps_to_wait(gap, wanted, sweep)
        if gap <= wanted or sweep == goal.max_iter:
            certificate = _certify_afresh(problem, goal, state, marginals, lower)
            gap = certificate.gap
        goal.report(sweep, upper, gap, marginals)
        if gap <= wanted:
            break
    del state
    return certificate.result(problem, goal, "soft-move", sweep)


def _certify_afresh(
    problem: Problem, goal: Goal, state: Shares, marginals: np.ndarray, lower: float
) -> Certificate:
    """Any marginals give a lower bound, but the upper one needs a total free of rounding errors."""
    state.add_up()
    upper, least = upper_bounds(state.total, goal.epsilon)
    return Certificate(marginals, upper + problem.allowance, lower, least - problem.allowance)
