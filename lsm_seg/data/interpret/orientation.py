"""The orientation tag of EXIF and TIFF, and whether a mask has heeded it."""

import math
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import VOID
from lsm_seg.data.decoded import Header
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.interpret.soft_masks import are_strokes
from lsm_seg.data.raster import as_rgb
from lsm_seg.data.scores import lazy_labels
from lsm_seg.data.windows import Large, every, nearest_cells, sampled

_SIDE = 256
_CLEARLY = 1.2  # Half as much again as the best `_lead` of a wrong reading, among 3,000 on photographs.
_ALIKE = 0.9  # IoU


def upright(array: np.ndarray, orientation: int, axes: str = "YX") -> np.ndarray:
    """A view of the stored array as it is shown."""
    if orientation not in range(2, 9):
        return array
    rows, columns = axes.index("Y"), axes.index("X")
    if orientation >= 5:
        array = array.swapaxes(rows, columns)
    flipped = [rows] * (orientation in (3, 4, 7, 8)) + [columns] * (orientation in (2, 3, 6, 7))
    return np.flip(array, tuple(flipped))


def upright_header(header: Header, orientation: int) -> Header:
    if orientation not in range(2, 9):
        return header
    shape = upright(np.broadcast_to(0, header.shape), orientation, header.axes).shape
    return replace(header, shape=shape, turned=orientation)


def refuse_unturned(pixels: Large, target: Any, orientation: int, stretched: bool) -> None:
    """Many programs ignore the tag. Where the shape cannot tell, a mask must follow the picture's edges
    clearly better as it is than turned, unless turning hardly changes it. Annotation tools heed the tag, so
    theirs need only not be clearly worse. A `stretched` mask fits any shape."""
    shape = pixels.shape[:-1]
    if len(shape) != 2 or (orientation >= 5 and shape[0] != shape[1] and not stretched):
        return
    index = every(math.ceil(max(shape) / _SIDE), shape)
    if isinstance(target, InstanceSet):
        covered = np.zeros(shape, bool)
        for each in target.filled:
            covered[each.window] |= each.mask.values
        labels, order = sampled(covered, index), target.layout.order if target.layout else "hwc"
    else:
        labels, order = sampled(lazy_labels(target), index), target.reading.order
    turned = upright(labels, orientation)
    turned = turned[nearest_cells(turned.shape, labels.shape)]
    pairs = [(labels == value, turned == value) for value in np.unique(labels)]
    if all((own & other).sum() >= _ALIKE * (own | other).sum() for own, other in pairs):
        return
    are_annotations = bool(getattr(target, "titles", ()))
    # Scribbles follow no edge, so they give no evidence.
    lead = 0 if are_strokes(labels != VOID) else _lead(as_rgb(sampled(pixels, index)), pairs)
    if lead < (-_CLEARLY if are_annotations else _CLEARLY):
        settled = '`kind="instances"`' if are_annotations else f'`layout="{order}"`'
        raise InputError(
            "the image has an EXIF rotation, which this may ignore. If it was made from the stored pixels, "
            f"turn it upright, or remove the image's tag; if it is upright already, give {settled}"
        )


def _lead(photo: np.ndarray, pairs: list[tuple[np.ndarray, np.ndarray]]) -> float:
    """How much better the first mask of each pair runs along the photograph's edges than the second.

    An edge that crosses an outline counts against it, so that texture favours neither. What remains by chance
    grows as the root of the outlines' length, which is the unit.
    """
    lab = cv2.cvtColor(photo, cv2.COLOR_RGB2LAB) * (0.4, 1, 1)  # OpenCV stretches L* to 255.
    edges = _squared_gradients(lab, 1)
    energy = np.abs(edges).sum(axis=-1) + 0.1
    # An edge counts by how it stands out from those around it, however faint it is.
    edges = edges.sum(axis=-1) / np.sqrt(energy * cv2.GaussianBlur(energy, (0, 0), 8))
    own, other = (sum(_squared_gradients(mask, 1.5) for mask in masks) for masks in zip(*pairs, strict=True))
    return float(np.vdot(edges, own - other).real / np.sqrt(np.abs([own, other]).sum() / 2 + 1e-9))


def _squared_gradients(channels: np.ndarray, blur: float) -> Any:
    """As complex numbers. Squaring keeps an edge's direction, and forgets which side is the brighter."""
    smooth = cv2.GaussianBlur(channels.astype(np.float32), (0, 0), blur)
    dx, dy = (cv2.Sobel(smooth, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1)))
    return np.square(dx + 1j * dy)
