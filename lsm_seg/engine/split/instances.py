"""The instance splitter: each mask or box is a sample of its own, in a window around it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from lsm_seg._base.cache import content_key
from lsm_seg._base.threads import map_threads, thread_count
from lsm_seg.data.classes import Classes
from lsm_seg.data.cropped_masks import Box, CroppedMask
from lsm_seg.data.decoded import Shape, Window
from lsm_seg.data.interpret.confidence import with_stated_confidence
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.prompts import Prompts, checked_box
from lsm_seg.data.raster import Raster
from lsm_seg.data.score_options import ScoreOptions
from lsm_seg.data.scores import Scores
from lsm_seg.data.windows import around, extent, meeting, widened, within
from lsm_seg.engine.config import PredictConfig, Workspace
from lsm_seg.engine.infer.layers import find_layers
from lsm_seg.engine.infer.potentials import roughness_of
from lsm_seg.engine.infer.proposals import encoded_around
from lsm_seg.engine.instance_prediction import InstancePrediction
from lsm_seg.engine.memory import PROCESS_BYTES, extent_of, peak_bytes
from lsm_seg.engine.predict import predict
from lsm_seg.engine.read.sample import Sample
from lsm_seg.engine.result.instances import RefinedInstance, painted
from lsm_seg.engine.result.prediction import Certificate
from lsm_seg.engine.split.neighbours import neighbour_groups, shared_out, without
from lsm_seg.sam2.proposals import with_proposals

_LARGE = 80**2  # An instance of this many pixels has outline enough to estimate its own roughness from.
_FEW = 3
_LEAST_MARGIN, _MOST_MARGIN = 10, 96
_LEAST_LEFT = 0.5  # The fraction of its pixels that an instance must keep.
_DUPLICATE_IOU = 0.7
_LEAST_SEAM = 5  # A gap between neighbours that is this narrow may be an accident of drawing.
_ERASED = "the model would have erased most of it"
_DUPLICATE = "it duplicates another, so the two cannot be made exclusive"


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
    roughness: float | None = None


class _Solved(NamedTuple):
    pieces: dict[int, RefinedInstance]
    certificate: Certificate
    chosen: Mapping[str, Any]


def predict_instances(sample: Sample, config: PredictConfig, workspace: Workspace) -> InstancePrediction:
    """A label of a multilabel input may vanish; an instance that the model would erase is kept."""
    assert isinstance(sample.target, InstanceSet)
    splitter, rough, exclusive = _Splitter(sample, config, workspace), sample.target.masks, config.exclusive
    solved = splitter.solve(
        [splitter.box(index, box) for index, box in enumerate(rough) if isinstance(box, Box)]
    )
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
    certificate = Certificate.total([each.certificate for each in solved])
    if any(piece.kept for piece in pieces):
        certificate = replace(certificate, energy=None)
    return InstancePrediction(sample, config, pieces, certificate, [each.chosen for each in solved])


class _Splitter:
    """One image, with the work that all its instances share."""

    def __init__(self, sample: Sample, config: PredictConfig, workspace: Workspace) -> None:
        assert isinstance(sample.target, InstanceSet)
        self._sample, self._target, self._config, self._workspace = sample, sample.target, config, workspace

    def box(self, index: int, box: Box) -> _Crop:
        margin = round(max(_LEAST_MARGIN, (box.right - box.left + box.bottom - box.top) / 4))
        window = rows, columns = widened(box.filled.window, margin, self._sample.shape)
        corners = checked_box(np.subtract(box, (columns.start, rows.start) * 2), extent(window))
        return _Crop(window, {index: (1, window)}, partial(Prompts, extent(window), box=corners))

    def masks(self, rough: Mapping[int, CroppedMask]) -> list[_Crop]:
        members = [_Member(index, patch, self._window(patch)) for index, patch in rough.items()]
        small = [each for each in members if 0 < each.rough.area < _LARGE]
        shared = self._roughness(small) if len(small) > _FEW and self._target.kind != "multilabel" else None
        groups = [{position: 1} for position in range(len(members))]
        if self._config.exclusive and members:
            groups = neighbour_groups([each.window for each in members])

        def crop(classes: dict[int, int]) -> _Crop:
            group = [members[position]._replace(label=label) for position, label in classes.items()]
            outer = around(*(each.window for each in group))
            roughness = shared if all(each.rough.area < _LARGE for each in group) else None
            places = {each.number: (each.label, each.window) for each in group}
            return _Crop(outer, places, partial(self._scores, group, outer, roughness), roughness)

        return list(map(crop, groups))

    def solve(self, crops: Sequence[_Crop]) -> list[_Solved]:
        """Side by side, but for those that need more than a thread's part of the memory."""
        _ = self._layered if crops else None  # Before the threads need it.
        room = (self._workspace.limit - PROCESS_BYTES) / thread_count()
        large = [
            self._bytes(crop.window, max(label for label, _ in crop.places.values()) + 1) > room
            for crop in crops
        ]
        solved = map_threads(
            self._solve, [crop for crop, alone in zip(crops, large, strict=True) if not alone]
        )
        return solved + [self._solve(crop) for crop, alone in zip(crops, large, strict=True) if alone]

    def _solve(self, crop: _Crop) -> _Solved:
        model, key = self._config.model, content_key(self._workspace.key, list(crop.places), crop.roughness)
        model = model if crop.roughness is None else model.model_copy(update={"roughness": crop.roughness})
        sample = self._part(crop.window, crop.target())
        folder = self._workspace.folder / f"{type(sample.target).__name__}-{min(crop.places)}"
        workspace = replace(self._workspace, folder=folder, key=key, outputs=("marginals",))
        found = predict(sample, replace(self._config, model=model, exclusive=False), workspace)
        pieces = {}
        for index, (label, window) in crop.places.items():
            place = within(window, crop.window)
            mask = marginals = CroppedMask(window, found.labels[place] == label)
            if found.marginals is not None:
                marginals = CroppedMask(
                    window, found.marginals[(*place, slice(label, label + 1))][..., 0].copy()
                )
            pieces[index] = RefinedInstance(mask.trimmed(), marginals)
        return _Solved(pieces, found.certificate, found.chosen)

    def _part(self, window: Window, target: Scores | Prompts) -> Sample:
        image, layered = self._sample.image.window(window), self._layered
        views = layered.views and [view.seen_from(window) for view in layered.views]
        return Sample(image, target, layered.layers_in(window), layered.cache, views=views)

    def _bytes(self, window: Window, classes: int) -> float:
        sizes = extent_of(self._sample)._replace(shape=extent(window), classes=classes)
        return peak_bytes(sizes, self._config) - PROCESS_BYTES

    @cached_property
    def _layered(self) -> Sample:
        """With the model's layers or proposals, found once, if the image is in memory."""
        sample = self._sample
        if sample.layers is not None or not isinstance(sample.image, Raster):
            return sample
        if sam2 := self._config.model.sam2:
            rough = self._target.masks
            masks = [each.mask.trimmed() for each in rough if not isinstance(each, Box) and each.area]
            boxes = [each.filled for each in rough if isinstance(each, Box)]
            views = encoded_around(sample.image, masks + boxes, sam2.backbone, sample.cache)
            return replace(
                sample,
                views=[with_proposals(each, masks, None, sam2.backbone, sample.cache) for each in views],
            )
        return replace(sample, layers=find_layers(sample.image, self._config.model, sample.cache) or None)

    def _window(self, patch: CroppedMask) -> Window:
        """A larger object may be further off, and needs more of its surroundings to be told from."""
        side = patch.area ** (1 / patch.values.ndim)
        margin = np.clip(side / 2, _LEAST_MARGIN, _MOST_MARGIN) + 3 * (self._config.model.roughness or 0)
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

    def _roughness(self, members: Sequence[_Member]) -> float | None:
        """Estimated once, along all their outlines; of a large image, along as many as fit in memory."""
        if self._config.model.evidence == "given":
            return None
        members = sorted(members, key=lambda each: [part.start for part in each.window])
        while (
            len(members) > 1
            and self._bytes(around(*(each.window for each in members)), 2)
            > self._workspace.limit - PROCESS_BYTES
        ):
            members = members[: len(members) // 2]
        outer = around(*(each.window for each in members))
        inside = (painted([each.rough for each in members], outer) > 0).astype(np.int32)
        return roughness_of(self._part(outer, self._stated(inside, outer, 2)).scene, self._config.model)

    def _scores(self, group: Sequence[_Member], outer: Window, roughness: float | None) -> Scores:
        count = max(each.label for each in group) + 1
        if len(group) > 1:
            return self._stated(self._joint_values(group, outer, count, roughness), outer, count)
        own = group[0].rough.within(outer)
        return self._stated(
            own.astype(np.int32) if own.dtype == bool else np.stack([1 - own, own], axis=-1), outer, count
        )

    def _joint_values(
        self, group: Sequence[_Member], outer: Window, count: int, roughness: float | None
    ) -> np.ndarray:
        """Labels; or from soft masks probabilities, in which a seam belongs to the nearer mask."""
        masks, windows = [each.rough.mask for each in group], [each.window for each in group]
        side = float(np.median([mask.area ** (1 / len(outer)) for mask in masks]))
        seam = max(_LEAST_SEAM, 3 * (roughness or 0), side / 10)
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
