"""What GDAL declares of a map, read through rasterio; and tiled TIFFs that lie in the same place."""

import io
import math
import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.decoded import Decoded, Edit, Georeference, Header, edit_in_place, rescaled
from lsm_seg.data.windows import Large, Window, blocks, completed, extent

# Scale, tie points, matrix, polynomials, and the keys with their numbers and text.
PLACE_TAGS = (33550, 33922, 34264, 50844, 34735, 34736, 34737)
METADATA_TAG, NO_DATA_TAG = 42112, 42113
_TILE = 256


class MapPlace(Georeference):
    """Its `reference` holds rasterio's keywords for a file in the same place."""


def sidecars(path: Path) -> list[Path]:
    """Any world file, and GDAL's own metadata and mask, beside it."""
    own = path.suffix.lower()
    endings = (f"{own[:2]}{own[-1:]}w", f"{own}w", ".wld")
    names = [path.stem + each for ending in endings for each in (ending, ending.upper())]
    names += [f"{path.name}.aux.xml", f"{path.name}.msk"]
    # Path.exists raises on a name that is too long.
    return [file for file in map(path.with_name, names) if os.access(file, os.F_OK)]


def map_header(path: Path, header: Header) -> Header:
    with _opened(path) as dataset:
        return _declared(dataset, header)


def map_values(path: Path, decoded: Decoded, window: Window = ()) -> Decoded:
    """The stored values of a `window` with their scale and offset, and masked where the mask band says."""
    from rasterio.enums import MaskFlags
    from rasterio.windows import Window as Part

    array, stored, masked = decoded.array, decoded.header, None
    parts = dict(zip(stored.axes, completed(window, stored.shape), strict=True))

    def along(values: Any, axes: str) -> np.ndarray:
        return np.expand_dims(values, [at for at, axis in enumerate(stored.axes) if axis not in axes])

    with _opened(path) as dataset:
        header, flags, no_data = _declared(dataset, stored), dataset.mask_flag_enums[0], dataset.nodata
        if MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags:
            gaps = dataset.read_masks(1, window=Part.from_slices(parts["Y"], parts["X"])) == 0
            masked = np.broadcast_to(along(gaps, "YX"), array.shape)
        if not _is_scaled(dataset):
            return replace(decoded, header=header, masked=masked)
        scale, offset = (
            along(each[parts["S"]], "S") if "S" in parts and len(set(each)) > 1 else each[0]
            for each in (dataset.scales, dataset.offsets)
        )
    values, bands = rescaled(array, scale, offset), "S" in parts
    samples = np.moveaxis(array, stored.axes.index("S"), -1) if bands else array[..., None]
    if (missing := replace(stored, no_data=no_data).missing(samples, None)) is not None:
        np.copyto(values, np.nan, where=along(missing, stored.axes.replace("S", "")))
    return replace(decoded, array=values, header=header, masked=masked)


def read_bands(path: Path, rows: slice, columns: slice) -> np.ndarray:
    """GDAL knows every codec that it writes, and what a tile holds that was left out."""
    with _opened(path, driver="GTiff") as dataset:
        try:
            return dataset.read(window=((rows.start, rows.stop), (columns.start, columns.stop)))
        except OSError as error:
            raise InputError(f"is damaged ({error.__cause__ or error})") from error


def rewrite(path: Path, target: Path, edit: Edit, planar: bool) -> None:
    """GDAL changes a copy, in which all else stays."""
    shutil.copyfile(path, target)
    with _opened(target, "r+", driver="GTiff", IGNORE_COG_LAYOUT_BREAK="YES") as dataset:
        bands = dataset.read()
        edit_in_place(edit, bands if planar else bands[0] if len(bands) == 1 else np.moveaxis(bands, 0, -1))
        dataset.write(bands)
        if factors := dataset.overviews(1):
            dataset.build_overviews(factors)


def write_tiled(
    file: BinaryIO,
    values: Large,
    place: Georeference | None = None,
    no_data: float | None = None,
    palette: np.ndarray | None = None,
    rgba: bool = False,
) -> None:
    """(H, W) or (H, W, bands) as a tiled and compressed TIFF. `palette` is (256, 3), for bytes.

    GDAL's own writer would only log a full disk, and cannot stream to an open file.
    """
    import tifffile

    bands = values.shape[2:] if math.prod(values.shape[2:]) > 1 else ()  # tifffile takes one band as flat.

    def tiles() -> Iterator[np.ndarray]:
        for window in blocks(values.shape[:2], (_TILE, _TILE * max(1, 64 // math.prod(bands)))):
            row = values[window].reshape(*extent(window), *bands)
            yield from (row[tile] for tile in blocks(row.shape[:2], (_TILE, _TILE)))

    tags = _place_tags(place) if isinstance(place, MapPlace) else []
    tifffile.imwrite(
        file,
        tiles(),
        shape=values.shape[:2] + bands,
        dtype=values.dtype,
        bigtiff=math.prod(values.shape) * values.dtype.itemsize > 4e9,
        photometric="rgb" if rgba else "minisblack" if palette is None else "palette",
        planarconfig="contig" if bands else None,
        colormap=None if palette is None else palette.T.astype(np.uint16) * 257,
        tile=(_TILE, _TILE),
        compression="zlib",
        compressionargs={"level": 1},
        maxworkers=1,  # More would hold up to half a gigabyte of tiles.
        metadata=None,
        software="lsm-seg",
        extratags=tags if no_data is None else [*tags, (NO_DATA_TAG, "s", 0, str(no_data), True)],
    )


@contextmanager
def _opened(file: Any, *arguments: Any, **keywords: Any) -> Iterator[Any]:
    import rasterio

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(file, *arguments, **keywords) as dataset:
            yield dataset


def _is_scaled(dataset: Any) -> bool:
    return any(scale != 1 for scale in dataset.scales) or any(dataset.offsets)


def _declared(dataset: Any, header: Header) -> Header:
    (points, points_system), transform, place = dataset.gcps, dataset.transform, None
    if points or dataset.rpcs or not transform.is_identity:
        if header.turned:
            raise InputError("its EXIF rotation contradicts its world file; remove one of them")
        system, grid = dataset.crs or points_system, None if transform.is_identity else transform
        # From a pixel's row and column to its centre.
        affine = grid and np.reshape(grid, (3, 3))[:2] @ [[0, 1, 0.5], [1, 0, 0.5], [0, 0, 1]]
        reference = {"crs": system, "transform": grid, "gcps": None if grid else points, "rpcs": dataset.rpcs}
        code = system and system.to_epsg(100)
        place = MapPlace(dataset.shape, affine, reference, f"EPSG:{code}" if code else "")
    header = replace(header, is_map=True, place=place, no_data=dataset.nodata)
    if not _is_scaled(dataset):
        return header
    return replace(header, dtype=np.dtype(np.float32), no_data=None if dataset.nodata is None else np.nan)


def projection_sidecar(place: Georeference | None) -> str | None:
    """GDAL's .aux.xml, if a TIFF's own keys cannot hold the map's coordinate system."""
    if not isinstance(place, MapPlace) or place.system or not (system := place.reference["crs"]):
        return None
    with _opened(_sample_file(place)) as dataset:
        if (dataset.crs or dataset.gcps[1]) == system:
            return None
    return f"<PAMDataset><SRS>{escape(system.to_wkt(version='WKT2_2019'))}</SRS></PAMDataset>\n"


def _sample_file(place: MapPlace) -> io.BytesIO:
    """A file of one pixel, as GDAL writes it."""
    with _opened(stored := io.BytesIO(), "w", "GTiff", 1, 1, 1, dtype="uint8", **place.reference):
        pass
    return io.BytesIO(stored.getvalue())


def _place_tags(place: MapPlace) -> list[tuple]:
    import tifffile

    with tifffile.TiffFile(_sample_file(place)) as file:
        return [tag.astuple() for tag in file.pages.first.tags if tag.code in PLACE_TAGS]
