"""Scores for the frames between keyframes, from the objects that are carried there from either side."""

from bisect import bisect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from isal import isal_zlib as zlib

from lsm_seg._base.errors import InputError
from lsm_seg._base.threads import map_threads
from lsm_seg.data.classes import Classes
from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.data.interpret.label_maps import present_values
from lsm_seg.data.interpret.unlabelled import border_shares
from lsm_seg.data.scores import Scores
from lsm_seg.data.windows import Window, extent
from lsm_seg.engine.read.clip import Clip
from lsm_seg.refiner.carrying import StartTracker
from lsm_seg.refiner.intensity import picture_scale
from lsm_seg.refiner.motion import Motion, matches, thumbnail
from lsm_seg.refiner.probabilities import likeliest

_ANY_CLASS = 0.02  # the probability that is spread over the classes
_CARRIED = "the keyframes' masks, carried"


class _Packed(NamedTuple):
    """An object's probabilities in a few kilobytes, since a long gap is held whole."""

    window: Window
    content: bytes

    @classmethod
    def of(cls, probabilities: np.ndarray) -> "_Packed":
        own = CroppedMask.of((probabilities * 63 + 0.5).astype(np.uint8))
        return cls(own.window, zlib.compress(own.values.tobytes(), 1))

    def add_to(self, plane: np.ndarray, weight: float) -> None:
        levels = np.frombuffer(zlib.decompress(self.content), np.uint8).reshape(extent(self.window))
        plane[self.window] += levels * np.float32(weight / 63)


_Carried = Iterator[tuple[int, Mapping[int, _Packed]]]  # Frames in turn, with each object by its class.


def refuse_new_ids(clip: Clip, moved: int, found: int) -> None:
    """Of the `found` objects that were followed, so many came back under another id."""
    if clip.has_ids and moved > max(found / 4, 1):
        raise InputError(
            f"the ids seem to be dealt anew in each frame: {moved} of {found} objects changed theirs. "
            "Give ids that persist, as a tracker's do; or one keyframe; or binary masks"
        )


@dataclass
class Filler:
    """It is asked for frames in rising order.

    Attributes:
        labels_of: a keyframe's, as positions among the clip's classes.
        tracker: as a Pipeline's.
    """

    clip: Clip
    labels_of: Callable[[int], np.ndarray]
    tracker: Callable[[bool], StartTracker]
    _gap: int = -1
    _onward: _Carried = field(default_factory=lambda: iter(()))
    _back: dict[int, Mapping[int, _Packed]] = field(default_factory=dict)

    def scores(self, at: int, as_labels: bool = False) -> Scores:
        """The nearer keyframe counts more. An object that only one of them has is that one's alone."""
        clip, keyframes = self.clip, self.clip.keyframes
        before, after = [-1, *keyframes, len(clip.frames)][(gap := bisect(keyframes, at)) : gap + 2]
        if gap != self._gap:
            self._gap, self._back = gap, {}
            if gap < len(keyframes):
                self._back = dict(self._carried(range(after, max(before - 1, -1), -1)))
            self._onward = self._carried(range(before, after)) if gap else iter(())
        onward = next((objects for frame, objects in self._onward if frame == at), {})
        back, late = self._back.pop(at, {}), (at - before) / (after - before)
        ground = {clip.classes.background} - {None}
        shown: Any = {*onward, *back, *ground}  # The clip's other classes must not change this frame.
        shown = sorted(shown if len(shown) > 1 else {*shown, int(0 in shown)})
        planes = np.zeros((len(shown), *clip.shape), np.float32)
        for objects, others, weight in ((onward, back, 1 - late), (back, onward, late)):
            for label, packed in objects.items():
                packed.add_to(planes[shown.index(label)], weight if label in others else 1)
        planes[[*map(shown.index, ground)]] = np.maximum(1 - planes.sum(axis=0), 0)
        entries = clip.classes.entries
        classes = Classes.from_entries([entries[label] for label in shown])
        if as_labels:
            return Scores(likeliest(planes).astype(np.int32), "labels", clip.shape, classes, _CARRIED, True)
        planes += np.float32(_ANY_CLASS / (len(planes) - 1))
        planes /= planes.sum(axis=0)
        values = np.ascontiguousarray(np.moveaxis(planes, 0, -1))
        return Scores(values, "probability", clip.shape, classes, _CARRIED)

    def _carried(self, frames: range) -> _Carried:
        """From the first of the `frames`, which is a keyframe, through the others."""
        clip, labels = self.clip, self.labels_of(frames[0])
        scale, last = picture_scale(image := clip.image(frames[0])), thumbnail(image)
        picture, ground = scale(image.pixels), clip.classes.background
        objects = set(present_values(labels).tolist()) - {ground}
        # Most of the border shows what objects lie on. Without such a ground, the classes are stuff.
        shares = [*border_shares(labels, clip.classes).values()]
        start = self.tracker(len(objects) == 1 or (ground is not None and shares[ground].mean() > 0.5))
        trackers = {label: start(picture, labels == label) for label in sorted(objects)}
        for at in frames[1:]:
            small = thumbnail(image := clip.image(at))
            step = partial(_step, scale(image.pixels), Motion.between(small, last)[0])
            found, last = dict(zip(trackers, map_threads(step, [*trackers.values()]), strict=True)), small
            if at in clip.keyframes:
                self._check_ids(found, self.labels_of(at))
            yield at, found

    def _check_ids(self, carried: Mapping[int, _Packed], given: np.ndarray) -> None:
        labels, plane = np.zeros_like(given), np.empty(given.shape, np.float32)
        for label, packed in carried.items():
            plane[:] = 0
            packed.add_to(plane, 1)
            labels[plane > 0.5] = label
        refuse_new_ids(self.clip, *matches(labels, given, given >= 0, 0))


def _step(picture: np.ndarray, motion: Motion, tracker: Callable[..., np.ndarray]) -> _Packed:
    return _Packed.of(tracker(picture, motion))
