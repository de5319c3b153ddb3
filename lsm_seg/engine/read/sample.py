"""An image with what is to be refined on it, however it was given."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from lsm_seg._base.cache import NO_CACHE, StageCache
from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import Classes
from lsm_seg.data.decoded import Georeference, Shape, Window
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.overlapping_masks import each_layer
from lsm_seg.data.prompts import Prompts
from lsm_seg.data.raster import Raster
from lsm_seg.data.scores import Scores
from lsm_seg.engine.read.lazy import LazyLayers, LazyRaster
from lsm_seg.engine.read.scene import Scene
from lsm_seg.sam2.views import View


class DenseTarget(Protocol):
    """Scores for every pixel, which need not be in memory."""

    @property
    def classes(self) -> Classes: ...

    def window(self, window: Window) -> Scores: ...


@dataclass(frozen=True, eq=False)
class Sample:
    """What `predict` takes.

    Attributes:
        layers: the user's regions, which replace a model's own. -1 is in no region.
        georeference: where the image, or else its mask, lies in the world.
        no_data: the values that the image and its scores declare to be none, in that order.
        views: what SAM 2 has made of a whole image, of which this is one instance's window.
        seconds: the time that each stage of reading took.
        unknown: on any grid, the pixels that are unlike all that the unary model knows. None if none is.
    """

    image: Raster | LazyRaster
    target: DenseTarget | InstanceSet | Prompts
    layers: Sequence[np.ndarray] | LazyLayers | None = None
    cache: StageCache = NO_CACHE
    georeference: Georeference | None = None
    no_data: tuple[float, ...] = ()
    seconds: dict[str, float] = field(default_factory=dict)
    unknown: np.ndarray | None = None
    views: Sequence[View] | None = None

    @property
    def shape(self) -> Shape:
        return self.image.shape

    @property
    def classes(self) -> Classes:
        return self.target.classes

    @property
    def is_prompted(self) -> bool:
        return isinstance(self.target, Prompts)

    def scores(self, window: Window) -> Scores:
        assert not isinstance(self.target, InstanceSet | Prompts)
        return self.target.window(window)

    def layers_in(self, window: Window) -> list[np.ndarray] | None:
        if isinstance(self.layers, LazyLayers):
            return self.layers.window(window)
        if self.layers is None:
            return None
        return each_layer(lambda each: np.ascontiguousarray(each[window]), self.layers)

    def window(self, window: Window) -> "Sample":
        """A part of a dense sample, in memory."""
        return Sample(self.image.window(window), self.scores(window), self.layers_in(window), self.cache)

    @cached_property
    def scene(self) -> Scene:
        """All of a dense sample that is in memory. Models that run on it share what it has derived."""
        image, scores = self.image, self.target
        assert isinstance(image, Raster) and isinstance(scores, Scores)
        assert not isinstance(self.layers, LazyLayers)
        if scores.valid is not None:  # A pixel without scores is as far apart as one without colour.
            image = replace(image, valid=scores.valid if image.valid is None else scores.valid & image.valid)
        return Scene(image, scores, self.layers, self.cache, views=self.views)

    def require_data(self) -> "Sample":
        valid = self.scene.image.valid
        if valid is not None and not valid.any():
            raise InputError("every pixel of the image or of its scores is NaN or marked as no data")
        return self
