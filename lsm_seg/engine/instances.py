"""Many masks of one image, each refined as a Scene of its own in a window around it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lsm_seg._base.cache import NO_CACHE, StageCache
from lsm_seg._base.threads import map_threads
from lsm_seg.core.solvers.result import Result
from lsm_seg.data.classes import Classes
from lsm_seg.data.cropped_masks import Box, CroppedMask, around, widened
from lsm_seg.data.decoded import Shape, Window
from lsm_seg.data.interpret.confidence import with_stated_confidence
from lsm_seg.data.raster import Raster
from lsm_seg.data.scores import ScoreOptions, Scores
from lsm_seg.data.windows import extent, within
from lsm_seg.engine.instance_results import Instances, Piece, painted
from lsm_seg.engine.layers import find_layers
from lsm_seg.engine.neighbours import neighbour_groups, shared_out, without
from lsm_seg.engine.potentials import roughness_of
from lsm_seg.engine.run import run
from lsm_seg.engine.scene import Scene
from lsm_seg.models import ModelConfig

_LARGE = 80**2  # An instance of this many pixels has outline enough to judge its own roughness by.
_FEW = 3
_LEAST_MARGIN, _MOST_MARGIN = 10, 96
_LEAST_LEFT = 0.5  # The share of its pixels that an instance must keep.
_LEAST_SEAM = 5  # A gap between neighbours that is this narrow may be an accident of drawing.


class _Member(NamedTuple):
    number: int
    rough: CroppedMask
    window: Window
    label: int = 1


class _Solved(NamedTuple):
    """One model: its instances by index, its certificate alone, and its size."""

    pieces: dict[int, Piece]
    result: Result
    pixels: int

    @classmethod
    def of(cls, result: Result, outer: Window, places: Mapping[int, tuple[int, Window]]) -> "_Solved":
        pieces = {}
        for index, (label, window) in places.items():
            place, marginals = within(window, outer), result.marginals
            mask = CroppedMask(window, result.labels[place] == label)
            probabilities = (
                mask if marginals is None else CroppedMask(window, marginals[place][..., label].copy())
            )
            pieces[index] = Piece(mask.trimmed(), probabilities)
        return cls(pieces, replace(result, labels=np.zeros(0, int), marginals=None), result.labels.size)


@dataclass(frozen=True, eq=False)
class InstanceRefiner:
    """One image, with the work that all its instances share. `solving` holds keywords of `run`."""

    image: Raster
    config: ModelConfig
    options: ScoreOptions = field(default_factory=ScoreOptions)
    solving: Mapping[str, Any] = field(default_factory=dict)
    given_layers: Sequence[np.ndarray] | None = None
    cache: StageCache = NO_CACHE

    def refine(
        self, rough: Sequence[CroppedMask | Box], ids: Sequence[int], exclusive: bool = False
    ) -> Instances:
        """A label of a multilabel input may vanish; an instance that the model would erase is kept."""
        boxes = {index: box for index, box in enumerate(rough) if isinstance(box, Box)}
        solved = map_threads(lambda index: self._cut(index, boxes[index]), list(boxes))
        cut = {index: piece for each in solved for index, piece in each.pieces.items()}
        given = [cut[index].marginals if isinstance(each, Box) else each for index, each in enumerate(rough)]
        # A cut is final, unless it has neighbours to share the pixels with.
        waiting = {
            index: patch
            for index, patch in enumerate(given)
            if patch.values.size and (exclusive or index not in cut)
        }
        solved = [*([] if exclusive else solved), *self._solve_all(waiting, exclusive)]
        found = {index: piece for each in solved for index, piece in each.pieces.items()}
        pieces = [found.get(index) or Piece(patch.mask, patch) for index, patch in enumerate(given)]
        if self.options.kind != "multilabel":
            _keep_erased(pieces, given, exclusive)
        results, pixels = [each.result for each in solved], sum(each.pixels for each in solved)
        return Instances.of(self.image.shape, ids, pieces, results, pixels)

    def _cut(self, index: int, box: Box) -> _Solved:
        from lsm_seg.engine.cutter import cut_out

        margin = round(max(_LEAST_MARGIN, (box.right - box.left + box.bottom - box.top) / 4))
        window = rows, columns = widened(box.patch.window, margin, self.image.shape)
        corners = np.subtract(box, (columns.start, rows.start) * 2)
        return _Solved.of(cut_out(self.image.window(window), box=corners), window, {index: (1, window)})

    def _solve_all(self, rough: Mapping[int, CroppedMask], exclusive: bool) -> list[_Solved]:
        members = [_Member(index, patch, self._window(patch)) for index, patch in rough.items()]
        small = [each for each in members if 0 < each.rough.area < _LARGE]
        shared = self._roughness(small) if len(small) > _FEW and self.options.kind != "multilabel" else None
        groups = [{position: 1} for position in range(len(members))]
        if exclusive and members:
            groups = neighbour_groups([each.window for each in members])
        _ = self._layers  # Before the threads need them.

        def solve(classes: dict[int, int]) -> _Solved:
            group = [members[position]._replace(label=label) for position, label in classes.items()]
            return self._solve(group, shared if all(each.rough.area < _LARGE for each in group) else None)

        return map_threads(solve, groups)

    @cached_property
    def _layers(self) -> Sequence[np.ndarray]:
        given = self.given_layers
        return find_layers(self.image, self.config, self.cache) if given is None else given

    def _window(self, patch: CroppedMask) -> Window:
        """A larger object may be further off, and needs more of its surroundings to be told from."""
        side = patch.area ** (1 / patch.values.ndim)
        margin = np.clip(side / 2, _LEAST_MARGIN, _MOST_MARGIN) + 3 * (self.config.roughness or 0)
        return widened(patch.window, round(margin), self.image.shape)

    @cached_property
    def _confidence(self) -> Any:
        """As it was given, but at the image's size if it is one for each pixel."""
        if not isinstance(self.options.confidence, np.ndarray):
            return self.options.confidence
        blank = _scores(np.zeros(self.image.shape, np.int32), self.image.shape, 2)
        return with_stated_confidence(blank, self.options).confidence

    def _roughness(self, members: Sequence[_Member]) -> float | None:
        """Judged once, along all their outlines."""
        if self.config.evidence == "given":
            return None
        outer = around(*(each.window for each in members))
        inside = painted([each.rough for each in members], self.image.shape)[outer] > 0
        return roughness_of(self._scene(outer, inside.astype(np.int32), 2), self.config)

    def _solve(self, group: Sequence[_Member], roughness: float | None) -> _Solved:
        outer, count = around(*(each.window for each in group)), max(each.label for each in group) + 1
        if len(group) > 1:
            values = self._joint_values(group, outer, count, roughness)
        else:
            own = group[0].rough.within(outer)
            values = own.astype(np.int32) if own.dtype == bool else np.stack([1 - own, own], axis=-1)
        config = self.config if roughness is None else self.config.model_copy(update={"roughness": roughness})
        result = run(self._scene(outer, values, count), config, **self.solving)
        return _Solved.of(result, outer, {each.number: (each.label, each.window) for each in group})

    def _joint_values(
        self, group: Sequence[_Member], outer: Window, count: int, roughness: float | None
    ) -> np.ndarray:
        """Labels; or from soft masks probabilities, in which a seam belongs to the nearer mask."""
        masks, windows = [each.rough.mask for each in group], [each.window for each in group]
        side = float(np.median([mask.area ** (1 / len(outer)) for mask in masks]))
        seam = max(_LEAST_SEAM, 3 * (roughness or 0), side / 10)
        labels = np.array([0, *(each.label for each in group)], np.int32)
        labels = labels[shared_out(self.image.window(outer), masks, windows, seam)]
        if all(each.rough.values.dtype == bool for each in group):
            return labels
        probabilities = np.zeros((*extent(outer), count), np.float32)
        for each in group:
            probabilities[..., each.label][within(each.rough.window, outer)] = each.rough.values
        seams = np.nonzero((labels > 0) & (probabilities.max(axis=-1) <= 0.5))
        probabilities[(*seams, labels[seams])] = 1
        probabilities[..., 0] = np.prod(1 - probabilities[..., 1:], axis=-1)
        return probabilities / probabilities.sum(axis=-1, keepdims=True)

    def _scene(self, window: Window, values: np.ndarray, count: int) -> Scene:
        confidence = self._confidence[window] if np.ndim(self._confidence) else self._confidence
        scores = with_stated_confidence(
            _scores(values, extent(window), count), ScoreOptions(confidence=confidence)
        )
        layers = [np.ascontiguousarray(layer[window]) for layer in self._layers]
        return Scene(self.image.window(window), scores, layers or None)


def _scores(values: np.ndarray, shape: Shape, count: int) -> Scores:
    hard = values.shape == shape
    return Scores(values, "labels" if hard else "probability", shape, Classes.numbered(count), "", hard)


def _keep_erased(pieces: list[Piece], rough: Sequence[CroppedMask], exclusive: bool) -> None:
    """Where instances may not overlap, one that is kept takes its pixels back from the others."""
    erased = [
        index
        for index, (piece, patch) in enumerate(zip(pieces, rough, strict=True))
        if piece.mask.area < _LEAST_LEFT * patch.area
    ]
    for index in sorted(erased, key=lambda index: -rough[index].area):
        mask = rough[index].mask
        for other, piece in enumerate(pieces if exclusive else ()):
            if other != index and piece.mask.overlap(mask):
                left = without(piece.mask, mask)
                # Of two masks of one object, neither may be emptied for the other.
                if left.area < _LEAST_LEFT * piece.mask.area:
                    mask = without(mask, piece.mask)
                else:
                    pieces[other] = replace(piece, mask=left)
        pieces[index] = replace(pieces[index], mask=mask.trimmed(), kept=True)
