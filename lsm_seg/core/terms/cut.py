"""The Potts cut on any graph, and its hierarchical form (Pansari, Russell and Kumar 2018)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from lsm_seg._base.errors import InputError
from lsm_seg.core.terms import cut_passes as passes
from lsm_seg.core.terms.checks import (
    as_indices,
    as_members,
    as_numbers,
    as_weights,
    as_whole_numbers,
    check_weights,
)
from lsm_seg.core.terms.groups import Chunk, Groups
from lsm_seg.core.terms.protocol import Part, Term

InnerNodes = Sequence[tuple[ArrayLike, float]]


@dataclass(frozen=True, eq=False)
class Potts:
    """Σ over edges of weight × the distance between its ends' labels, which is 1 without a tree.

    Args:
        edges: (E, 2) variable numbers.
        weights: a number, or one for each edge.
        inner_nodes: a label tree, as (the labels below the node, the length of the edge above it) for each
            node that is neither the root nor a leaf. The distance is the length of the path in that tree.
        leaf_lengths: the edge above each label; a number, or one for each.
    """

    edges: ArrayLike
    weights: ArrayLike = 1.0
    inner_nodes: InnerNodes = ()
    leaf_lengths: ArrayLike = 0.5

    @staticmethod
    def on_grid(
        weights_per_axis: Sequence[ArrayLike], inner_nodes: InnerNodes = (), leaf_lengths: ArrayLike = 0.5
    ) -> Term:
        """The term between neighbours on a grid, whose variables are numbered in row order.

        Args:
            weights_per_axis: for each axis, an array of the grid's shape but one shorter along that axis.
        """
        return _Grid(weights_per_axis, inner_nodes, leaf_lengths)

    @staticmethod
    def on_paths(
        paths: Sequence[tuple[ArrayLike, ArrayLike]],
        inner_nodes: InnerNodes = (),
        leaf_lengths: ArrayLike = 0.5,
    ) -> Term:
        """The term on a graph that is already split into sets of paths, such as rows and columns.

        Args:
            paths: for each set, (members, weights) of one length: its paths laid end to end, with no variable
                twice. `weights[k]` joins members k and k + 1, and is 0 where a path ends.
        """
        return _Paths(paths, inner_nodes, leaf_lengths)

    def parts(self, variables: int, labels: int) -> list[Part]:
        edges = as_indices(self.edges, variables, "edge")
        if edges.size and (edges.ndim != 2 or edges.shape[1] != 2):
            raise InputError(f"edges must have the shape (E, 2), not {edges.shape}")
        edges = edges.reshape(-1, 2)
        weights = as_weights(self.weights, len(edges), "edge")
        metric = TreeMetric.of(labels, self.inner_nodes, self.leaf_lengths)
        left = (weights > 0) & (edges[:, 0] != edges[:, 1])
        parts: list[Part] = []
        while left.any():
            edges, weights = edges[left], weights[left]
            members, along, taken = passes.take_paths(edges, weights, variables)
            parts.append(DisjointPaths(members, along, metric))
            left = ~taken
        return parts


@dataclass(frozen=True, eq=False)
class _Grid:
    weights_per_axis: Sequence[ArrayLike]
    inner_nodes: InnerNodes
    leaf_lengths: ArrayLike

    def parts(self, variables: int, labels: int) -> list[Part]:
        arrays = [as_numbers(along, "a grid's weights") for along in self.weights_per_axis]
        shapes = {
            tuple(size + (index == axis) for index, size in enumerate(along.shape))
            for axis, along in enumerate(arrays)
        }
        if len(shapes) != 1 or len(shape := shapes.pop()) != len(arrays) or math.prod(shape) != variables:
            raise InputError(
                f"weights of the shapes {[along.shape for along in arrays]} are not those of a grid of "
                f"{variables} variables: give one array for each axis, one shorter along that axis"
            )
        metric = TreeMetric.of(labels, self.inner_nodes, self.leaf_lengths)
        for along in arrays:
            check_weights(along, "edge")
        return [
            DisjointPaths.along_axis(along, axis, metric) for axis, along in enumerate(arrays) if along.size
        ]


@dataclass(frozen=True, eq=False)
class _Paths:
    paths: Sequence[tuple[ArrayLike, ArrayLike]]
    inner_nodes: InnerNodes
    leaf_lengths: ArrayLike

    def parts(self, variables: int, labels: int) -> list[Part]:
        metric = TreeMetric.of(labels, self.inner_nodes, self.leaf_lengths)
        parts: list[Part] = []
        for index, (given, along) in enumerate(self.paths):
            name = f"set {index} of the paths"
            members, weights = as_whole_numbers(given, variables, name), as_numbers(along, name).ravel()
            if members.size != weights.size or weights[-1:].any():
                raise InputError(f"{name} needs one weight for each member, of which the last is 0")
            check_weights(weights, "edge")
            if not weights.any():
                continue
            used = np.zeros(variables, bool)
            used[members.clip(0)] = True
            if members.min() < 0 or np.count_nonzero(used) < members.size:
                raise InputError(f"{name} has a negative variable, or one variable twice")
            parts.append(DisjointPaths(members, np.require(weights, requirements=["C", "W", "A"]), metric))
        return parts


@dataclass(frozen=True, eq=False)
class TreeMetric:
    """`lengths` of the edges above the labels, then the inner nodes. `below` marks each node's labels."""

    lengths: np.ndarray
    below: np.ndarray

    @classmethod
    def of(cls, labels: int, inner_nodes: InnerNodes = (), leaf_lengths: ArrayLike = 0.5) -> "TreeMetric":
        below = np.zeros((len(inner_nodes), labels), bool)
        for node, (leaves, _) in enumerate(inner_nodes):
            below[node, as_members(leaves, labels, f"inner node {node}", "label")] = True
        inner_lengths = as_weights([length for _, length in inner_nodes], len(below), "inner node")
        # No path between two labels crosses the edge above all of them, or above none.
        crossed = below.any(axis=1) & ~below.all(axis=1)
        return cls(
            np.concatenate([as_weights(leaf_lengths, labels, "leaf"), inner_lengths[crossed]]), below[crossed]
        )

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


class DisjointPaths:
    """Paths that share no variable, end to end: `weights[k]` joins members k and k + 1, and 0 ends a path."""

    has_step = True

    def __init__(self, members: np.ndarray, weights: np.ndarray, metric: TreeMetric) -> None:
        self._weights, self._metric, self._rows = weights, metric, len(metric.lengths)
        self._groups = Groups(members, np.concatenate([[0], np.flatnonzero(weights == 0) + 1]), self._rows)
        self.separates = not len(metric.below) or metric.below.sum(axis=1).max() == 1
        self.reach = 2 * float(weights.max() * metric.depths.max())

    @classmethod
    def along_axis(cls, weights: np.ndarray, axis: int, metric: TreeMetric) -> "DisjointPaths":
        """The lines of a grid along `axis`, from the weights between neighbours on it."""
        ended = np.concatenate([weights, np.zeros_like(weights.take([0], axis))], axis, dtype=np.float64)
        numbers = np.arange(ended.size, dtype=np.int32).reshape(ended.shape)
        return cls(np.moveaxis(numbers, axis, -1).ravel(), np.moveaxis(ended, axis, -1).ravel(), metric)

    def _paths(self, chunk: Chunk) -> tuple[np.ndarray, ...]:
        return chunk.members, self._weights[chunk.span], self._metric.lengths, self._metric.below

    def energy(self, labels: np.ndarray) -> float:
        along = labels[self._groups.members]
        borders = np.flatnonzero(along[:-1] != along[1:])
        return float(
            (self._weights[borders] * self._metric.distances[along[borders], along[borders + 1]]).sum()
        )

    def greedy(self, marginals: np.ndarray, slack: float = 0, vertex: np.ndarray | None = None) -> float:
        def on(chunk: Chunk) -> float:
            block, flows = chunk.buffer(self._rows, marginals.dtype), np.zeros(len(chunk.members) + 1)
            value = passes.greedy(marginals, *self._paths(chunk), block, flows)
            if vertex is not None:
                passes.add_rows(block, chunk.members, self._metric.below, vertex)
            return float(value)

        return sum(self._groups.map(on))

    def first_share(self, dtype: np.dtype) -> np.ndarray:
        return np.zeros((len(self._groups.members), self._rows), dtype)

    def add_share(self, share: np.ndarray, total: np.ndarray) -> None:
        below = self._metric.below
        self._groups.map(
            lambda chunk: passes.add_rows(chunk.block(share).copy(), chunk.members, below, total)
        )

    def step(self, share: np.ndarray, total: np.ndarray, epsilon: float, slack: float = 0) -> None:
        def on(chunk: Chunk) -> None:
            work = chunk.buffer(2 * total.shape[1] + 2, total.dtype)
            chain_work = np.empty((4, 2 * len(chunk.members) + 2))
            passes.step(chunk.block(share), total, *self._paths(chunk), float(epsilon), work, chain_work)

        self._groups.map(on)
