"""The passes that every block step shares, on a chunk laid out as (labels, members).

A step on label l projects  target = share_l − s_l − ε log Σ_{j≠l} exp(−s_j / ε)  onto the base polytope.
The sum over the other labels is the soft maximum of those `earlier` (already moved) and those `later`,
which avoids subtracting one label from a total that it dominates.
"""

import numpy as np

from lsm_seg._base.compiled import inner_kernel
from lsm_seg._base.compiled.elementary import soft_maximum

NOTHING = -1e30  # the score of no label at all


@inner_kernel
def fill(row: np.ndarray, value: float) -> None:
    for place in range(row.size):
        row[place] = value


@inner_kernel
def copy(source: np.ndarray, row: np.ndarray) -> None:
    for place in range(row.size):
        row[place] = source[place]


@inner_kernel
def absorb(maximum: np.ndarray, scores: np.ndarray, epsilon: float) -> None:
    for place in range(maximum.size):
        maximum[place] = soft_maximum(maximum[place], scores[place], epsilon)


@inner_kernel
def begin_labels(scores: np.ndarray, epsilon: float, earlier: np.ndarray, later: np.ndarray) -> None:
    fill(earlier, NOTHING)
    fill(later[len(scores) - 1], NOTHING)
    for label in range(len(scores) - 1, 0, -1):
        copy(later[label], later[label - 1])
        absorb(later[label - 1], scores[label], epsilon)


@inner_kernel
def aim(
    scores: np.ndarray,
    share: np.ndarray,
    earlier: np.ndarray,
    later: np.ndarray,
    epsilon: float,
    target: np.ndarray,
) -> None:
    """Take one label's share out of its `scores` (−s), and find the point to project."""
    for place in range(scores.size):
        scores[place] += share[place]
    for place in range(scores.size):
        target[place] = scores[place] - soft_maximum(earlier[place], later[place], epsilon)


@inner_kernel
def settle(scores: np.ndarray, share: np.ndarray, earlier: np.ndarray, epsilon: float) -> None:
    """Put the new share back into the label's `scores`, and count the label among the earlier ones."""
    for place in range(scores.size):
        scores[place] -= share[place]
    absorb(earlier, scores, epsilon)
