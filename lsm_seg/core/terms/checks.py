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
    check_weights(array, name)
    return array


def check_weights(weights: np.ndarray, name: str) -> None:
    if weights.size and not 0 <= weights.min() <= weights.max() < np.inf:
        bad = np.flatnonzero(~((weights >= 0) & (weights < np.inf)))[0]
        raise InputError(
            f"{name} {bad} has the weight {weights.flat[bad]:g}; it must be finite and not negative"
        )


def as_indices(values: ArrayLike, limit: int, owner: str, kind: str = "variable") -> np.ndarray:
    """Whole numbers below `limit`. A message names `owner`, and the row if `values` has rows."""
    is_whole = isinstance(values, np.ndarray) and values.dtype.kind == "i"
    array = np.asarray(values) if is_whole else as_numbers(values, owner)
    if (bad := ~((array >= 0) & (array < limit) & (is_whole or array == np.floor(array)))).any():
        bad = np.argwhere(bad)
        row = f" {bad[0, 0]}" if array.ndim > 1 else ""
        raise InputError(
            f"{owner}{row} has the {kind} {array[tuple(bad[0])]:g}, out of the range 0 to {limit - 1}"
        )
    return array.astype(np.int32 if limit < 2**31 else np.int64)


def as_whole_numbers(values: ArrayLike, limit: int, name: str) -> np.ndarray:
    """Integers below `limit` as flat int32, without a copy if they are that. Any negative one may stay so."""
    array = np.asarray(values).ravel()
    if array.size and array.dtype.kind not in "iub":
        raise InputError(f"{name} must hold integers, not {array.dtype}")
    if array.size and (largest := int(array.max())) >= limit:
        raise InputError(f"{name} has the number {largest}, but its numbers must be below {limit}")
    if array.dtype == np.int64:
        array = np.maximum(array, -1)
    return np.require(array, np.int32, ["C", "W", "A"])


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
