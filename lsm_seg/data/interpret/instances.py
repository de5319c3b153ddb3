"""Masks that may overlap or leave pixels out: a map of ids, a stack, or independent sigmoids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lsm_seg._base.errors import InputError, dimensions
from lsm_seg.data.classes import VOID, Classes, distinct_colours
from lsm_seg.data.cropped_masks import Box, CroppedMask
from lsm_seg.data.decoded import Decoded, as_array
from lsm_seg.data.interpret.label_maps import Codes, decode_labels, label_codes
from lsm_seg.data.interpret.score_kinds import OVERSHOOT, full_scale
from lsm_seg.data.interpret.score_layout import Layout, is_one_off, refuse_boxes
from lsm_seg.data.interpret.soft_masks import is_divided, undivided
from lsm_seg.data.prompts import checked_box
from lsm_seg.data.raster import require_flat
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.data.windows import Shape, nearest_cells, resample, whole, widened

_BLACK = (0, 0, 0)
_FAINT, _FAINT_MARGIN = 0.05, 8  # A soft instance ends this many pixels beyond this probability.


class Title(NamedTuple):
    name: str  # Where to find it in its file, such as "line 3".
    category: str


@dataclass(frozen=True, eq=False)
class InstanceSet:
    """Attributes:
    masks: each instance's mask or probabilities, or only its box.
    classes: the background and then each instance, with its id as its value.
    kind: "stack", "ids", "multilabel" or "annotations".
    confidence: the probability that the masks are right, as the user stated it.
    positions, titles: of annotations, where each mask stands among them, and what it is called.
    faults: what is wrong with the bad annotations, by position.
    annotations: the ImageAnnotations that they were read from.
    left_alone: what each annotation is that is not refined, by position.
    void: the pixels of a map of ids that are neither an instance nor its background.
    layout: that of the array that they were read from.
    """

    masks: Sequence[CroppedMask | Box]
    classes: Classes
    description: str
    kind: str = "stack"
    confidence: float | np.ndarray | None = None
    positions: Sequence[int] = ()
    titles: Sequence[Title] = ()
    faults: Mapping[int, str] = field(default_factory=dict)
    annotations: Any = None
    left_alone: Mapping[int, str] = field(default_factory=dict)
    void: np.ndarray | None = None
    layout: Layout | None = None

    @cached_property
    def filled(self) -> list[CroppedMask]:
        """The masks, with each box as all of its pixels."""
        return [each.filled if isinstance(each, Box) else each for each in self.masks]

    @classmethod
    def numbered(
        cls, masks: Sequence[CroppedMask | Box], description: str, names: Classes | None = None
    ) -> "InstanceSet":
        count = len(masks)
        if names and len(names) != count:
            raise InputError(f"there are {count} masks, but {len(names)} classes are named")
        own = names or Classes.named(map(str, range(1, count + 1)), distinct_colours(count))
        return cls(masks, Classes.named(("background", *own.names), (_BLACK, *own.colours)), description)


def interpret_boxes(boxes: Any, shape: Shape) -> InstanceSet:
    """From (N, 4) corners x0, y0, x1, y1 in pixels."""
    rows = as_array(boxes, "`boxes`") if len(boxes) else np.zeros((0, 4))
    if rows.ndim > 2 or rows.shape[-1] != 4:
        raise InputError(f"`boxes` must be rows of x0, y0, x1, y1, not {dimensions(rows.shape)}")
    found = []
    for row in np.atleast_2d(rows):
        require_flat(shape, "a box")
        checked_box(row, shape)
        found.append(Box.around(row.reshape(2, 2), shape))
    return InstanceSet.numbered(found, f"{len(found)} boxes" if found else "no masks")


def interpret_instances(decoded: Decoded, shape: Shape, options: ScoreOptions) -> InstanceSet:
    """The masks in `decoded`, for an image of `shape`. The options' kind is instances or multilabel."""
    decoded = undivided(decoded) if is_divided(decoded.array, options.kind) else decoded
    values, multilabel = decoded.array, options.kind == "multilabel"
    refuse_boxes(values, shape)
    if not multilabel and (decoded.header.picture or decoded.header.could_be_picture):
        if decoded.header.lossy:
            raise InputError("JPEG blurs ids; save the map of instances as PNG")
        return _from_ids(label_codes(decoded), shape, options)
    layout = _layout(values.shape, shape, options)
    planes = np.moveaxis(layout.arrange(values), -1, 0)
    if not multilabel and len(planes) == 1 and np.all(planes == np.rint(planes)):
        is_map = values.ndim == len(shape) or len(np.unique(planes)) > 2
        if is_map and len(np.unique(planes[planes < 0])) < 3:  # More are rounded logits.
            return _from_ids(Codes(values), shape, options)
    return _from_planes(planes, layout, shape, options)


def _layout(stored: Shape, shape: Shape, options: ScoreOptions) -> Layout:
    """Where sizes cannot tell, instances come first."""
    order = options.layout and options.layout.lower()
    if order and "c" not in order and len(stored) > len(shape):
        order = order.replace("n", "c")
    if (
        not order
        and options.kind == "instances"
        and (stored[1:] == shape or (len(stored) == 3 and is_one_off(stored[1:], shape)))
    ):
        order = "c" + "dhw"[-len(shape) :]
    return Layout.of(stored, shape, replace(options, layout=order))


def _from_ids(codes: Codes, shape: Shape, options: ScoreOptions) -> InstanceSet:
    """Black, negative and unknown values are the background, and so is 0 unless ids count from it.

    Colours are numbered from 1.
    """
    from scipy.ndimage import find_objects

    found = decode_labels(codes, None, (*options.unknown, _BLACK) if codes.coloured else options.unknown)
    layout = _layout(found.labels.shape, shape, options)
    labels = layout.arrange(found.labels)[..., 0]
    if labels.shape != shape or layout.box:
        labels = labels[nearest_cells(labels.shape, shape, box=layout.box)]
    ids = {index: value + codes.coloured for index, value in enumerate(found.classes.values)}
    from_zero = min(ids.values(), default=0) < 0 < np.mean(codes.pixels == 0) <= 0.5
    background = max(value for value in ids.values() if value < 0) if from_zero else 0
    grounds = [index for index, value in ids.items() if value == background]
    ids = {index: value for index, value in ids.items() if value > background}
    nowhere = whole((0,) * len(shape))
    windows = [window or nowhere for window in find_objects(labels + 1, len(found.classes) + 1)]
    masks = [CroppedMask(windows[index], labels[windows[index]] == index) for index in ids]
    is_painted = codes.coloured or codes.palette is not None
    colours = found.classes.colours if is_painted else distinct_colours(len(found.classes))
    classes = Classes(
        ("background", *(found.classes.names[index] for index in ids)),
        (_BLACK, *(colours[index] for index in ids)),
        (background, *ids.values()),
    )
    void = ~np.isin(labels, [*ids, *(grounds or [VOID])])
    words = f"a map of {len(ids)} instances"
    return InstanceSet(masks, classes, words, "ids", void=void if void.any() else None, layout=layout)


def _from_planes(planes: np.ndarray, layout: Layout, shape: Shape, options: ScoreOptions) -> InstanceSet:
    low, high = float(planes.min()), float(planes.max())
    if np.isnan(low):
        raise InputError("the masks hold NaN")
    white = full_scale(planes.dtype, high)
    hard = planes.dtype == bool or (low >= 0 and all(map(_is_hard, planes)))
    logits = not hard and (low < -OVERSHOOT or high > white * (1 + OVERSHOOT))
    if logits and low >= 0:
        raise InputError(f"masks from {low:.3g} to {high:.3g} are neither probabilities nor logits")

    def cropped(plane: np.ndarray) -> CroppedMask:
        values = plane != 0 if hard else np.clip(plane.astype(np.float32), -1e4, None if white > 1 else 1e4)
        if plane.shape != shape or layout.box:
            values = resample(values.astype(np.float32), shape, whole(shape), box=layout.box)
        if not hard:
            values = 0.5 + 0.5 * np.tanh(0.5 * values) if logits else np.clip(values / white, 0, 1)
        if options.kind == "multilabel":
            return CroppedMask(whole(shape), values)
        likely = CroppedMask.of(values if values.dtype == bool else values > _FAINT)
        if values.dtype == bool or not likely.values.size:
            return likely
        window = widened(likely.window, _FAINT_MARGIN, shape)
        return CroppedMask(window, values[window].copy())

    words = "masks" if hard else "sigmoids' logits" if logits else "sigmoids' probabilities"
    found = InstanceSet.numbered(list(map(cropped, planes)), f"{len(planes)} {words}", options.classes)
    return replace(found, kind="multilabel" if options.kind == "multilabel" else found.kind, layout=layout)


def _is_hard(plane: np.ndarray) -> bool:
    """Whether it holds only 0 and one whole number, which may be 1, 255 or the instance's id."""
    high = plane.max()
    return bool(not high or (high % 1 == 0 and np.count_nonzero(plane) == np.count_nonzero(plane == high)))
