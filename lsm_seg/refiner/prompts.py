"""Objects from a box, clicks and strokes. Each prompt starts from the answers to the earlier ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cv2
import numpy as np

from lsm_seg.data.decoded import Window
from lsm_seg.data.prompts import Prompts
from lsm_seg.data.windows import extent, whole
from lsm_seg.refiner.features import MOST_LOGIT, sigmoid
from lsm_seg.refiner.intensity import IntensityScale
from lsm_seg.refiner.network import object_network
from lsm_seg.refiner.object_inputs import colour_cells, object_inputs
from lsm_seg.refiner.object_pass import bounds, corners_of, crop_around, resampled, side_for, squared
from lsm_seg.refiner.outlines import touching, widened

_MARK_RADIUS = 2  # cells
_MOST_CLICKS = 20  # More marked pixels than this are strokes.
_PEAK_GRID = 96
_UNMARKED = -1.5  # the log-odds of another object, which no mark touches
_LEAST_EXTENT = 0.1  # of the picture's side: the crop does not close in on a first, timid answer


class Answer(NamedTuple):
    """One object's log-odds, on any grid that spans `window`. Beyond it there is none of the object."""

    window: Window
    logit: np.ndarray

    @property
    def scale(self) -> float:
        """How many pixels of the picture a cell of the grid spans."""
        return float(np.prod(extent(self.window)) / self.logit.size) ** 0.5

    def moved(self, step: int, origin: Sequence[int] = (0, 0)) -> "Answer":
        """For the part from `origin` of a picture that is `step` times as large."""
        return Answer(tuple(map(slice, *(corners_of(self.window) * step - origin).tolist())), self.logit)

    def on(self, window: Window, shape: tuple[int, ...]) -> np.ndarray:
        """On a grid of `shape` that spans another window."""
        own, other = corners_of(self.window), corners_of(window)
        logit = resampled(self.logit, own, other, shape)
        low, high = np.clip(np.rint((own - other[0]) / (other[1] - other[0]) * shape), 0, shape).astype(int)
        logit[: low[0]] = logit[high[0] :] = logit[:, : low[1]] = logit[:, high[1] :] = -MOST_LOGIT
        return logit


# From uint8 RGB, all prompts so far, the object's class, and the last answer or the mask to correct, if any.
Predictor = Callable[[np.ndarray, Prompts, int, Answer | None], Answer]


def predict_object(picture: np.ndarray, prompts: Prompts, label: int, last: Answer | None) -> Answer:
    """The object network's answer. A first one is run again, on a crop that closes in on the object."""
    for _ in range(2 if last is None else 1):
        last = _run(picture, prompts, label, last, _crop(prompts, label, last))
    assert last is not None
    return last


def _crop(prompts: Prompts, label: int, last: Answer | None) -> Window:
    if prompts.box is not None:
        return crop_around(prompts.box, prompts.shape)
    if last is None or len(prompts.objects) > 1:
        return whole(prompts.shape)
    places, (start, stop) = prompts.places[prompts.labels == label], corners_of(last.window)
    if (inside := last.logit > -1).any():
        places = np.vstack([places, start + bounds(inside) * (stop - start) // inside.shape])
    if not len(places):
        return last.window
    low, high = places.min(axis=0), places.max(axis=0)
    lacking = np.maximum(int(_LEAST_EXTENT * np.prod(prompts.shape) ** 0.5) - (high - low), 0) // 2
    return crop_around(np.array([low - lacking, high + lacking]), prompts.shape)


def _run(picture: np.ndarray, prompts: Prompts, label: int, last: Answer | None, window: Window) -> Answer:
    side, (start, stop) = side_for(window), corners_of(window)
    crop, marks, box = squared(picture[window], side), np.zeros((2, side, side), bool), None
    given = np.zeros((side, side), np.float32) if last is None else last.on(window, (side, side))
    places = np.floor((prompts.places + 0.5 - start) / (stop - start) * side).astype(int)
    shown = ((places >= 0) & (places < side)).all(axis=1)
    marks[((prompts.labels[shown] == label).astype(int), *places[shown].T)] = True
    if prompts.box is not None:
        box = np.zeros((side, side), bool)
        box[tuple(map(slice, *np.rint((prompts.box - start) / (stop - start) * side).astype(int)))] = True
    if (rejected := touching(given > 0, marks[0]) & ~touching(given > 0, marks[1])).sum() < (
        given > 0
    ).sum() / 2:
        given[rejected] = -MOST_LOGIT / 2  # A background mark on a lesser, separate part means all of it.
    outputs = object_network()(crop, object_inputs(colour_cells(crop), given, marks, box)[None])[0]
    gate, offset = (cv2.resize(each, (side, side)) for each in outputs)
    logit = np.clip(gate * given + offset, -MOST_LOGIT, MOST_LOGIT)
    if marks.any():  # A mark claims the pixels around it, as far as no other mark does.
        far, near = (
            cv2.distanceTransform((~each).view(np.uint8), cv2.DIST_L2, 3).clip(max=side) for each in marks
        )
        logit = np.where(
            near < far,
            np.maximum(logit, 2 * (_MARK_RADIUS - near)),
            np.minimum(logit, 2 * (far - _MARK_RADIUS)),
        )
    if marks[1].any() and box is None and prompts.mask is None and len(prompts.objects) == 1:
        near_marked = widened(touching(logit > 0, marks[1]).view(np.uint8), 2)
        np.minimum(logit, _UNMARKED, out=logit, where=near_marked == 0)
    return Answer(window, logit)


@dataclass(frozen=True, eq=False)
class PromptState:
    """A uint8 RGB picture that `scale` made, the prompts so far, and the answer for each object."""

    picture: np.ndarray
    scale: IntensityScale
    prompts: Prompts
    predictor: Predictor = predict_object
    answers: Mapping[int, Answer] = field(default_factory=dict)

    def after(self, given: Prompts) -> "PromptState":
        """With further prompts. A box or a mask starts afresh."""
        prompts, answers = self.prompts.joined(given), dict(self.answers)
        if given.box is not None or given.mask is not None:
            answers = {}
        for label in prompts.objects:
            last = answers.get(label)
            if last is None and prompts.mask is not None:
                sides = np.where(prompts.mask == label, np.float32(1), np.float32(-1))
                last = answers[label] = Answer(whole(prompts.shape), sides * MOST_LOGIT / 2)
            if prompts.mask is None or len(prompts.labels):
                answers[label] = self.predictor(self.picture, prompts, label, last)
        return replace(self, prompts=prompts, answers=answers)

    def in_turn(self, given: Prompts) -> "PromptState":
        """As `after`, but clicks come last and one by one, as a user would give them."""
        state, clicks = self, len(given.labels) if len(given.labels) <= _MOST_CLICKS else 0
        if not clicks or given.box is not None or given.mask is not None:
            state = state.after(replace(given, places=given.places[clicks:], labels=given.labels[clicks:]))
        for index in range(clicks):
            state = state.after(Prompts(given.shape, given.places[[index]], given.labels[[index]]))
        return state

    def most_salient(self) -> tuple[int, int]:
        """(row, column) of a likely object, before any is marked."""
        shape = self.prompts.shape
        everything = replace(self.prompts, box=np.outer([0.05, 0.95], shape))
        logit = _run(self.picture, everything, 1, None, whole(shape)).on(whole(shape), shape)
        return peak(sigmoid(logit), self.prompts)


def peak(values: np.ndarray, prompts: Prompts) -> tuple[int, int]:
    """The (row, column), not yet marked, whose value is high and in the middle of a wide patch of such."""
    small = cv2.resize(values, (_PEAK_GRID,) * 2, interpolation=cv2.INTER_AREA)
    weighted = cv2.resize(cv2.GaussianBlur(small, (0, 0), 2), values.shape[::-1]) * np.sqrt(values)
    weighted[tuple(prompts.places.T)] = -1
    return divmod(int(weighted.argmax()), values.shape[1])
