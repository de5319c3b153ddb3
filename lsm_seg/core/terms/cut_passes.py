"""Kernels of the cut term, each over one chunk of paths laid end to end.

`weights[k]` joins member k to member k + 1, and is 0 where a path ends. The rows of a share are the
labels and then the inner nodes of the tree; `lengths` has the edge above each, and `below[node]` marks
an inner node's labels.
"""

import numpy as np

from lsm_seg._base.compiled import inner_kernel, kernel
from lsm_seg.core.terms.layouts import gather, scatter_add, scatter_negated
from lsm_seg.core.terms.passes import NOTHING, absorb, aim, begin_labels, fill, settle


@inner_kernel
def project_on_chain(
    target: np.ndarray, weights: np.ndarray, length: float, share: np.ndarray, work: np.ndarray
) -> None:
    """Project onto a chain's base polytope, by total-variation denoising in linear time (Johnson 2013).

    The derivative of the best cost so far is a rising broken line. Each edge clips it to ±weight; its
    knots live in a double-ended queue. `work` is float64 scratch, (4, 2 × size + 2).
    """
    size = target.size
    knots, slopes, offsets, limits = work[0], work[1], work[2], work[3]
    one = np.uint64(1)
    left, right = np.uint64(size + 1), np.uint64(size)
    before = 0.0
    for place in range(size):
        weight = length * weights[place]
        low_slope, low_offset = 1.0, weight - before - target[place]
        while left <= right and low_slope * knots[left] + low_offset < 0:
            low_slope += slopes[left]
            low_offset += offsets[left]
            left += one
        high_slope, high_offset = 1.0, before - weight - target[place]
        while left <= right and high_slope * knots[right] + high_offset > 0:
            high_slope -= slopes[right]
            high_offset -= offsets[right]
            right -= one
        low, high = -low_offset / low_slope, -high_offset / high_slope
        left -= one
        right += one
        knots[left], slopes[left], offsets[left] = low, low_slope, low_offset
        knots[right], slopes[right], offsets[right] = high, -high_slope, -high_offset
        limits[2 * place], limits[2 * place + 1] = low, high
        before = weight
    # The share is written as differences of clipped flows, so rounding cannot take it out of the polytope.
    level = flow = exact_flow = 0.0
    for place in range(size - 1, -1, -1):
        at = np.uint64(place)
        level = min(max(level, limits[at + at]), limits[at + at + one])
        exact_flow += target[at] - level
        weight = length * weights[at - one] if place else 0.0
        next_flow = min(max(exact_flow, -weight), weight)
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
def _gather_nodes(marginals: np.ndarray, members: np.ndarray, below: np.ndarray, block: np.ndarray) -> None:
    labels = marginals.shape[1]
    gather(marginals, members, np.int64(1), block)
    for node in range(len(below)):
        mass = block[labels + node]
        fill(mass, 0.0)
        for label in range(labels):
            if below[node, label]:
                leaf = block[label]
                for place in range(mass.size):
                    mass[place] += leaf[place]


@inner_kernel
def add_rows(block: np.ndarray, members: np.ndarray, below: np.ndarray, total: np.ndarray) -> None:
    """Add a share to `total`, each inner node's row to all its labels. Overwrites `block`."""
    for node in range(len(below)):
        add_to_leaves(block[total.shape[1] + node], 1.0, below[node], block)
    scatter_add(block, members, total)


@inner_kernel
def greedy(
    marginals: np.ndarray,
    members: np.ndarray,
    weights: np.ndarray,
    lengths: np.ndarray,
    below: np.ndarray,
    block: np.ndarray,
    flows: np.ndarray,
) -> float:
    """Write the greedy vertex to `block`, and return the Lovász extension.

    Each edge gives its weight to the end with more mass, and takes it from the other.
    """
    _gather_nodes(marginals, members, below, block)
    value = 0.0
    for row in range(len(block)):
        mass = block[row]
        for place in range(mass.size - 1):
            weight = lengths[row] * weights[place]
            flows[place + 1] = weight if mass[place] >= mass[place + 1] else -weight
            value += weight * abs(mass[place] - mass[place + 1])
        for place in range(mass.size):
            mass[place] = flows[place + 1] - flows[place]
    return value


@inner_kernel
def step(
    share: np.ndarray,
    total: np.ndarray,
    members: np.ndarray,
    weights: np.ndarray,
    lengths: np.ndarray,
    below: np.ndarray,
    epsilon: float,
    work: np.ndarray,
    chain_work: np.ndarray,
) -> None:
    """Algorithm 2's block step for each inner node, and then for each label."""
    labels = total.shape[1]
    scores, later, earlier, target = work[:labels], work[labels:], work[2 * labels], work[2 * labels + 1]
    gather(total, members, np.int64(-1), scores)
    for node in range(len(below)):
        inside, outside, own = later[0], later[1], share[labels + node]
        add_to_leaves(own, 1.0, below[node], scores)
        fill(inside, NOTHING)
        fill(outside, NOTHING)
        for label in range(labels):
            absorb(inside if below[node, label] else outside, scores[label], epsilon)
        for place in range(target.size):
            target[place] = inside[place] - outside[place]
        project_on_chain(target, weights, lengths[labels + node], own, chain_work)
        add_to_leaves(own, -1.0, below[node], scores)
    begin_labels(scores, epsilon, earlier, later)
    for label in range(labels):
        aim(scores[label], share[label], earlier, later[label], epsilon, target)
        project_on_chain(target, weights, lengths[label], share[label], chain_work)
        settle(scores[label], share[label], earlier, epsilon)
    scatter_negated(scores, members, total)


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
