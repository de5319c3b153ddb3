"""A mask's own file again, with only the accepted pixels changed.

A changed pixel gets the stored value of one that was surely of its new class. So the file needs no
encoder of its own kind: palettes, colours, depths, scales and transparency all stay.
"""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import VOID, WHITE, Classes
from lsm_seg.data.decoded import Edit, edit_in_place
from lsm_seg.data.grids import Regridding
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.interpret.label_maps import present_values
from lsm_seg.data.interpret.score_layout import Layout
from lsm_seg.data.interpret.soft_masks import is_photograph
from lsm_seg.data.interpret.unlabelled import has_lasting_void
from lsm_seg.data.raster import as_rgb
from lsm_seg.data.scores import Scores
from lsm_seg.data.windows import Shape, bands, corner_of, nearest_cells, whole
from lsm_seg.engine.read.lazy import LazyScores
from lsm_seg.engine.read.source import SampleSource
from lsm_seg.engine.result.instances import painted
from lsm_seg.formats.registry import look

Examples = Mapping[int, tuple[int, ...]]  # For each label, the pixel that is most surely of it.


def mask_edit(files: SampleSource, labels: np.ndarray, classes: Classes) -> Edit | None:
    """What makes a mask of `labels`, which hold the values of `classes`. None if the file holds scores."""
    with files.scores_alone(labels.shape) as (scores, layout):
        reading, header = scores.reading, look(files.scores, "a mask", files.inputs.unary.key)
        assert reading
        is_plane = layout.channels == 1 and not reading.background and _grid(layout) == labels.shape
        if not (reading.from_mask or is_plane):
            return None
        before, examples = _surveyed(scores)
    own, unsure = scores.classes, len(scores.classes)
    places = range(unsure) if len(classes) == unsure else own.positions_in(classes)
    after = np.full_like(before, unsure)
    for label, place in enumerate(places):
        if place is not None:
            after[labels == classes.values[place]] = label
    if reading.kind == "labels" and has_lasting_void(before):
        after[before == VOID] = VOID
    elif reading.kind != "labels" and reading.no_data:
        # Where there are no scores, the first class wins the tie.
        after[(before == VOID) & (after == 0)] = VOID
    can_be_white = reading.source == "values" and reading.kind == "labels" and WHITE not in own.values

    def paint(pixels: np.ndarray, resized: bool) -> None:
        values = {label: pixels[at].copy() for label, at in examples.items()}
        if VOID in values or (can_be_white and pixels.dtype.kind != "b"):
            values[unsure] = values.get(VOID, np.array(WHITE).astype(pixels.dtype))
        else:  # The mask has no value for unsure pixels, so they stay.
            np.copyto(after, before, where=after == unsure)
        _paint(pixels, after, (after != VOID) & (resized | (before != after)), values)
        is_cutout = reading.source == "alpha" and pixels.shape[-1] == 4
        if is_cutout and is_photograph(pixels[..., :3], before == 1):
            image = files.raster()  # What a cut-out gains has the photograph's colours.
            pixels[after > before, :3] = as_rgb(image.pixels, image.reading)[after > before]

    return _edit(layout, labels.shape, header.picture, paint)


def instances_edit(given: InstanceSet, refined: np.ndarray, accepted: Collection[int], shape: Shape) -> Edit:
    """`refined` is the result's map of ids, or its masks along the first axis."""
    assert given.layout

    def paint_ids(pixels: np.ndarray, resized: bool) -> None:
        before, ids = painted(given.filled, whole(shape)), np.array(given.classes.values)
        found = np.searchsorted(ids, refined).clip(max=len(ids) - 1)
        is_accepted = np.isin(range(len(ids)), [0, *(index + 1 for index in accepted)])
        after = np.where(is_accepted[before] & is_accepted[found], found, before)  # Both sides must agree.
        if given.void is not None:
            before[given.void] = after[given.void] = VOID
        labels, first = np.unique(before, return_index=True)
        values = pixels[np.unravel_index(first, shape)]
        _paint(pixels, after, before != after, dict(zip(labels.tolist(), values, strict=True)))

    def paint_planes(pixels: np.ndarray, resized: bool) -> None:
        ground = pixels.min()
        for index in accepted:
            plane, new = pixels[..., index], refined[index] > 0
            changed = resized | (given.filled[index].mask.within(whole(shape)) != new)
            plane[changed] = np.where(new[changed], plane.max(), ground)

    return _edit(given.layout, shape, None, paint_ids if given.kind == "ids" else paint_planes)


def on_its_grid(edit: Edit, moved: Regridding | None) -> Edit:
    """For a mask whose pixels are stored in another order than its image's."""

    def regridded(stored: np.ndarray) -> np.ndarray:
        assert moved
        if not moved.covers:
            raise InputError("it is cropped, and the result may reach beyond it")
        edit_in_place(edit, moved.apply(stored))
        return stored

    return regridded if moved else edit


def _paint(pixels: np.ndarray, labels: np.ndarray, changed: np.ndarray, values: Mapping[int, Any]) -> None:
    found, positions = np.unique(labels[changed], return_inverse=True)
    if missing := set(found.tolist()) - values.keys():
        raise InputError(f"it has no pixel of the label {min(missing)}, whose value could be copied")
    table = np.zeros((len(found), pixels.shape[-1]), pixels.dtype)
    for row, label in zip(table, found.tolist(), strict=True):
        row[:] = values[label]
    pixels[changed] = table[positions]


def _edit(
    layout: Layout, shape: Shape, picture: bool | None, paint: Callable[[np.ndarray, bool], None]
) -> Edit:
    """A mask of another size than its image comes back in the image's. Without `picture`, its size tells."""

    def edit(stored: np.ndarray) -> np.ndarray:
        is_picture = stored.size > math.prod(layout.shape) if picture is None else picture
        pixels = layout.arrange(stored, is_picture)
        if pixels.shape[:-1] == shape and not layout.box:
            paint(pixels, False)
            return stored
        paint(pixels := pixels[nearest_cells(pixels.shape[:-1], shape, box=layout.box)], True)
        return pixels[..., 0] if pixels.shape[-1] == 1 else np.moveaxis(pixels, -1, -(layout.order[0] != "c"))

    return edit


def _grid(layout: Layout) -> Shape:
    return layout.arrange(np.broadcast_to(0, layout.shape)).shape[:-1]


def _surveyed(scores: Scores | LazyScores) -> tuple[np.ndarray, Examples]:
    """The labels that it was read as, and an example of each."""
    labels = np.empty(scores.shape, np.min_scalar_type(-len(scores.classes) - 1))
    best: dict[int, tuple[float, tuple[int, ...]]] = {}
    for band in bands(scores.shape, 4 * len(scores.classes)):
        part = scores.window(band)
        labels[band] = own = part.best_labels()
        lead = np.ones(own.shape, bool) if part.kind == "labels" else np.ptp(part.values, axis=-1)
        for label in present_values(own).tolist():
            at = np.unravel_index(np.where(own == label, lead, -1).argmax(), own.shape)
            found = float(lead[at]), tuple(np.add(at, corner_of(band)).tolist())
            best[label] = max(best.get(label, found), found)
    return labels, {label: at for label, (_, at) in best.items()}
