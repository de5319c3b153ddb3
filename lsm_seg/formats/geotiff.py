"""Where a GeoTIFF lies, and tiled TIFFs that lie in the same place."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from lsm_seg.data.decoded import Georeference
from lsm_seg.data.windows import Large, blocks

if TYPE_CHECKING:
    from tifffile import TiffPage

_SCALE, _TIE_POINTS, _MATRIX, _POLYNOMIALS = 33550, 33922, 34264, 50844
_KEYS, _KEY_NUMBERS, _KEY_TEXT, _NO_DATA = 34735, 34736, 34737, 42113
_RASTER_TYPE, _GEOGRAPHIC, _PROJECTED = 1025, 2048, 3072
_PIXEL_IS_POINT, _USER_DEFINED = 2, 32767
_TILE = 256


class MapPlace(Georeference):
    """Its `reference` is the file's georeferencing tags, which are copied as they are."""


def map_place(page: "TiffPage") -> MapPlace | None:
    codes = (_SCALE, _TIE_POINTS, _MATRIX, _POLYNOMIALS, _KEYS, _KEY_NUMBERS, _KEY_TEXT)
    tags = {code: tag for code in codes if (tag := page.tags.get(code))}
    if tags.keys().isdisjoint((_TIE_POINTS, _MATRIX, _POLYNOMIALS)):
        return None
    # Keys point into the text by position, so it is taken as bytes, unstripped.
    values = {code: tag.astuple()[3] if code == _KEY_TEXT else tag.value for code, tag in tags.items()}
    keys = {key: value for key, _, _, value in np.reshape(values.get(_KEYS, ()), (-1, 4))[1:].tolist()}
    epsg = keys.get(_PROJECTED, keys.get(_GEOGRAPHIC, _USER_DEFINED))
    return MapPlace(
        (page.imagelength, page.imagewidth),
        _affine(values, keys.get(_RASTER_TYPE) == _PIXEL_IS_POINT),
        [(code, int(tag.dtype), tag.count, values[code], True) for code, tag in tags.items()],
        "" if epsg == _USER_DEFINED else f"EPSG:{epsg}",
    )


def write_tiled(
    file: BinaryIO,
    values: Large,
    place: Georeference | None = None,
    no_data: int | None = None,
    palette: np.ndarray | None = None,
) -> None:
    """A flat array as a tiled and compressed TIFF. `palette` is (256, 3), for bytes."""
    import tifffile

    def tiles() -> Iterator[np.ndarray]:
        for window in blocks(values.shape, (_TILE, 128 * _TILE)):
            row = values[window]
            yield from (row[tile] for tile in blocks(row.shape, (_TILE, _TILE)))

    tags = list(place.reference) if isinstance(place, MapPlace) else []
    tifffile.imwrite(
        file,
        tiles(),
        shape=values.shape,
        dtype=values.dtype,
        bigtiff=math.prod(values.shape) * values.dtype.itemsize > 4e9,
        photometric="minisblack" if palette is None else "palette",
        colormap=None if palette is None else palette.T.astype(np.uint16) * 257,
        tile=(_TILE, _TILE),
        compression="zlib",
        maxworkers=1,  # More would hold up to half a gigabyte of tiles.
        metadata=None,
        software="lsm-seg",
        extratags=tags if no_data is None else [*tags, (_NO_DATA, "s", 0, str(no_data), True)],
    )


def _affine(tags: dict, ties_centres: bool) -> np.ndarray | None:
    """From a pixel's row and column to its centre on the map. Control points alone give none."""
    if _MATRIX in tags:
        affine = np.reshape(tags[_MATRIX], (4, 4))[:2, [1, 0, 3]].astype(np.float64)
    elif _SCALE in tags and _TIE_POINTS in tags:
        (width, height), (column, row, _, x, y) = tags[_SCALE][:2], np.ravel(tags[_TIE_POINTS])[:5]
        affine = np.array([[0, width, x - column * width], [-height, 0, y + row * height]], np.float64)
    else:
        return None
    if not ties_centres:
        affine[:, 2] += affine[:, :2].sum(axis=1) / 2
    return affine
