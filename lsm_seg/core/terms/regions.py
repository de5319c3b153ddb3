"""The parts of the concave-cardinality term: regions that share no variable, so that all can step at once."""

import copy
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from lsm_seg._base.threads import map_threads
from lsm_seg.core.terms import cardinality_passes as passes
from lsm_seg.core.terms import minority_passes
from lsm_seg.core.terms.concave import Concave, minority, tabulate
from lsm_seg.core.terms.groups import Chunk, Groups
from lsm_seg.core.terms.layouts import gather, scatter_add
from lsm_seg.core.terms.ordering import Scratch, new_scratch
from lsm_seg.core.terms.passes import before_first_label, scores_of
from lsm_seg.core.terms.protocol import Part


def regions_part(
    members: np.ndarray,
    sizes: np.ndarray,
    functions: Sequence[Concave],
    weights: np.ndarray,
    label_weights: np.ndarray,
) -> Part:
    """`members` lists the regions one after another."""
    kind = MinorityRegions if all(function is minority for function in functions) else DisjointRegions
    return kind(members, sizes, functions, weights, label_weights)


class DisjointRegions:
    has_step = separates = True

    def __init__(
        self,
        members: np.ndarray,
        sizes: np.ndarray,
        functions: Sequence[Concave],
        weights: np.ndarray,
        label_weights: np.ndarray,
    ) -> None:
        distinct = list({id(function): function for function in functions}.values())
        self._rows = np.array([distinct.index(function) for function in functions])
        self._table, offsets = tabulate(distinct, sizes)
        self._offsets = np.ascontiguousarray(offsets.T)
        self._sizes, self._weights, self._label_weights = sizes, weights, label_weights
        self._groups = Groups(members, np.concatenate([[0], np.cumsum(sizes)]), len(functions))
        self._masses = np.empty(0, np.int64)

    @cached_property
    def reach(self) -> float:
        ends = np.stack([self._offsets, self._offsets + self._sizes[:, None] - 1])
        gains = np.abs(self._table[ends + 1] - self._table[ends]) * self._weights[:, None]
        return float(gains.max() * self._label_weights.max())

    def _charges(self, chunk: Chunk, labels: slice = slice(None)) -> passes.Charges:
        return passes.Charges(
            self._table,
            self._offsets[chunk.groups],
            self._rows[labels],
            self._weights[chunk.groups],
            self._label_weights[labels],
        )

    def energy(self, labels: np.ndarray) -> float:
        counts = np.zeros(len(self._rows), np.int64)
        return sum(
            passes.energy(labels, chunk.members, chunk.starts, self._charges(chunk), counts)
            for chunk in self._groups.chunks
        )

    def greedy(self, marginals: np.ndarray, slack: float = 0, vertex: np.ndarray | None = None) -> float:
        def on(chunk: Chunk) -> float:
            block = chunk.buffer(len(self._rows), marginals.dtype)
            gather(marginals, chunk.members, 1, block)
            of_labels = partial(self._greedy, chunk, block, slack / len(block))
            value = sum(map_threads(of_labels, chunk.row_spans(len(block))))
            if vertex is not None:
                scatter_add(block, chunk.members, vertex)
            return value

        return sum(self._groups.map_dividing(on))

    def _greedy(self, chunk: Chunk, block: np.ndarray, slack: float, labels: slice) -> float:
        regions = self._masses[chunk.span], chunk.starts, self._charges(chunk, labels)
        return passes.greedy(block[labels], *regions, slack, self._scratch(chunk))

    def first_share(self, dtype: np.dtype) -> np.ndarray:
        share = np.empty((len(self._groups.members), len(self._rows)), dtype)
        self._groups.map(
            lambda chunk: passes.spread_evenly(chunk.starts, self._charges(chunk), chunk.block(share))
        )
        return share

    def step(self, share: np.ndarray, total: np.ndarray, epsilon: float, slack: float = 0) -> None:
        def on(chunk: Chunk) -> None:
            with scores_of(chunk, total) as scores:
                self._step(chunk, scores, chunk.block(share), float(epsilon), float(slack))

        self._groups.map(on)

    def _step(
        self, chunk: Chunk, scores: np.ndarray, share: np.ndarray, epsilon: float, slack: float
    ) -> None:
        regions = self._masses[chunk.span], chunk.starts, self._charges(chunk)
        work = before_first_label(scores, epsilon)
        passes.step(scores, share, *regions, epsilon, slack, *work, self._scratch(chunk))

    def _scratch(self, chunk: Chunk) -> Scratch:
        return new_scratch(int(self._sizes[chunk.groups].max()))

    @property
    def firmness(self) -> float:
        first, last, empty = (
            self._table[self._offsets[:, 0] + left] for left in (self._sizes - 1, self._sizes, 0)
        )
        room = (self._sizes * (first - last) - (empty - last)) * self._weights
        return float(room.sum() / self._sizes.sum() * self._label_weights.mean())

    def partition(self, variables: int) -> np.ndarray:
        regions = np.full(variables, len(self._sizes), np.int32)
        regions[self._groups.members] = np.repeat(np.arange(len(self._sizes), dtype=np.int32), self._sizes)
        return regions

    def on_cells(self, regions: np.ndarray, masses: np.ndarray) -> "DisjointRegions":
        counts = np.bincount(regions)[: len(self._sizes)]
        members = np.argsort(regions, kind="stable")[: counts.sum()]
        coarse = copy.copy(self)
        coarse._groups = Groups(members, np.concatenate([[0], np.cumsum(counts)]), len(self._rows))
        coarse._masses = masses[members]
        return coarse

    def on_labels(self, count: int) -> Part | None:
        if self._rows.any() or np.ptp(self._label_weights):
            return None
        fewer = copy.copy(self)
        fewer._rows, fewer._label_weights = self._rows[:count], self._label_weights[:count]
        fewer._groups = Groups(self._groups.members, np.concatenate([[0], np.cumsum(self._sizes)]), count)
        return fewer

    def add_share(self, share: np.ndarray, total: np.ndarray) -> None:
        self._groups.map(lambda chunk: scatter_add(chunk.block(share), chunk.members, total))

    def share_from(
        self, coarse: np.ndarray, cells: np.ndarray, detail: np.ndarray, factor: float
    ) -> np.ndarray:
        share = np.empty((len(self._groups.members), len(self._rows)), coarse.dtype)
        self._groups.map(
            lambda chunk: passes.lift(coarse, cells, detail, factor, chunk.members, chunk.block(share))
        )
        return share


class MinorityRegions(DisjointRegions):
    """Regions that charge min(k, n − k). Given any slack, they need no sort."""

    def first_share(self, dtype: np.dtype) -> np.ndarray:
        return np.zeros((len(self._groups.members), len(self._rows)), dtype)

    def _limits(self, chunk: Chunk) -> np.ndarray:
        return self._label_weights[:, None] * self._weights[chunk.groups]

    def _greedy(self, chunk: Chunk, block: np.ndarray, slack: float, labels: slice) -> float:
        if not slack:
            return super()._greedy(chunk, block, slack, labels)
        return minority_passes.greedy(block[labels], chunk.starts, self._limits(chunk)[labels], slack)

    def _step(
        self, chunk: Chunk, scores: np.ndarray, share: np.ndarray, epsilon: float, slack: float
    ) -> None:
        if not slack:
            return super()._step(chunk, scores, share, epsilon, slack)
        limits = self._limits(chunk)
        if len(share) == 2 and self._label_weights[0] == self._label_weights[1]:
            # One label's best share is the other's negated, so one projection moves both.
            scores += share
            minority_passes.project((scores[0] - scores[1]) / 2, chunk.starts, limits[0], slack, share[0])
            np.negative(share[0], out=share[1])
            scores -= share
        else:
            work = before_first_label(scores, epsilon)
            minority_passes.step(scores, share, chunk.starts, limits, epsilon, slack, *work)
