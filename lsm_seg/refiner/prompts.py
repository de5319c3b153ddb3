"""Objects from a box, clicks and strokes. Each prompt starts from the answers to the earlier ones.

The answers are coarse. The boundary pass then places the outline, and the prompts hold exactly.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from lsm_seg.data.classes import VOID
from lsm_seg.data.prompts import Prompts
from lsm_seg.data.raster import Raster
from lsm_seg.data.windows import Window, around, common, extent, whole
from lsm_seg.refiner.config import CONFIG
from lsm_seg.refiner.corrections import FULL_AFFINITY, Corrections, Corrector
from lsm_seg.refiner.features import MOST_LOGIT, sigmoid
from lsm_seg.refiner.intensity import IntensityScale
from lsm_seg.refiner.network import object_network
from lsm_seg.refiner.object_inputs import colour_cells, object_inputs
from lsm_seg.refiner.object_pass import (
    bounds,
    corners_of,
    crop_around,
    no_surer_than,
    resampled,
    side_for,
    squared,
)
from lsm_seg.refiner.outlines import connected_parts, outline, touching, widened
from lsm_seg.refiner.probabilities import likeliest
from lsm_seg.refiner.refine import Refinement

_MARK_RADIUS = 2  # cells
_MOST_CLICKS = 20  # More marked pixels than this are strokes.
_PEAK_GRID = 96
_UNMARKED = -1.5  # the log-odds of another object, which no mark touches
_SUBJECT_SHARE = 0.4  # of the log-odds of a box's first answer
_DEBRIS = 0.04  # of the area of an object's largest part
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
    """The object network's answer. A first one is run again, mirrored, on a crop that closes in on it."""
    found = _run(picture, prompts, label, last, _crop(prompts, label, last))
    return found if last else _run(picture, prompts, label, found, _crop(prompts, label, found), across=-1)


def _crop(prompts: Prompts, label: int, last: Answer | None) -> Window:
    """Around the last answer and the marks, as far as they are in the box; at first around all of that."""
    widest = whole(prompts.shape) if prompts.box is None else crop_around(prompts.box, prompts.shape)
    if last is None or len(prompts.objects) > 1:
        return widest
    places, (start, stop) = prompts.places[prompts.labels == label], corners_of(last.window)
    if (inside := last.logit > -1).any():
        places = np.vstack([places, start + bounds(inside) * (stop - start) // inside.shape])
    if not len(places):
        return last.window
    low, high = places.min(axis=0), places.max(axis=0)
    lacking = np.maximum(int(_LEAST_EXTENT * np.prod(prompts.shape) ** 0.5) - (high - low), 0) // 2
    closer = common(crop_around(np.array([low - lacking, high + lacking]), prompts.shape), widest)
    return closer if all(extent(closer)) else widest


def _run(
    picture: np.ndarray, prompts: Prompts, label: int, last: Answer | None, window: Window, across: int = 1
) -> Answer:
    side, (start, stop) = side_for(window), corners_of(window)
    crop, marks, box = squared(picture[window], side), np.zeros((2, side, side), bool), None
    given = np.zeros((side, side), np.float32) if last is None else last.on(window, (side, side))
    places = np.floor((prompts.places + 0.5 - start) / (stop - start) * side).astype(int)
    shown = ((places >= 0) & (places < side)).all(axis=1)
    marks[((prompts.labels[shown] == label).astype(int), *places[shown].T)] = True
    if prompts.box is not None:
        box = np.zeros((side, side), bool)
        corners = np.rint((prompts.box - start) / (stop - start) * side).clip(0).astype(int)
        box[tuple(map(slice, *corners))] = True
    if (rejected := touching(given > 0, marks[0]) & ~touching(given > 0, marks[1])).sum() < (
        given > 0
    ).sum() / 2:
        given[rejected] = -MOST_LOGIT / 2  # A background mark on a lesser, separate part means all of it.
    # A box that its object leaves nearly empty would give the background, so the crop's subject has a say.
    readings = [box, np.ones_like(box)] if box is not None and not last and not box.all() else [box]
    cells = colour_cells(crop)
    inputs = np.stack([object_inputs(cells, given, marks, each) for each in readings])
    outputs = object_network()(crop, inputs, across)
    fields = outputs[0] + np.float32(_SUBJECT_SHARE) * (outputs[-1] - outputs[0])
    gate, offset = (cv2.resize(each, (side, side)) for each in fields)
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
    if prompts.mask is None and len(prompts.objects) == 1:
        np.minimum(logit, _UNMARKED, out=logit, where=widened(_meant(logit > 0, marks[1], box), 2) == 0)
    return Answer(window, logit)


def _meant(found: np.ndarray, marked: np.ndarray, box: np.ndarray | None) -> np.ndarray:
    """The connected parts that hold a mark. A box, or the lack of a mark, adds all the others but debris."""
    parts = connected_parts(found if box is None else found & box)
    areas = np.bincount(parts.ravel())
    meant = (areas >= _DEBRIS * areas[1:].max(initial=0)) & (box is not None or not marked.any())
    meant[parts[marked]], meant[0] = True, False
    return meant.view(np.uint8)[parts]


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
        everything = replace(self.prompts, box=corners_of(whole(shape)))
        logit = _run(self.picture, everything, 1, None, whole(shape)).on(whole(shape), shape)
        return peak(sigmoid(logit), self.prompts)


def peak(values: np.ndarray, prompts: Prompts) -> tuple[int, int]:
    """The (row, column), not yet marked, whose value is high and in the middle of a wide patch of such."""
    small = cv2.resize(values, (_PEAK_GRID,) * 2, interpolation=cv2.INTER_AREA)
    weighted = cv2.resize(cv2.GaussianBlur(small, (0, 0), 2), values.shape[::-1]) * np.sqrt(values)
    weighted[tuple(prompts.places.T)] = -1
    return divmod(int(weighted.argmax()), values.shape[1])


@dataclass(frozen=True, eq=False)
class Answers:
    """What the prompts of a whole picture come to. They are coarse, and so serve any part of it.

    Attributes:
        labels: the number by which the prompts call each class; 0 for the background.
        weight: theirs, against the marks' own refinement as a mask. A crop may have one for each pixel.
        answered: positive where clicks correct a mask, if that is known already.
    """

    by_label: Mapping[int, Answer]
    labels: list[int]
    scale: IntensityScale
    weight: Any = 1
    answered: Answer | None = None

    def moved(self, step: int, origin: Sequence[int] = (0, 0)) -> "Answers":
        by_label = {label: each.moved(step, origin) for label, each in self.by_label.items()}
        return replace(self, by_label=by_label, answered=self.answered and self.answered.moved(step, origin))


def refine_prompted(
    image: Raster, prompts: Prompts, answers: Answers, corrector: Corrector, of_mask: Callable[[], Refinement]
) -> Refinement:
    """`of_mask` refines the mask that is being corrected, or else the marks as a mask."""
    labels = answers.labels
    if prompts.mask is not None and not answers.answered and not len(prompts.labels):
        return _imposed(of_mask(), prompts, labels)
    cut = _refine_answers(image, answers, corrector)
    if prompts.mask is None:
        cut = _imposed(cut, prompts, labels)
        return cut if np.all(answers.weight == 1) else _mixed(of_mask(), cut, np.float32(answers.weight))
    mask, known = of_mask(), answers.answered
    answered = (
        known.on(whole(image.shape), image.shape) > 0 if known else _disputed(mask, cut, prompts, labels)
    )
    return replace(_imposed(_mixed(mask, cut, answered), prompts, labels), answered=answered)


def _mixed(mask: Refinement, cut: Refinement, weight: Any) -> Refinement:
    probabilities = mask.probabilities + weight * (cut.probabilities - mask.probabilities)
    return Refinement(
        probabilities,
        mask.given,
        mask.affinities + weight * (cut.affinities - mask.affinities),
        mask.roughness,
    )


def _refine_answers(image: Raster, answers: Answers, corrector: Corrector) -> Refinement:
    """Before the prompts are imposed. The background's logit is 0."""
    shape, labels = image.shape, answers.labels
    logits = np.array([np.full(shape, -MOST_LOGIT if label else 0, np.float32) for label in labels])
    affinities, on_outline = np.full((2, *shape), FULL_AFFINITY, np.float32), np.zeros(shape, bool)
    roughness = 0.0
    windows = [common(answer.window, whole(shape)) for answer in answers.by_label.values()]
    if any(all(extent(window)) for window in windows):
        window = rows, columns = around(*windows)
        picture = np.ascontiguousarray(answers.scale(image.pixels[window]))
        corrections = Corrections(corrector, picture, off_outline=False)
        for label, answer in answers.by_label.items():
            coarse, scale = answer.on(window, extent(window)), max(answer.scale, 1)
            roughness = scale
            placed = corrections.of(
                coarse, roughness, area=np.count_nonzero(answer.logit > 0) * answer.scale**2
            )
            logits[labels.index(label)][window] = no_surer_than(coarse, placed, CONFIG.reach * scale)
            on_outline[window] |= widened(outline(placed > 0).view(np.uint8), 2 * scale) > 0
        affinities[:, rows, columns] = corrections.affinities
    probabilities = np.exp(logits, out=logits)
    probabilities /= probabilities.sum(axis=0)
    return Refinement(probabilities, np.broadcast_to(VOID, shape), affinities, roughness, on_outline)


def _disputed(mask: Refinement, cut: Refinement, prompts: Prompts, labels: list[int]) -> np.ndarray:
    """Those differences between the mask and the cut that a disobeyed prompt points at."""
    before, places = likeliest(mask.probabilities), tuple(prompts.places.T)
    disobeyed = np.zeros(prompts.shape, np.uint8)
    disobeyed[places] = np.array(labels)[before[places]] != prompts.labels
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * int(cut.roughness + 1) + 1,) * 2)
    # Slivers along the outline would join every difference to every other.
    differs = cv2.morphologyEx((before != likeliest(cut.probabilities)).view(np.uint8), cv2.MORPH_OPEN, disc)
    _, parts = cv2.connectedComponents(cv2.max(differs, cv2.dilate(disobeyed, disc)))
    return cv2.dilate(np.isin(parts, np.unique(parts[disobeyed > 0])).view(np.uint8), disc, iterations=3) > 0


def _imposed(refined: Refinement, prompts: Prompts, labels: list[int]) -> Refinement:
    """A marked pixel can have no other class, and none beyond the box can be anything but background."""
    forbidden = np.zeros(refined.probabilities.shape, bool)
    if prompts.box is not None:
        forbidden[1:] = True
        forbidden[(slice(None), *map(slice, *prompts.box))] = False
    forbidden[(slice(None), *prompts.places.T)] = np.array(labels)[:, None] != prompts.labels
    fixed = forbidden.any(axis=0)
    return replace(
        refined, probabilities=np.where(fixed, ~forbidden, refined.probabilities), forbidden=forbidden
    )
