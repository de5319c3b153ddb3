"""SAM 2's answers to a box, clicks and strokes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from lsm_seg._base.cache import StageCache
from lsm_seg.data.prompts import Prompts
from lsm_seg.data.windows import Shape, Window, common, extent, whole
from lsm_seg.refiner.features import MOST_LOGIT
from lsm_seg.refiner.object_pass import bounds, corners_of
from lsm_seg.refiner.prompts import Answer, predict_object
from lsm_seg.sam2.network import POSITIVE, Prompt, box_points
from lsm_seg.sam2.views import FOR_PROMPTS, View, closest, window_around

# A box may be loose, so SAM 2 is asked with these margins, as fractions of it. An answer's log-odds of being
# the one meant rise with its confidence and with the part of it that is sure. They fall with the part of the
# box's rim that it covers, as the background does, and with its widest gap to a side, as a mere part has.
_MARGINS = 0, -0.06, -0.12
_BY_CONFIDENCE, _BY_STABILITY, _BY_RIM, _BY_GAP = 8, 22, -24, -60
_BY_READING = 0, 0, 0, -8  # The last of a prompt's four answers is seldom the one.
_MOST_POINTS = 12  # of the object, and of the rest; strokes are thinned out to these
_SLIGHTLY, _STABLE = 0.05, 0.98  # SAM 2's own test of its single answer
_CLAIM = 2  # cells around a mark that SAM 2 goes against
_FINER = 1.5  # Its outlines are off by less than a cell, so the boundary pass is to search less far.


class Sam2Predictor:
    """A Predictor for one picture, which encodes each window of it once.

    `shared` are views of a whole image around this picture, which serve in place of its own.
    """

    def __init__(self, backbone: str, cache: StageCache, shared: Sequence[View] | None = None) -> None:
        self._backbone, self._cache, self._shared = backbone, cache, shared or ()
        self._views: dict[str, View] = {}

    def __call__(self, picture: np.ndarray, prompts: Prompts, label: int, last: Answer | None) -> Answer:
        """A box or a small first answer gets a closer view, which stays while it holds the object."""
        everything, own = whole(prompts.shape), prompts.places[prompts.labels == label]
        # SAM 2 would give the background for a whole picture, so the object network finds its subject.
        if prompts.asks_for_subject:
            subject = predict_object(picture, prompts, label, last)
            if subject.logit.max() <= 0:
                return subject
            prompts = replace(prompts, box=corners_of(_around(subject, own)))
        if prompts.box is not None:
            box = tuple(map(slice, *prompts.box.tolist()))
            if view := closest(self._shared, box):
                found = self._answer(view, prompts, label, last)
                grid = np.ceil(np.divide(prompts.shape, min(found.scale, 2))).astype(int)
                return Answer(everything, found.on(everything, tuple(grid)))
            return self._answer(self._view(picture, _closer(box, prompts.shape)), prompts, label, last)
        if last is not None and common(last.window, box := _around(last, own)) == box:
            return self._answer(self._view(picture, last.window), prompts, label, last)
        found = self._answer(self._view(picture, everything), prompts, label, last)
        if last is None and len(prompts.objects) == 1:
            box = _around(found, own)
            # Twice the usual margin, since a first click often finds only a part.
            closer = _closer(window_around(box, prompts.shape), prompts.shape)
            if closer != everything:
                return self._answer(self._view(picture, closer), prompts, label, found)
        return found

    def _view(self, picture: np.ndarray, window: Window) -> View:
        if str(window) not in self._views:
            self._views[str(window)] = View.of(picture, window, FOR_PROMPTS, self._backbone, self._cache)
        return self._views[str(window)]

    def _answer(self, view: View, prompts: Prompts, label: int, last: Answer | None) -> Answer:
        start, stop = corners_of(view.window)
        places, own = (prompts.places + 0.5 - start) / (stop - start), prompts.labels == label
        shown = ((places > 0) & (places < 1)).all(axis=1)
        points = [(x, y, side) for side in (1, 0) for y, x in _thinned(places[shown & (own == side)])]
        mask = None if last is None else last.on(view.window, view.grid)
        if prompts.box is not None:
            logit = _in_box(view, (prompts.box - start) / (stop - start), points, mask)
        elif points:
            (logits,), (confidence,) = view.ask([Prompt(points, mask)])
            is_clear = (len(points) > 1 or last is not None) and _stability(logits[0], _SLIGHTLY) > _STABLE
            logit = logits[0 if is_clear else 1 + confidence[1:].argmax()]
        else:  # The background alone is marked, beyond this view.
            return last or Answer(view.window, np.full(view.grid, -MOST_LOGIT, np.float32))
        logit = logit.clip(-MOST_LOGIT, MOST_LOGIT)
        for (y, x), side in zip((places[shown] * view.grid).astype(int).tolist(), own[shown], strict=True):
            if (logit[y, x] > 0) != side:
                cv2.circle(logit, (x, y), _CLAIM, 3.0 if side else -3.0, cv2.FILLED)
        return Answer(view.window, cv2.resize(logit, None, fx=_FINER, fy=_FINER))


def _closer(box: Window, shape: Shape) -> Window:
    """The whole picture where a crop would be little closer: later prompts can use that view too."""
    window = window_around(box, shape)
    return window if 2 * np.prod(extent(window)) < np.prod(shape) else whole(shape)


def _in_box(view: View, box: np.ndarray, points: list[Any], mask: np.ndarray | None) -> np.ndarray:
    """The answers' log-odds, averaged by how likely each is to be the one meant."""
    asked = [[*box_points(box, margin), *points] for margin in _MARGINS]
    if not points:  # With no point, a ring such as a saucer fills the box as well as the whole does.
        asked.append([*box_points(box), (*box.mean(axis=0)[::-1], POSITIVE)])
    masks = view.ask([Prompt(each, mask) for each in asked])
    logits = masks.logits.reshape(-1, *view.grid)
    (top, left), (bottom, right) = (box * view.grid + [[0], [1]]).astype(int)
    inside = logits[:, top:bottom, left:right] > 0
    rim = np.hstack([inside[:, 0], inside[:, -1], inside[..., 0], inside[..., -1]])
    corners = np.array([bounds(each) for each in inside]) / inside.shape[1:]
    scores = (
        (_BY_CONFIDENCE * masks.confidence + _BY_READING).ravel()
        + _BY_STABILITY * _stability(logits, 1)
        + _BY_RIM * rim.mean(axis=1)
        + _BY_GAP * abs(corners - [[0], [1]]).max(axis=(1, 2))
    )
    weights = np.exp(scores - scores.max(), dtype=np.float32)
    return np.tensordot(weights / weights.sum(), logits.clip(-MOST_LOGIT, MOST_LOGIT), 1)


def _stability(logits: np.ndarray, shift: float) -> np.ndarray:
    """The IoU of a mask's thresholds at ± `shift`."""
    sure, likely = (np.count_nonzero(logits > each, axis=(-2, -1)) + 1 for each in (shift, -shift))
    return sure / likely


def _around(answer: Answer, places: np.ndarray) -> Window:
    """The box around the answer's object and these (row, column) places."""
    start, stop = corners_of(answer.window)
    found = start + bounds(answer.logit > 0) * (stop - start) // answer.logit.shape
    corners = np.vstack([places, places + 1, *[found] * int(answer.logit.max() > 0 or not len(places))])
    return tuple(map(slice, corners.min(axis=0).tolist(), corners.max(axis=0).tolist()))


def _thinned(places: np.ndarray) -> np.ndarray:
    """Each next place is the farthest from those before."""
    if len(places) <= _MOST_POINTS:
        return places
    chosen, gaps = [len(places) // 2], np.full(len(places), np.inf)
    while len(chosen) < _MOST_POINTS:
        gaps = np.minimum(gaps, np.linalg.norm(places - places[chosen[-1]], axis=1))
        chosen.append(int(gaps.argmax()))
    return places[chosen]
