"""From what was given to the energies that a model starts from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Evidence:
    """What every kind of evidence comes to.

    Attributes:
        energy: (*shape, L), lower is better.
        affinities: how far neighbours belong together. For each axis, an array of the image's shape but one
            shorter along it; none for a model without edges.
    """

    energy: np.ndarray
    affinities: Sequence[np.ndarray] = ()

    @property
    def rows(self) -> np.ndarray:
        """The energy as (N, L), a row for each pixel."""
        return self.energy.reshape(-1, self.energy.shape[-1])
