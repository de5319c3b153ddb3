"""Soft-move's dual variables: each part's share s_r of s, and their total with the unary energies."""

import math
from collections.abc import Sequence

import numpy as np

from lsm_seg._base.compiled import inner_kernel
from lsm_seg.core.solvers.rows import map_rows
from lsm_seg.core.terms.protocol import Part

_COASTS_TO_REFRESH = 12


class DualState:
    """s = unary + Σ shares. After a `sweep` every share is in its part's base polytope."""

    def __init__(
        self, unary: np.ndarray, parts: Sequence[Part], shares: list[np.ndarray] | None = None
    ) -> None:
        self.unary, self.parts = unary, parts
        self.shares = [part.first_share(unary.dtype) for part in parts] if shares is None else shares
        self.total = np.empty_like(unary)
        self._earlier: list[np.ndarray] = []
        self._coasts, self._descents, self._last_upper = 0, 0, math.inf
        self.add_up()

    def add_up(self) -> None:
        """Build the total afresh, which also drops the rounding errors that steps leave in it."""
        np.copyto(self.total, self.unary)
        for part, share in zip(self.parts, self.shares, strict=True):
            part.add_share(share, self.total)

    def sweep(self, epsilon: float, slack: float = 0) -> None:
        """Lines 4 to 7 of Algorithm 2, for one part after another."""
        if self.total.shape[1] == 1:  # Every share gives the same bound, and a step has nothing to aim at.
            return
        for part, share in zip(self.parts, self.shares, strict=True):
            part.step(share, self.total, epsilon, slack)

    def coast(self, upper: float) -> None:
        """Carry the shares on past where the last sweep left them, with Nesterov's momentum.

        This may leave the polytope; the next sweep projects every share back. A rise of the bound, `upper`,
        restarts the momentum (O'Donoghue and Candès 2015).
        """
        self._descents = self._descents + 1 if upper < self._last_upper else 0
        self._last_upper = upper
        self._coasts += 1
        # Moving the total too is far cheaper than adding it up, but momentum compounds its rounding errors.
        moving, refresh = [*self.shares, self.total], self._coasts % _COASTS_TO_REFRESH == 0
        if not self._earlier:
            self._earlier = [array.copy() for array in moving]
            return
        if refresh:  # The total that the next coast will remember.
            self.add_up()
        momentum = max(self._descents - 1, 0) / (self._descents + 2)
        for pair in zip(moving, self._earlier, strict=True):
            map_rows(lambda now, earlier: _extrapolate(now.ravel(), earlier.ravel(), momentum), *pair)
        if refresh:  # The total that has just moved.
            self.add_up()


@inner_kernel
def _extrapolate(share: np.ndarray, earlier: np.ndarray, momentum: float) -> None:
    for index in range(share.size):
        now = share[index]
        share[index] = now + share.dtype.type(momentum) * (now - earlier[index])
        earlier[index] = now
