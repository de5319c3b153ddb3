"""The frames of one video, each with its own scores or, between keyframes, with none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lsm_seg._base.errors import InputError, about, dimensions
from lsm_seg.data.classes import Classes
from lsm_seg.data.raster import Raster, require_flat
from lsm_seg.data.scores import Scores
from lsm_seg.data.windows import Shape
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
    def first(self) -> Sample:
        """The first frame that has scores."""
        return self.read(min(self.keyframes, default=0))

    @cached_property
    def classes(self) -> Classes:
        """Those on which the frames have agreed."""
        return next((each.classes for each in self.frames if each.classes), self.first.classes)

    def read(self, at: int) -> Sample:
        with about(f"frame {at}"):
            return self.frames[at].read()

    def image(self, at: int) -> Raster:
        with about(f"frame {at}"):
            return self.frames[at].raster()

    def channels(self, sample: Sample) -> np.ndarray:
        """The position of each of a frame's own classes among the clip's. An empty mask's second is any."""
        own, places = sample.classes, sample.classes.positions_in(self.classes)
        if places == [0, None] and not sample.scores.best_labels().any():
            return np.arange(2)
        is_mask = sample.prompts or sample.scores.kind == "labels"
        if None in places or (len(own) != len(self.classes) and not is_mask):
            raise InputError(
                f"one frame has {len(own)} classes that are not the others' {len(self.classes)}; "
                "name them all with `classes`"
            )
        return np.array(places)

    def in_classes(self, sample: Sample) -> Sample:
        """Without what models have derived from it."""
        target = sample.target
        if isinstance(target, Scores):
            target = replace(target.in_classes(self.classes), classes=self.classes)
        return replace(sample, target=target)
