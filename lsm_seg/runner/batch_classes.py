"""One list of classes for a batch of masks, so that a channel or a label means the same in each file.

Each mask is still solved with its own classes, so its result does not depend on the others.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.threads import map_threads
from lsm_seg.data.classes import Classes, with_unsure
from lsm_seg.data.decoded import Window
from lsm_seg.data.interpret.mask_classes import BINARY_CLASSES
from lsm_seg.data.rules import Rule
from lsm_seg.data.windows import LazyArray, mapped
from lsm_seg.engine.read.sample_files import SampleFiles
from lsm_seg.engine.result.prediction import Prediction

_MOST_CLASSES = 256  # More are the ids of objects, which mean nothing from one file to the next.


class Written(NamedTuple):
    """A prediction's `output_classes`, `output_labels`, `marginals` and `class_counts`, for its files."""

    classes: Classes
    labels: Any
    marginals: Any
    counts: Sequence[int] | None


def batch_classes(batch: Sequence[SampleFiles], limit: float) -> Classes | None:
    """All that the masks hold. None if they agree, or are not all masks."""

    def classes_of(files: SampleFiles) -> Classes | None:
        with suppress(InputError, OSError):  # Its own job reports that.
            return files.mask_classes(limit)
        return None

    found = set(filter(None, map_threads(classes_of, batch))) if len(batch) > 1 else set()
    # An empty mask is 0/255 too, but says nothing of the others' values.
    found = {each for each in found if each.names != BINARY_CLASSES.names}
    coloured = any(each.is_coloured for each in found)
    colours = {
        key: colour
        for each in sorted(found, key=repr)
        for key, colour in zip(each.colours if coloured else each.values, each.colours, strict=True)
    }
    if len({each.names for each in found}) < 2 or len(colours) > _MOST_CLASSES:
        return None
    keys: list[Any] = sorted(colours)
    if coloured:
        return Classes.named((f"#{bytes(key).hex()}" for key in keys), keys)
    return Classes(tuple(map(str, keys)), tuple(map(colours.__getitem__, keys)), tuple(keys))


def as_written(prediction: Prediction, batch: Classes | None) -> Written:
    """Classes of the `batch` that this mask lacks get the probability 0."""
    own = Written(
        prediction.output_classes, prediction.output_labels, prediction.marginals, prediction.class_counts
    )
    if batch is None or not {Rule.LABELS.title, Rule.COLOURS.title} & set(prediction.rules):
        return own
    column = "colours" if batch.is_coloured else "values"
    keys, wanted = getattr(prediction.classes, column), getattr(batch, column)
    channels = [wanted.index(key) if key in wanted else -1 for key in keys]
    if -1 in channels:
        if channels != [0, -1] or np.any(own.counts[1]):  # type: ignore[index]
            return own
        channels = [0, 1]  # An empty mask's second class is any.

    def read(window: Window) -> np.ndarray:
        part = own.marginals[window[:-1]]
        wide = np.zeros((*part.shape[:-1], len(batch)), np.float32)
        wide[..., channels] = part
        return wide[..., window[-1]]

    classes = batch if prediction.config.min_confidence is None else with_unsure(batch)
    table = np.array([*channels, len(batch)][: len(own.classes)])
    shape = (*prediction.sample.shape, len(batch))
    return Written(
        classes,
        mapped(table.take, own.labels),
        None if own.marginals is None else LazyArray(shape, np.dtype(np.float32), read),
        np.bincount(table, own.counts, len(classes)).astype(int).tolist(),
    )
