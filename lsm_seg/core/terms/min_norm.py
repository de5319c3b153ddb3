"""Projection onto any base polytope from its greedy vertices: Wolfe's minimum-norm point (1976)."""

from collections.abc import Callable

import numpy as np

_PRECISION = 1e-13


def project(
    target: np.ndarray, best_vertex: Callable[[np.ndarray], np.ndarray], near: np.ndarray
) -> np.ndarray:
    """The point of the polytope nearest to `target`. `near` is a guess, and need not be in the polytope.

    `best_vertex(direction)` maximises the inner product with `direction`. The answer is a convex combination
    of vertices, so it is feasible even if rounding ends the search early.
    """
    corral, weights = best_vertex(target - near)[None], np.ones(1)
    point = corral[0]
    while True:
        residual = target - point
        vertex = best_vertex(residual)
        if residual @ (vertex - point) <= _PRECISION * (np.abs(residual) @ (np.abs(vertex) + np.abs(point))):
            return point
        corral, weights = _nearest_in_hull(target, np.vstack([corral, vertex]), np.append(weights, 0))
        nearer = weights @ corral
        if (nearer - point) @ (residual + (target - nearer)) <= 0:
            return point
        point = nearer


def _nearest_in_hull(
    target: np.ndarray, corral: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Move towards the nearest point of the affine hull, dropping each vertex whose weight reaches 0."""
    while True:
        rest = np.linalg.lstsq((corral[1:] - corral[0]).T, target - corral[0])[0]
        affine = np.append(1 - rest.sum(), rest)
        if (negative := np.flatnonzero(affine < 0)).size == 0:
            return corral, affine
        steps = weights[negative] / (weights[negative] - affine[negative])
        weights = np.maximum(weights + steps.min() * (affine - weights), 0)
        kept = np.arange(len(weights)) != negative[steps.argmin()]
        corral, weights = corral[kept], weights[kept]
