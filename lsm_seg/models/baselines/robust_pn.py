"""Kohli, Ladický and Torr's robust Pⁿ model, minimised by α-expansion. With no regions it is plain Potts.

A region of n pixels, k of which hold its commonest label, costs cap × min(1, (n − k) / (truncation × n)).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsm_seg.models.baselines.grid import PottsGrid


@dataclass(frozen=True, eq=False)
class RobustLayer:
    regions: np.ndarray  # (N,) numbered from 0.
    sizes: np.ndarray
    caps: np.ndarray
    slopes: np.ndarray  # What each dissenting pixel costs, up to the cap.

    @classmethod
    def of(cls, regions: np.ndarray, alpha: float, beta: float, truncation: float) -> "RobustLayer":
        """The cap is β nᵅ. `truncation` is at most ½, so that only one label can keep a region below it."""
        numbers, numbered, sizes = np.unique(regions.ravel(), return_inverse=True, return_counts=True)
        caps = np.where(numbers < 0, 0, beta * sizes**alpha)  # Pixels in no region pay nothing.
        return cls(numbered, sizes, caps, caps / (truncation * sizes))

    def counts(self, labels: np.ndarray, label_count: int) -> np.ndarray:
        flat = np.bincount(self.regions * label_count + labels, minlength=len(self.sizes) * label_count)
        return flat.reshape(-1, label_count)

    def value(self, labels: np.ndarray, label_count: int) -> float:
        dissent = self.sizes - self.counts(labels, label_count).max(axis=1)
        return float(np.minimum(self.caps, self.slopes * dissent).sum())


def alpha_expansion(
    grid: PottsGrid, layers: Sequence[RobustLayer], max_iter: int
) -> tuple[np.ndarray, float, int, bool]:
    """Flat labels, their energy, the cycles through the labels, and whether no move lowers the energy."""
    by_label = np.ascontiguousarray(grid.energy.T)
    labels = grid.energy.argmin(axis=1)

    def value(labels: np.ndarray) -> float:
        return grid.value(labels) + sum(layer.value(labels, len(by_label)) for layer in layers)

    candidates = _candidates(by_label, labels, layers)
    potts_pull = grid.weights.sum(axis=0) + sum(map(np.roll, grid.weights, grid.strides))
    energy, moves, settled = value(labels), 0, 0
    while settled < len(candidates) and moves < max_iter * len(candidates):
        label = candidates[moves % len(candidates)]
        moves, settled = moves + 1, settled + 1
        moved = _expand(grid, layers, labels, label, by_label[label], potts_pull)
        if moved is not None and (lower := value(moved)) < energy:
            labels, energy, settled = moved, lower, 1
    return labels, energy, -(-moves // len(candidates)), settled >= len(candidates)


def _candidates(by_label: np.ndarray, labels: np.ndarray, layers: Sequence[RobustLayer]) -> np.ndarray:
    """The labels to expand, commonest first.

    Regions let nearly every pixel move, so that each label costs a full cut. With them we try only the
    labels that are the best for some pixel or region.
    """
    votes = np.bincount(labels, minlength=len(by_label))
    for layer in layers:
        votes[np.argmin([np.bincount(layer.regions, energy) for energy in by_label], axis=0)] += 1
    return np.argsort(-votes, kind="stable")[: np.count_nonzero(votes) if layers else None]


def _expand(
    grid: PottsGrid,
    layers: Sequence[RobustLayer],
    labels: np.ndarray,
    label: int,
    label_energy: np.ndarray,
    potts_pull: np.ndarray,
) -> np.ndarray | None:
    """The best labels in which any pixels switch to `label`, or None if none do. The sink's side switches."""
    import maxflow

    cost = label_energy - grid.energy[np.arange(len(labels)), labels].astype(float)
    # A pixel stays if its own score outweighs all that its edges and regions could gain.
    pull = potts_pull + sum(layer.slopes[layer.regions] for layer in layers)
    pixels = np.flatnonzero((cost < pull) & (labels != label))
    if not len(pixels):
        return None
    nodes = np.arange(len(pixels))
    graph = maxflow.GraphFloat(len(pixels), (len(grid.strides) + 2 * len(layers)) * len(pixels))
    graph.add_nodes(len(pixels))
    cost = cost[pixels] + _add_potts(graph, grid, labels, label, pixels)
    for layer in layers:
        _add_regions(graph, layer, layer.counts(labels, grid.energy.shape[1]), label, pixels, labels[pixels])
    graph.add_grid_tedges(nodes, np.maximum(cost, 0), np.maximum(-cost, 0))
    graph.maxflow()
    switched = pixels[graph.get_grid_segments(nodes)]
    if not len(switched):
        return None
    moved = labels.copy()
    moved[switched] = label
    return moved


def _add_potts(graph: Any, grid: PottsGrid, labels: np.ndarray, label: int, pixels: np.ndarray) -> np.ndarray:
    """Join the pixels that may move. Returns what the edges add to each one's cost of switching."""
    node_of = np.full(len(labels), -1)
    node_of[pixels] = np.arange(len(pixels))
    own, cost = labels[pixels], np.zeros(len(pixels))
    for weights, stride in zip(grid.weights, grid.strides, strict=True):
        for forward in (False, True):
            # Wrapping round the array's end is harmless: those edges weigh nothing.
            others = (pixels + (stride if forward else -stride)) % len(labels)
            weight = weights[pixels if forward else others]
            theirs = labels[others]
            free = node_of[others] >= 0
            differs = weight * (own != theirs)
            cost += np.where(free, -differs / 2, weight * (theirs != label) - differs)
            if forward:
                joined = np.flatnonzero(free & (weight > 0))
                capacity = (weight - differs / 2)[joined]
                graph.add_edges(joined, node_of[others[joined]], capacity, capacity)
    return cost


def _add_regions(
    graph: Any, layer: RobustLayer, counts: np.ndarray, label: int, pixels: np.ndarray, own: np.ndarray
) -> None:
    """Two more nodes a region: one for `label` taking it over, one for its commonest label losing it."""
    regions = layer.regions[pixels]
    slopes = layer.slopes[regions]
    fixed_dissent = layer.sizes - counts[:, label] - np.bincount(regions, minlength=len(counts))
    counts[:, label] = 0
    to_gain = np.maximum(layer.caps - layer.slopes * fixed_dissent, 0)
    to_lose = np.maximum(layer.caps - layer.slopes * (layer.sizes - counts.max(axis=1)), 0)
    taken, lost = graph.add_grid_nodes((2, len(counts)))
    graph.add_grid_tedges(taken, np.zeros(len(counts)), to_gain)
    graph.add_grid_tedges(lost, to_lose, np.zeros(len(counts)))
    joining = np.flatnonzero(to_gain[regions] > 0)
    graph.add_edges(joining, taken[regions[joining]], slopes[joining], np.zeros(len(joining)))
    leaving = np.flatnonzero((to_lose[regions] > 0) & (own == counts.argmax(axis=1)[regions]))
    graph.add_edges(lost[regions[leaving]], leaving, slopes[leaving], np.zeros(len(leaving)))
