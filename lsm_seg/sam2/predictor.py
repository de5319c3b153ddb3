"""SAM 2's answers to a box, clicks and strokes."""

from collections.abc import Sequence

import cv2
import numpy as np

from lsm_seg._base.cache import StageCache
from lsm_seg.data.prompts import Prompts
from lsm_seg.data.windows import Window, common, extent, whole
from lsm_seg.refiner.features import MOST_LOGIT
from lsm_seg.refiner.object_pass import bounds, corners_of
from lsm_seg.refiner.prompts import Answer
from lsm_seg.sam2.network import BOTTOM_RIGHT, GRID, TOP_LEFT, load_sam2
from lsm_seg.sam2.proposals import encoded
from lsm_seg.sam2.views import View, window_around

_MOST_POINTS = 12  # of the object, and of the rest; strokes are thinned out to these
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
        if prompts.box is not None:
            box = tuple(map(slice, *prompts.box.tolist()))
            if holding := [each for each in self._shared if common(each.window, box) == box]:
                view = min(holding, key=lambda each: np.prod(extent(each.window)))
                found = self._answer(view, prompts, label, last)
                grid = np.ceil(np.divide(prompts.shape, min(found.scale, 2))).astype(int)
                return Answer(everything, found.on(everything, tuple(grid)))
            return self._answer(self._view(picture, window_around(box, prompts.shape)), prompts, label, last)
        if last is not None and common(last.window, box := _around(last, own)) == box:
            return self._answer(self._view(picture, last.window), prompts, label, last)
        found = self._answer(self._view(picture, everything), prompts, label, last)
        if last is None and len(prompts.objects) == 1:
            box = _around(found, own)
            # Twice the usual margin, since a first click often finds only a part.
            closer = window_around(window_around(box, prompts.shape), prompts.shape)
            if closer != everything:
                return self._answer(self._view(picture, closer), prompts, label, found)
        return found

    def _view(self, picture: np.ndarray, window: Window) -> View:
        if str(window) not in self._views:
            self._views[str(window)] = encoded(picture, window, self._backbone, self._cache)
        return self._views[str(window)]

    def _answer(self, view: View, prompts: Prompts, label: int, last: Answer | None) -> Answer:
        assert view.embedding is not None
        network, (start, stop) = load_sam2(self._backbone), corners_of(view.window)
        places, own = (prompts.places + 0.5 - start) / (stop - start), prompts.labels == label
        shown = ((places > 0) & (places < 1)).all(axis=1)
        points = [(x, y, side) for side in (1, 0) for y, x in _thinned(places[shown & (own == side)])]
        if prompts.box is not None:
            (top, left), (bottom, right) = (prompts.box - start) / (stop - start)
            points = [(left, top, TOP_LEFT), (right, bottom, BOTTOM_RIGHT), *points]
        if not points:  # The background alone is marked, beyond this view.
            return last or Answer(view.window, np.full((GRID, GRID), -MOST_LOGIT, np.float32))
        mask = None if last is None else last.on(view.window, (GRID, GRID))
        # One click is ambiguous, so SAM 2 gives three answers to it.
        masks = network.decode(view.embedding, [points], mask, several=len(points) == 1 and last is None)
        logit = masks.logits[masks.confidence.argmax()].clip(-MOST_LOGIT, MOST_LOGIT)
        for (y, x), side in zip((places[shown] * GRID).astype(int).tolist(), own[shown], strict=True):
            if (logit[y, x] > 0) != side:
                cv2.circle(logit, (x, y), _CLAIM, 3.0 if side else -3.0, cv2.FILLED)
        return Answer(view.window, cv2.resize(logit, None, fx=_FINER, fy=_FINER))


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
