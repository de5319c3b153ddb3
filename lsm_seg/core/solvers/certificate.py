"""The two bounds, the check that they do not cross, and the result that they make."""

from dataclasses import dataclass, replace

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.core.solvers.problem import Problem
from lsm_seg.core.solvers.progress import Goal
from lsm_seg.core.solvers.result import Result, StopReason

_CUSTOM_ROUNDING = 2.0**-22  # A user's function may work in single precision.


@dataclass(frozen=True, eq=False)
class Certificate:
    """`lower` belongs to `marginals`; `upper` and `least` (Σ min s) come from points of the base polytope."""

    marginals: np.ndarray
    upper: float
    lower: float
    least: float

    @property
    def gap(self) -> float:
        return self.upper - self.lower

    def result(
        self,
        problem: Problem,
        goal: Goal,
        solver: str,
        iterations: int,
        labels: np.ndarray | None = None,
    ) -> Result:
        if labels is None and goal.preferred and (offered := goal.preferred(self.marginals)) is not None:
            other = replace(self, marginals=offered, lower=problem.lower(offered, goal.gap_slack))
            if other.gap <= goal.tol * problem.variables:
                return other.result(problem, goal, solver, iterations, offered.argmax(axis=1))
        labels = self.marginals.argmax(axis=1) if labels is None else labels
        energy, least = problem.given_energy(labels), -problem.restored(-self.least)
        crossing = max(-self.gap, least - energy)
        if not crossing <= problem.allowance + _CUSTOM_ROUNDING * problem.variables * problem.reach:
            raise InputError(
                f"the bounds cross by {crossing:.3g}, so neither can be trusted. Most likely a Custom term "
                "is not submodular, or wrongly says that it separates by label: try check_submodular"
            )
        gap = abs(self.gap)
        short: StopReason = "max_iter" if iterations == goal.max_iter else "precision"
        converged = gap <= goal.tol * problem.variables
        return Result(
            labels=labels,
            marginals=self.marginals.astype(np.float32, copy=False),
            upper_bound=problem.restored(max(self.upper, self.lower)),
            gap=gap,
            converged=converged,
            iterations=iterations,
            energy=energy,
            energy_lower_bound=min(least, energy),
            stop_reason="tolerance" if converged else short,
            solver=solver,
        )


def certify(problem: Problem, goal: Goal, marginals: np.ndarray, upper: float, least: float) -> Certificate:
    """Measure the gap between `marginals` and the bounds that `bounds.softmin` gave for a feasible point."""
    lower = problem.lower(marginals, goal.gap_slack)
    return Certificate(marginals, upper + problem.allowance, lower, least - problem.allowance)
