"""Masks scored against true ones, an object at a time. Categories play no part: refining changes none."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import minimum_filter

from lsm_seg._base.errors import InputError, about
from lsm_seg.data.classes import VOID, Classes, Code
from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.data.interpret.instances import interpret_instances
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.data.windows import Shape, extent, meeting, whole, widened
from lsm_seg.engine.read.source import SampleSource
from lsm_seg.engine.result.instances import painted
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.evaluation.accumulator import MetricAccumulator, MetricSums, rim_width, trimap_rings
from lsm_seg.formats.annotations import marks_on
from lsm_seg.formats.registry import decode

INSTANCE_CLASSES = Classes.named(("background", "object"))


class InstanceAccumulator:
    """Pairs masks and true objects one to one, for the greatest sum of IoUs.

    For the pixel metrics, each pair is a problem of two classes in the true object's box, widened by half its
    longer side and by the widest trimap. Multilabel masks are paired in order, over the whole image.
    """

    def __init__(
        self, given: Any, ignore: Collection[Code], shape: Shape, widths: Sequence[int], multilabel: bool
    ) -> None:
        """The truth is `given` as a source of masks, or as a SampleSource of annotations."""
        truth, self._scored = _read_truth(given, ignore, shape, "multilabel" if multilabel else "instances")
        self._truth = truth if multilabel else [each.trimmed() for each in truth if each.area]
        self._in_order, self._shape = multilabel, shape
        self._windows = [
            whole(shape)
            if multilabel
            else widened(each.window, max([max(extent(each.window)) // 2, *widths]) + 1, shape)
            for each in self._truth
        ]
        maps = [
            np.where(self._scored[window], each.within(window), np.int8(VOID))
            for each, window in zip(self._truth, self._windows, strict=True)
        ]
        rings = _joined([trimap_rings(each, widths) for each in maps], np.int16)
        self._pixels = MetricAccumulator(_joined(maps, np.int8), widths, 2, rings=rings)

    @property
    def labels(self) -> np.ndarray:
        """The true objects as a map."""
        return painted(self._truth, whole(self._shape))

    def score(self, prediction: Prediction, *, for_report: bool) -> MetricSums:
        pieces = prediction.pieces or ()
        if self._in_order and len(pieces) != len(self._truth):
            raise InputError(f"its scores have {len(pieces)} labels, but its truth has {len(self._truth)}")
        masks = [
            CroppedMask(each.mask.window, each.mask.values & self._scored[each.mask.window])
            for each in pieces
        ]
        width = rim_width(self._shape)
        matches = np.zeros((2, len(self._truth)))
        labels = [np.zeros(extent(window), bool) for window in self._windows]
        own = [np.zeros(extent(window), np.float32) for window in self._windows]
        for row, column in self._pairs(masks):
            truth, mask, window = self._truth[row], masks[column], self._windows[row]
            matches[:, row] = truth.iou(mask), _rim(truth, width).iou(_rim(mask, width))
            labels[row], own[row] = mask.within(window), pieces[column].marginals.within(window)
        inside = _joined(own, np.float32)
        has_marginals = prediction.config.model.method != "robust-pn"
        marginals = np.column_stack([1 - inside, inside]) if has_marginals else None
        sums = self._pixels.measure(_joined(labels, np.int8), marginals, for_report=for_report)
        present = [each.area > 0 for each in self._truth]
        return replace(sums, matches=matches[:, present], masks=sum(each.area > 0 for each in masks))

    def _pairs(self, masks: Sequence[CroppedMask]) -> list[tuple[int, int]]:
        from scipy.optimize import linear_sum_assignment

        if self._in_order:
            return [(index, index) for index in range(len(masks))]
        ious = np.zeros((len(self._truth), len(masks)))
        for row, columns in enumerate(
            meeting([each.window for each in self._truth], [each.window for each in masks])
        ):
            ious[row, columns] = [self._truth[row].iou(masks[column]) for column in columns]
        return [pair for pair in zip(*linear_sum_assignment(-ious), strict=True) if ious[pair]]


def _joined(arrays: Sequence[np.ndarray], dtype: type) -> np.ndarray:
    return np.concatenate([np.zeros(0, dtype), *(each.ravel() for each in arrays)]).astype(dtype)


def _rim(patch: CroppedMask, width: int) -> CroppedMask:
    mask = patch.mask.values
    return CroppedMask(patch.window, mask & ~minimum_filter(mask, 2 * width + 1, mode="constant"))


def _read_truth(
    given: Any, ignore: Collection[Code], shape: Shape, kind: str
) -> tuple[list[CroppedMask], np.ndarray]:
    """The true masks, and which pixels are scored."""
    scored, masks = np.ones(shape, bool), []
    if isinstance(given, SampleSource):
        marks = marks_on(given.annotations(), shape)[0].values()
        return [mark for mark in marks if isinstance(mark, CroppedMask)], scored
    with about(given):
        truth = interpret_instances(decode(given, "true instances"), shape, ScoreOptions(kind))
    ids = truth.classes.values[1:]
    # In a map, 255 is void unless it is the only id, or the ids run up to it or past it.
    void = {*ignore, *[255] * (len(ids) > 1 and max(ids) == 255 and 254 not in ids)}
    for patch, value, colour in zip(truth.masks, ids, truth.classes.colours[1:], strict=True):
        assert isinstance(patch, CroppedMask)
        if truth.kind == "ids" and void & {value, colour}:
            scored &= ~patch.within(whole(shape))
        else:
            masks.append(patch.mask)
    return masks, scored
