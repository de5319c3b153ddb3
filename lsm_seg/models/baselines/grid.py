"""The Potts grid as flat arrays, with mean field and loopy sum-product belief propagation on it.

Mean field takes exact coordinate steps, so that the free energy never rises. Both go forward in raster order
and then backward, so one iteration of belief propagation is exact on a chain. A pixel is visited again only
after a neighbour, or a message to it, has changed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lsm_seg._base.compiled import inner_kernel, kernel
from lsm_seg._base.compiled.elementary import exp_of_negative, larger
from lsm_seg.core.solvers.rows import row_minima

# A message's entries lie between 1 and exp(weight), and a belief is the product of two for each axis.
_LARGEST_LOG = {np.float32: 80, np.float64: 700}


@dataclass(frozen=True, eq=False)
class PottsGrid:
    """Pixel i pays weights[a, i] to differ from pixel i + strides[a]. The weight is 0 where an axis ends."""

    energy: np.ndarray  # (N, L)
    weights: np.ndarray  # (axes, N)
    strides: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def of(cls, energy: np.ndarray, weights: Sequence[np.ndarray]) -> "PottsGrid":
        """From energies (*shape, L), and for each axis the weights, which are one shorter along it."""
        shape = energy.shape[:-1]
        padded = np.zeros((len(shape), *shape), np.float32)
        for axis, along in enumerate(weights):
            padded[axis][tuple(map(slice, along.shape))] = along
        strides = np.array([np.prod(shape[axis + 1 :], dtype=np.int64) for axis in range(len(shape))])
        return cls(energy.reshape(-1, energy.shape[-1]), padded.reshape(len(shape), -1), strides, shape)

    def value(self, labels: np.ndarray) -> float:
        """The energy of flat labels."""
        total = self.energy[np.arange(len(labels)), labels].sum(dtype=float)
        for weights, stride in zip(self.weights, self.strides, strict=True):
            total += weights[:-stride][labels[:-stride] != labels[stride:]].sum(dtype=float)
        return float(total)

    def divided_by(self, epsilon: float) -> "PottsGrid":
        return (
            self
            if epsilon == 1
            else replace(self, energy=self.energy / epsilon, weights=self.weights / epsilon)
        )

    def excess_energy(self) -> np.ndarray:
        """The energies less each pixel's least, as float32."""
        return (self.energy - row_minima(self.energy)[:, None]).astype(np.float32, copy=False)


def mean_field(grid: PottsGrid, tol: float, max_iter: int) -> tuple[np.ndarray, int, bool]:
    """The marginals (N, L), the iterations, and whether none still changed by `tol`."""
    excess = grid.excess_energy()
    marginals = np.exp(-excess)
    marginals /= np.einsum("pl->p", marginals)[:, None]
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
            top = larger(top, field[label])
        for label in range(labels):
            field[label] = exp_of_negative(field[label] - top)
            total += field[label]
        for label in range(labels):
            marginals[pixel, label] = field[label] / total
            changes += abs(marginals[pixel, label] - announced[pixel, label]) > np.float32(tol)
        if changes:
            for label in range(labels):
                announced[pixel, label] = marginals[pixel, label]
            for stride in strides:
                stale[max(pixel - stride, 0)] = stale[min(pixel + stride, pixels - 1)] = True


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
    _believe_all(scores, inbox)
    scores /= np.einsum("pl->p", scores)[:, None]
    return scores.astype(np.float32, copy=False), iterations, not stale.any()


@inner_kernel
def _believe(scores: np.ndarray, messages: np.ndarray, belief: np.ndarray) -> None:
    for label in range(belief.size):
        belief[label] = scores[label]
    for side in range(0, len(messages), 2):
        for label in range(belief.size):
            belief[label] *= messages[side, label] * messages[side + 1, label]


@inner_kernel
def _believe_all(scores: np.ndarray, inbox: np.ndarray) -> None:
    for pixel in range(len(scores)):
        _believe(scores[pixel], inbox[pixel], scores[pixel])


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
    pixels, _, labels = inbox.shape
    belief, cavity = np.empty_like(scores[0]), np.empty_like(scores[0])
    zero, one, share = scores.dtype.type(0), scores.dtype.type(1), scores.dtype.type(tol)
    for step in range(pixels):
        pixel = pixels - 1 - step if backward else step
        if not stale[backward, pixel]:
            continue
        stale[backward, pixel] = False
        _believe(scores[pixel], inbox[pixel], belief)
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
