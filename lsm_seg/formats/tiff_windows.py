"""A window of a TIFF, from only the tiles or strips that it meets."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from lsm_seg.data.windows import Shape, Window, blocks, common, corner_of, extent, within
from lsm_seg.formats.npy import raw_window

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPageSeries


def stored_block(series: "TiffPageSeries") -> Shape:
    """The least that can be decoded, along each of the series' axes."""
    if series.dataoffset is not None:
        return (1,) * len(series.shape)
    page, axes = series.keyframe, _page_axes(series)
    if axes is None:
        return series.shape
    sides = {axis: side for axis, side in zip(axes, _segment(page), strict=True) if axis is not None}
    return tuple(sides.get(axis, 1) for axis in range(len(series.shape)))


def series_window(file: "TiffFile", series: "TiffPageSeries", window: Window) -> np.ndarray:
    """`window` has a start and a stop for each of the series' axes."""
    if series.dataoffset is not None:
        dtype = np.dtype(series.dtype).newbyteorder(file.byteorder)
        return raw_window(file.filehandle, series.dataoffset, series.shape, dtype, window)
    if (axes := _page_axes(series)) is None:
        return series.asarray()[window]
    across = min((axis for axis in axes if axis is not None), default=len(window))
    numbers = np.arange(math.prod(series.shape[:across])).reshape(series.shape[:across])[window[:across]]
    on_page = tuple(slice(0, 1) if axis is None else window[axis] for axis in axes)
    found = np.zeros((numbers.size, *extent(on_page)), series.dtype)
    for number, out in zip(numbers.ravel().tolist(), found, strict=True):
        if (page := series[number]) is not None:
            _decode_into(out, page, on_page)
    return found.reshape(extent(window))


def _page_axes(series: "TiffPageSeries") -> list[int | None] | None:
    """The series' axis for each of the five of a page; None if the pages are not simply stacked."""
    own = [axis for axis, size in enumerate(series.shape) if size > 1]
    axes = [own.pop() if size > 1 and own else None for size in reversed(series.keyframe.shaped)][::-1]
    sizes = tuple(1 if axis is None else series.shape[axis] for axis in axes)
    return axes if sizes == series.keyframe.shaped else None


def _segment(page: Any) -> Shape:
    """The sides of a tile or strip, along planes, depth, rows, columns and interleaved samples."""
    if page.is_tiled:
        return 1, page.tiledepth, page.tilelength, page.tilewidth, page.shaped[-1]
    return 1, 1, page.rowsperstrip, page.imagewidth, page.shaped[-1]


def _decode_into(out: np.ndarray, page: Any, window: Window) -> None:
    model, handle = page.keyframe, page.parent.filehandle
    sides = _segment(model)
    counts = [-(-size // side) for size, side in zip(model.shaped, sides, strict=True)]
    for block in blocks(model.shaped, sides, window):
        index = int(np.ravel_multi_index(np.floor_divide(corner_of(block), sides), counts))
        shared = common(block, window)
        if not page.databytecounts[index]:  # A sparse file leaves its empty tiles out.
            out[within(shared, window)] = model.nodata
            continue
        handle.seek(page.dataoffsets[index])
        content = handle.read(page.databytecounts[index])
        samples = model.decode(content, index, jpegtables=page.jpegtables, jpegheader=model.jpegheader)[0]
        out[within(shared, window)] = samples[None][within(shared, block)]
