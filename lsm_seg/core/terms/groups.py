"""Disjoint groups of variables, cut into chunks that threads take on their own."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from lsm_seg._base.threads import map_threads, spans

Answer = TypeVar("Answer")

# Entries (members × labels) in a chunk: enough to hide the call from Python, few enough to stay in cache.
_CHUNK_ENTRIES = 120_000
_LARGE_SHARE = 0.45


class Chunk(NamedTuple):
    """Whole groups, side by side. A share holds one (rows, members) block for each chunk."""

    groups: slice
    span: slice
    members: np.ndarray
    starts: np.ndarray

    def block(self, share: np.ndarray) -> np.ndarray:
        """This chunk's (rows, members) view of a share, whose memory is allocated as (members, rows)."""
        return share[self.span].reshape(share.shape[1], -1)

    def row_spans(self, rows: int) -> list[slice]:
        """Pieces of a block for threads to share: just one, unless it holds a large group."""
        return spans(rows, max(2 * _CHUNK_ENTRIES // len(self.members), 1))

    def buffer(self, rows: int, dtype: np.dtype | type) -> np.ndarray:
        return np.empty((rows, len(self.members)), dtype)


class Groups:
    """Group g holds the variables members[starts[g]:starts[g + 1]]."""

    def __init__(self, members: np.ndarray, starts: np.ndarray, labels: int) -> None:
        self.members = np.ascontiguousarray(members, np.int32)
        starts = starts.astype(np.int64)
        marks = np.arange(0, starts[-1], max(_CHUNK_ENTRIES // labels, 256))
        # A large group gets a chunk to itself.
        large = np.flatnonzero(np.diff(starts) * labels > _CHUNK_ENTRIES)
        cuts = sorted({*np.searchsorted(starts, marks).tolist(), *large.tolist(), len(starts) - 1})
        chunks = []
        for first, last in pairwise(cuts):
            span = slice(int(starts[first]), int(starts[last]))
            chunks.append(
                Chunk(slice(first, last), span, self.members[span], starts[first : last + 1] - span.start)
            )
        self.chunks = sorted(chunks, key=lambda chunk: -len(chunk.members))

    def map(self, function: Callable[[Chunk], Answer]) -> list[Answer]:
        """`function` of each chunk, on threads. Chunks share no variable, so the order cannot matter."""
        return map_threads(function, self.chunks)

    def map_dividing(self, function: Callable[[Chunk], Answer]) -> list[Answer]:
        """The same, but a chunk that has most of the work leaves the threads to its `function`."""
        large = int(len(self.chunks[0].members) > _LARGE_SHARE * len(self.members))
        return [*map(function, self.chunks[:large]), *map_threads(function, self.chunks[large:])]
