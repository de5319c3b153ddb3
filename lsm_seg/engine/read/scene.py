"""One image with its scores, and what is costly to derive from them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from lsm_seg._base.cache import NO_CACHE, StageCache
from lsm_seg.data.classes import Classes
from lsm_seg.data.decoded import Shape
from lsm_seg.data.energies import given_energy
from lsm_seg.data.overlapping_masks import each_layer
from lsm_seg.data.raster import Raster
from lsm_seg.data.scores import Scores
from lsm_seg.engine.infer.layers import find_layers
from lsm_seg.models import ModelConfig
from lsm_seg.refiner.prompts import PromptState
from lsm_seg.refiner.stats import ImageStats
from lsm_seg.sam2.views import View

Derived = TypeVar("Derived")


@dataclass(frozen=True, eq=False)
class Scene:
    """A crop in memory, on which any number of models can be run.

    Attributes:
        scores: as they were given: coarse ones are still coarse, and a mask is still a mask.
        given_layers: the user's regions, which replace a model's own. -1 is in no region.
        prompted: for a cut-out, its prompts and the answers to them.
        stats: those of the whole image, if this is a part of one.
        views: what SAM 2 has made of a whole image, of which this is one instance's window.
    """

    image: Raster
    scores: Scores
    given_layers: Sequence[np.ndarray] | None = None
    cache: StageCache = NO_CACHE
    prompted: PromptState | None = None
    stats: ImageStats | None = None
    views: Sequence[View] | None = None
    _derived: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def shape(self) -> Shape:
        return self.image.shape

    @property
    def classes(self) -> Classes:
        return self.scores.classes

    @property
    def rules(self) -> list[str]:
        """The names of the rules by which the scores and then the image were read."""
        return [rule.title for rule in (*self.scores.rules, *self.image.rules)]

    def derived(self, key: Hashable, compute: Callable[[], Derived]) -> Derived:
        """`compute()`, once for each `key`. Runs share the value, so none may change it."""
        if key not in self._derived:
            self._derived[key] = compute()
        return self._derived[key]

    def energy(self, config: ModelConfig) -> np.ndarray:
        """−log p of the scores, as (*shape, L) energies at the model's floor and temperature."""
        settings = config.floor, config.temperature
        return self.derived(("energy", settings), lambda: given_energy(self.scores, *settings))

    def layers(self, config: ModelConfig) -> Sequence[np.ndarray]:
        """The given layers, or else the model's. Pixels without data are in no region."""
        return each_layer(self.image.without_gaps, self._whole_layers(config))

    def _whole_layers(self, config: ModelConfig) -> Sequence[np.ndarray]:
        if self.given_layers is not None:
            return self.given_layers
        searches: Any = tuple(config.searches(self.shape, self.image.spacing, self.image.tile))
        return self.derived(("layers", searches), lambda: find_layers(self.image, config, self.cache))
