"""A warm start for soft-move from the problem on cells.

A cell is a set of variables that share a region in every layer and prefer the same label. Firm layers make
the optimum nearly constant on cells, and what sweeps are slow at, passing evidence along chains of
overlapping regions, costs little on a few hundred cells.
"""

import numpy as np

from lsm_seg.compiled import kernel
from lsm_seg.compiled.numbering import number_keys
from lsm_seg.solvers.problem import Problem
from lsm_seg.solvers.shares import Shares
from lsm_seg.terms.protocol import RegionPart

_LEAST_FIRMNESS = 2.0  # below this the optimum follows the pixels, and the plain start is better
_LEAST_CELL_SIZE = 16
_MOST_SWEEPS = 40
_SETTLED = 0.03  # of the tolerance, for the change of the bound in one sweep


def first_shares(problem: Problem, epsilon: float, tol: float) -> tuple[Shares, bool]:
    """Where soft-move starts, and whether from cells. Those shares are feasible only after a sweep."""
    layers = [part for part in problem.parts if isinstance(part, RegionPart)]
    if len(layers) > 1 and sum(layer.firmness for layer in layers) >= _LEAST_FIRMNESS:
        partitions = [layer.partition(problem.variables) for layer in layers]
        cells = number_keys(np.stack([problem.unary.argmin(axis=1).astype(np.int32), *partitions], axis=1))
        masses = np.bincount(cells)
        if len(masses) * _LEAST_CELL_SIZE <= problem.variables:
            any_member = np.empty_like(masses)
            any_member[cells] = np.arange(problem.variables)
            coarse = Shares(
                (_sums(problem.unary, cells, len(masses)) / masses[:, None]).astype(problem.dtype),
                [
                    layer.on_cells(of[any_member], masses)
                    for layer, of in zip(layers, partitions, strict=True)
                ],
            )
            _solve(coarse, masses, epsilon, tol)
            return _lift(problem, layers, coarse, cells), True
    return Shares(problem.unary, problem.parts), False


def _solve(coarse: Shares, masses: np.ndarray, epsilon: float, tol: float) -> None:
    previous = np.inf
    for _ in range(_MOST_SWEEPS):
        coarse.coast(previous)
        coarse.sweep(epsilon)
        least = coarse.total.min(axis=1).astype(np.float64)
        sums = np.exp((least[:, None] - coarse.total) / epsilon).sum(axis=1)
        upper = float(np.average(epsilon * np.log(sums) - least, weights=masses))
        if abs(previous - upper) < _SETTLED * tol:
            return
        previous = upper


def _lift(problem: Problem, layers: list[RegionPart], coarse: Shares, cells: np.ndarray) -> Shares:
    """Each layer takes its cells' shares, and an equal part of evening out the energies within the cells."""
    part_of_unary = 1 / len(layers)
    lifted = {}
    for layer, part, share in zip(layers, coarse.parts, coarse.shares, strict=True):
        of_cells = coarse.unary * part_of_unary
        part.add_share(share, of_cells)
        lifted[id(layer)] = layer.share_from(of_cells, cells, problem.unary, -part_of_unary)
    shares = [
        lifted[id(part)] if id(part) in lifted else part.first_share(problem.dtype) for part in problem.parts
    ]
    return Shares(problem.unary, problem.parts, shares)


@kernel
def _sums(unary: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count, unary.shape[1]))
    for variable in range(cells.size):
        cell = cells[variable]
        for label in range(unary.shape[1]):
            sums[cell, label] += unary[variable, label]
    return sums
