"""TIFF files: tifffile knows their axes and number types, Pillow their colour models."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

TIFF_SUFFIXES = (".tif", ".tiff")


@dataclass(frozen=True)
class TiffLayout:
    shape: tuple[int, ...]
    axes: str  # tifffile's letters: Y and X, Z for depth, C or S for channels, I or Q where it is not said
    is_picture: bool  # one page with a palette, inks, a rotation or transparency, which Pillow resolves


def tiff_layout(path: Path) -> TiffLayout:
    import tifffile

    with tifffile.TiffFile(path) as file:
        series, page = file.series[0], file.pages.first
        plain = page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
        transparent = page.dtype == np.uint8 and page.samplesperpixel == 2 and any(page.extrasamples)
        special = not plain or transparent or page.tags.valueof("Orientation", 1) != 1
        return TiffLayout(series.shape, series.axes, special and len(series) == 1)


def read_tiff(path: Path) -> np.ndarray:
    import tifffile

    return tifffile.imread(path)
