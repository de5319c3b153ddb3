"""Every nth pixel of a large sample, gathered in one pass."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from lsm_seg.data.classes import VOID
from lsm_seg.data.decoded import Window
from lsm_seg.data.raster import Raster
from lsm_seg.data.windows import corner_of, every, index_within
from lsm_seg.engine.read.sample import Sample
from lsm_seg.refiner.probabilities import ClassProbabilities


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
