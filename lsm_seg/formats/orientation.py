"""The orientation tag of EXIF and TIFF."""

from dataclasses import replace

import numpy as np

from lsm_seg.data.decoded import Header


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
    return replace(header, shape=shape, turned=True)
