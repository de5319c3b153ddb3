"""MAP: soft-move on the LP relaxation, with an ε that falls and each solution starting the next."""

import math

import numpy as np

from lsm_seg.core.solvers.bounds import inner_product, softmin
from lsm_seg.core.solvers.cells import starting_point
from lsm_seg.core.solvers.certificate import certify
from lsm_seg.core.solvers.problem import Problem
from lsm_seg.core.solvers.progress import Goal
from lsm_seg.core.solvers.result import Result
from lsm_seg.core.solvers.rounding import Rounding
from lsm_seg.core.solvers.soft_move import step_slack, sweeps_to_wait

_FIRST_EPSILON = 0.3
_USUAL_SPREAD = 100
_COOLING = 3
_MOST_BLUR = 0.5  # of the gap
_LONGEST_WAIT = 2  # ε falls only at a check, so early ones must be close together


def anneal(problem: Problem, goal: Goal) -> Result:
    # With two labels the steps do not depend on ε and the relaxation is tight, so go on to the exact minimum.
    exact = problem.tight
    wanted = 4 * problem.allowance if exact else goal.wanted_gap(problem)
    # A nat, unless the terms are weaker than that, or they and the energies are far stronger.
    unit = max(min(problem.reach, 1.0), min(problem.reach, problem.spread) / _USUAL_SPREAD)
    epsilon = max(_FIRST_EPSILON * unit, problem.least_epsilon)
    state, _ = starting_point(problem, epsilon, goal.tol)
    marginals = np.empty_like(problem.unary)
    rounding = Rounding(problem)
    upper = gap = math.inf
    next_check = 1
    for sweep in range(1, goal.max_iter + 1):
        state.coast(upper)
        state.sweep(epsilon, 0 if exact else step_slack(goal.tol, sweep))
        check = sweep >= min(next_check, goal.max_iter)
        if check:
            state.add_up()
        upper, least = softmin(state.total, epsilon, marginals)
        if check:
            rounding.offer(marginals, state.total)
            relaxed = certify(problem, goal, marginals, -least, least)
            certificate = rounding.improve(relaxed)
            gap = certificate.gap
            next_check = sweep + min(sweeps_to_wait(gap, wanted, sweep), _LONGEST_WAIT + sweep // 16)
            # Sweeps close the smoothed problem's gap; only cooling closes this rest of the relaxed one.
            blur = inner_product(marginals, state.total) - least
            if blur > _MOST_BLUR * relaxed.gap and gap > wanted:
                epsilon = max(epsilon / _COOLING, problem.least_epsilon)
                if not exact:
                    upper = math.inf
        goal.report(problem, sweep, -least, gap, marginals)
        if check and gap <= wanted:
            break
    return certificate.result(problem, goal, "soft-move", sweep, rounding.labels)
