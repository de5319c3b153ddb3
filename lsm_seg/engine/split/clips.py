"""The video splitter: each frame is solved alone, and then overlapping windows of them as one problem."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.threads import map_threads, thread_count, use_threads
from lsm_seg.data.classes import VOID
from lsm_seg.engine.config import PROCESS_BYTES
from lsm_seg.engine.infer.pipeline import Pipeline
from lsm_seg.engine.infer.temporal import Frame, Link, Solution, solve_window
from lsm_seg.engine.memory import checked_bytes
from lsm_seg.engine.read.clip import Clip
from lsm_seg.engine.read.sample import Sample, timed
from lsm_seg.engine.result.changes import given_labels
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.engine.split.keyframes import Filler, refuse_new_ids
from lsm_seg.refiner.consensus import Consensus
from lsm_seg.refiner.motion import Motion, cell_labels, cell_side, disagreement, matches, thumbnail
from lsm_seg.refiner.refine import binding_pixels

_CORE, _LEAST_CORE, _OVERLAP = 24, 4, 4  # frames that a window gives, and that it has on either side of them
_REACH = 8  # frames on either side, that give the jitter and the consensus
_PIXEL_BYTES, _CLASS_BYTES = 32, 20  # for each frame of a window
_WEIGHT_A_CELL, _MOST_WEIGHT = 10, 16  # of jitter, which is in the flow's cells
# True masks have some, since the flow errs. Masks with still more are rough, however sharp they look.
_TRUE_JITTER, _ROUGH_FROM = 0.2, 0.1
_CARRIED_JITTER = 0.25  # Carried masks agree with one another, so their own jitter understates their errors.
Value = TypeVar("Value")


class WindowPlan(NamedTuple):
    """The frames that each window gives, the bytes that one needs, and how many may be refined at once."""

    cores: list[range]
    need: float
    at_once: int


def plan_windows(clip: Clip, pipeline: Pipeline, limit: float) -> WindowPlan:
    """Raises if the clip cannot be done."""
    if clip.keyframes:
        pipeline.tracker()  # It may lack its extra.
    count, pixels = len(clip.frames), math.prod(clip.shape)
    extent = clip.frames[min(clip.keyframes, default=0)].extent()
    extent = extent._replace(classes=max(extent.classes, *(len(each.classes or ()) for each in clip.frames)))
    alone, held = pipeline.peak_bytes(extent), pixels * (_PIXEL_BYTES + _CLASS_BYTES * extent.classes)
    around = 2 * _OVERLAP + _REACH // 2  # The frames that are only read ahead take less.
    checked_bytes(alone + held * min(_LEAST_CORE + around, count), limit, extent)
    fitting = min((limit - alone) / held, _CORE + around)
    core = count if count <= fitting - _REACH // 2 else max(int(fitting) - around, _LEAST_CORE)
    need = alone + held * min(fitting, count)
    at_once = 1 + int(min((limit - need) / (alone - PROCESS_BYTES), count))
    ends = np.linspace(0, count, math.ceil(count / core) + 1).round().astype(int).tolist()
    return WindowPlan([range(*each) for each in pairwise(ends)], need, at_once)


def predict_clip(
    clip: Clip, pipeline: Pipeline, limit: float = math.inf, wanted: Collection[int] | None = None
) -> Iterator[dict[int, Callable[[], Prediction]]]:
    """For each window that holds `wanted` frames, what gives their predictions. No others change them."""
    cores, _, at_once = plan_windows(clip, pipeline, limit)
    splitter = _Splitter(clip, pipeline)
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
    """`labels` are on the flow's grid: positions among the clip's classes, or VOID."""

    sample: Sample
    labels: np.ndarray
    thumbnail: np.ndarray


class _Pair(NamedTuple):
    """A frame and the next: their `labels`, motions, `disagreement` and `matches`. By default, unjoined."""

    labels: tuple[np.ndarray, np.ndarray]
    forward: Motion = Motion.none()
    backward: Motion = Motion.none()
    area: float = 0
    length: float = 0
    moved: int = 0
    found: int = 0


class _Alone(NamedTuple):
    prediction: Prediction
    frame: Frame


class _Splitter:
    def __init__(self, clip: Clip, pipeline: Pipeline) -> None:
        self._clip, self._stated, self._cell = clip, pipeline.temporal_weight, cell_side(clip.shape)
        self._pipeline = pipeline.after_tracker() if clip.keyframes else pipeline
        self._given, self._pairs = _Recent(self._read), _Recent(self._pair)
        self._alone, self._keyframes = _Recent(self._refined), _Recent(partial(self._keyframe, pipeline))
        self._carried: dict[int, Any] = {}
        if clip.keyframes:
            self._filler = Filler(clip, lambda at: self._keyframes[at].frame.labels, pipeline.tracker)

    def solve(self, core: range) -> "_Window":
        clip, count = self._clip, len(self._clip.frames)
        frames = range(max(core.start - _OVERLAP, 0), min(core.stop + _OVERLAP, count))
        seen = range(max(frames.start - _REACH, 0), min(frames.stop + _REACH, count))
        self._alone.forget(frames.start)
        self._keyframes.forget(max((at for at in clip.keyframes if at <= seen.start), default=0))
        unread = range(max(seen.start, max(self._given, default=-1) + 1), seen.stop)
        if clip.keyframes:
            self._carried = {at: self._filler.scores(at) for at in unread if at not in clip.keyframes}
        self._given.hold(range(min(unread.start, frames.start), seen.stop))
        pairs = self._pairs.hold(seen[:-1])
        refuse_new_ids(clip, sum(pair.moved for pair in pairs), sum(pair.found for pair in pairs))
        alone = self._alone.hold(frames)
        links = [
            Link(self._pairs[at].forward, self._pairs[at].backward, self._weight(at)) for at in frames[:-1]
        ]
        with timed(seconds := dict[str, float](), "across frames"):
            solution = solve_window([each.frame for each in alone], links, self._pipeline.config)
        chosen = [
            {"jitter": self._jitter(at) * self._cell, "temporal_weight": self._weight(at)} for at in frames
        ]
        return _Window(
            clip, self._pipeline, frames, alone, solution, chosen, seconds["across frames"] / len(core)
        )

    def _read(self, at: int) -> _Given:
        clip = self._clip
        if at in clip.keyframes:
            prediction, frame = self._keyframes[at]
            return _Given(prediction.sample, cell_labels(frame.labels), thumbnail(prediction.sample.raster))
        if clip.keyframes:
            source = clip.frames[at]
            sample = Sample(clip.image(at), self._carried.pop(at), None, source.inputs.cache, source.place)
        else:
            sample = clip.read(at)
        labels = np.append(clip.channels(sample), VOID).astype(np.int16).take(given_labels(sample.scores))
        return _Given(sample, cell_labels(labels), thumbnail(sample.raster))

    def _pair(self, at: int) -> _Pair:
        first, second = self._given[at], self._given[at + 1]
        labels = first.labels, second.labels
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
            range(max(at - _REACH, 0), at),
            range(at, min(at + _REACH, len(self._clip.frames) - 1)),
        )
        return [self._pairs[each] for each in reversed(before)], [self._pairs[each] for each in after]

    def _jitter(self, at: int) -> float:
        """How far the input's outlines move against the flow, beyond what true ones do."""
        clip, pairs = self._clip, [*chain(*self._around(at))]
        jitter = sum(pair.area for pair in pairs) / max(sum(pair.length for pair in pairs), 1)
        if clip.keyframes:
            return max(jitter, _CARRIED_JITTER)
        return max(jitter - _TRUE_JITTER * clip.first.corner.from_mask, 0)

    def _weight(self, at: int) -> float:
        return min(_WEIGHT_A_CELL * self._jitter(at), _MOST_WEIGHT) if self._stated is None else self._stated

    def _refined(self, at: int) -> _Alone:
        if at in self._clip.keyframes:
            return self._keyframes[at]
        sample, labels, _ = self._given[at]
        if sample.extent.is_mask and self._jitter(at) > _ROUGH_FROM:
            before, after = self._around(at)
            back = [(pair.backward, pair.labels[0]) for pair in before]
            onward = [(pair.forward, pair.labels[1]) for pair in after]
            sample = replace(
                sample, consensus=Consensus.of(labels, self._clip.channels(sample), back, onward)
            )
        return self._as_frame(sample, self._pipeline, binding_pixels(sample.scores))

    def _keyframe(self, pipeline: Pipeline, at: int) -> _Alone:
        """As it was given. The model only answers prompts, and fills what is unmarked."""
        sample = self._clip.read(at)
        given = None if sample.prompts else given_labels(sample.scores)
        is_whole = given is not None and (given != VOID).all()
        prediction, frame = self._as_frame(sample, pipeline.plain() if is_whole else pipeline, True)
        if given is not None and (sample.scores.kind == "labels" or not is_whole):
            marked = given != VOID
            frame.labels[marked] = frame.channels[given[marked]]
            frame.marginals[marked] = np.eye(len(frame.channels), dtype=np.float32)[given[marked]]
        return _Alone(prediction, frame)

    def _as_frame(self, sample: Sample, pipeline: Pipeline, pinned: Any) -> _Alone:
        with timed(sample.seconds, "inference"):
            found, channels = pipeline.predict(sample), self._clip.channels(sample)
        if found.marginals is None:
            raise InputError("frames are joined by their marginals, which this model does not give")
        pinned = np.broadcast_to(False if pinned is None else pinned, sample.shape)
        frame = Frame(found.marginals, channels, channels.astype(np.int16).take(found.labels), pinned)
        return _Alone(
            replace(found, sample=replace(sample, consensus=None), labels=None, marginals=None), frame
        )


@dataclass(frozen=True, eq=False)
class _Window:
    clip: Clip
    pipeline: Pipeline
    frames: range
    alone: list[_Alone]
    solution: Solution
    chosen: list[dict[str, float]]
    seconds: float

    def prediction(self, at: int) -> Prediction:
        clip, solution, own = self.clip, self.solution, at - self.frames.start
        (found, frame), pixels = self.alone[own], solution.pixels[own]
        labels, marginals = frame.joined(pixels, solution.labels, solution.marginals[own], len(clip.classes))
        seconds = found.sample.seconds | {"across frames": round(self.seconds, 4)}
        sample = replace(clip.in_classes(found.sample), seconds=seconds)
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
            known={"losses": []} if clip.keyframes else {},
            details=details,
        )
