"""Kernels of the concave-cardinality term, each over one chunk of regions.

Region r spans starts[r]:starts[r + 1] of the chunk. For label l its function is the curve that begins at
table[offsets[r, rows[l]]], times weights[r] × label_weights[l].
"""

from typing import NamedTuple

import numpy as np

from lsm_seg._base.compiled import inner_kernel
from lsm_seg._base.compiled.elementary import larger, smaller
from lsm_seg.core.terms.ordering import MOST_BINS, Scratch, count_in_bins, sort_downward, value_range
from lsm_seg.core.terms.passes import aim, settle
from lsm_seg.core.terms.pooling import project_by_bins, project_exactly, total_mass


class Charges(NamedTuple):
    table: np.ndarray
    offsets: np.ndarray
    rows: np.ndarray
    weights: np.ndarray
    label_weights: np.ndarray


# How freely the slack is spent on even shares and on wide bins; found by timing whole solves.
_EVEN_SLACK = 0.5
_BIN_SLACK = 4.0
_HOPE = 16.0


@inner_kernel
def _function(charges: Charges, region: int, label: int) -> tuple[np.ndarray, float]:
    table, offsets, rows, weights, label_weights = charges
    return table[offsets[region, rows[label]] :], weights[region] * label_weights[label]


@inner_kernel
def fill(row: np.ndarray, value: float) -> None:
    for place in range(row.size):
        row[place] = value


@inner_kernel
def order_by_region(regions: np.ndarray, next_place: np.ndarray, members: np.ndarray) -> None:
    """A counting sort of the variables that are in a region, given where each region starts."""
    for variable in range(regions.size):
        if regions[variable] >= 0:
            members[next_place[regions[variable]]] = variable
            next_place[regions[variable]] += 1


@inner_kernel
def energy(
    labels: np.ndarray, members: np.ndarray, starts: np.ndarray, charges: Charges, counts: np.ndarray
) -> float:
    total = 0.0
    for region in range(starts.size - 1):
        size = starts[region + 1] - starts[region]
        for place in range(starts[region], starts[region + 1]):
            counts[labels[members[place]]] += 1
        for label in range(counts.size):
            if counts[label]:
                curve, weight = _function(charges, region, label)
                total += weight * (curve[size - counts[label]] - curve[size])
                counts[label] = 0
    return total


@inner_kernel
def spread_evenly(starts: np.ndarray, charges: Charges, share: np.ndarray) -> None:
    for label in range(len(share)):
        for region in range(starts.size - 1):
            curve, weight = _function(charges, region, label)
            size = starts[region + 1] - starts[region]
            fill(share[label, starts[region] : starts[region + 1]], weight * (curve[0] - curve[size]) / size)


@inner_kernel
def lift(
    coarse: np.ndarray,
    cells: np.ndarray,
    detail: np.ndarray,
    factor: float,
    members: np.ndarray,
    share: np.ndarray,
) -> None:
    for place in range(members.size):
        of_cell, own = coarse[cells[members[place]]], detail[members[place]]
        for label in range(own.size):
            share[label, place] = of_cell[label] + own.dtype.type(factor) * own[label]


@inner_kernel
def _greedy_by_quarters(
    values: np.ndarray, curve: np.ndarray, weight: float, low: float, high: float
) -> float:
    """Tie the values within each quarter of their range. Unlike a histogram, this is vectorised."""
    number, size, width = values.dtype.type, values.size, (high - low) / 4
    top, middle, bottom = number(high - width), number(high - 2 * width), number(high - 3 * width)
    under_top = under_middle = under_bottom = np.int32(0)
    for place in range(size):
        under_top = np.int32(under_top + (values[place] < top))
        under_middle = np.int32(under_middle + (values[place] < middle))
        under_bottom = np.int32(under_bottom + (values[place] < bottom))
    first, first_loss = _tied_gain(curve, size, np.int64(under_top))
    second, second_loss = _tied_gain(curve, np.int64(under_top), np.int64(under_middle))
    third, third_loss = _tied_gain(curve, np.int64(under_middle), np.int64(under_bottom))
    fourth, fourth_loss = _tied_gain(curve, np.int64(under_bottom), np.int64(0))
    gains = number(weight * first), number(weight * second), number(weight * third), number(weight * fourth)
    total = weight * width * (first_loss + second_loss + third_loss + fourth_loss)
    for place in range(size):
        value = values[place]
        upper, lower = gains[1] if value < top else gains[0], gains[3] if value < bottom else gains[2]
        values[place] = gain = lower if value < middle else upper
        total += np.float64(gain) * value
    return total


@inner_kernel
def _tied_gain(curve: np.ndarray, before: int, after: int) -> tuple[float, float]:
    """The mean gain of a bin, from how many are left `before` and `after` it, and its loss for a width of 1.

    No value is more than the width above another, and no gain is above the first.
    """
    if before == after:
        return 0.0, 0.0
    whole = curve[after] - curve[before]
    return whole / (before - after), (before - after) * (curve[before - 1] - curve[before]) - whole


@inner_kernel
def _gains_by_bins(
    values: np.ndarray, curve: np.ndarray, low: float, high: float, bins: int, scratch: Scratch
) -> tuple[float, float]:
    """Tie the values within bins, and leave their mean gains in real[1]. Returns the worst loss, and the
    tied extension."""
    counts, sums, gains = scratch[0][1], scratch[1][0], scratch[1][1]
    width = larger((high - low) / bins, 1e-30)
    count_in_bins(values, high, width, bins, scratch)
    left, loss, value = values.size, 0.0, 0.0
    for index in range(bins):
        gains[index], own_loss = _tied_gain(curve, left, left - counts[index])
        loss, value, left = loss + own_loss, value + gains[index] * sums[index], left - counts[index]
    return loss * width, value


@inner_kernel
def _greedy_by_sorting(
    values: np.ndarray, masses: np.ndarray, curve: np.ndarray, weight: float, scratch: Scratch
) -> float:
    """Unless `masses` is empty, each member stands for that many variables, and gets all their gains."""
    sort_downward(values, scratch)
    order, left, value = scratch[0][0], np.uint64(total_mass(values, masses)), 0.0
    for rank in range(values.size):
        member = np.uint64(order[rank])
        mass = np.uint64(masses[member] if masses.size else 1)
        gain = curve[left - mass] - curve[left]
        value += gain * values[member]
        values[member] = weight * gain
        left -= mass
    return value


@inner_kernel
def greedy(
    block: np.ndarray,
    masses: np.ndarray,
    starts: np.ndarray,
    charges: Charges,
    slack: float,
    scratch: Scratch,
) -> float:
    """Replace the marginals in `block` by the greedy vertex, and return the Lovász extension.

    The k-th largest marginal of a region gets the gain g(k) − g(k − 1). With a `slack`, nearly equal
    marginals may share their gains instead, and the extension is overstated by at most that for each entry.
    """
    bin_of = scratch[0][0]
    bin_gains = scratch[1][1]
    total = 0.0
    for label in range(len(block)):
        for region in range(starts.size - 1):
            curve, weight = _function(charges, region, label)
            values = block[label, starts[region] : starts[region + 1]]
            size, loss, value = values.size, np.inf, 0.0
            if slack:
                low, high = value_range(values)
                # What one bin would lose an entry; b bins lose at most a b-th of it, and often far less.
                worst = weight * (high - low) * _tied_gain(curve, size, np.int64(0))[1] / size
                if worst <= 4 * slack:
                    total += _greedy_by_quarters(values, curve, weight, low, high)
                    continue
                bins = int(smaller(smaller(worst / slack + 1, size / 2 + 1), MOST_BINS))
                if worst <= _HOPE * bins * slack:
                    loss, value = _gains_by_bins(values, curve, low, high, bins, scratch)
            if loss < np.inf and loss * weight <= slack * size:
                value += loss
                for place in range(size):
                    values[place] = weight * bin_gains[np.uint64(bin_of[place])]
            else:
                value = _greedy_by_sorting(
                    values, masses[starts[region] : starts[region + 1]], curve, weight, scratch
                )
            total += weight * value
    return total


@inner_kernel
def _project(
    target: np.ndarray,
    curve: np.ndarray,
    weight: float,
    epsilon: float,
    slack: float,
    labels: int,
    share: np.ndarray,
    scratch: Scratch,
) -> bool:
    """Project as coarsely as the label's largest marginal allows. False if it must be exact."""
    size = target.size
    low, high = value_range(target)
    even = weight * (curve[0] - curve[size]) / size
    rarity = np.exp(min(max((even - high) / epsilon, 0.0), 60.0)) / labels
    if weight * (curve[size - 1] - curve[size]) - even <= _EVEN_SLACK * slack * rarity:
        fill(share, even)
        return True
    # Bins of width δ leave a gap of the order of marginal × δ² / ε.
    width = np.sqrt(_BIN_SLACK * slack * epsilon * max(rarity, 1.0))
    bins = (high - low) / width + 1
    if bins >= min(2 * size, MOST_BINS):
        return False
    project_by_bins(target, curve, weight, high, width, int(bins), share, scratch)
    return True


@inner_kernel
def step(
    scores: np.ndarray,
    share: np.ndarray,
    masses: np.ndarray,
    starts: np.ndarray,
    charges: Charges,
    epsilon: float,
    slack: float,
    others: np.ndarray,
    target: np.ndarray,
    scratch: Scratch,
) -> None:
    """Algorithm 2's block step for each label."""
    labels, earlier = len(share), others[0]
    for label in range(labels):
        aim(scores[label], share[label], earlier, others[label + 1], epsilon, target)
        for region in range(starts.size - 1):
            curve, weight = _function(charges, region, label)
            first, last = starts[region], starts[region + 1]
            point, projection = target[first:last], share[label, first:last]
            if not (slack and _project(point, curve, weight, epsilon, slack, labels, projection, scratch)):
                project_exactly(point, masses[first:last], curve, weight, projection, scratch)
        settle(scores[label], share[label], earlier, epsilon)
