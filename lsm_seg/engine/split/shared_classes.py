"""Ids that never come near one another share a class, so that hundreds of them cost as much as a few."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from lsm_seg.data.classes import VOID, Classes
from lsm_seg.data.windows import LazyArray, Window, around, corner_of, meeting, widened
from lsm_seg.engine.read.sample import Sample
from lsm_seg.refiner.probabilities import nearest_marks

_APART = 8  # pixels


class SharedClasses(NamedTuple):
    """For some frames. An id is a position among the clip's classes, of which 0 is the background.

    Attributes:
        table: each id's class, or VOID if these frames lack it. The last entry is for VOID itself.
        owners: (H, W, K), the id that each class means at each pixel: its nearest.
    """

    table: np.ndarray
    owners: np.ndarray

    @classmethod
    def of(cls, frames: Iterable[np.ndarray], ids: int) -> "SharedClasses":
        """A greedy colouring of the boxes around the ids' tracks."""
        from scipy.ndimage import find_objects

        tracks: dict[int, list[Window]] = defaultdict(list)
        for labels in frames:
            for own, window in enumerate(find_objects(labels), 1):
                tracks[own] += [window] * bool(window)
        boxes = {own: around(*windows) for own, windows in tracks.items() if windows}
        order = np.array(sorted(boxes, key=lambda own: corner_of(boxes[own])), int)
        reaches = [widened(boxes[own], _APART, labels.shape) for own in order]
        table = np.full(ids + 1, VOID, np.int16)
        table[0] = 0
        for own, near in zip(order, meeting(reaches, [boxes[own] for own in order]), strict=True):
            taken = set(table[order[near]].tolist())
            table[own] = next(label for label in count(1) if label not in taken)
        owners = np.full((max(table.max(), 1) + 1, *labels.shape), VOID, np.int16)
        for own, box in boxes.items():
            owners[table[own]][box] = own
        return cls(table, np.stack([*map(nearest_marks, owners)], axis=-1))

    @property
    def size(self) -> int:
        return self.owners.shape[-1]

    def sample(self, sample: Sample, ids: np.ndarray) -> Sample:
        """With the classes of these `ids` for its mask."""
        values, classes = self.table.take(ids), Classes.numbered(self.size)
        return replace(sample, target=replace(sample.scores, values=values, kind="labels", classes=classes))

    def ids(self, labels: np.ndarray) -> np.ndarray:
        return np.take_along_axis(self.owners, labels[..., None], axis=-1)[..., 0].astype(np.int32)

    def marginals(self, shared: np.ndarray) -> LazyArray:
        """Of every id."""
        ids = len(self.table) - 1

        def read(window: Window) -> np.ndarray:
            owners, own = (each[window[:-1]] for each in (self.owners, shared))
            wide = np.zeros((*own.shape[:-1], ids), np.float32)
            # Backwards, since a class without ids has the background's.
            np.put_along_axis(wide, owners[..., ::-1], own[..., ::-1], axis=-1)
            return wide[..., window[-1]]

        return LazyArray((*shared.shape[:-1], ids), np.dtype(np.float32), read)
