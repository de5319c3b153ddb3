"""Concave functions g(k, n) of the number k of a region's n variables that take one label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError

Concave = Callable[[np.ndarray, Any], np.ndarray]


@dataclass(frozen=True)
class Power:
    """(n − k)^α − n^α, as in Zhang (2015): a region is cheapest when it has one label."""

    alpha: float = 0.8

    def __post_init__(self) -> None:
        if not 0 < self.alpha <= 1:
            raise InputError(f"alpha must be above 0 and at most 1, not {self.alpha}")

    def __call__(self, count: np.ndarray, size: int) -> np.ndarray:
        return (size - count) ** self.alpha - size**self.alpha


def pairs(count: np.ndarray, size: Any) -> np.ndarray:
    """k(n − k) / n: a Potts edge between every two variables of the region."""
    return count * (size - count) / size


def minority(count: np.ndarray, size: int) -> np.ndarray:
    """min(k, n − k): each variable that departs from the region's majority pays the same."""
    return np.minimum(count, size - count)


def touched(count: np.ndarray, size: Any) -> np.ndarray:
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
    name = f"the function {getattr(function, '__name__', function)}"
    if values.shape != (size + 1,) or not np.isfinite(values).all():
        raise InputError(f"{name} must give a finite value for each count from 0 to {size}")
    rounding = 1e-12 * np.abs(values).max()
    if abs(values[0]) > rounding:
        raise InputError(f"{name} must be 0 at a count of 0, not {values[0]:g}")
    if (convex := np.flatnonzero(np.diff(values, 2) > rounding)).size:
        raise InputError(f"{name} is not concave: it is convex at a count of {convex[0] + 1} of {size}")
    return values


def _curves(function: Concave, sizes: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Curves for rising `sizes`, and where each size's starts once they are joined."""
    if isinstance(function, Power):
        return [np.arange(sizes[-1] + 1.0) ** function.alpha], np.zeros_like(sizes)
    if function is minority:
        # Each size is a window on the peak of the longest curve of its parity.
        longest = int(sizes[-1] + sizes[-1] % 2)
        curves = [minority(np.arange(size + 1.0), size) for size in (longest, longest + 1)]
        return curves, (longest + 1 - sizes) // 2 + sizes % 2 * (longest + 1)
    ends = np.cumsum(sizes + 1)
    if function in (pairs, touched):  # These need no check, and take many sizes at once.
        counts = np.repeat(ends - 1.0, sizes + 1) - np.arange(ends[-1])
        return [function(counts, np.repeat(sizes, sizes + 1))], ends - sizes - 1
    return [_checked_values(function, size)[::-1] for size in sizes.tolist()], ends - sizes - 1


def tabulate(functions: Sequence[Concave], sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One table of curves, and where each (function, region) starts in it.

    A curve runs over the number left out: g(k) = curve[n − k] − curve[n].
    """
    distinct, size_index = np.unique(sizes, return_inverse=True)
    table: list[np.ndarray] = []
    offsets = np.zeros((len(functions), len(sizes)), np.int64)
    for row, function in enumerate(functions):
        curves, starts = _curves(function, distinct)
        offsets[row] = sum(map(len, table)) + starts[size_index]
        table += curves
    return np.concatenate(table), offsets
