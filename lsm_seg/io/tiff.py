"""TIFF files: tifffile knows their axes and number types, Pillow their colour models."""

from pathlib import Path

import numpy as np

from lsm_seg.arrays.decoded import Decoded, Header
from lsm_seg.io import pictures

SUFFIXES = (".tif", ".tiff")


def look(path: Path, key: str | None = None) -> Header:
    """One page with a palette, inks, a rotation or transparency is a picture."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        series, page = file.series[0], file.pages.first
        plain = page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
        transparent = page.dtype == np.uint8 and page.samplesperpixel == 2 and any(page.extrasamples)
        special = not plain or transparent or page.tags.valueof("Orientation", 1) != 1
        return pictures.look(path) if special and len(series) == 1 else Header(series.shape, series.axes)


def read(path: Path, key: str | None = None) -> Decoded:
    import tifffile

    header = look(path)
    return pictures.read(path) if header.picture else Decoded.of(tifffile.imread(path), axes=header.axes)
