"""The orientation tag of EXIF and TIFF, and whether a mask has heeded it."""

import math
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.decoded import Header
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.raster import as_rgb
from lsm_seg.data.scores import lazy_labels
from lsm_seg.data.windows import Large, every, nearest_cells, sampled

_SIDE, _CLEARLY = 256, 1.2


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
    """Many programs ignore the tag. Where the shape cannot tell, the picture must have clearly more contrast
    across the mask's outline as it is than as it would be turned. Annotation tools heed the tag, so theirs
    need only not have clearly less. A `stretched` mask fits any shape."""
    shape = pixels.shape[:-1]
    if len(shape) != 2 or (orientation >= 5 and shape[0] != shape[1] and not stretched):
        return
    index = every(math.ceil(max(shape) / _SIDE), shape)
    if isinstance(target, InstanceSet):
        covered = np.zeros(shape, bool)
        for each in target.filled:
            covered[each.window] |= each.mask.values
        labels, least = sampled(covered, index), 1 / _CLEARLY**1.5 if target.titles else _CLEARLY
        order = target.layout.order if target.layout else "hwc"
    else:
        labels, least, order = sampled(lazy_labels(target), index), _CLEARLY, target.reading.order
    photo = cv2.GaussianBlur(as_rgb(sampled(pixels, index)).astype(np.float32), (0, 0), 1.5)
    other = upright(labels, orientation)
    own, turned = _outline(labels), _outline(other[nearest_cells(other.shape, labels.shape)])
    near = cv2.dilate((turned[0] | turned[1]).view(np.uint8), np.ones((5, 5), np.uint8)) > 0
    contrast = np.linalg.norm([_steps(photo, axis) for axis in (0, 1)], axis=-1)
    if (own & ~near).sum() > own.sum() / 5 and contrast[own].sum() < least * contrast[turned].sum():
        settled = '`kind="instances"`' if getattr(target, "titles", ()) else f'`layout="{order}"`'
        raise InputError(
            "the image has an EXIF rotation, which this may ignore. If it was made from the stored pixels, "
            f"turn it upright, or remove the image's tag; if it is upright already, give {settled}"
        )


def _steps(values: np.ndarray, axis: int) -> np.ndarray:
    return np.diff(values, axis=axis, append=values.take([-1], axis))


def _outline(labels: np.ndarray) -> np.ndarray:
    """Where the label changes along each axis."""
    return np.array([_steps(labels, axis) != 0 for axis in (0, 1)])
