"""Kernels of the cut term, each over one chunk of paths laid end to end.

`weights[k]` joins member k to member k + 1, and is 0 where a path ends. The rows of a share are the
labels and then the inner nodes of the tree; `lengths` has the edge above each, and `below[node]` marks
an inner node's labels.
"""

import numpy as np

from lsm_seg._base.compiled import inner_kernel, kernel
from lsm_seg._base.compiled.elementary import larger, smaller, soft_maximum
from lsm_seg.core.terms.groups import Chunk
from lsm_seg.core.terms.passes import NOTHING, aim, settle

Work = tuple[np.ndarray, ...]


def chain_work(chunk: Chunk) -> Work:
    return tuple(np.empty((6, 2 * len(chunk.members) + 2)))


@inner_kernel
def project_on_chain(
    target: np.ndarray,
    weights: np.ndarray,
    length: float,
    settled: float,
    share: np.ndarray,
    work: Work,
) -> None:
    """Project onto a chain's base polytope, by total-variation denoising in linear time (Johnson 2013).

    The derivative of the best cost so far is a rising broken line. Each edge clips it to ±weight; its
    knots live in a double-ended queue. An edge carries nothing if both its targets are above `settled`, or
    both below its negative.
    """
    knots, slopes, offsets, lows, highs, strengths = work
    one, size = np.uint64(1), np.uint64(target.size)
    left, right = size + one, size
    before = 0.0
    for place in range(size):
        own, following = target[place], target[place + np.uint64(place + one < size)]
        idle = (smaller(own, following) > settled) | (larger(own, following) < -settled)
        weight = 0.0 if idle else length * weights[place]
        strengths[place] = before
        if before == 0:
            left, right = size + one, size
            if weight == 0:
                lows[place] = highs[place] = own
                continue
        low_slope, low_offset = 1.0, weight - before - own
        while left <= right and low_slope * knots[left] + low_offset < 0:
            low_slope += slopes[left]
            low_offset += offsets[left]
            left += one
        high_slope, high_offset = 1.0, before - weight - own
        while left <= right and high_slope * knots[right] + high_offset > 0:
            high_slope -= slopes[right]
            high_offset -= offsets[right]
            right -= one
        low, high = -low_offset / low_slope, -high_offset / high_slope
        left -= one
        right += one
        knots[left], slopes[left], offsets[left] = low, low_slope, low_offset
        knots[right], slopes[right], offsets[right] = high, -high_slope, -high_offset
        lows[place], highs[place], before = low, high, weight
    # The share is written as differences of clipped flows, so rounding cannot take it out of the polytope.
    level = flow = exact_flow = 0.0
    for back in range(size):
        at = size - one - back
        level = smaller(larger(level, lows[at]), highs[at])
        exact_flow += target[at] - level
        next_flow = smaller(larger(exact_flow, -strengths[at]), strengths[at])
        share[at] = next_flow - flow
        flow = next_flow


@inner_kernel
def add_to_leaves(row: np.ndarray, factor: float, below: np.ndarray, block: np.ndarray) -> None:
    for label in range(below.size):
        if below[label]:
            leaf = block[label]
            for place in range(row.size):
                leaf[place] += row.dtype.type(factor) * row[place]


@inner_kernel
def add_opposed(row: np.ndarray, members: np.ndarray, total: np.ndarray) -> None:
    for place in range(row.size):
        variable = np.uint32(members[place])
        total[variable, 0] += row[place]
        total[variable, 1] -= row[place]


@inner_kernel
def greedy(block: np.ndarray, weights: np.ndarray, lengths: np.ndarray, flows: np.ndarray) -> float:
    """Replace the nodes' masses in `block` by the greedy vertex, and return the Lovász extension.

    Each edge gives its weight to the end with more mass, and takes it from the other.
    """
    value = 0.0
    for row in range(len(block)):
        mass, length = block[row], lengths[row]
        for place in range(mass.size - 1):
            weight, fall = length * weights[place], mass[place] - mass[place + 1]
            flows[place + 1] = weight if fall >= 0 else -weight
            value += weight * abs(fall)
        for place in range(mass.size):
            mass[place] = flows[place + 1] - flows[place]
    return value


@inner_kernel
def aim_node(
    scores: np.ndarray, share: np.ndarray, below: np.ndarray, epsilon: float, sides: np.ndarray
) -> None:
    """Take an inner node's share out of its labels' `scores`, and leave the point to project in sides[1]."""
    add_to_leaves(share, 1.0, below, scores)
    for place in range(share.size):
        sides[0, place] = sides[1, place] = NOTHING
    for label in range(len(scores)):
        side, own = sides[np.int64(below[label])], scores[label]
        for place in range(share.size):
            side[place] = soft_maximum(side[place], own[place], epsilon)
    for place in range(share.size):
        sides[1, place] -= sides[0, place]


@inner_kernel
def step(
    scores: np.ndarray,
    share: np.ndarray,
    weights: np.ndarray,
    lengths: np.ndarray,
    epsilon: float,
    settled: float,
    others: np.ndarray,
    target: np.ndarray,
    work: Work,
) -> None:
    """Algorithm 2's block step for each label."""
    earlier = others[0]
    for label in range(len(scores)):
        own_scores, own = scores[label], share[label]
        aim(own_scores, own, earlier, others[label + 1], epsilon, target)
        project_on_chain(target, weights, lengths[label], settled, own, work)
        settle(own_scores, own, earlier, epsilon)


@kernel
def take_paths(edges: np.ndarray, weights: np.ndarray, variables: int) -> tuple[np.ndarray, ...]:
    """Greedily join edges into paths that share no variable: members, weights, and which edges were taken."""
    links = np.full((variables, 2), -1)
    far_end = np.arange(variables)
    taken = np.zeros(len(edges), np.bool_)
    for edge in range(len(edges)):
        first, second = edges[edge, 0], edges[edge, 1]
        if links[first, 1] < 0 and links[second, 1] < 0 and far_end[first] != second:
            taken[edge] = True
            links[first, int(links[first, 0] >= 0)] = links[second, int(links[second, 0] >= 0)] = edge
            head, tail = far_end[first], far_end[second]
            far_end[head], far_end[tail] = tail, head
    members, along = np.empty(variables, np.int32), np.zeros(variables)
    count = 0
    for start in range(variables):
        if links[start, 0] >= 0 and links[start, 1] < 0 and start < far_end[start]:
            variable, edge = start, links[start, 0]
            while edge >= 0:
                members[count], along[count] = variable, weights[edge]
                count += 1
                variable = edges[edge, 0] + edges[edge, 1] - variable
                edge = links[variable, 0] + links[variable, 1] - edge
            members[count] = variable
            count += 1
    return members[:count], along[:count], taken
