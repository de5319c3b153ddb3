"""What a user says of an object: a box, clicks, strokes, or a mask to correct."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import VOID, Classes, distinct_colours
from lsm_seg.data.decoded import as_array
from lsm_seg.data.scores import Scores
from lsm_seg.data.windows import Shape, Window, corner_of, every, extent

_PADDING = -1  # Segment Anything's label of a point that only fills a batch
_OVERSHOOT, _LEAST_OVERSHOOT = 0.1, 16  # A detector's or a padded box sticks out a little, and is cut to fit.


@dataclass(frozen=True, eq=False)
class Prompts:
    """Classes are given by their values, of which 0 is the background.

    Attributes:
        places: (M, 2), the row and column of each marked pixel.
        labels: (M,), the class of each.
        box: ((top, left), (bottom, right)), the second beyond its last pixel. All outside it is background.
            One around the whole picture asks for its main subject.
        mask: (H, W) classes: a result to be corrected.
        named: the objects of the whole picture, if these are the prompts of a part of it.
    """

    shape: Shape
    places: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))
    labels: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    box: np.ndarray | None = None
    mask: np.ndarray | None = None
    named: tuple[int, ...] = ()

    @classmethod
    def of_scribbles(cls, marks: np.ndarray) -> "Prompts":
        """From (H, W) classes, VOID where nothing is marked."""
        marked = marks != VOID
        return cls(marks.shape, np.argwhere(marked), marks[marked].astype(np.int64))

    @cached_property
    def objects(self) -> list[int]:
        """The classes that are named, but for the background. A box alone names class 1."""
        named = {*self.named, *np.unique(self.labels).tolist()}
        if self.mask is not None:
            named |= set(np.flatnonzero(np.bincount(self.mask.ravel())).tolist())
        return sorted(named - {0}) or ([] if self.box is None else [1])

    @property
    def asks_for_subject(self) -> bool:
        return self.box is not None and np.array_equal(self.box, [(0, 0), self.shape])

    @property
    def classes(self) -> Classes:
        values = (0, *(self.objects or [1]))
        names = ("background", "object") if len(values) == 2 else ("background", *map(str, values[1:]))
        colours = [(255, 255, 255)] if len(values) == 2 else distinct_colours(len(values) - 1)
        return Classes(names, ((0, 0, 0), *colours), values)

    def cropped(self, window: Window) -> "Prompts":
        corner, shape = np.array(corner_of(window)), extent(window)
        inside = ((self.places >= corner) & (self.places < corner + shape)).all(axis=1)
        box = None if self.box is None else np.clip(self.box - corner, 0, shape)
        mask = None if self.mask is None else self.mask[window]
        return Prompts(shape, self.places[inside] - corner, self.labels[inside], box, mask, (*self.objects,))

    def sampled(self, step: int) -> "Prompts":
        """For every `step`th pixel. Where marks come to share one, the first stands."""
        index, places = every(step, self.shape), self.places // step
        first = np.sort(np.unique(places @ (len(index[1]), 1), return_index=True)[1])
        box = None if self.box is None else np.array([self.box[0] // step, -(-self.box[1] // step)])
        mask = None if self.mask is None else self.mask[np.ix_(*index)]
        return Prompts(tuple(map(len, index)), places[first], self.labels[first], box, mask, (*self.objects,))

    def marks(self, window: Window) -> np.ndarray:
        """The position in `classes` that each pixel of a window must have, or VOID where it is free."""
        part = self.cropped(window)
        marks = np.full(part.shape, VOID if part.box is None else 0, np.int32)
        if part.box is not None:
            marks[tuple(map(slice, *part.box))] = VOID
        marks[tuple(part.places.T)] = np.searchsorted(self.classes.values, part.labels)
        return marks

    def window(self, window: Window) -> Scores:
        """The mask, or else the marked pixels."""
        if self.mask is None:
            labels = replace(self, box=None, named=(*self.objects,)).marks(window)
        else:
            labels = np.searchsorted(self.classes.values, self.mask[window]).astype(np.int32)
        return Scores(labels, "labels", labels.shape, self.classes, "prompts", from_mask=True)

    def require_object(self) -> "Prompts":
        if self.mask is None and not self.objects:
            raise InputError("the prompts mark only background: mark the object too, or give a box around it")
        return self

    def joined(self, later: "Prompts") -> "Prompts":
        """Marks add up, and a later box or mask replaces the earlier one."""
        both = Prompts(
            self.shape,
            np.concatenate([self.places, later.places]),
            np.concatenate([self.labels, later.labels]),
            self.box if later.box is None else later.box,
            self.mask if later.mask is None else later.mask,
        )
        if (clash := np.flatnonzero(both.clashes(both))).size:
            (y, x), label = both.places[clash[0]], both.labels[clash[0]]
            others = set(both.labels[(both.places == (y, x)).all(axis=1)].tolist()) - {label}
            cause = f"also as {_called(others.pop())}" if others else "lies outside the box"
            raise InputError(
                f"the prompts contradict each other: {x},{y} is marked as {_called(label)}, but {cause}"
            )
        return both

    def clashes(self, other: "Prompts") -> np.ndarray:
        """Which of `other`'s marks go against these marks or this box."""
        own, theirs = (np.ravel_multi_index(tuple(each.places.T), self.shape) for each in (self, other))
        found = np.zeros(len(theirs), bool)
        for label in np.unique(self.labels):
            found |= (other.labels != label) & np.isin(theirs, own[self.labels == label])
        if self.box is not None:
            found |= (other.labels != 0) & ((other.places < self.box[0]) | (other.places >= self.box[1])).any(
                axis=1
            )
        return found


def _called(label: int) -> str:
    return {0: "background", 1: "object"}.get(label, f"class {label}")


def checked_points(points: Any, point_labels: Any, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """(M, 2) rows and columns and (M,) labels, from (x, y) points. Without labels all are on the object."""
    places = _numbers(points, "points")
    if places.size and places.shape[-1:] != (2,):
        raise InputError(f"points must be pairs (x, y), not of the shape {places.shape}")
    places = places.reshape(-1, 2)
    labels = np.ones(len(places)) if point_labels is None else _numbers(point_labels, "point_labels").ravel()
    if len(labels) != len(places):
        raise InputError(f"point_labels must have one label for each point: {len(places)}, not {len(labels)}")
    if odd := [label for label in labels if label < _PADDING or label % 1]:
        raise InputError(f"point_labels are 1 for the object and 0 for the background, not {odd[0]:g}")
    places, labels = places[labels != _PADDING], labels[labels != _PADDING]
    height, width = shape
    for x, y in places:
        if not (0 <= x < width and 0 <= y < height):
            raise InputError(f"the point {x:g},{y:g} lies outside the picture, {_extent(shape)}")
    return np.minimum(np.rint(places[:, ::-1]), (height - 1, width - 1)).astype(np.int64), labels.astype(
        np.int64
    )


def checked_box(box: Any, shape: Shape) -> np.ndarray:
    """((top, left), (bottom, right)) in whole pixels, from (x0, y0, x1, y1)."""
    corners = _numbers(box, "box")
    if corners.size != 4:
        raise InputError(f"box must be four numbers (x0, y0, x1, y1), not {corners.size}")
    text, (start, stop) = ",".join(f"{each:g}" for each in corners.ravel()), corners.reshape(2, 2)[:, ::-1]
    if (stop <= start).any():
        raise InputError(f"the box {text} is empty: give its top left corner and then its bottom right one")
    room = np.maximum(_OVERSHOOT * np.array(shape), _LEAST_OVERSHOOT)
    if ((start < -room) | (stop > shape + room) | (start >= shape) | (stop <= 0)).any():
        raise InputError(f"the box {text} reaches outside the picture, {_extent(shape)}")
    if (stop <= 1).all() and (corners % 1).any():
        raise InputError(
            f"the box {text} holds no whole pixel: give it in pixels, not in fractions of the picture"
        )
    # Corners that were stored as fractions of the picture come back a little off.
    return np.clip([np.floor(start + 0.02), np.ceil(stop - 0.02)], 0, shape).astype(np.int64)


def _extent(shape: Shape) -> str:
    return f"which is {shape[1]} wide and {shape[0]} high"


def _numbers(values: Any, name: str) -> np.ndarray:
    try:
        numbers = np.asarray(as_array(values, name) if hasattr(values, "detach") else values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers") from None
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} must hold finite numbers")
    return numbers
