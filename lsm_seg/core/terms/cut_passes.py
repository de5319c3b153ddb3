"""Kernels of the cut term, each over one chunk of paths laid end to end.

`weights[k]` joins member k to member k + 1, and is 0 where a path ends. The rows of a share are the
labels and then the inner nodes of the tree; `lengths` has the edge above each, and `below[node]` marks
an inner node's labels.
"""

from typing import Any

import numpy as np

from lsm_seg._base.compiled import inner_kernel, kernel
from lsm_seg._base.compiled.elementary import larger, smaller, soft_maximum
from lsm_seg.core.terms.groups import Chunk
from lsm_seg.core.terms.passes import NOTHING, aim, settle

Work = tuple[Any, ...] | None


def chain_work(chunk: Chunk, dtype: np.dtype, rounds: int | None) -> tuple[Work, Work]:
    """For a rough projection in so many `rounds`, or else an exact one. numba compiles none for a None."""
    size = len(chunk.members) + 1
    if rounds:
        return (*np.zeros((5, size), dtype), rounds), None
    return None, (*np.empty((3, size)), np.empty(size, np.uint64))


@inner_kernel
def project_on_chain(
    target: np.ndarray, weights: np.ndarray, length: float, share: np.ndarray, rough: Work, exact: Work
) -> None:
    """Project onto a chain's base polytope, which is total-variation denoising."""
    if rough is not None:
        _by_gradient(target, weights, length, share, rough)
    if exact is not None:
        _by_taut_string(target, weights, length, share, exact)


@inner_kernel
def _by_gradient(
    target: np.ndarray, weights: np.ndarray, length: float, share: np.ndarray, work: Any
) -> None:
    """Accelerated projected gradient on the edges' flows, from the old share (Beck and Teboulle 2009).

    A round is vectorised, and costs about a hundredth of the taut string.
    """
    flows, ahead, spare, falls, radii, rounds = work
    number, edges = target.dtype.type, target.size - 1
    for place in range(edges):
        falls[place], radii[place] = (target[place] - target[place + 1]) / number(4), length * weights[place]
    running = number(0)
    for place in range(edges):
        flows[place + 1] = ahead[place + 1] = running = running + share[place]
    for done in range(rounds):
        _descend(flows[1 : edges + 1], ahead, falls, radii, number(done / (done + 3)), spare)
        ahead, spare = spare, ahead
    for place in range(share.size):
        share[place] = flows[place + 1] - flows[place]


@inner_kernel
def _descend(
    flows: np.ndarray,
    ahead: np.ndarray,
    falls: np.ndarray,
    radii: np.ndarray,
    momentum: float,
    next_ahead: np.ndarray,
) -> None:
    half = flows.dtype.type(0.5)
    for place in range(flows.size):
        free = falls[place] + half * (ahead[place + 1] + half * (ahead[place] + ahead[place + 2]))
        flow = smaller(larger(free, -radii[place]), radii[place])
        flows[place], next_ahead[place + 1] = flow, flow + momentum * (flow - flows[place])


@inner_kernel
def _by_taut_string(
    target: np.ndarray, weights: np.ndarray, length: float, share: np.ndarray, work: Any
) -> None:
    """In linear time. The string passes within each edge's weight of the targets' running sum, and their
    difference is the edge's flow."""
    sums, radii, flows, hull = work
    size, running = target.size, 0.0
    radii[0] = radii[size] = flows[0] = 0.0
    for place in range(size - 1):
        radii[place + 1] = length * weights[place]
    # The string is fixed up to the point (origin, base). From there its slope lies between low and high.
    low_at: Any = np.uint64(0)
    origin = built = head = tail = high_at = low_at
    one, base, low, high = np.uint64(1), 0.0, -np.inf, np.inf
    for here in range(one, np.uint64(size) + one):
        sums[here] = running = running + target[here - one]
        inverse = 1 / np.float64(np.int64(here - origin))
        under, over = (running - base - radii[here]) * inverse, (running - base + radii[here]) * inverse
        if over < low or under > high:
            # It bends around one side of the tube. That side's hull is built only now: plateaus need none.
            side, corner, slope = (-1.0, low_at, low) if over < low else (1.0, high_at, high)
            if built <= corner:
                head = tail = np.uint64(0)
                hull[0] = built = corner
            while built < here:
                built += one
                while tail > head:
                    last, before = hull[tail], hull[tail - one]
                    start = side * sums[before] + radii[before]
                    rise, whole = side * sums[last] + radii[last] - start, side * sums[built] + radii[built]
                    if rise * np.int64(built - before) < (whole - start) * np.int64(last - before):
                        break
                    tail -= one
                tail += one
                hull[tail] = built
            while True:
                while origin < corner:
                    origin, base = origin + one, base + slope
                    flows[origin] = sums[origin] - base
                head += one
                corner, base = hull[head], sums[origin] + side * radii[origin]
                slope = (sums[corner] + side * radii[corner] - base) / np.int64(corner - origin)
                other = (running - side * radii[here] - base) / np.int64(here - origin)
                if corner == here or side * other <= side * slope:
                    break
            low, low_at, high, high_at = (
                (slope, corner, other, here) if side < 0 else (other, here, slope, corner)
            )
        else:
            low_at, high_at = here if under >= low else low_at, here if over <= high else high_at
            low, high = larger(low, under), smaller(high, over)
        if radii[here] == 0:
            slope = (running - base) / np.int64(here - origin)
            while origin < here:
                origin, base = origin + one, base + slope
                flows[origin] = sums[origin] - base
            running, base, low, high = 0.0, 0.0, -np.inf, np.inf
    # The result is written as differences of clipped flows, so rounding cannot take it out of the polytope.
    for place in range(size + 1):
        flows[place] = smaller(larger(flows[place], -radii[place]), radii[place])
    for place in range(size):
        share[place] = flows[place + 1] - flows[place]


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
    others: np.ndarray,
    target: np.ndarray,
    rough: Work,
    exact: Work,
) -> None:
    """Algorithm 2's block step for each label."""
    earlier = others[0]
    for label in range(len(scores)):
        own_scores, own = scores[label], share[label]
        aim(own_scores, own, earlier, others[label + 1], epsilon, target)
        project_on_chain(target, weights, lengths[label], own, rough, exact)
        settle(own_scores, own, earlier, epsilon)


@kernel
def take_paths(edges: np.ndarray, weights: np.ndarray, variables: int) -> tuple[np.ndarray, ...]:
    """Greedily join edges into paths that share no variable: members, weights, and which edges were taken."""
    links = np.full((variables, 2), -1, np.int32)
    far_end = np.arange(variables, dtype=np.int32)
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
