"""Passes for g(k) = min(k, n − k), which need no sort: its polytope is a box whose entries sum to 0.

Each is over one chunk, where region r spans starts[r]:starts[r + 1] and has the weight weights[label, r].
They search for a level, and need a slack above 0. What they give is feasible wherever the search ends.
"""

import numpy as np

from lsm_seg._base.compiled import inner_kernel
from lsm_seg._base.compiled.elementary import larger, smaller
from lsm_seg.core.terms.ordering import value_range
from lsm_seg.core.terms.passes import aim, settle

_MOST_TRIES = 40
_LEVEL_SLACK = 1 / 8  # of a step's slack


@inner_kernel
def project(
    targets: np.ndarray, starts: np.ndarray, weights: np.ndarray, slack: float, shares: np.ndarray
) -> None:
    """Write clip(target − level, ±weight) to each region's share, at the level where it sums to 0.

    Newton's method starts from the old share, within a bracket. What the level misses by is taken from the
    entries in proportion to their room.
    """
    number = targets.dtype.type
    for region in range(weights.size):
        first, last = starts[region], starts[region + 1]
        target, share = targets[first:last], shares[first:last]
        size, limit = target.size, number(weights[region])
        low, high = value_range(target)
        start = number(0)
        for place in range(size):
            start += target[place] - share[place]
        level, total = number(smaller(larger(start / size, low), high)), 0.0
        for tries in range(_MOST_TRIES + 1):
            total, inside = 0.0, np.int32(0)
            for place in range(size):
                excess = target[place] - level
                total += smaller(larger(excess, -limit), limit)
                inside = np.int32(inside + (abs(excess) < limit))
            if abs(total) <= _LEVEL_SLACK * slack * size or tries == _MOST_TRIES:
                break
            if total > 0:
                low = np.float64(level)
            else:
                high = np.float64(level)
            newton = level + total / larger(np.float64(inside), 1e-9)
            level = number(newton if low < newton < high else (low + high) / 2)
        shrink = total / (abs(total) + size * np.float64(limit)) if total else 0.0
        kept, shift = number(1 - abs(shrink)), number(shrink * limit)
        for place in range(size):
            share[place] = kept * smaller(larger(target[place] - level, -limit), limit) - shift


@inner_kernel
def step(
    scores: np.ndarray,
    share: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    epsilon: float,
    slack: float,
    others: np.ndarray,
    target: np.ndarray,
) -> None:
    """Algorithm 2's block step for each label."""
    earlier = others[0]
    for label in range(len(scores)):
        own_scores, own = scores[label], share[label]
        aim(own_scores, own, earlier, others[label + 1], epsilon, target)
        project(target, starts, weights[label], slack, own)
        settle(own_scores, own, earlier, epsilon)


@inner_kernel
def greedy(block: np.ndarray, starts: np.ndarray, weights: np.ndarray, slack: float) -> float:
    """Replace `block` by a point within `slack` an entry of the greedy vertex, and return the extension.

    That is weight × the least Σ |values − level|, reached at the median. Any level overstates it, and the
    tangents on both sides understate it.
    """
    number, extension = block.dtype.type, 0.0
    for label in range(len(block)):
        for region in range(starts.size - 1):
            values, weight = block[label, starts[region] : starts[region + 1]], weights[label, region]
            size = values.size
            low, high = value_range(values)
            at_low = 0.0
            for place in range(size):
                at_low += values[place] - number(low)
            at_high, falling, rising = size * (high - low) - at_low, size, size
            for _ in range(_MOST_TRIES):
                to_crossing = (at_high - at_low + falling * (high - low)) / (falling + rising or 1)
                if weight * (smaller(at_low, at_high) - at_high + rising * to_crossing) <= slack * size:
                    break
                level = number(smaller(larger(high - to_crossing, low), high))
                total, below, above = 0.0, np.int32(0), np.int32(0)
                for place in range(size):
                    total += abs(values[place] - level)
                    below = np.int32(below + (values[place] < level))
                    above = np.int32(above + (values[place] > level))
                if 2 * below <= size:
                    low, at_low, falling = np.float64(level), total, int(size - 2 * below)
                if 2 * above <= size:
                    high, at_high, rising = np.float64(level), total, int(size - 2 * above)
            extension += weight * larger(smaller(at_low, at_high), 0)
            limit, between = number(weight), number(weight * (rising - falling) / (falling + rising or 1))
            for place in range(size):
                value = values[place]
                values[place] = limit if value > number(high) else -limit if value < number(low) else between
    return extension
