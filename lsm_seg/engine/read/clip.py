"""The frames of one video, each with its own scores or, between keyframes, with none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lsm_seg._base.errors import InputError, about, dimensions, first_few
from lsm_seg.data.classes import VOID, WHITE, Classes
from lsm_seg.data.raster import Raster, require_flat
from lsm_seg.data.scores import Scores
from lsm_seg.data.windows import Shape
from lsm_seg.engine.memory import Extent
from lsm_seg.engine.read.sample import Sample
from lsm_seg.engine.read.source import SampleSource


@dataclass(frozen=True, eq=False)
class Clip:
    """`by_keyframes`, the frames that have a mask or prompts are right, and the others are filled in."""

    frames: Sequence[SampleSource]
    by_keyframes: bool = False

    @cached_property
    def keyframes(self) -> list[int]:
        given = (at for at, each in enumerate(self.frames) if each.scores or each.prompts is not None)
        return list(given) if self.by_keyframes else []

    @cached_property
    def shape(self) -> Shape:
        """By the headers, which are checked."""
        if self.by_keyframes and not self.keyframes:
            raise InputError("no frame has a mask; a keyframe's is named like it, such as 00000.png")
        shapes = [each.extent().shape for each in self.frames]
        for at, (shape, source) in enumerate(zip(shapes, self.frames, strict=True)):
            if source.has_instances:
                raise InputError(
                    "a clip takes scores, or one map of classes or ids a frame. Draw annotations as such "
                    "maps first, with --model unary --to png"
                )
            if shape != shapes[0]:
                raise InputError(f"frame {at} is {dimensions(shape)}, but frame 0 is {dimensions(shapes[0])}")
        require_flat(shapes[0], "a frame")
        return shapes[0]

    @cached_property
    def extent(self) -> Extent:
        """Of one frame, with as many classes as any has."""
        shape, own = self.shape, self.frames[min(self.keyframes, default=0)].extent()
        listed = (len(each.classes or each.surveyed.get("classes", ())) for each in self.frames)
        return own._replace(shape=shape, classes=max(own.classes, *listed))

    @cached_property
    def first(self) -> Sample:
        """The first frame that has scores."""
        return self.read(min(self.keyframes, default=0))

    @cached_property
    def classes(self) -> Classes:
        """Those on which the frames have agreed."""
        return next((each.classes for each in self.frames if each.classes), self.first.classes)

    @cached_property
    def has_ids(self) -> bool:
        return self.classes.are_ids and self.first.corner.kind == "labels"

    def read(self, at: int) -> Sample:
        with about(f"frame {at}"):
            return self.frames[at].read()

    def image(self, at: int) -> Raster:
        with about(f"frame {at}"):
            return self.frames[at].raster()

    def channels(self, sample: Sample) -> np.ndarray:
        """The position of each of a frame's own classes among the clip's."""
        own, places = sample.classes, sample.classes.positions_in(self.classes)
        # Black and white are 0 and 1, and an empty mask's second class is any.
        is_white = own.values == (0, WHITE) and places == [0, None]
        if is_white and (len(self.classes) == 2 or not sample.scores.best_labels().any()):
            return np.arange(2)
        is_mask = self.by_keyframes or sample.scores.kind == "labels"
        if None in places or (len(own) != len(self.classes) and not is_mask):
            mine, others = (first_few(each.names, 6) for each in (own, self.classes))
            raise InputError(f"one frame has the classes {mine}, but the others {others}; give `classes`")
        return np.array(places)

    def positions(self, sample: Sample, labels: np.ndarray, dtype: type) -> np.ndarray:
        """A frame's own `labels` among the clip's classes. VOID stays."""
        return np.append(self.channels(sample), VOID).astype(dtype).take(labels)

    def in_classes(self, sample: Sample) -> Sample:
        """Without what models have derived from it. Of a frame that lacks some, only its labels are kept."""
        target = sample.target
        if isinstance(target, Scores) and len(target.classes) < len(self.classes):
            labels = self.positions(sample, target.best_labels(), np.int32)
            target = replace(target, values=labels, kind="labels")
        return replace(
            sample, target=replace(target, classes=self.classes) if isinstance(target, Scores) else target
        )
