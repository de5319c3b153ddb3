"""The solvers by name."""

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.core.solvers.annealing import anneal
from lsm_seg.core.solvers.frank_wolfe import frank_wolfe
from lsm_seg.core.solvers.merging import solve_on_working_set
from lsm_seg.core.solvers.problem import Problem
from lsm_seg.core.solvers.progress import Goal
from lsm_seg.core.solvers.result import Result
from lsm_seg.core.terms.protocol import Part

SOLVERS = ("auto", "soft-move", "frank-wolfe", "frank-wolfe-line-search")


def run_solver(
    unary: np.ndarray, parts: list[Part], solver: str, goal: Goal, prefer_single: bool = False
) -> Result:
    """`auto` is soft-move, which is the faster on every preset, unless a part has no block step."""
    if solver not in SOLVERS:
        raise InputError(f"unknown solver {solver!r}; choose from {', '.join(SOLVERS)}")
    can_step = all(part.has_step for part in parts)
    if solver == "soft-move" and not can_step:
        raise InputError("soft-move needs terms that separate by label; use the solver frank-wolfe")
    problem = Problem(unary, parts, goal.epsilon, goal.tol, prefer_single)
    if solver in ("auto", "soft-move") and can_step:
        return solve_on_working_set(problem, goal) if problem.epsilon else anneal(problem, goal)
    return frank_wolfe(problem, goal, line_search=solver == "frank-wolfe-line-search")
