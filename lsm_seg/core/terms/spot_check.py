"""The quick check that every custom term gets before it is solved. A few greedy vertices test every pair."""

from typing import TYPE_CHECKING

import numpy as np

from lsm_seg._base.errors import InputError

if TYPE_CHECKING:
    from lsm_seg.core.terms.custom import Oracle

_PRECISION = 1e-6  # A user's function may work in single precision.
_MOST_SHOWN = 8
_PAIRS_TO_TRY = 400
_FEWEST_ORDERS = 4


def spot_check(oracle: "Oracle") -> None:
    """Reorder the pairs in ways that may only raise a pair's gain, only lower it, or must leave it alone."""
    random, size = np.random.default_rng(0), oracle.shape[0] * oracle.shape[1]
    for _ in range(max(_PAIRS_TO_TRY // size, _FEWEST_ORDERS)):
        ranks, cut = random.permutation(size).reshape(oracle.shape), random.integers(size // 3, size // 2 + 1)
        gains = oracle.vertex(-ranks)
        rounding = _PRECISION * (np.abs(gains).sum() + oracle.reach)
        if abs(oracle.value(ranks <= cut) - gains[ranks <= cut].sum()) > rounding:
            raise InputError(f"a custom term's vertex does not sum to its value on {shown(ranks <= cut)}")

        rotated = (ranks - cut) % size
        moved_gains = oracle.vertex(-rotated)
        excess = np.where(rotated < ranks, gains - moved_gains, moved_gains - gains)
        if excess.max() > rounding:
            pair = np.unravel_index(excess.argmax(), oracle.shape)
            raise InputError(
                f"a custom term is not submodular: {shown(ranks == ranks[pair])} adds {gains[pair]:g} to "
                f"{shown(ranks < ranks[pair])}, but {moved_gains[pair]:g} to {shown(rotated < rotated[pair])}"
            )

        if oracle.separates:
            by_label = ranks + size * random.permutation(oracle.shape[1])
            if (change := np.abs(oracle.vertex(-by_label) - gains)).max() > rounding:
                pair = np.unravel_index(change.argmax(), oracle.shape)
                raise InputError(
                    f"a custom term does not separate by label: what {shown(ranks == ranks[pair])} adds "
                    "depends on pairs with other labels. Leave out separates=True"
                )


def shown(chosen: np.ndarray) -> str:
    pairs = np.argwhere(chosen)
    rest = [f"and {len(pairs) - _MOST_SHOWN} more"] if len(pairs) > _MOST_SHOWN else []
    return "{" + ", ".join([f"({row}, {label})" for row, label in pairs[:_MOST_SHOWN]] + rest) + "}"
