"""Joint boosting (Torralba, Murphy and Freeman 2004): gentle steps with stumps that classes share."""

import numpy as np

from lsm_seg._base.compiled import inner_kernel, kernel

THRESHOLDS = np.unique(np.rint(1.5 ** np.arange(26))).astype(np.int32)  # pixels in a box
_LEVELS = THRESHOLDS.searchsorted(np.arange(THRESHOLDS[-1] + 1), "right").astype(np.uint8)
_TINY = 1e-12  # It keeps a class without samples finite, and subnormal numbers, which are slow, away.


@kernel
def responses(places: np.ndarray, table: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The sum in the box at each place, from an integral image. It ends at the place's own picture."""
    sums, width = np.empty(places.shape[1], np.int32), table.shape[1] - 1
    up, before, down, after = box[0], box[1], box[2], box[3]
    for i in range(len(sums)):
        y, x, first, last = places[0, i], places[1, i], places[2, i], places[3, i]
        top, bottom = np.uint32(min(max(y + up, first), last)), np.uint32(min(max(y + down, first), last))
        left, right = np.uint32(min(max(x + before, 0), width)), np.uint32(min(max(x + after, 0), width))
        sums[i] = table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]
    return sums


@kernel
def best_stump(
    places: np.ndarray, labels: np.ndarray, weights: np.ndarray, table: np.ndarray, boxes: np.ndarray
) -> tuple[float, int, int, np.ndarray]:
    """The greatest fall in the weighted squared error, and its box, threshold and sharing classes."""
    count = weights.shape[1]
    best = (-1.0, 0, 0, np.zeros(count, np.bool_))
    nonzero = np.arange(len(labels))
    # For each level and class, the weight of all samples, and that of the class's own.
    sums = np.zeros((len(THRESHOLDS) + 1, 2, count), np.float32)
    _add_samples(sums, nonzero, np.zeros(len(labels), np.int32), labels, weights)
    total = sums[0].astype(np.float64)
    for box in range(len(boxes)):
        found, filled = responses(places, table, boxes[box]), 0
        for i in range(len(labels)):  # Most boxes are empty, and a branch on that would be mispredicted.
            nonzero[filled] = i
            filled += found[i] > 0
        sums[:] = 0
        _add_samples(sums, nonzero[:filled], found, labels, weights)
        above = np.zeros((2, count))
        for level in range(len(THRESHOLDS), 0, -1):
            if sums[level, 0].any():
                above += sums[level]
                gain, shared = _best_sharing(above, total, best[0])
                if gain > best[0]:
                    best = (gain, box, level - 1, shared)
    return best


@inner_kernel
def _add_samples(
    sums: np.ndarray, samples: np.ndarray, found: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> None:
    for i in samples:
        level, own = _LEVELS[min(found[i], len(_LEVELS) - 1)], weights[i]
        row = sums[level, 0]
        for label in range(len(own)):
            row[label] += own[label]
        sums[level, 1, labels[i]] += own[labels[i]]


@kernel
def _best_sharing(above: np.ndarray, total: np.ndarray, to_beat: float) -> tuple[float, np.ndarray]:
    """Among the classes whose mean target the stump raises most, and those whose it lowers most."""
    count = above.shape[1]
    # For each class: the weight and the weighted target on each side, and what a constant alone gains.
    parts, shared, bound = np.empty((count, 5)), np.zeros(count, np.bool_), 0.0
    for c in range(count):
        high, low = above[0, c] + _TINY, max(total[0, c] - above[0, c], 1e-4 * total[0, c]) + _TINY
        up, down = 2 * above[1, c] - high, 2 * min(total[1, c] - above[1, c], low) - low
        alone = (up + down) ** 2 / (high + low)
        parts[c, 0], parts[c, 1], parts[c, 2], parts[c, 3], parts[c, 4] = high, up, low, down, alone
        bound += _gain(parts[c])
    if bound <= to_beat:  # No sharing gains more than each class with scores of its own.
        return -1.0, shared
    order = np.argsort(parts[:, 1] / parts[:, 0] - parts[:, 3] / parts[:, 2])
    gains, joint = np.empty((2, count)), np.zeros((2, 5))
    for size in range(count):
        for end, c in enumerate((order[size], order[count - 1 - size])):
            for part in range(5):
                joint[end, part] += parts[c, part]
            gains[end, size] = _gain(joint[end])
    end, size = divmod(gains.argmax(), count)
    for rank in range(size + 1):
        shared[order[count - 1 - rank if end else rank]] = True
    return gains[end, size], shared


@inner_kernel
def _gain(parts: np.ndarray) -> float:
    return parts[1] ** 2 / parts[0] + parts[3] ** 2 / parts[2] - parts[4]


def boost(signed: np.ndarray, fired: np.ndarray, shared: np.ndarray, shrinkage: float) -> np.ndarray:
    """The stump's (2, L) scores where it has not `fired` and where it has. `signed` is weighed anew."""
    weights, targets = _side_sums(signed, fired.view(np.uint8))
    joint = targets[:, shared].sum(axis=1) / (weights[:, shared].sum(axis=1) + _TINY)
    scores = shrinkage * np.where(shared, joint[:, None], targets.sum(axis=0) / weights.sum(axis=0))
    factors = np.exp([scores, -scores]) * signed.size / weights.sum()
    _reweigh(signed, fired.view(np.uint8), factors.astype(np.float32))
    return scores


@kernel
def _side_sums(signed: np.ndarray, fired: np.ndarray) -> np.ndarray:
    sums, zero = np.empty((2, 2, len(signed))), np.float32(0)
    for label in range(len(signed)):
        row, low, high, down, up = signed[label], zero, zero, zero, zero
        for i in range(len(row)):
            above = row[i] * np.float32(fired[i])
            below = row[i] - above
            low, high, down, up = low + abs(below), high + abs(above), down + below, up + above
        sums[0, 0, label], sums[0, 1, label], sums[1, 0, label], sums[1, 1, label] = low, high, down, up
    return sums


@kernel
def _reweigh(signed: np.ndarray, fired: np.ndarray, factors: np.ndarray) -> None:
    """`factors` are by whether the sample is of the class, by side, and by class."""
    least = np.float32(_TINY)
    for label in range(len(signed)):
        row, other, own = signed[label], factors[0, 0, label], factors[1, 0, label]
        other_more, own_more = factors[0, 1, label] - other, factors[1, 1, label] - own
        for i in range(len(row)):
            weight, side = row[i], np.float32(fired[i])
            as_own, as_other = weight * (own + side * own_more), weight * (other + side * other_more)
            row[i] = as_own + least if weight > 0 else as_other - least
