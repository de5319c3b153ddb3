"""The concave-cardinality term: each region charges a concave function of how many of it take each label."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from lsm_seg._base.errors import InputError
from lsm_seg.core.terms import cardinality_passes as passes
from lsm_seg.core.terms.checks import as_members, as_weights, as_whole_numbers
from lsm_seg.core.terms.concave import Concave, Power
from lsm_seg.core.terms.protocol import Part, Term
from lsm_seg.core.terms.regions import regions_part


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
            regions_part(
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
        return [regions_part(members, sizes[used], functions, weights[used], label_weights)]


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
