"""Projection onto the base polytope of a concave function of the count, by pooling adjacent violators.

With the targets sorted downward, the residual target − share is the non-increasing sequence nearest to
target − gain. The function is given by a `curve` over the number of members left out:
g(k) = weight × (curve[n − k] − curve[n]).
"""

import numpy as np

from lsm_seg._base.compiled import inner_kernel
from lsm_seg.core.terms.ordering import Scratch, count_in_bins, sort_downward


@inner_kernel
def total_mass(members: np.ndarray, masses: np.ndarray) -> int:
    total = 0 if masses.size else members.size
    for place in range(masses.size):
        total += masses[place]
    return total


@inner_kernel
def project_exactly(
    target: np.ndarray,
    masses: np.ndarray,
    curve: np.ndarray,
    weight: float,
    share: np.ndarray,
    scratch: Scratch,
) -> None:
    """Unless `masses` is empty, each member stands for that many variables with the same target."""
    whole, real = scratch
    order, pool_masses, pool_ends, values, pool_sums = whole[0], whole[1], whole[2], real[0], real[1]
    sort_downward(target, scratch)
    left = total_mass(target, masses)
    pools, one = np.uint64(0), np.uint64(1)
    for rank in range(target.size):
        mass = masses[order[rank]] if masses.size else 1
        pooled = mass * values[rank] - weight * (curve[np.uint64(left - mass)] - curve[np.uint64(left)])
        left -= mass
        while pools and pool_sums[pools - one] * mass <= pooled * pool_masses[pools - one]:
            pools -= one
            pooled += pool_sums[pools]
            mass += pool_masses[pools]
        pool_sums[pools], pool_masses[pools], pool_ends[pools] = pooled, mass, rank + 1
        pools += one
    first = 0
    for pool in range(np.int64(pools)):
        level = pool_sums[pool] / pool_masses[pool]
        for rank in range(first, pool_ends[pool]):
            share[np.uint64(order[np.uint64(rank)])] = values[np.uint64(rank)] - level
        first = pool_ends[pool]


@inner_kernel
def project_by_bins(
    target: np.ndarray,
    curve: np.ndarray,
    weight: float,
    high: float,
    width: float,
    bins: int,
    share: np.ndarray,
    scratch: Scratch,
) -> None:
    """The projection without a sort: pool a histogram, whose `bins` of `width` run down from `high`.

    Each bin's mean share is exact for targets tied within their bins. Around that mean, a member keeps as
    much of its own deviation as the polytope is sure to allow: all of it inside a firm pool, where the
    result is then exact. The share is always feasible, and within about one `width` of the projection.
    """
    size = target.size
    whole, real = scratch
    bin_of, counts, pool_sizes, pool_ends = whole[0], whole[1], whole[2], whole[3]
    sums, pool_sums, kept = real[0], real[1], real[2]
    count_in_bins(target, high, width, bins, scratch)
    pools, left = 0, size
    for index in range(bins):
        count = counts[index]
        if count:
            pooled = sums[index] - weight * (curve[left - count] - curve[left])
            left -= count
            while pools and pool_sums[pools - 1] * count <= pooled * pool_sizes[pools - 1]:
                pools -= 1
                pooled += pool_sums[pools]
                count += pool_sizes[pools]
            pool_sums[pools], pool_sizes[pools], pool_ends[pools] = pooled, count, index + 1
            pools += 1

    first, left = 0, size
    for pool in range(pools):
        level = pool_sums[pool] / pool_sizes[pool]
        room = 0.0  # how far the shares so far stay below g
        for index in range(first, pool_ends[pool]):
            count = counts[index]
            if count:
                mean = sums[index] / count
                gain = weight * (curve[left - count] - curve[left])
                room_after = max(room + gain - count * (mean - level), 0.0)
                # t members can exceed their mean by width × t(count − t)/count at most. Against that stand
                # the room at both ends and the bulge of g, least at an end since g is concave.
                end_gain = weight * (curve[left - count] - curve[left - count + 1])
                first_gain = weight * (curve[left - 1] - curve[left])
                bulge = min(first_gain - gain / count, gain / count - end_gain)
                allowed = (room + room_after + 2 * np.sqrt(room * room_after)) / count + max(bulge, 0.0)
                kept[index] = min(allowed / (1.01 * width), 1.0)
                sums[index] = mean - level - kept[index] * mean
                room, left = room_after, left - count
        first = pool_ends[pool]
    for place in range(size):
        slot = np.uint64(bin_of[place])
        share[place] = sums[slot] + kept[slot] * target[place]
