"""Ordering a region's values: a histogram, or a radix sort. Neither branches on the values."""

import numpy as np

from lsm_seg._base.compiled import inner_kernel
from lsm_seg._base.compiled.elementary import larger, smaller

# Rows of int64 and of float64, each as long as a region and a histogram.
Scratch = tuple[np.ndarray, np.ndarray]

MOST_BINS, _COPIES = 1024, 4
_MOST_DIGIT_BITS = 11
_SHORT = 48  # up to this many values are ranked by comparing every pair


def new_scratch(size: int) -> Scratch:
    # The odd length keeps the rows out of each other's cache sets.
    length = max(size, 1 << _MOST_DIGIT_BITS) + 40
    return np.empty((4, length), np.int64), np.empty((3, length))


@inner_kernel
def value_range(values: np.ndarray) -> tuple[float, float]:
    low = high = values[0]
    for place in range(values.size):
        low, high = smaller(low, values[place]), larger(high, values[place])
    return np.float64(low), np.float64(high)


@inner_kernel
def count_in_bins(values: np.ndarray, high: float, width: float, bins: int, scratch: Scratch) -> None:
    """Bins run down from `high`. Leaves values' bins in whole[0], counts in whole[1], sums in real[0]."""
    bin_of, counts, sums = scratch[0][0], scratch[0][1], scratch[1][0]
    # Neighbours share a bin, and each would wait for the last to be added. So they take turns in copies.
    copies = _COPIES if _COPIES * bins <= min(values.size // 4, counts.size) else 1
    for index in range(bins * copies):
        counts[index], sums[index] = 0, 0.0
    for place in range(values.size):
        bin_of[place] = min(np.int32((high - values[place]) * (1 / width)), bins - 1)
    for place in range(values.size):
        slot = np.uint64(bin_of[place] + (place & (copies - 1)) * bins)
        counts[slot] += 1
        sums[slot] += values[place]
    for start in range(bins, bins * copies, bins):
        for index in range(np.uint64(bins)):
            counts[index] += counts[np.uint64(start) + index]
            sums[index] += sums[np.uint64(start) + index]


@inner_kernel
def sort_downward(values: np.ndarray, scratch: Scratch) -> None:
    """Leave the places in whole[0] and their values in real[0], from the largest down.

    The values are first rounded to a grid nearly as fine as their type, and it is those that are left, so
    the order is exactly theirs.
    """
    whole, real = scratch
    size = values.size
    keys, spare, counts = whole[2], whole[3], whole[1]
    place_bits = 1
    while size >> place_bits:
        place_bits += 1
    value_bits = min(22 if values.itemsize == 4 else 50, 62 - place_bits)
    low, high = value_range(values)
    unit = max(high - low, 1e-200) / ((1 << value_bits) - 1)
    for place in range(size):
        keys[place] = np.int64((high - values[place]) * (1 / unit)) << place_bits | place
    if size <= _SHORT:
        for place in range(size):
            key, rank = keys[place], 0
            for other in range(size):
                rank += keys[other] < key
            spare[np.uint64(rank)] = key
        keys = spare
    else:
        passes = -(-value_bits // min(place_bits + 1, _MOST_DIGIT_BITS))
        digit_bits = -(-value_bits // passes)
        mask = (1 << digit_bits) - 1
        for digit in range(passes):
            shift = place_bits + digit * digit_bits
            for index in range(mask + 1):
                counts[index] = 0
            for place in range(size):
                counts[np.uint64(keys[place] >> shift & mask)] += 1
            start = 0
            for index in range(mask + 1):
                counts[index], start = start, start + counts[index]
            for place in range(size):
                slot = np.uint64(keys[place] >> shift & mask)
                spare[np.uint64(counts[slot])] = keys[place]
                counts[slot] += 1
            keys, spare = spare, keys
    order, falling = whole[0], real[0]
    for rank in range(size):
        order[rank] = keys[rank] & ((1 << place_bits) - 1)
        falling[rank] = high - (keys[rank] >> place_bits) * unit
