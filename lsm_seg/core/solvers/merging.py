"""A working set of labels: those that are unlikely everywhere are solved as one.

Where the parts treat all labels alike, the merged label's dual variables are feasible for each of its
members, so the upper bound is the full problem's. Its marginal is divided in fixed proportions. The Lovász
extension is homogeneous, so the lower bound loses only the KL divergence from the members' own proportions.
"""

from dataclasses import replace

import numpy as np

from lsm_seg.core.solvers.certificate import Certificate
from lsm_seg.core.solvers.problem import Problem
from lsm_seg.core.solvers.progress import Goal, Progress
from lsm_seg.core.solvers.result import Result
from lsm_seg.core.solvers.rows import column_extremes, map_rows
from lsm_seg.core.solvers.soft_move import soft_move
from lsm_seg.core.terms.protocol import MergeablePart

_UNLIKELY = 4.0  # the least energy of a merged label above each variable's best, in units of ε
_LARGEST_ENERGY = 60.0  # likewise; beyond it, exp underflows
_MOST_LOSS = 0.15  # of the tolerance
_SAMPLE = 4000
_FEWEST_SPARED = 2


def solve_on_working_set(problem: Problem, goal: Goal) -> Result:
    """Soft-move on the merged labels or, if that cannot be certified, on all."""
    found = _solve_merged(problem, goal)
    certificate, sweeps = found or soft_move(problem, goal)
    return certificate.result(problem, goal, "soft-move", sweeps)


def _choose(problem: Problem, tol: float) -> tuple[np.ndarray, float] | None:
    """Merge as many of the least likely labels as a sample of the variables allows.

    Returns the (K, L) proportions in which the K labels divide, the merged one last, and the expected loss.
    """
    if not (tol and problem.parts) or problem.allowed is not None or problem.variables < _SAMPLE:
        return None
    least = column_extremes(problem.unary, np.min) / problem.epsilon
    sample = problem.unary[:: problem.variables // _SAMPLE | 1].T / problem.epsilon
    odds = np.exp(-np.minimum(sample, _LARGEST_ENERGY, order="C"))
    probabilities = odds / odds.sum(axis=0)
    order = np.argsort(probabilities.mean(axis=1), kind="stable")
    rare = order[least[order] > _UNLIKELY]
    while len(rare) > _FEWEST_SPARED:
        own = probabilities[rare]
        mass, proportions = own.sum(axis=0), own.sum(axis=1) / own.sum()
        loss = problem.epsilon * np.mean(mass * (proportions @ np.log(proportions[:, None] * mass / own)))
        if loss <= _MOST_LOSS * tol:
            split = np.delete(np.eye(problem.labels, dtype=problem.dtype), rare[1:], axis=0)
            split = split[np.argsort(split[:, rare[0]], kind="stable")]
            split[-1, rare] = proportions / proportions.sum(dtype=np.float64)
            return split, max(float(loss), 0)
        rare = rare[:-1]
    return None


def _solve_merged(problem: Problem, goal: Goal) -> tuple[Certificate, int] | None:
    if not (chosen := _choose(problem, goal.tol)):
        return None
    split, expected_loss = chosen
    parts = [
        fewer
        for part in problem.parts
        if isinstance(part, MergeablePart) and (fewer := part.on_labels(len(split)))
    ]
    tol = goal.tol - 1.5 * expected_loss - 2 * problem.allowance / problem.variables
    if len(parts) < len(problem.parts) or tol < goal.tol / 2:
        return None
    epsilon, proportions = problem.epsilon, split[-1]
    members = (proportions > 0).astype(problem.dtype)
    entropy = -float(proportions[proportions > 0] @ np.log(proportions[proportions > 0]))
    unary = np.empty((problem.variables, len(split)), problem.dtype)

    def merge_rows(rows: np.ndarray, merged: np.ndarray) -> np.ndarray:
        np.matmul(rows, split.T, out=merged)
        odds = np.maximum(rows * (-1 / epsilon), -_LARGEST_ENERGY)
        soft_least = -epsilon * np.log(np.exp(odds, out=odds) @ members)
        loss = merged[:, -1] - epsilon * entropy - soft_least
        merged[:, -1] = soft_least
        return loss

    def report(progress: Progress) -> None:
        assert goal.callback
        bound = problem.restored(progress.upper_bound + problem.allowance)
        goal.callback(replace(progress, upper_bound=bound, marginals=progress.marginals @ split))

    losses = np.concatenate(map_rows(merge_rows, problem.unary, unary))
    small = Problem(unary, parts, epsilon, tol, prefer_single=True)
    found, sweeps = soft_move(small, replace(goal, tol=tol, callback=goal.callback and report))
    loss = float((found.marginals[:, -1] * losses).sum(dtype=np.float64))
    upper, lower = small.restored(found.upper), found.lower - small.offset - loss
    if upper - lower + 2 * problem.allowance > goal.wanted_gap(problem) and sweeps < goal.max_iter:
        return None
    room, least = problem.allowance, found.least + small.offset
    return Certificate(found.marginals @ split, upper + room, lower - room, least - room), sweeps
