"""The Potts cut on any graph, and its hierarchical form (Pansari, Russell and Kumar 2018)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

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
from lsm_seg.core.terms.paths import TreeMetric, paths_part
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
        metric = _metric(labels, self.inner_nodes, self.leaf_lengths)
        left = (weights > 0) & (edges[:, 0] != edges[:, 1])
        parts: list[Part] = []
        while left.any():
            edges, weights = edges.compress(left, axis=0), weights[left]
            members, along, taken = passes.take_paths(edges, weights, variables)
            parts.append(paths_part(members, along, metric))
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
        metric = _metric(labels, self.inner_nodes, self.leaf_lengths)
        for along in arrays:
            check_weights(along, "edge")
        return [paths_part(*_lines(along, axis), metric) for axis, along in enumerate(arrays) if along.size]


@dataclass(frozen=True, eq=False)
class _Paths:
    paths: Sequence[tuple[ArrayLike, ArrayLike]]
    inner_nodes: InnerNodes
    leaf_lengths: ArrayLike

    def parts(self, variables: int, labels: int) -> list[Part]:
        metric = _metric(labels, self.inner_nodes, self.leaf_lengths)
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
            parts.append(paths_part(members, np.require(weights, requirements=["C", "W", "A"]), metric))
        return parts


def _metric(labels: int, inner_nodes: InnerNodes = (), leaf_lengths: ArrayLike = 0.5) -> TreeMetric:
    below = np.zeros((len(inner_nodes), labels), bool)
    for node, (leaves, _) in enumerate(inner_nodes):
        below[node, as_members(leaves, labels, f"inner node {node}", "label")] = True
    inner_lengths = as_weights([length for _, length in inner_nodes], len(below), "inner node")
    # No path between two labels crosses the edge above all of them, or above none.
    crossed = below.any(axis=1) & ~below.all(axis=1)
    return TreeMetric(
        np.concatenate([as_weights(leaf_lengths, labels, "leaf"), inner_lengths[crossed]]), below[crossed]
    )


def _lines(weights: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The lines of a grid along `axis` as paths, from the weights between neighbours on it."""
    ended = np.concatenate([weights, np.zeros_like(weights.take([0], axis))], axis, dtype=np.float64)
    numbers = np.arange(ended.size, dtype=np.int32).reshape(ended.shape)
    return np.moveaxis(numbers, axis, -1).ravel(), np.moveaxis(ended, axis, -1).ravel()
