"""An image with what is to be refined on it, however it was given; and its crops and overview."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

import numpy as np

from lsm_seg._base.cache import NO_CACHE, StageCache
from lsm_seg.data.classes import VOID, Classes
from lsm_seg.data.cropped_masks import each_layer
from lsm_seg.data.decoded import Georeference
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.prompts import Prompts
from lsm_seg.data.raster import Raster, Tile
from lsm_seg.data.scores import Scores
from lsm_seg.data.windows import Shape, Window, corner_of, every, index_within, nearest_cells, whole
from lsm_seg.engine.memory import Extent
from lsm_seg.engine.read.lazy import LazyLayers, LazyRaster
from lsm_seg.refiner.consensus import Consensus
from lsm_seg.refiner.probabilities import ClassProbabilities
from lsm_seg.refiner.prompts import Answers
from lsm_seg.refiner.stats import ImageStats
from lsm_seg.sam2.views import View

Derived = TypeVar("Derived")


class DenseTarget(Protocol):
    """Scores for every pixel, which need not be in memory."""

    @property
    def classes(self) -> Classes: ...

    def window(self, window: Window) -> Scores: ...


@dataclass(frozen=True, eq=False)
class Sample:
    """What `predict` takes, and each crop of it. Models that run on one share what it has `derived`.

    Attributes:
        target: as it was given: coarse scores are still coarse, and a mask is still a mask.
        layers: the user's regions, which replace a model's own. -1 is in no region.
        georeference: where the image, or else its mask, lies in the world.
        no_data: the values that the image and its scores declare to be none, in that order.
        seconds: the time that each stage of reading took.
        notes: what to tell the user of how it was read.
        unknown: on any grid, the pixels that are unlike all that the unary model knows. None if none is.
        prompts: those of a cut.
        stats, answers, views: what the refiner, the prompts and SAM 2 have made of the whole image.
        consensus: that of a clip's other frames, if they show this one's mask to be rough.
    """

    image: Raster | LazyRaster
    target: DenseTarget | InstanceSet
    layers: Sequence[np.ndarray] | LazyLayers | None = None
    cache: StageCache = NO_CACHE
    georeference: Georeference | None = None
    no_data: tuple[float, ...] = ()
    seconds: dict[str, float] = field(default_factory=dict)
    notes: Sequence[str] = ()
    unknown: np.ndarray | None = None
    prompts: Prompts | None = None
    stats: ImageStats | None = None
    answers: Answers | None = None
    views: Sequence[View] | None = None
    consensus: Consensus | None = None
    _derived: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.target, Prompts):
            object.__setattr__(self, "prompts", self.target)
        # A pixel without scores is as far apart as one without colour.
        if isinstance(self.target, Scores) and isinstance(image := self.image, Raster):
            valid = self.target.valid
            if valid is not None:
                valid = valid if image.valid is None else valid & image.valid
                object.__setattr__(self, "image", replace(image, valid=valid))

    @property
    def shape(self) -> Shape:
        return self.image.shape

    @property
    def classes(self) -> Classes:
        return self.target.classes

    @property
    def in_memory(self) -> bool:
        return isinstance(self.image, Raster)

    @property
    def raster(self) -> Raster:
        assert isinstance(self.image, Raster), "only a crop is in memory"
        return self.image

    @property
    def scores(self) -> Scores:
        """All of a dense target."""
        if isinstance(self.target, Scores):
            return self.target
        return self.derived("scores", lambda: self.scores_in(whole(self.shape)))

    @property
    def corner(self) -> Scores:
        """Those of the first pixel, which tell the kind of all."""
        return self.derived("corner", lambda: self.scores_in(whole((1,) * len(self.shape))))

    @property
    def extent(self) -> Extent:
        layers = None if self.layers is None else len(self.layers)
        is_mask = (
            not isinstance(self.target, InstanceSet)
            and self.corner.kind == "labels"
            and not self.corner.confidence_given
        )
        return Extent(self.shape, self.image.pixels.shape[-1], len(self.classes), layers, is_mask)

    def derived(self, key: Hashable, compute: Callable[[], Derived]) -> Derived:
        """`compute()`, once for each `key`. Runs share the value, so none may change it."""
        if key not in self._derived:
            self._derived[key] = compute()
        return self._derived[key]

    def scores_in(self, window: Window) -> Scores:
        assert not isinstance(self.target, InstanceSet)
        return self.target.window(window)

    def part(self, window: Window, target: DenseTarget) -> "Sample":
        """A window of the image, in memory, as a sample of its own."""
        if isinstance(self.layers, LazyLayers):
            layers: Any = self.layers.window(window)
        else:
            layers = self.layers and each_layer(lambda each: np.ascontiguousarray(each[window]), self.layers)
        views = self.views and [view.seen_from(window) for view in self.views]
        return Sample(self.image.window(window), target, layers, self.cache, views=views)

    def tile(self, window: Window) -> "Sample":
        """A window, in memory, that is treated as it would be in the whole."""
        part, origin, unknown = self.part(window, self.scores_in(window)), corner_of(window), self.unknown
        return replace(
            part,
            image=replace(part.raster, tile=Tile(self.shape, origin)),
            unknown=unknown if unknown is None else unknown[nearest_cells(unknown.shape, self.shape, window)],
            prompts=self.prompts and self.prompts.cropped(window),
            stats=self.stats and replace(self.stats, origin=origin),
            answers=self.answers and self.answers.moved(1, origin),
        )


@contextmanager
def timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] = round(time.perf_counter() - start, 4)


def overview_of(sample: Sample, step: int, cores: Iterable[Window]) -> tuple[Sample, np.ndarray, np.ndarray]:
    """With each class's highest and lowest probability in all of the sample."""
    index, count = every(step, sample.shape), len(sample.classes)
    shape, peaks, lows = tuple(map(len, index)), np.zeros(count, np.float32), np.ones(count, np.float32)
    small: dict[str, Any] = (
        {"values": np.full(shape, VOID, np.int32)} if sample.corner.kind == "labels" else {}
    )
    for core in cores:
        part = Sample(sample.image.window(core), sample.scores_in(core))
        scores, image, (place, own) = part.scores, part.raster, index_within(index, core)
        arrays = {
            "values": scores.values,
            "confidence": scores.confidence,
            "pixels": image.pixels,
            "valid": image.valid,
        }
        if scores.kind == "labels" and (unmarked := scores.values == VOID).any():
            # Any mark marks its cell, so that a thin stroke survives.
            cells = (np.argwhere(~unmarked) + corner_of(core)) // step
            small["values"][tuple(cells.T)] = scores.values[~unmarked]
            del arrays["values"]
        if scores.kind != "labels" or not unmarked.all():
            given = ClassProbabilities(scores, np.zeros(count))
            peaks, lows = np.maximum(peaks, given.peaks), np.minimum(lows, given.lows)
        for name, array in arrays.items():
            if isinstance(array, np.ndarray):
                if name not in small:  # A core without `valid` is valid all over.
                    small[name] = np.ones(shape + array.shape[len(shape) :], array.dtype)
                small[name][np.ix_(*place)] = array[np.ix_(*own)]
    small.setdefault("valid", None)
    image = Raster(small.pop("pixels"), valid=small["valid"], windowed=sample.image.windowed)
    target = sample.prompts.sampled(step) if sample.prompts else replace(scores, shape=shape, **small)
    return Sample(image, target, cache=sample.cache), peaks, lows
