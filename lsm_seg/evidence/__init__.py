"""From what was given to the energies that a model starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Evidence:
    """What every kind of evidence comes to.

    Attributes:
        energy: (*shape, L), lower is better.
        affinities: how far neighbours belong together. For each axis, an array of the image's shape but one
            shorter along it; none for a model without edges.
        doubtful: the rising numbers of the only pixels that the model's terms cover; None for all.
        chosen: what was judged from the input, for the record.
    """

    energy: np.ndarray
    affinities: Sequence[np.ndarray] = ()
    doubtful: np.ndarray | None = None
    chosen: Mapping[str, Any] = field(default_factory=dict)

    @property
    def rows(self) -> np.ndarray:
        """The energy as (N, L), a row for each pixel."""
        return self.energy.reshape(-1, self.energy.shape[-1])
