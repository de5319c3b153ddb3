"""The passes that every block step shares, on a chunk laid out as (labels, members).

A step on label l projects  target = share_l − s_l − ε log Σ_{j≠l} exp(−s_j / ε)  onto the base polytope.
The sum over the other labels is the soft maximum of those earlier (already moved) and those later,
which avoids subtracting one label from a total that it dominates. Row 0 of `others` holds that of the earlier
labels, and row l + 1 that of the labels after l.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from lsm_seg._base.compiled import inner_kernel
from lsm_seg._base.compiled.elementary import soft_maximum
from lsm_seg.core.terms.groups import Chunk
from lsm_seg.core.terms.layouts import gather, scatter_negated

NOTHING = -1e30  # the score of no label at all


@contextmanager
def scores_of(chunk: Chunk, total: np.ndarray) -> Iterator[np.ndarray]:
    """The chunk's scores, −s, as a block. What is done to them goes back into `total`."""
    scores = chunk.buffer(total.shape[1], total.dtype)
    gather(total, chunk.members, -1, scores)
    yield scores
    scatter_negated(scores, chunk.members, total)


def before_first_label(scores: np.ndarray, epsilon: float) -> tuple[np.ndarray, np.ndarray]:
    """`others`, and room for a target."""
    others = np.empty((len(scores) + 1, scores.shape[1]), scores.dtype)
    others[0] = others[-1] = NOTHING
    _sum_later(scores, epsilon, others)
    return others, np.empty_like(scores[0])


@inner_kernel
def _sum_later(scores: np.ndarray, epsilon: float, others: np.ndarray) -> None:
    for label in range(len(scores) - 1, 0, -1):
        _soft_maxima(others[label + 1], scores[label], epsilon, others[label])


@inner_kernel
def _soft_maxima(first: np.ndarray, second: np.ndarray, epsilon: float, maxima: np.ndarray) -> None:
    """Written inside a loop over one array's rows, this would not be vectorised."""
    for place in range(maxima.size):
        maxima[place] = soft_maximum(first[place], second[place], epsilon)


@inner_kernel
def aim(
    scores: np.ndarray,
    share: np.ndarray,
    earlier: np.ndarray,
    later: np.ndarray,
    epsilon: float,
    target: np.ndarray,
) -> None:
    """Take one label's share out of its `scores`, and find the point to project."""
    for place in range(scores.size):
        scores[place] += share[place]
    for place in range(scores.size):
        target[place] = scores[place] - soft_maximum(earlier[place], later[place], epsilon)


@inner_kernel
def settle(scores: np.ndarray, share: np.ndarray, earlier: np.ndarray, epsilon: float) -> None:
    """Put the new share back into the label's `scores`, and count the label among the earlier ones."""
    for place in range(scores.size):
        scores[place] -= share[place]
        earlier[place] = soft_maximum(earlier[place], scores[place], epsilon)
