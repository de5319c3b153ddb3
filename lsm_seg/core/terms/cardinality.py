"""The concave-cardinality term: each region charges a concave function of how many of it take each label."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from lsm_seg._base.errors import InputError
from lsm_seg.core.terms import cardinality_passes as passes
from lsm_seg.core.terms.checks import as_members, as_weights, as_whole_numbers
from lsm_seg.core.terms.concave import Concave, Power, minority, tabulate
from lsm_seg.core.terms.groups import Chunk, Groups
from lsm_seg.core.terms.layouts import gather, scatter_add
from lsm_seg.core.terms.ordering import Scratch, new_scratch
from lsm_seg.core.terms.passes import before_first_label, scores_of
from lsm_seg.core.terms.protocol import Part, Term


@dataclass(frozen=True, eq=False)
class Cardinality:
    """Σ over regions and labels of weight × label weight × g(count, size).

    Args:
        regions: lists of variable numbers. They may overlap.
        function: g(counts, size) for an array of counts; concave and 0 at 0. Or a list, one for each label.
        weights: a number, or one for each region. Larger weights hold a region together more firmly.
        label_weights: a number, or one for each label.
    """

    regions: Sequence[ArrayLike]
    function: Concave | Sequence[Concave] = field(default_factory=Power)
    weights: ArrayLike = 1.0
    label_weights: ArrayLike = 1.0

    @staticmethod
    def of_layer(
        layer: ArrayLike,
        function: Concave | Sequence[Concave],
        weights: ArrayLike = 1.0,
        label_weights: ArrayLike = 1.0,
    ) -> Term:
        """The term on regions that do not overlap, given as a region number for each variable.

        Args:
            layer: integers of any shape, read in row order. A negative one leaves its variable in no region.
            weights: a number, or one for each region number from 0.
        """
        return _Layer(layer, function, weights, label_weights)

    def parts(self, variables: int, labels: int) -> list[Part]:
        regions = [
            as_members(region, variables, f"region {index}") for index, region in enumerate(self.regions)
        ]
        weights = as_weights(self.weights, len(regions), "region")
        label_weights = as_weights(self.label_weights, labels, "label")
        functions = _for_each_label(self.function, labels)
        return [
            DisjointRegions(
                np.concatenate([regions[index] for index in chosen]),
                np.array([len(regions[index]) for index in chosen]),
                functions,
                weights[chosen],
                label_weights,
            )
            for chosen in _disjoint_sets(regions, variables)
        ]


@dataclass(frozen=True, eq=False)
class _Layer:
    layer: ArrayLike
    function: Concave | Sequence[Concave]
    weights: ArrayLike
    label_weights: ArrayLike

    def parts(self, variables: int, labels: int) -> list[Part]:
        layer = as_whole_numbers(self.layer, 2**31 - 1, "the layer")
        if layer.size != variables:
            raise InputError(f"the layer has {layer.size} region numbers, for {variables} variables")
        functions = _for_each_label(self.function, labels)
        label_weights = as_weights(self.label_weights, labels, "label")
        count = int(layer.max()) + 1
        if np.ndim(self.weights):
            count = max(count, np.size(self.weights))
        elif count > variables:  # Sparse numbers would need a counter each.
            distinct, ranks = np.unique(layer, return_inverse=True)
            layer, count = np.where(layer < 0, -1, ranks).astype(np.int32), len(distinct)
        weights = as_weights(self.weights, max(count, 0), "region")
        sizes = np.bincount(layer if layer.min() >= 0 else layer[layer >= 0], minlength=len(weights))
        if not (used := sizes > 0).any():
            return []
        members = np.empty(sizes.sum(), np.int32)
        passes.order_by_region(layer, np.cumsum(sizes) - sizes, members)
        return [DisjointRegions(members, sizes[used], functions, weights[used], label_weights)]


def _for_each_label(function: Concave | Sequence[Concave], labels: int) -> list[Concave]:
    functions = [function] * labels if callable(function) else list(function)
    if len(functions) != labels or not all(map(callable, functions)):
        raise InputError(f"expected one function, or one for each label ({labels})")
    return functions


def _disjoint_sets(regions: list[np.ndarray], variables: int) -> list[list[int]]:
    """Each region goes in the first set that it does not overlap."""
    sets: list[tuple[list[int], np.ndarray]] = []
    for index in np.flatnonzero([region.size for region in regions]).tolist():
        free = next((candidate for candidate in sets if not candidate[1][regions[index]].any()), None)
        if free is None:
            sets.append(free := ([], np.zeros(variables, bool)))
        free[0].append(index)
        free[1][regions[index]] = True
    return [chosen for chosen, _ in sets]


class DisjointRegions:
    """Regions that share no variable, so that all of them can step at once."""

    has_step = separates = True

    def __init__(
        self,
        members: np.ndarray,
        sizes: np.ndarray,
        functions: Sequence[Concave],
        weights: np.ndarray,
        label_weights: np.ndarray,
    ) -> None:
        """`members` lists the regions one after another."""
        distinct = list({id(function): function for function in functions}.values())
        self._rows = np.array([distinct.index(function) for function in functions])
        self._minorities = np.array([function is minority for function in functions])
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

    def _charges(self, chunk: Chunk) -> passes.Charges:
        return passes.Charges(
            self._table,
            self._offsets[chunk.groups],
            self._rows,
            self._weights[chunk.groups],
            self._label_weights,
            self._minorities,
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
            value = passes.greedy(
                block,
                self._masses[chunk.span],
                chunk.starts,
                self._charges(chunk),
                slack / len(block),
                self._scratch(chunk),
            )
            if vertex is not None:
                scatter_add(block, chunk.members, vertex)
            return float(value)

        return sum(self._groups.map(on))

    def first_share(self, dtype: np.dtype) -> np.ndarray:
        share = np.empty((len(self._groups.members), len(self._rows)), dtype)
        self._groups.map(
            lambda chunk: passes.spread_evenly(chunk.starts, self._charges(chunk), chunk.block(share))
        )
        return share

    def step(self, share: np.ndarray, total: np.ndarray, epsilon: float, slack: float = 0) -> None:
        def on(chunk: Chunk) -> None:
            with scores_of(chunk, total) as scores:
                passes.step(
                    scores,
                    chunk.block(share),
                    self._masses[chunk.span],
                    chunk.starts,
                    self._charges(chunk),
                    float(epsilon),
                    float(slack),
                    *before_first_label(scores, float(epsilon)),
                    self._scratch(chunk),
                )

        self._groups.map(on)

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
