"""Mean field on the Potts grid, by exact coordinate steps, so that the free energy never rises.

An iteration visits the pixels forward and then backward, and only those beside one that has changed.
"""

import numpy as np

from lsm_seg._base.compiled import kernel
from lsm_seg.models.baselines.grid import PottsGrid

# exp(-80) is still a normal float32; smaller numbers are slow to multiply.
_LEAST_LOG = -80


def mean_field(grid: PottsGrid, tol: float, max_iter: int) -> tuple[np.ndarray, int, bool]:
    """The marginals (N, L), the iterations, and whether none still changed by `tol`."""
    excess = grid.excess_energy()
    marginals = np.exp(-excess)
    marginals /= marginals.sum(axis=1, keepdims=True)
    announced = marginals.copy()
    stale = np.ones(len(excess), np.bool_)
    iterations = 0
    while iterations < max_iter and stale.any():
        for backward in (0, 1):
            _update(excess, grid.weights, grid.strides, marginals, announced, stale, backward, tol)
        iterations += 1
    return marginals, iterations, not stale.any()


@kernel
def _update(
    excess: np.ndarray,
    weights: np.ndarray,
    strides: np.ndarray,
    marginals: np.ndarray,
    announced: np.ndarray,
    stale: np.ndarray,
    backward: int,
    tol: float,
) -> None:
    """`announced` holds each pixel's marginals as they were when it last woke its neighbours."""
    pixels, labels = marginals.shape
    field = np.empty(labels, np.float32)
    for step in range(pixels):
        pixel = pixels - 1 - step if backward else step
        if not stale[pixel]:
            continue
        stale[pixel] = False
        for label in range(labels):
            field[label] = -excess[pixel, label]
        for axis in range(len(strides)):
            before, after = max(pixel - strides[axis], 0), min(pixel + strides[axis], pixels - 1)
            weight = weights[axis, before] if pixel >= strides[axis] else np.float32(0)
            for label in range(labels):
                field[label] += (
                    weight * marginals[before, label] + weights[axis, pixel] * marginals[after, label]
                )
        top, total, changes = field[0], np.float32(0), 0
        for label in range(labels):
            top = max(top, field[label])
        for label in range(labels):
            field[label] = np.exp(field[label] - top) if field[label] - top > _LEAST_LOG else 0
            total += field[label]
        for label in range(labels):
            marginals[pixel, label] = field[label] / total
            changes += abs(marginals[pixel, label] - announced[pixel, label]) > np.float32(tol)
        if changes:
            for label in range(labels):
                announced[pixel, label] = marginals[pixel, label]
            for stride in strides:
                stale[max(pixel - stride, 0)] = stale[min(pixel + stride, pixels - 1)] = True
