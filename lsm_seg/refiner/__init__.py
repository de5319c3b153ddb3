"""From what was given to the energies that a model starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from lsm_seg.data.cropped_masks import OverlappingMasks

if TYPE_CHECKING:
    from lsm_seg.refiner.specks import Specks


@dataclass(frozen=True, eq=False)
class Potentials:
    """What every kind of evidence comes to.

    Attributes:
        energy: (*shape, L), lower is better.
        affinities: how far neighbours belong together. For each axis, an array of the image's shape but one
            shorter along it; none for a model without edges.
        doubtful: the rising numbers of the only pixels that the model's terms cover; None for all.
        edge_strength: the part of the model's γ that applies.
        regions: for each of the model's layers of the kind doubt, its strength from 0 to 1, and its shifted
            copies, each with the region of every doubtful pixel.
        proposals: the regions of a layer of the kind sam2 among the doubtful pixels, with their weights.
        chosen: what was estimated from the input, for the record.
        specks: what tells the specks that a solution would add to the input.
    """

    energy: np.ndarray
    affinities: Sequence[np.ndarray] = ()
    doubtful: np.ndarray | None = None
    edge_strength: float = 1
    regions: Sequence[tuple[float, Sequence[np.ndarray]]] = ()
    chosen: Mapping[str, Any] = field(default_factory=dict)
    proposals: OverlappingMasks | None = None
    specks: "Specks | None" = None

    @property
    def rows(self) -> np.ndarray:
        """The energy as (N, L), a row for each pixel."""
        return self.energy.reshape(-1, self.energy.shape[-1])
