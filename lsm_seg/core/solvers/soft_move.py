"""Soft-move making: the thesis's Algorithm 2, as exact block steps on one part and label at a time."""

import math

import numpy as np

from lsm_seg.core.solvers.bounds import softmin
from lsm_seg.core.solvers.cells import starting_point
from lsm_seg.core.solvers.certificate import Certificate
from lsm_seg.core.solvers.problem import Problem
from lsm_seg.core.solvers.progress import Goal

_PLAIN_SWEEPS = 2  # most problems end within these, and so never hold the momentum's copy of the shares
_LONGEST_WAIT = 10


def step_slack(tol: float, sweep: int) -> float:
    """The gap that inexact steps may leave. It shrinks, so it cannot keep a solve from ending."""
    return 0.3 * tol / (1 + sweep / 8)


def sweeps_to_wait(gap: float, wanted: float, sweep: int) -> int:
    """Measuring the gap costs most of a sweep, so wait until one that fell as 1 / sweep² would nearly do."""
    expected = sweep * max(gap / wanted, 1) ** 0.45 if wanted else math.inf
    return max(round(min(expected - sweep, sweep + 2, _LONGEST_WAIT)), 1)


def soft_move(problem: Problem, goal: Goal) -> tuple[Certificate, int]:
    """The certificate, and the number of sweeps."""
    epsilon, allowance, wanted = problem.epsilon, problem.allowance, goal.wanted_gap(problem)
    state, on_cells = starting_point(problem, epsilon, goal.tol, goal.shares)
    marginals = np.empty_like(problem.unary)
    upper = gap = math.inf
    next_check = 2 if on_cells else 1
    for sweep in range(1, goal.max_iter + 1):
        if sweep > _PLAIN_SWEEPS:
            state.coast(upper)
        state.sweep(epsilon, step_slack(goal.tol, sweep))
        upper, _ = softmin(state.total, epsilon, marginals)
        lower = None
        # The cells' marginals often suffice long before the sweeps' own ones tie as neatly.
        if on_cells and upper + allowance - on_cells.lower <= wanted:
            np.take(on_cells.marginals, on_cells.cells, axis=0, out=marginals, mode="clip")
            lower = on_cells.lower
        elif sweep >= min(next_check, goal.max_iter):
            lower = problem.lower(marginals, goal.gap_slack)
        if lower is not None:
            gap = upper + allowance - lower
            if gap <= wanted or sweep == goal.max_iter:
                # Any marginals give a lower bound, but the upper one needs a total free of rounding errors.
                state.add_up()
                upper, least = softmin(state.total, epsilon)
                certificate = Certificate(marginals, upper + allowance, lower, least - allowance)
                gap = certificate.gap
            next_check = sweep + sweeps_to_wait(gap, wanted, sweep)
        goal.report(problem, sweep, upper, gap, marginals)
        if gap <= wanted:
            break
    if goal.shares is not None:
        goal.shares.update(zip(map(problem.parts.index, state.parts), state.shares, strict=True))
    return certificate, sweep
