"""The instance splitter: each mask or box is a sample of its own, in a window around it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from lsm_seg._base.cache import content_key
from lsm_seg._base.threads import map_threads, thread_count
from lsm_seg.data.classes import Classes
from lsm_seg.data.cropped_masks import Box, CroppedMask
from lsm_seg.data.interpret.confidence import with_stated_confidence
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.prompts import Prompts, checked_box
from lsm_seg.data.scores import ScoreOptions, Scores
from lsm_seg.data.windows import Shape, Window, around, corner_of, extent, meeting, widened, within
from lsm_seg.engine.config import PROCESS_BYTES, PredictConfig, Workspace
from lsm_seg.engine.infer.pipeline import Pipeline
from lsm_seg.engine.read.sample import Sample
from lsm_seg.engine.result.instances import RefinedInstance
from lsm_seg.engine.result.prediction import Certificate, Prediction
from lsm_seg.engine.split.neighbours import lost_to_others, neighbour_groups, shared_out, without

_LEAST_MARGIN, _MOST_MARGIN = 10, 96
_LEAST_LEFT = 0.5  # The fraction of its pixels that an instance must keep.
_DUPLICATE_IOU = 0.7
_LEAST_SEAM = 5  # A gap between neighbours that is this narrow may be an accident of drawing.
_ERASED = "the model would have erased most of it"
_DUPLICATE = "it duplicates another, so the two cannot be made exclusive"
Predict = Callable[[Sample, PredictConfig, Workspace], Prediction]


class _Member(NamedTuple):
    number: int
    rough: CroppedMask
    window: Window
    label: int = 1


class _Crop(NamedTuple):
    """One problem: its window, the class and window of each instance in it by index, and its input."""

    window: Window
    places: Mapping[int, tuple[int, Window]]
    target: Callable[[], Scores | Prompts]


class _Solved(NamedTuple):
    pieces: dict[int, RefinedInstance]
    certificates: Sequence[Certificate]
    choices: Sequence[Mapping[str, Any]]


def predict_instances(
    sample: Sample, pipeline: Pipeline, workspace: Workspace, predict: Predict
) -> Prediction:
    """A label of a multilabel input may vanish; an instance that the model would erase is kept."""
    assert isinstance(sample.target, InstanceSet)
    splitter = _Splitter(pipeline.for_instances(sample), sample.target, pipeline, workspace, predict)
    rough, exclusive = sample.target.masks, pipeline.config.exclusive
    boxes = {index: box for index, box in enumerate(rough) if isinstance(box, Box)}
    solved = splitter.solve([splitter.box(index, box) for index, box in boxes.items()])
    cut = {index: piece for each in solved for index, piece in each.pieces.items()}
    if lost := lost_to_others({index: piece.marginals for index, piece in cut.items()}):
        solved = [each for each in solved if not lost.keys() & each.pieces.keys()]
        solved += splitter.solve([splitter.box(index, boxes[index], lost[index]) for index in lost])
        cut = {index: piece for each in solved for index, piece in each.pieces.items()}
    given = [cut[index].marginals if isinstance(each, Box) else each for index, each in enumerate(rough)]
    duplicates = _duplicates(given) if exclusive else set()
    # A cut is final, unless it has neighbours to share the pixels with.
    waiting = {
        index: patch
        for index, patch in enumerate(given)
        if patch.values.size and index not in duplicates and (exclusive or index not in cut)
    }
    solved += splitter.solve(splitter.masks(waiting))
    found = {index: piece for each in solved for index, piece in each.pieces.items()}
    pieces = [found.get(index) or RefinedInstance(patch.mask, patch) for index, patch in enumerate(given)]
    for index in duplicates:
        pieces[index] = RefinedInstance(given[index].mask.trimmed(), given[index], _DUPLICATE)
    if sample.target.kind != "multilabel":
        _keep_erased(pieces, given, exclusive)
    certificates = [part for each in solved for part in each.certificates]
    choices = [part for each in solved for part in each.choices]
    return Prediction.of_instances(sample, pipeline.config, pieces, certificates, choices)


@dataclass(frozen=True)
class _Splitter:
    """A crop holds nothing of the instances that its window does not meet, so those cannot change it."""

    _sample: Sample
    _target: InstanceSet
    _pipeline: Pipeline
    _workspace: Workspace
    _predict: Predict

    def box(self, index: int, box: Box, taken: np.ndarray | None = None) -> _Crop:
        """`taken` are the pixels of its window that belong to other boxes."""
        margin = max(_LEAST_MARGIN, round(sum(extent(box.filled.window)) / 4))
        window = rows, columns = widened(box.filled.window, margin, self._sample.shape)
        corners = checked_box(np.subtract(box, (columns.start, rows.start) * 2), extent(window))
        places = np.argwhere(np.zeros((0, 0)) if taken is None else taken)
        prompts = partial(Prompts, extent(window), places, np.zeros(len(places), np.int64), corners)
        return _Crop(window, {index: (1, window)}, prompts)

    def masks(self, rough: Mapping[int, CroppedMask]) -> list[_Crop]:
        members = [_Member(index, patch, self._window(patch)) for index, patch in rough.items()]
        groups = [{position: 1} for position in range(len(members))]
        if self._pipeline.config.exclusive and members:
            members.sort(key=lambda each: corner_of(each.window))  # So that their order decides nothing.
            groups = neighbour_groups([each.window for each in members])

        def crop(classes: dict[int, int]) -> _Crop:
            group = [members[position]._replace(label=label) for position, label in classes.items()]
            outer = around(*(each.window for each in group))
            places = {each.number: (each.label, each.window) for each in group}
            return _Crop(outer, places, partial(self._scores, group, outer))

        return list(map(crop, groups))

    def solve(self, crops: Sequence[_Crop]) -> list[_Solved]:
        """Side by side, but for those that need more than a thread's part of the memory."""
        room = (self._workspace.limit - PROCESS_BYTES) / thread_count()
        sizes = self._sample.extent
        extents = (
            sizes._replace(
                shape=extent(crop.window), classes=1 + max(label for label, _ in crop.places.values())
            )
            for crop in crops
        )
        large = [self._pipeline.peak_bytes(each) - PROCESS_BYTES > room for each in extents]
        solved = map_threads(
            self._solve, [crop for crop, alone in zip(crops, large, strict=True) if not alone]
        )
        return solved + [self._solve(crop) for crop, alone in zip(crops, large, strict=True) if alone]

    def _solve(self, crop: _Crop) -> _Solved:
        sample = self._sample.part(crop.window, crop.target())
        key = content_key(self._workspace.key, [*crop.places], sample.prompts and sample.prompts.places)
        name, outer = f"{type(sample.target).__name__}-{min(crop.places)}", self._workspace
        workspace = replace(outer, folder=lambda: outer.folder() / name, key=key, outputs=("marginals",))
        found = self._predict(sample, replace(self._pipeline.config, exclusive=False), workspace)
        pieces = {}
        for index, (label, window) in crop.places.items():
            place = within(window, crop.window)
            mask = marginals = CroppedMask(window, found.labels[place] == label)
            if found.marginals is not None:
                marginals = CroppedMask(
                    window, found.marginals[(*place, slice(label, label + 1))][..., 0].copy()
                )
            pieces[index] = RefinedInstance(mask.trimmed(), marginals, "", found.chosen.get("misplaced", 0))
        return _Solved(pieces, found.certificates, found.choices)

    def _window(self, patch: CroppedMask) -> Window:
        """A larger object may be further off, and needs more of its surroundings to be told from."""
        side = patch.area ** (1 / patch.values.ndim)
        margin = np.clip(side / 2, _LEAST_MARGIN, _MOST_MARGIN) + 3 * self._pipeline.stated_roughness
        return widened(patch.window, round(margin), self._sample.shape)

    @cached_property
    def _confidence(self) -> Any:
        """As it was given, but at the image's size if it is one for each pixel."""
        stated, shape = self._target.confidence, self._sample.shape
        if not isinstance(stated, np.ndarray):
            return stated
        return with_stated_confidence(
            _plain(np.zeros(shape, np.int32), shape, 2), ScoreOptions(confidence=stated)
        ).confidence

    def _scores(self, group: Sequence[_Member], outer: Window) -> Scores:
        count = max(each.label for each in group) + 1
        if len(group) > 1:
            return self._stated(self._joint_values(group, outer, count), outer, count)
        own = group[0].rough.within(outer)
        return self._stated(
            own.astype(np.int32) if own.dtype == bool else np.stack([1 - own, own], axis=-1), outer, count
        )

    def _joint_values(self, group: Sequence[_Member], outer: Window, count: int) -> np.ndarray:
        """Labels; or from soft masks probabilities, in which a seam belongs to the nearer mask."""
        masks, windows = [each.rough.mask for each in group], [each.window for each in group]
        side = float(np.median([mask.area ** (1 / len(outer)) for mask in masks]))
        seam = max(_LEAST_SEAM, 3 * self._pipeline.stated_roughness, side / 10)
        labels = np.array([0, *(each.label for each in group)], np.int32)
        labels = labels[shared_out(self._sample.image.window(outer), masks, windows, seam)]
        if all(each.rough.values.dtype == bool for each in group):
            return labels
        probabilities = np.zeros((*extent(outer), count), np.float32)
        for each in group:
            probabilities[..., each.label][within(each.rough.window, outer)] = each.rough.values
        seams = np.nonzero((labels > 0) & (probabilities.max(axis=-1) <= 0.5))
        probabilities[(*seams, labels[seams])] = 1
        probabilities[..., 0] = np.prod(1 - probabilities[..., 1:], axis=-1)
        return probabilities / probabilities.sum(axis=-1, keepdims=True)

    def _stated(self, values: np.ndarray, window: Window, count: int) -> Scores:
        confidence = self._confidence[window] if np.ndim(self._confidence) else self._confidence
        return with_stated_confidence(
            _plain(values, extent(window), count), ScoreOptions(confidence=confidence)
        )


def _plain(values: np.ndarray, shape: Shape, count: int) -> Scores:
    hard = values.shape == shape
    return Scores(values, "labels" if hard else "probability", shape, Classes.numbered(count), "", hard)


def _duplicates(patches: Sequence[CroppedMask]) -> set[int]:
    """Those that show the same object as an earlier one. Sharing its pixels out would spoil both."""
    windows, found = [patch.window for patch in patches], set[int]()
    for index, met in enumerate(meeting(windows, windows)):
        earlier = (patches[other] for other in met if other < index and other not in found)
        if patches[index].area and any(patches[index].iou(other) > _DUPLICATE_IOU for other in earlier):
            found.add(index)
    return found


def _keep_erased(pieces: list[RefinedInstance], rough: Sequence[CroppedMask], exclusive: bool) -> None:
    """Where instances may not overlap, one that is kept takes its pixels back, but erases no other."""
    erased = [
        index for index, patch in enumerate(rough) if pieces[index].mask.area < _LEAST_LEFT * patch.area
    ]
    for index in sorted(erased, key=lambda index: -rough[index].area):
        mask = rough[index].mask.trimmed()
        pieces[index] = replace(pieces[index], mask=mask, kept=_ERASED)
        for other, piece in enumerate(pieces if exclusive else ()):
            if not piece.kept and piece.mask.overlap(mask):
                left = without(piece.mask, mask)
                if left.area >= _LEAST_LEFT * piece.mask.area:
                    pieces[other] = replace(piece, mask=left)
