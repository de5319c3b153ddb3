"""Concave functions g(k, n) of the number k of a region's n variables that take one label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lsm_seg.errors import InputError

Concave = Callable[[np.ndarray, int], np.ndarray]


@dataclass(frozen=True)
class Power:
    """(n − k)^α − n^α, the thesis's function: a region is cheapest when it has one label."""

    alpha: float = 0.8

    def __post_init__(self) -> None:
        if not 0 < self.alpha <= 1:
            raise InputError(f"alpha must be above 0 and at most 1, not {self.alpha}")

    def __call__(self, count: np.ndarray, size: int) -> np.ndarray:
        return (size - count) ** self.alpha - size**self.alpha


def pairs(count: np.ndarray, size: int) -> np.ndarray:
    """k(n − k) / n: a Potts edge between every two variables of the region."""
    return count * (size - count) / size


def touched(count: np.ndarray, size: int) -> np.ndarray:
    """1 if the label appears at all: a label cost."""
    return np.minimum(count, 1.0)


@dataclass(frozen=True)
class Interpolated:
    """n times the broken line through `values`, which stand at evenly spaced shares k/n from 0 to 1."""

    values: tuple[float, ...]

    def __call__(self, count: np.ndarray, size: int) -> np.ndarray:
        return size * np.interp(count / size, np.linspace(0, 1, len(self.values)), self.values)


def _checked_values(function: Concave, size: int) -> np.ndarray:
    values = np.asarray(function(np.arange(size + 1.0), size), np.float64)
    if function in (pairs, touched):
        return values
    name = f"the function {getattr(function, '__name__', function)}"
    if values.shape != (size + 1,) or not np.isfinite(values).all():
        raise InputError(f"{name} must give a finite value for each count from 0 to {size}")
    rounding = 1e-12 * np.abs(values).max()
    if abs(values[0]) > rounding:
        raise InputError(f"{name} must be 0 at a count of 0, not {values[0]:g}")
    if (convex := np.flatnonzero(np.diff(values, 2) > rounding)).size:
        raise InputError(f"{name} is not concave: it is convex at a count of {convex[0] + 1} of {size}")
    return values


def tabulate(functions: Sequence[Concave], sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One table of curves, and where each (function, region) starts in it.

    A curve runs over the number left out: g(k) = curve[n − k] − curve[n]. One serves all sizes of a power.
    """
    distinct, size_index = np.unique(sizes, return_inverse=True)
    curves: list[np.ndarray] = []
    offsets = np.zeros((len(functions), len(sizes)), np.int64)
    for row, function in enumerate(functions):
        offsets[row] = sum(map(len, curves))
        if isinstance(function, Power):
            curves.append(np.arange(distinct[-1] + 1.0) ** function.alpha)
        else:
            offsets[row] += (np.cumsum(distinct + 1) - distinct - 1)[size_index]
            curves += [_checked_values(function, size)[::-1] for size in distinct.tolist()]
    return np.concatenate(curves), offsets
