"""A warm start for soft-move from the problem on cells.

A cell is a set of variables that share a region in every layer and prefer the same label. Firm layers make
the optimum nearly constant on cells, and what sweeps are slow at, passing evidence along chains of
overlapping regions, costs little on a few hundred cells.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lsm_seg._base.compiled import inner_kernel
from lsm_seg._base.compiled.numbering import number_keys
from lsm_seg.core.solvers.bounds import softmin
from lsm_seg.core.solvers.dual_state import DualState
from lsm_seg.core.solvers.problem import Problem
from lsm_seg.core.solvers.progress import Shares
from lsm_seg.core.terms.protocol import Part, RegionPart

_LEAST_FIRMNESS = 2.0  # below this the optimum follows the pixels, and the plain start is better
_LEAST_CELL_SIZE = 16
_MOST_SWEEPS = 80
_CHECK_EVERY = 5
_CELL_GAP = 0.4  # of the tolerance; the rest is left for what the pixels add to the upper bound


@dataclass(frozen=True, eq=False)
class CellSolution:
    """`marginals[cells]` serve the full problem, and `lower` is their bound, or −inf if unknown."""

    cells: np.ndarray
    marginals: np.ndarray
    lower: float


def starting_point(
    problem: Problem, epsilon: float, tol: float, earlier: Shares | None = None
) -> tuple[DualState, CellSolution | None]:
    """Where soft-move starts, given the shares that a similar problem left. It is feasible after a sweep."""
    layers = [part for part in problem.parts if isinstance(part, RegionPart)]
    others = [part for part in problem.parts if part not in layers]

    def shares_of(parts: Sequence[Part]) -> list[np.ndarray]:
        fresh = {problem.parts.index(part): part.first_share(problem.dtype) for part in parts}
        left = ((share, (earlier or {}).get(at, share)) for at, share in fresh.items())
        return [old if (old.shape, old.dtype) == (new.shape, new.dtype) else new for new, old in left]

    if min(len(layers), problem.labels) > 1 and sum(layer.firmness for layer in layers) >= _LEAST_FIRMNESS:
        partitions = [layer.partition(problem.variables) for layer in layers]
        cells = number_keys(np.stack([problem.unary.argmin(axis=1).astype(np.int32), *partitions], axis=1))
        masses = np.bincount(cells)
        if len(masses) * _LEAST_CELL_SIZE <= problem.variables:
            known = shares_of(others)
            unary = DualState(problem.unary, others, known).total if earlier and others else problem.unary
            any_member, sums = np.empty_like(masses), np.zeros((len(masses), problem.labels))
            _add_rows(unary, cells, sums)
            any_member[cells] = np.arange(problem.variables)
            coarse = DualState(
                (sums / masses[:, None]).astype(problem.dtype),
                [
                    layer.on_cells(of[any_member], masses)
                    for layer, of in zip(layers, partitions, strict=True)
                ],
            )
            marginals, lower = _solve(coarse, masses, epsilon, tol)
            whole = not others and problem.allowed is None
            solution = CellSolution(cells, marginals, lower - problem.allowance if whole else -math.inf)
            # The last step of a sweep leaves its ties exact, and an inexact tie costs a firm layer most.
            shares = [*known, *_lift(unary, layers, coarse, cells)]
            return DualState(problem.unary, others + layers, shares), solution
    return DualState(problem.unary, problem.parts, shares_of(problem.parts)), None


def _solve(coarse: DualState, masses: np.ndarray, epsilon: float, tol: float) -> tuple[np.ndarray, float]:
    """The cells' marginals w, and ε H(w) − f(w) over all the variables."""
    marginals, upper = np.empty_like(coarse.unary), math.inf
    for sweep in range(1, _MOST_SWEEPS + 1):
        coarse.coast(upper)
        coarse.sweep(epsilon)
        softmin(coarse.total, epsilon, marginals)
        upper = -(masses @ (coarse.total.min(axis=1) + epsilon * np.log(marginals.max(axis=1), dtype=float)))
        if sweep % _CHECK_EVERY == 0:
            costs = marginals * (epsilon * np.log(marginals + 1e-30, dtype=float) + coarse.unary)
            lower = -(masses @ costs.sum(axis=1)) - sum(part.greedy(marginals) for part in coarse.parts)
            if upper - lower <= _CELL_GAP * tol * masses.sum():
                break
    return marginals, float(lower)


def _lift(
    unary: np.ndarray, layers: list[RegionPart], coarse: DualState, cells: np.ndarray
) -> list[np.ndarray]:
    """Each layer takes its cells' shares, and an equal part of evening out the energies within the cells."""
    part_of_unary, lifted = 1 / len(layers), []
    for layer, part, share in zip(layers, coarse.parts, coarse.shares, strict=True):
        of_cells = coarse.unary * part_of_unary
        part.add_share(share, of_cells)
        lifted.append(layer.share_from(of_cells, cells, unary, -part_of_unary))
    return lifted


@inner_kernel
def _add_rows(unary: np.ndarray, cells: np.ndarray, sums: np.ndarray) -> None:
    for variable in range(cells.size):
        cell = cells[variable]
        for label in range(unary.shape[1]):
            sums[cell, label] += unary[variable, label]
