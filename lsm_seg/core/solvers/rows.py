"""Work on (variables, labels) arrays a span of rows at a time, on threads and within the cache."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from lsm_seg._base.threads import map_threads, spans

Answer = TypeVar("Answer")

_SPAN_ENTRIES = 160_000
_SHORT_ROW = 32  # numpy is slow to reduce along rows up to about this long


def map_rows(function: Callable[..., Answer], first: np.ndarray, *others: np.ndarray) -> list[Answer]:
    """`function` of the same rows of each array, for each span of the rows of `first`."""
    pieces = spans(len(first), max(_SPAN_ENTRIES // first.shape[1], 1))
    return map_threads(lambda rows: function(first[rows], *(other[rows] for other in others)), pieces)


def row_minima(array: np.ndarray) -> np.ndarray:
    def on(rows: np.ndarray) -> np.ndarray:
        return rows.T.copy().min(axis=0) if rows.shape[1] <= _SHORT_ROW else rows.min(axis=1)

    return np.concatenate(map_rows(on, array))


def column_extremes(rows: np.ndarray, end: Callable[..., np.ndarray]) -> np.ndarray:
    """`end` is np.min or np.max. numpy is slow over short rows, so many are laid end to end."""
    whole = len(rows) // 64 * 64
    ends = end(rows[:whole].reshape(-1, 64 * rows.shape[1]), axis=0).reshape(64, -1) if whole else rows
    return end(np.vstack([ends, rows[whole:]]), axis=0)
