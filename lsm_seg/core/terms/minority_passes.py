"""Passes for g(k) = min(k, n − k), which need no sort: its polytope is a box whose entries sum to 0."""

from typing import Any

import numpy as np

from lsm_seg._base.compiled import inner_kernel
from lsm_seg._base.compiled.elementary import larger, smaller
from lsm_seg.core.terms.ordering import value_range

_MOST_TRIES = 24


@inner_kernel
def _clipped_sum(target: np.ndarray, level: float, limit: float) -> tuple[float, Any]:
    """Σ clip(target − level, ±limit), and how many entries are not clipped."""
    total, inside = 0.0, np.int32(0)
    for place in range(target.size):
        excess = target[place] - level
        total += smaller(larger(excess, -limit), limit)
        inside = np.int32(inside + (abs(excess) < limit))
    return total, inside


@inner_kernel
def project_by_clipping(target: np.ndarray, weight: float, slack: float, share: np.ndarray) -> bool:
    """Write clip(target − level, ±weight) to `share`, at the level where it sums to 0. False if not found.

    Newton's method starts from the old share, within a bracket. The level may miss by `slack` an entry;
    that rest is taken from the entries in proportion to their room, so the share is always feasible.
    """
    number, size = target.dtype.type, target.size
    limit = number(weight)
    low, high = value_range(target)
    start = number(0)
    for place in range(size):
        start += target[place] - share[place]
    level = number(min(max(start / size, low), high))
    for _ in range(_MOST_TRIES):
        total, inside = _clipped_sum(target, level, limit)
        if abs(total) <= slack * size:
            shrink = abs(total) / (abs(total) + size * np.float64(limit)) if total else 0.0
            kept, shift = number(1 - shrink), number(np.sign(total) * shrink * limit)
            for place in range(size):
                share[place] = kept * smaller(larger(target[place] - level, -limit), limit) - shift
            return True
        if total > 0:
            low = np.float64(level)
        else:
            high = np.float64(level)
        newton = level + total / max(inside, 1e-9)
        level = number(newton if low < newton < high else (low + high) / 2)
    return False


@inner_kernel
def _distances(values: np.ndarray, level: float) -> tuple[float, Any, Any]:
    """Σ |values − level|, and how many values lie below and above the level."""
    total, below, above = 0.0, np.int32(0), np.int32(0)
    for place in range(values.size):
        total += abs(values[place] - level)
        below, above = np.int32(below + (values[place] < level)), np.int32(above + (values[place] > level))
    return total, below, above


@inner_kernel
def greedy_by_median(values: np.ndarray, weight: float, slack: float) -> float:
    """Replace `values` by a point within `slack` an entry of the greedy vertex, and return the extension.

    That is weight × the least Σ |values − level|, reached at the median. Any level overstates it, and the
    tangents on both sides understate it. Returns −1, and changes nothing, if the two do not meet.
    """
    number, size = values.dtype.type, values.size
    low, high = value_range(values)
    at_low = _distances(values, number(low))[0]
    at_high, falling, rising = size * (high - low) - at_low, size, size
    for _ in range(_MOST_TRIES):
        slopes = max(falling + rising, 1)
        to_crossing = (at_high - at_low + falling * (high - low)) / slopes
        if weight * (min(at_low, at_high) - at_high + rising * to_crossing) <= slack * size:
            _fill_by_side(values, number(low), number(high), number(weight), (rising - falling) / slopes)
            return weight * max(min(at_low, at_high), 0.0)
        level = number(min(max(high - to_crossing, low), high))
        total, below, above = _distances(values, level)
        if 2 * below <= size:
            low, at_low, falling = np.float64(level), total, size - 2 * below
        if 2 * above <= size:
            high, at_high, rising = np.float64(level), total, size - 2 * above
    return -1.0


@inner_kernel
def _fill_by_side(values: np.ndarray, low: float, high: float, limit: float, balance: float) -> None:
    between = values.dtype.type(limit * balance)
    for place in range(values.size):
        value = values[place]
        values[place] = limit if value > high else -limit if value < low else between
