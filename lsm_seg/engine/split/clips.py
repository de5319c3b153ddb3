"""The video splitter: each frame is solved alone, and then overlapping windows of them as one problem."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.threads import map_threads, thread_count, use_threads
from lsm_seg.data.classes import VOID
from lsm_seg.engine.infer.pipeline import Pipeline
from lsm_seg.engine.infer.temporal import Frame, Link, Solution, solve_window
from lsm_seg.engine.read.clip import Clip
from lsm_seg.engine.read.sample import Sample, timed
from lsm_seg.engine.result.changes import given_labels
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.engine.split.clip_windows import OVERLAP, REACH, check_window, plan_windows, shares_classes
from lsm_seg.engine.split.keyframes import Filler, refuse_new_ids
from lsm_seg.engine.split.shared_classes import SharedClasses
from lsm_seg.refiner.consensus import Consensus
from lsm_seg.refiner.motion import Motion, cell_labels, cell_side, disagreement, matches, thumbnail
from lsm_seg.refiner.probabilities import nearest_marks
from lsm_seg.refiner.refine import binding_pixels

_WEIGHT_A_CELL, _MOST_WEIGHT = 10, 16  # of jitter, which is in the flow's cells
# True masks have some, since the flow errs. A mask is rough from so much, or from less if it looks rough too.
_ROUGH_JITTER, _ROUGH_PRODUCT = 0.3, 0.22
_CARRIED_JITTER = 0.25  # Carried masks agree with one another, so their own jitter understates their errors.
Value = TypeVar("Value")


def predict_clip(
    clip: Clip, pipeline: Pipeline, limit: float = math.inf, wanted: Collection[int] | None = None
) -> Iterator[dict[int, Callable[[], Prediction]]]:
    """For each window that holds `wanted` frames, what gives their predictions. No others change them."""
    cores, _, at_once = plan_windows(clip, pipeline, limit)
    splitter = _Splitter(clip, pipeline, limit)
    for core in cores:
        if frames := [at for at in core if wanted is None or at in wanted]:
            with use_threads(min(thread_count(), at_once)):
                window = splitter.solve(core)
            yield {at: partial(window.prediction, at) for at in frames}
            del window


class _Recent(dict[int, Value]):
    """A value for each frame of a span that only moves on."""

    def __init__(self, make: Callable[[int], Value]) -> None:
        self._make = make

    def __missing__(self, at: int) -> Value:
        return self.setdefault(at, self._make(at))

    def hold(self, frames: range) -> list[Value]:
        self.forget(frames.start)
        map_threads(self.__getitem__, [at for at in frames if at not in self])
        return [self[at] for at in frames]

    def forget(self, first: int) -> None:
        for at in [at for at in self if at < first]:
            del self[at]


class _Given(NamedTuple):
    """`labels` are positions among the clip's classes, or VOID."""

    sample: Sample
    labels: np.ndarray
    thumbnail: np.ndarray


class _Pair(NamedTuple):
    """A frame and the next: `cell_labels`, motions, `disagreement` and `matches`. By default, unjoined."""

    labels: tuple[np.ndarray, np.ndarray]
    forward: Motion = Motion.none()
    backward: Motion = Motion.none()
    area: float = 0
    length: float = 0
    moved: int = 0
    found: int = 0


class _Alone(NamedTuple):
    """`is_true` of a mask that jitters no more than a true one might."""

    prediction: Prediction
    frame: Frame
    is_true: bool = False


class _Splitter:
    def __init__(self, clip: Clip, pipeline: Pipeline, limit: float) -> None:
        self._limit, self._shares = limit, shares_classes(clip, pipeline)
        self._shared: SharedClasses | None = None
        self._clip, self._stated, self._cell = clip, pipeline.temporal_weight, cell_side(clip.shape)
        self._pipeline = pipeline.after_tracker() if clip.keyframes else pipeline
        self._given, self._pairs = _Recent(self._read), _Recent(self._pair)
        self._alone, self._keyframes = _Recent(self._refined), _Recent(partial(self._keyframe, pipeline))
        self._carried: dict[int, Any] = {}
        if clip.keyframes:
            self._filler = Filler(clip, lambda at: nearest_marks(self._read(at).labels), pipeline.tracker)

    def solve(self, core: range) -> "_Window":
        clip, count = self._clip, len(self._clip.frames)
        frames = range(max(core.start - OVERLAP, 0), min(core.stop + OVERLAP, count))
        seen = range(max(frames.start - REACH, 0), min(frames.stop + REACH, count))
        self._alone.forget(frames.start)
        self._keyframes.forget(max((at for at in clip.keyframes if at <= seen.start), default=0))
        unread = range(max(seen.start, max(self._given, default=-1) + 1), seen.stop)
        if clip.keyframes:
            self._carried = {
                at: self._filler.scores(at, self._shares) for at in unread if at not in clip.keyframes
            }
        self._given.hold(range(min(unread.start, frames.start), seen.stop))
        pairs = self._pairs.hold(seen[:-1])
        refuse_new_ids(clip, sum(pair.moved for pair in pairs), sum(pair.found for pair in pairs))
        if self._shares:
            self._share_classes(frames)
        alone = self._alone.hold(frames)
        weights = [self._weight(at, *alone[own : own + 2]) for own, at in enumerate(frames)]
        links = [
            Link(self._pairs[at].forward, self._pairs[at].backward, weight)
            for at, weight in zip(frames[:-1], weights, strict=False)
        ]
        with timed(seconds := dict[str, float](), "across frames"):
            solution = solve_window([each.frame for each in alone], links, self._pipeline.config)
        chosen = [
            {"jitter": self._jitter(at) * self._cell, "temporal_weight": weight}
            for at, weight in zip(frames, weights, strict=True)
        ]
        samples, spent = [self._given[at].sample for at in frames], seconds["across frames"] / len(core)
        return _Window(clip, self._pipeline, frames, samples, self._shared, alone, solution, chosen, spent)

    def _share_classes(self, frames: range) -> None:
        self._alone.clear()  # Each window shares them in its own way.
        self._shared = SharedClasses.of((self._given[at].labels for at in frames), len(self._clip.classes))
        check_window(self._clip, self._pipeline, self._limit, len(frames), self._shared.size)

    def _read(self, at: int) -> _Given:
        clip = self._clip
        if at in clip.keyframes and not self._shares:
            prediction, frame, _ = self._keyframes[at]
            return _Given(prediction.sample, frame.labels, thumbnail(prediction.sample.raster))
        if at in self._carried:
            source = clip.frames[at]
            sample = Sample(clip.image(at), self._carried.pop(at), None, source.inputs.cache, source.place)
        else:
            sample = clip.read(at)
        labels = clip.positions(sample, given_labels(sample.scores), np.int16)
        return _Given(sample, labels, thumbnail(sample.raster))

    def _pair(self, at: int) -> _Pair:
        first, second = self._given[at], self._given[at + 1]
        labels = cell_labels(first.labels), cell_labels(second.labels)
        if self._stated == 0:
            return _Pair(labels)
        forward, backward = Motion.between(first.thumbnail, second.thumbnail)
        followed = forward.followed(*labels)
        moved, found = matches(*followed, 0) if self._clip.has_ids else (0, 0)
        if moved:  # A tracker has given an object another id. Joined, it would get a part of both.
            return _Pair(labels, moved=moved, found=found)
        return _Pair(labels, forward, backward, *disagreement(*followed), found=found)

    def _around(self, at: int) -> tuple[list[_Pair], list[_Pair]]:
        """The pairs before a frame and those after it, from the nearest."""
        before, after = (
            range(max(at - REACH, 0), at),
            range(at, min(at + REACH, len(self._clip.frames) - 1)),
        )
        return [self._pairs[each] for each in reversed(before)], [self._pairs[each] for each in after]

    def _jitter(self, at: int) -> float:
        """How far the input's outlines move against the flow from frame to frame, in its cells."""
        pairs = [*chain(*self._around(at))]
        area, length = sum(pair.area for pair in pairs), sum(pair.length for pair in pairs)
        return max(area / max(length, 1), _CARRIED_JITTER * self._clip.by_keyframes)

    def _weight(self, at: int, *joined: _Alone) -> float:
        if self._stated is not None:
            return self._stated
        return min(_WEIGHT_A_CELL * self._jitter(at), _MOST_WEIGHT) * any(not each.is_true for each in joined)

    def _refined(self, at: int) -> _Alone:
        (sample, labels, _), shared, jitter = self._given[at], self._shared, self._jitter(at)
        channels = np.arange(shared.size) if shared else self._clip.channels(sample)
        sample = shared.sample(sample, labels) if shared else sample
        if at in self._clip.keyframes:
            return _as_keyframe(sample, channels, self._pipeline) if shared else self._keyframes[at]
        refined = partial(
            _as_frame, channels=channels, pipeline=self._pipeline, pinned=binding_pixels(sample.scores)
        )
        if sample.scores.from_mask and jitter < _ROUGH_JITTER and not self._clip.keyframes:
            found = refined(sample)
            if jitter * found.prediction.chosen.get("roughness", 1) < _ROUGH_PRODUCT:
                return found._replace(is_true=True)
        if sample.extent.is_mask:
            (before, after), named = self._around(at), shared.table.take if shared else np.asarray
            back = [(pair.backward, named(pair.labels[0])) for pair in before]
            onward = [(pair.forward, named(pair.labels[1])) for pair in after]
            consensus = Consensus.of(named(cell_labels(labels)), channels, back, onward)
            sample = replace(sample, consensus=consensus)
        return refined(sample)

    def _keyframe(self, pipeline: Pipeline, at: int) -> _Alone:
        sample = self._clip.read(at)
        return _as_keyframe(sample, self._clip.channels(sample), pipeline)


def _as_keyframe(sample: Sample, channels: np.ndarray, pipeline: Pipeline) -> _Alone:
    """As it was given. The model only answers prompts, and fills what is unmarked."""
    given = None if sample.prompts else given_labels(sample.scores)
    is_whole = given is not None and (given != VOID).all()
    prediction, frame, _ = _as_frame(sample, channels, pipeline.plain() if is_whole else pipeline, True)
    if given is not None and (sample.scores.kind == "labels" or not is_whole):
        marked = given != VOID
        frame.labels[marked] = channels[given[marked]]
        frame.marginals[marked] = np.eye(len(channels), dtype=np.float32)[given[marked]]
    return _Alone(prediction, frame)


def _as_frame(sample: Sample, channels: np.ndarray, pipeline: Pipeline, pinned: Any) -> _Alone:
    with timed(sample.seconds, "inference"):
        found = pipeline.predict(sample)
    if found.marginals is None:
        raise InputError("frames are joined by their marginals, which this model does not give")
    pinned = np.broadcast_to(False if pinned is None else pinned, sample.shape)
    frame = Frame(found.marginals, channels, channels.astype(np.int16).take(found.labels), pinned)
    return _Alone(replace(found, sample=replace(sample, consensus=None), labels=None, marginals=None), frame)


@dataclass(frozen=True, eq=False)
class _Window:
    clip: Clip
    pipeline: Pipeline
    frames: range
    samples: list[Sample]
    shared: SharedClasses | None
    alone: list[_Alone]
    solution: Solution
    chosen: list[dict[str, float]]
    seconds: float

    def prediction(self, at: int) -> Prediction:
        clip, solution, own = self.clip, self.solution, at - self.frames.start
        (found, frame, _), pixels = self.alone[own], solution.pixels[own]
        count = self.shared.size if self.shared else len(clip.classes)
        marginals: Any
        labels, marginals = frame.joined(pixels, solution.labels, solution.marginals[own], count)
        known: dict[str, Any] = {"losses": []} if clip.keyframes else {}
        if self.shared:
            in_shared = replace(found, labels=labels, marginals=marginals)
            known |= {"doubts": in_shared.doubts, "entropy": in_shared.entropy}
            labels, marginals = self.shared.ids(labels), self.shared.marginals(marginals)
        seconds = found.sample.seconds | {"across frames": round(self.seconds, 4)}
        sample = replace(clip.in_classes(self.samples[own]), seconds=seconds)
        chosen = {name: round(float(value), 3) for name, value in self.chosen[own].items()}
        details = {"frame": at, "frames": [self.frames[0], self.frames[-1]]}
        if clip.keyframes:
            details["from_keyframe"] = min(abs(at - each) for each in clip.keyframes)
        return replace(
            found,
            sample=sample,
            config=self.pipeline.config,
            # A frame that has stopped short leaves its window in doubt too.
            certificates=[
                solution.certificate,
                *(each for each in found.certificates if each.converged is False),
            ],
            choices=[{**found.chosen, **chosen, "joined_pixels": len(pixels)}],
            labels=labels,
            marginals=marginals,
            node_marginals=self.pipeline.node_marginals(sample, marginals),
            known=known,
            details=details,
        )
