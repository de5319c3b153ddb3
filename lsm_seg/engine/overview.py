"""Prompts and scribbles say nothing of most tiles, so they are first solved on a downscaled whole image."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lsm_seg.data.classes import VOID, Classes
from lsm_seg.data.decoded import Window
from lsm_seg.data.prompts import Prompts
from lsm_seg.data.raster import Raster
from lsm_seg.data.resampling import nearest_cells
from lsm_seg.data.scores import Scores
from lsm_seg.data.windows import extent
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.infer.prompted import MOST_MARKED, are_scribbles, constrained
from lsm_seg.engine.predict import predict
from lsm_seg.engine.read.lazy import downscaled
from lsm_seg.engine.read.sample import Sample
from lsm_seg.engine.split.tiling import Tiling


@dataclass(frozen=True, eq=False)
class Overview:
    """Its marginals as coarse scores, under the hard constraints that `marks` gives for a window."""

    coarse: Scores
    marks: Callable[[Window], np.ndarray]
    chosen: Mapping[str, Any]

    @property
    def classes(self) -> Classes:
        return self.coarse.classes

    def window(self, window: Window) -> Scores:
        return constrained(self.coarse.window(window), self.marks(window))


def solved_overview(sample: Sample, config: PredictConfig, tiling: Tiling) -> Overview | None:
    """At about the size of a tile. None for scores that cover the image."""
    if len(sample.shape) != 2:
        return None
    factor = math.ceil((math.prod(sample.shape) / math.prod(tiling.largest)) ** 0.5)
    target: Prompts | Scores | None
    if isinstance(sample.target, Prompts):
        target, marks = _downscaled_prompts(sample.target, factor), sample.target.marks
    else:
        learned = config.model.evidence == "learned" and sample.image.pixels.shape[-1] in (1, 3)
        target = _downscaled_scribbles(sample, tiling, factor) if learned else None
        marks = partial(_scribbles_in, sample)
    if target is None:
        return None
    image = Raster(downscaled(sample.image, factor), windowed=sample.image.windowed)
    found = predict(Sample(image, target), replace(config, min_confidence=None, callback=None))
    classes = sample.classes
    probabilities = np.zeros((*image.shape, len(classes)), np.float32)
    own = np.eye(len(found.classes))[found.labels] if found.marginals is None else found.marginals
    probabilities[..., [classes.values.index(value) for value in found.classes.values]] = own
    return Overview(
        Scores(probabilities, "probability", sample.shape, classes, found.description), marks, found.chosen
    )


def _downscaled_prompts(prompts: Prompts, factor: int) -> Prompts:
    """Where marks come to share a pixel, the first stands."""
    height, width = (-(-size // factor) for size in prompts.shape)
    places = prompts.places // factor
    first = np.sort(np.unique(places[:, 0] * width + places[:, 1], return_index=True)[1])
    box = None if prompts.box is None else np.array([prompts.box[0] // factor, -(-prompts.box[1] // factor)])
    mask = None if prompts.mask is None else np.ascontiguousarray(prompts.mask[::factor, ::factor])
    return Prompts((height, width), places[first], prompts.labels[first], box, mask)


def _downscaled_scribbles(sample: Sample, tiling: Tiling, factor: int) -> Scores | None:
    """Any marked pixel marks its square, so that thin strokes survive. None unless they are scribbles."""
    corner = sample.scores((slice(0, 1),) * 2)
    if corner.kind != "labels":
        return None
    labels = np.full([-(-size // factor) for size in sample.shape], VOID, np.int32)
    room = MOST_MARKED * math.prod(sample.shape)
    for core in tiling.cores():
        marks = _scribbles_in(sample, core)
        marked = marks != VOID
        if (room := room - np.count_nonzero(marked)) <= 0:
            return None
        if marked.all():  # Most masks mark every pixel, and this spares them the scatter.
            place = tuple(slice(part.start // factor, -(-part.stop // factor)) for part in core)
            labels[place] = marks[nearest_cells(marks.shape, extent(place))]
            continue
        rows, columns = np.nonzero(marked)
        labels[(rows + core[0].start) // factor, (columns + core[1].start) // factor] = marks[marked]
    small = replace(corner, values=labels, shape=labels.shape, confidence=1.0, valid=None)
    return small if are_scribbles(small) else None


def _scribbles_in(sample: Sample, window: Window) -> np.ndarray:
    return sample.scores(window).values
