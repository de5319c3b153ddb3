"""Loopy sum-product belief propagation on the Potts grid.

An iteration sends messages forward in raster order and then backward, so one is exact on a chain.
A pixel sends again only after a message to it has changed.
"""

import numpy as np

from lsm_seg._base.compiled import kernel
from lsm_seg.models.baselines.grid import PottsGrid

# A message's entries lie between 1 and exp(weight), and a belief is the product of two for each axis.
_LARGEST_LOG = {np.float32: 80, np.float64: 700}


def belief_propagation(grid: PottsGrid, tol: float, max_iter: int) -> tuple[np.ndarray, int, bool]:
    """The beliefs (N, L), the iterations, and whether no message still changed by a fraction `tol`."""
    sides = 2 * len(grid.shape)
    dtype = np.float32 if sides * grid.weights.max() < _LARGEST_LOG[np.float32] else np.float64
    boosts = np.expm1(np.minimum(grid.weights.astype(dtype), _LARGEST_LOG[dtype] / sides))
    scores = np.exp(-grid.excess_energy(), dtype=dtype)
    pixels, labels = scores.shape
    inbox = np.ones((pixels, sides, labels), dtype)
    stale = np.ones((2, pixels), np.bool_)
    iterations = 0
    while iterations < max_iter and stale.any():
        for backward in (0, 1):
            _send(scores, boosts, grid.strides, inbox, stale, backward, tol)
        iterations += 1
    for side in range(sides):
        scores *= inbox[:, side]
    scores /= scores.sum(axis=1, keepdims=True)
    return scores.astype(np.float32, copy=False), iterations, not stale.any()


@kernel
def _send(
    scores: np.ndarray,
    boosts: np.ndarray,
    strides: np.ndarray,
    inbox: np.ndarray,
    stale: np.ndarray,
    backward: int,
    tol: float,
) -> None:
    """inbox[i, 2a] comes from i's predecessor along axis a, and inbox[i, 2a + 1] from its successor."""
    pixels, sides, labels = inbox.shape
    belief, cavity = np.empty_like(scores[0]), np.empty_like(scores[0])
    zero, one, share = scores.dtype.type(0), scores.dtype.type(1), scores.dtype.type(tol)
    for step in range(pixels):
        pixel = pixels - 1 - step if backward else step
        if not stale[backward, pixel]:
            continue
        stale[backward, pixel] = False
        for label in range(labels):
            belief[label] = scores[pixel, label]
        for side in range(0, sides, 2):
            for label in range(labels):
                belief[label] *= inbox[pixel, side, label] * inbox[pixel, side + 1, label]
        for axis in range(len(strides)):
            other = pixel - strides[axis] if backward else pixel + strides[axis]
            if other < 0 or boosts[axis, min(pixel, other)] == 0:
                continue
            total = zero
            for label in range(labels):
                cavity[label] = belief[label] / inbox[pixel, 2 * axis + 1 - backward, label]
                total += cavity[label]
            scale, changes = boosts[axis, min(pixel, other)] / total, 0
            for label in range(labels):
                cavity[label] = one + scale * cavity[label]
                old = inbox[other, 2 * axis + backward, label]
                changes += abs(cavity[label] - old) > share * old
            if changes:
                for label in range(labels):
                    inbox[other, 2 * axis + backward, label] = cavity[label]
                stale[0, other] = stale[1, other] = True
