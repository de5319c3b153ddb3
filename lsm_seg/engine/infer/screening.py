"""A problem whose terms cover only the doubtful pixels. Each of the others is a problem of its own, with an
answer in closed form, so the sums are a certificate for the whole."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.threads import map_threads, spans
from lsm_seg.core.solve import solve_quietly
from lsm_seg.core.solvers.progress import Goal
from lsm_seg.core.solvers.result import Result
from lsm_seg.core.terms.protocol import Term
from lsm_seg.refiner import Potentials
from lsm_seg.refiner.probabilities import likeliest

_BLOCK_VALUES = 1 << 17
_LENT, _MOST_LOOSENING = 0.9, 8


def loosened(goal: Goal, pixels: int, doubtful: int) -> Goal:
    """The settled pixels leave no gap, so the others may have some of theirs."""
    return replace(goal, tol=goal.tol * min(1 + _LENT * (pixels / doubtful - 1), _MOST_LOOSENING))


def solve_screened(evidence: Potentials, terms: Sequence[Term], goal: Goal, solver: str) -> Result:
    """`terms` are over the doubtful pixels, numbered from 0. The result has a row for every pixel."""
    assert evidence.doubtful is not None
    planes = np.moveaxis(evidence.energy, -1, 0).reshape(evidence.energy.shape[-1], -1)
    count, pixels = planes.shape
    # The solver needs a variable, and checks its own settings.
    doubtful = evidence.doubtful if len(evidence.doubtful) else np.zeros(1, np.intp)
    inner_goal = loosened(goal, pixels, len(doubtful))
    inner = solve_quietly(planes.T[doubtful], terms, inner_goal, solver, prefer_single=True)
    assert inner.upper_bound is not None and inner.gap is not None and inner.marginals is not None
    assert inner.energy is not None and inner.energy_lower_bound is not None

    labels, marginals = np.empty(pixels, inner.labels.dtype), np.empty((pixels, count), np.float32)
    settled = np.ones(pixels, bool)
    settled[doubtful] = False
    precision = np.finfo(np.float32 if goal.tol >= 1e-4 * goal.epsilon else np.float64)

    def settle(span: slice) -> tuple[float, float]:
        energy = planes[:, span].astype(precision.dtype, copy=False)
        least = energy.min(axis=0)
        if not np.isfinite(least).all():
            raise InputError("the scores forbid every class at some pixel")
        labels[span] = likeliest(-energy)
        if goal.epsilon:
            weights = np.exp((least - energy) / max(goal.epsilon, 1e-30))
        else:
            weights = (labels[span] == np.arange(count)[:, None]).astype(np.float32)
        sums = weights.sum(axis=0)
        weights /= sums
        for label, plane in enumerate(weights):
            marginals[span, label] = plane
        least_sum, log_sum = ((each * settled[span]).sum(dtype=np.float64) for each in (least, np.log(sums)))
        return float(least_sum), float(log_sum)

    least, logs = np.sum(
        map_threads(settle, spans(pixels, max(_BLOCK_VALUES // count, 1024))), axis=0
    ).tolist()
    rounding = goal.epsilon * (count + 8) * float(precision.eps) * (pixels - len(doubtful)) + 1e-14 * abs(
        least
    )
    labels[doubtful], marginals[doubtful] = inner.labels, inner.marginals
    return replace(
        inner,
        labels=labels,
        marginals=marginals,
        upper_bound=inner.upper_bound + goal.epsilon * logs - least + rounding,
        gap=inner.gap + 2 * rounding,
        energy=inner.energy + least,
        energy_lower_bound=inner.energy_lower_bound + least,
    )
