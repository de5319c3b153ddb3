"""The parts of the cut term: paths that share no variable, so that all of them can step at once."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lsm_seg.core.terms import cut_passes as passes
from lsm_seg.core.terms.groups import Chunk, Groups
from lsm_seg.core.terms.layouts import gather, scatter_add
from lsm_seg.core.terms.passes import before_first_label, scores_of
from lsm_seg.core.terms.protocol import Part

_FEWEST_ROUNDS, _ROUNDS_AN_ERROR, _MOST_ROUNDS = 7, 1 / 16, 120  # found by timing whole solves


@dataclass(frozen=True, eq=False)
class TreeMetric:
    """`lengths` of the edges above the labels, then the inner nodes. `below` marks each node's labels."""

    lengths: np.ndarray
    below: np.ndarray

    @cached_property
    def _ancestry(self) -> np.ndarray:
        return np.vstack([np.eye(self.below.shape[1], dtype=bool), self.below])

    @cached_property
    def depths(self) -> np.ndarray:
        return self.lengths @ self._ancestry

    @cached_property
    def distances(self) -> np.ndarray:
        one_way = (self._ancestry.T * self.lengths) @ ~self._ancestry
        return one_way + one_way.T


def paths_part(members: np.ndarray, weights: np.ndarray, metric: TreeMetric) -> Part:
    """For paths laid end to end: `weights[k]` joins members k and k + 1, and 0 ends a path."""
    return (TwoLabelPaths if len(metric.depths) == 2 else DisjointPaths)(members, weights, metric)


class _Paths:
    has_step = True

    def __init__(self, members: np.ndarray, weights: np.ndarray, metric: TreeMetric) -> None:
        self._weights, self._metric = weights, metric
        starts = np.concatenate([[0], np.flatnonzero(weights == 0) + 1])
        self._groups = Groups(members, starts, len(metric.lengths))
        self.separates = not len(metric.below) or metric.below.sum(axis=1).max() == 1
        self.reach = 2 * float(weights.max() * metric.depths.max())

    def energy(self, labels: np.ndarray) -> float:
        along = labels[self._groups.members]
        borders = np.flatnonzero(along[:-1] != along[1:])
        return float(
            (self._weights[borders] * self._metric.distances[along[borders], along[borders + 1]]).sum()
        )

    def _rounds(self, epsilon: float, slack: float) -> int | None:
        """Enough for a step within `slack`, or None where an exact one is as cheap."""
        # An error δ in a share leaves a gap of the order of δ² / ε.
        rounds = _FEWEST_ROUNDS + _ROUNDS_AN_ERROR * self.reach / (math.sqrt(slack * epsilon) or 1e-300)
        return int(rounds) if rounds < _MOST_ROUNDS else None


class DisjointPaths(_Paths):
    """A share has a row for each label, and then for each inner node."""

    def on_labels(self, count: int) -> Part | None:
        lengths, below = self._metric.lengths, self._metric.below
        if len(below) or np.ptp(lengths):
            return None
        return paths_part(self._groups.members, self._weights, TreeMetric(lengths[:count], below[:, :count]))

    def greedy(self, marginals: np.ndarray, slack: float = 0, vertex: np.ndarray | None = None) -> float:
        lengths, below = self._metric.lengths, self._metric.below

        def on(chunk: Chunk) -> float:
            block, flows = chunk.buffer(len(lengths), marginals.dtype), np.zeros(len(chunk.members) + 1)
            gather(marginals, chunk.members, 1, block)
            for node, leaves in enumerate(below, below.shape[1]):
                block[: len(leaves)][leaves].sum(axis=0, out=block[node])
            value = passes.greedy(block, self._weights[chunk.span], lengths, flows)
            if vertex is not None:
                self._add_rows(block, chunk, vertex)
            return float(value)

        return sum(self._groups.map(on))

    def _add_rows(self, block: np.ndarray, chunk: Chunk, total: np.ndarray) -> None:
        """Each inner node's row goes to all its labels."""
        if len(below := self._metric.below):
            block = block.copy()
            for node, leaves in enumerate(below, below.shape[1]):
                passes.add_to_leaves(block[node], 1.0, leaves, block)
        scatter_add(block, chunk.members, total)

    def first_share(self, dtype: np.dtype) -> np.ndarray:
        return np.zeros((len(self._groups.members), len(self._metric.lengths)), dtype)

    def add_share(self, share: np.ndarray, total: np.ndarray) -> None:
        self._groups.map(lambda chunk: self._add_rows(chunk.block(share), chunk, total))

    def step(self, share: np.ndarray, total: np.ndarray, epsilon: float, slack: float = 0) -> None:
        """Algorithm 2's block step for each inner node, and then for each label."""
        lengths, below, epsilon = self._metric.lengths, self._metric.below, float(epsilon)
        rounds = self._rounds(epsilon, slack)

        def on(chunk: Chunk) -> None:
            block, weights = chunk.block(share), self._weights[chunk.span]
            work = passes.chain_work(chunk, total.dtype, rounds)
            with scores_of(chunk, total) as scores:
                for node, leaves in enumerate(below, below.shape[1]):
                    sides = chunk.buffer(2, total.dtype)
                    passes.aim_node(scores, block[node], leaves, epsilon, sides)
                    passes.project_on_chain(sides[1], weights, lengths[node], block[node], *work)
                    passes.add_to_leaves(block[node], -1.0, leaves, scores)
                others, target = before_first_label(scores, epsilon)
                passes.step(scores, block, weights, lengths, epsilon, others, target, *work)

        self._groups.map(on)


class TwoLabelPaths(_Paths):
    """One label's best share is the other's negated, so a share is label 0's, and one step moves both.

    Any tree is then one distance, which is split evenly between the labels: no labelling's energy changes.
    """

    @cached_property
    def _length(self) -> np.ndarray:
        return self._metric.distances[0, 1:] / 2

    def greedy(self, marginals: np.ndarray, slack: float = 0, vertex: np.ndarray | None = None) -> float:
        def on(chunk: Chunk) -> float:
            block, flows = chunk.buffer(2, marginals.dtype), np.zeros(len(chunk.members) + 1)
            gather(marginals, chunk.members, 1, block)
            block[0] -= block[1]
            value = passes.greedy(block[:1], self._weights[chunk.span], self._length, flows)
            if vertex is not None:
                passes.add_opposed(block[0], chunk.members, vertex)
            return float(value)

        return sum(self._groups.map(on))

    def first_share(self, dtype: np.dtype) -> np.ndarray:
        return np.zeros((len(self._groups.members), 1), dtype)

    def add_share(self, share: np.ndarray, total: np.ndarray) -> None:
        self._groups.map(lambda chunk: passes.add_opposed(chunk.block(share)[0], chunk.members, total))

    def step(self, share: np.ndarray, total: np.ndarray, epsilon: float, slack: float = 0) -> None:
        rounds = self._rounds(epsilon / 2, slack)  # A target is half the log-odds.

        def on(chunk: Chunk) -> None:
            own, rows = chunk.block(share)[0], chunk.buffer(2, total.dtype)
            gather(total, chunk.members, 1, rows)
            target, change = (rows[1] - rows[0]) / 2 + own, -own
            weights, work = self._weights[chunk.span], passes.chain_work(chunk, total.dtype, rounds)
            passes.project_on_chain(target, weights, self._length[0], own, *work)
            passes.add_opposed(np.add(change, own, out=change), chunk.members, total)

        self._groups.map(on)
