"""Parallel Frank-Wolfe: the thesis's Algorithm 1, and at ε = 0 its subgradient form (Appendix A.1)."""

import math
from functools import partial

import numpy as np

from lsm_seg.core.solvers.bounds import blend, inner_product, softmin
from lsm_seg.core.solvers.certificate import Certificate, certify
from lsm_seg.core.solvers.problem import Problem
from lsm_seg.core.solvers.progress import Goal
from lsm_seg.core.solvers.result import Result
from lsm_seg.core.solvers.rounding import Rounding
from lsm_seg.core.solvers.rows import map_rows

# A vertex within a multiple of the last gap of the best one keeps the rate (Jaggi 2013). The slack is spent
# by a bound on the worst case, and far less of it is lost in fact.
_VERTEX_SLACK = 2.0
_AVERAGE_EVERY = 10
_SEARCH_STEPS = 8


def frank_wolfe(
    problem: Problem, goal: Goal, line_search: bool = False, vertex_slack: float = _VERTEX_SLACK
) -> Result:
    epsilon, wanted = problem.epsilon, goal.wanted_gap(problem)
    marginals, vertex, average = (np.zeros_like(problem.unary) for _ in range(3))
    # Any point of the polytope will do for s₀; this one already opposes the unary's own marginals.
    total = np.empty_like(problem.unary)
    softmin(problem.unary, epsilon or 1.0, marginals)
    problem.greedy(marginals, goal.tol, total)
    upper, least = softmin(total, epsilon, marginals)
    descent, next_check = 0.0, _AVERAGE_EVERY
    rounding = Rounding(problem)
    for k in range(1, goal.max_iter + 1):
        # Lines 4 and 5: the gradient is −marginals, so the best vertex is the greedy one.
        value = problem.greedy(marginals, vertex_slack * descent / problem.variables, vertex)
        here, there = np.sum(map_rows(partial(_measure, 4 / (k + 3)), marginals, total, vertex, average), 0)
        # The true gap lies between these two.
        descent, gap = max(float(there - here), 0.0), float(value - here)
        goal.report(problem, k, upper, gap, marginals)
        if epsilon == 0:
            rounding.offer(marginals)
        may_end = k == goal.max_iter or descent <= wanted
        if may_end or k >= next_check:
            candidates = [average, marginals] if may_end else [average]
            certificate = _best_certificate(problem, goal, candidates, upper, least, k)
            # Where rounding keeps `tol` out of reach, the drift is part of what cannot be closed.
            floor = wanted + _drift(problem, k) if wanted > goal.tol * problem.variables else 0
            if k == goal.max_iter or certificate.gap <= max(wanted, floor):
                break
            # The average's gap falls no faster than 1 / k².
            next_check = max(
                k + _AVERAGE_EVERY, int(k * min(math.sqrt(certificate.gap / wanted) if wanted else 2, 2))
            )
        # Line 6.
        step = (
            _search(total, vertex, epsilon, descent, k, marginals) if line_search and epsilon else 2 / (k + 2)
        )
        upper, least = np.sum(map_rows(partial(_move, step, epsilon), total, vertex, marginals), 0).tolist()
    name = "frank-wolfe-line-search" if line_search else "frank-wolfe"
    if epsilon == 0:
        rounding.offer(average, total)
        return rounding.improve(certificate).result(problem, goal, name, k, rounding.labels)
    return certificate.result(problem, goal, name, k)


def _measure(
    weight: float, marginals: np.ndarray, total: np.ndarray, vertex: np.ndarray, average: np.ndarray
) -> tuple[float, float]:
    """Like `_move`, it does all that it can with a span of rows while that is in the cache."""
    # The iterates zigzag about the optimum, so their average often has the smaller gap.
    blend(average, marginals, weight)
    return inner_product(marginals, total), inner_product(marginals, vertex)


def _move(
    step: float, epsilon: float, total: np.ndarray, vertex: np.ndarray, marginals: np.ndarray
) -> tuple[float, float]:
    blend(total, vertex, step)
    return softmin(total, epsilon, marginals)


def _drift(problem: Problem, steps: int) -> float:
    """Every blend rounds the total again, but later ones shrink the errors of earlier ones."""
    return problem.allowance * math.sqrt(steps) / (len(problem.parts) + 1)


def _best_certificate(
    problem: Problem, goal: Goal, candidates: list[np.ndarray], upper: float, least: float, steps: int
) -> Certificate:
    drift = _drift(problem, steps)
    certificates = (
        certify(problem, goal, candidate, upper + drift, least - drift) for candidate in candidates
    )
    return min(certificates, key=lambda certificate: certificate.gap)


def _search(
    total: np.ndarray, vertex: np.ndarray, epsilon: float, gap: float, k: int, spare: np.ndarray
) -> float:
    """The step at which the bound's slope along the segment is 0, by false position. Overwrites `spare`."""
    direction, point = vertex - total, np.empty_like(total)
    low, low_slope, high, high_slope = 0.0, -gap, 1.0, math.inf
    step = 2 / (k + 2)
    for _ in range(_SEARCH_STEPS):
        np.copyto(point, total)
        blend(point, vertex, step)
        softmin(point, epsilon, spare)
        slope = -inner_product(spare, direction)
        if abs(slope) <= 0.1 * gap or (step == 1 and slope < 0):
            break
        if slope < 0:
            low, low_slope = step, slope
        else:
            high, high_slope = step, slope
        if high_slope == math.inf:
            step = min(3 * step, 1.0)
        else:
            step = low + (high - low) * min(max(low_slope / (low_slope - high_slope), 0.1), 0.9)
    return step
