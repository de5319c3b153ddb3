"""Number the distinct rows of an integer array, in linear time."""

import numpy as np

from lsm_seg._base.compiled.decorator import kernel

_MIXER = np.uint64(0x9E3779B97F4A7C15)


@kernel
def number_keys(keys: np.ndarray) -> np.ndarray:
    """For (N, K) `keys`, int32 numbers from 0 in order of first appearance; equal rows get equal numbers."""
    count, width = keys.shape
    bits = 1
    while 1 << bits < 2 * count:
        bits += 1
    # An open hash table of where each key first stood, plus one.
    first = np.zeros(1 << bits, np.int32)
    numbers = np.empty(count, np.int32)
    distinct = 0
    for row in range(count):
        mixed = np.uint64(0)
        for column in range(width):
            mixed = ((mixed ^ (mixed >> np.uint64(29))) + np.uint64(keys[row, column])) * _MIXER
        slot = np.int64(mixed >> np.uint64(64 - bits))
        while True:
            other = first[slot] - 1
            if other < 0:
                first[slot], numbers[row] = row + 1, distinct
                distinct += 1
                break
            same = True
            for column in range(width):
                same &= keys[other, column] == keys[row, column]
            if same:
                numbers[row] = numbers[other]
                break
            slot = (slot + 1) & (first.size - 1)
    return numbers
