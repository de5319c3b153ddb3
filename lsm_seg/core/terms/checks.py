"""Checks on a term's arguments. Kernels trust their indices, so these run first."""

import numpy as np
from numpy.typing import ArrayLike

from lsm_seg._base.errors import InputError


def as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers") from error


def as_weights(weights: ArrayLike, count: int, name: str) -> np.ndarray:
    """One finite weight of at least 0 for each of `count` things called `name`; a number serves for all."""
    array = as_numbers(weights, f"the {name} weights")
    if array.shape not in ((), (count,)):
        raise InputError(
            f"expected one weight, or one for each {name} ({count}), not the shape {array.shape}"
        )
    array = np.broadcast_to(array, count).copy()
    if (bad := np.flatnonzero(~((array >= 0) & (array < np.inf)))).size:
        raise InputError(
            f"{name} {bad[0]} has the weight {array[bad[0]]:g}; it must be finite and not negative"
        )
    return array


def as_indices(values: ArrayLike, limit: int, owner: str, kind: str = "variable") -> np.ndarray:
    """Whole numbers below `limit`. A message names `owner`, and the row if `values` has rows."""
    array = as_numbers(values, owner)
    if (bad := np.argwhere(~((array >= 0) & (array < limit) & (array == np.floor(array))))).size:
        row = f" {bad[0, 0]}" if array.ndim > 1 else ""
        raise InputError(
            f"{owner}{row} has the {kind} {array[tuple(bad[0])]:g}, out of the range 0 to {limit - 1}"
        )
    return array.astype(np.int64)


def as_members(values: ArrayLike, limit: int, owner: str, kind: str = "variable") -> np.ndarray:
    """A flat list of indices with none repeated."""
    if isinstance(values, set | frozenset):
        values = sorted(values)
    if np.ndim(values) != 1 or np.asarray(values).dtype == bool:
        raise InputError(f"{owner} must be a flat list of {kind} numbers")
    members = as_indices(values, limit, owner, kind)
    distinct, counts = np.unique(members, return_counts=True)
    if distinct.size < members.size:
        raise InputError(f"{owner} repeats the {kind} {distinct[counts.argmax()]}")
    return members
