"""Searches for one layer of regions. Each holds only what decides the regions, so it can key a cache."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

import cv2
import numpy as np

from lsm_seg._base.compiled import kernel
from lsm_seg._base.errors import InputError
from lsm_seg._base.threads import map_threads
from lsm_seg.data.decoded import FRAMES_APART
from lsm_seg.data.raster import Tile
from lsm_seg.superpixels.bilateral import bilateral_regions, smoothed
from lsm_seg.superpixels.colour import lab_features
from lsm_seg.superpixels.mean_shift import mean_shift_regions

Search = Callable[[np.ndarray, float], np.ndarray]
# Below this, reducing would blur the image for little saving.
_LEAST_REDUCTION = 1.1


@dataclass(frozen=True)
class Frame:
    """How an image relates to the size for which a model's numbers are stated.

    Attributes:
        spacing: the step along each axis, the shortest being 1.
        scale: lengths are multiplied by this.
        area: counts of pixels are multiplied by this.
        origin: where a tile starts in the whole image, whose scale and area it has.
        fraction: how much of the whole image a tile is.
    """

    spacing: tuple[float, ...]
    scale: float = 1.0
    area: float = 1.0
    origin: tuple[int, ...] = ()
    fraction: float = 1.0

    @classmethod
    def of(
        cls,
        shape: Sequence[int],
        spacing: Sequence[float] | None,
        reference_size: float | None,
        tile: Tile | None = None,
    ) -> "Frame":
        if tile:
            whole = cls.of(tile.whole, spacing, reference_size)
            return replace(whole, origin=tile.origin, fraction=math.prod(shape) / math.prod(tile.whole))
        steps = [1.0] * len(shape) if spacing is None else list(spacing)
        if len(steps) != len(shape) or not all(0 < step < math.inf for step in steps):
            raise InputError(f"spacing needs {len(shape)} positive numbers, one for each axis, not {spacing}")
        relative = tuple(float(step / min(steps)) for step in steps)
        if reference_size is None:
            return cls(relative)
        # The two longest axes, so that a thin stack of slices is treated like one of them.
        axes = zip(shape, relative, strict=True)
        extents = sorted(size * step for size, step in axes if step < FRAMES_APART / 2)
        return cls(
            relative,
            math.sqrt(math.prod(extents[-2:])) / reference_size,
            math.prod(shape) / reference_size**2,
        )


class LayerSearch(Protocol):
    cheap: ClassVar[bool]

    def find(self, image: np.ndarray) -> np.ndarray:
        """The region of each pixel of a clean image, as int32 from 0."""


@dataclass(frozen=True)
class MeanShiftSearch:
    scale: float
    spatial: float
    colour: float
    min_size: int
    kind: str = "mean-shift"
    cheap: ClassVar[bool] = False

    def find(self, image: np.ndarray) -> np.ndarray:
        def search(plane: np.ndarray, scale: float) -> np.ndarray:
            return mean_shift_regions(
                plane, self.spatial * scale, self.colour, round(self.min_size * scale**2)
            )

        return find_by_plane(image, self.scale, search)


@dataclass(frozen=True)
class FelzenszwalbSearch:
    scale: float
    coarseness: float
    smoothing: float
    min_size: int
    kind: str = "felzenszwalb"
    cheap: ClassVar[bool] = False

    def find(self, image: np.ndarray) -> np.ndarray:
        from skimage.segmentation import felzenszwalb

        def search(plane: np.ndarray, scale: float) -> np.ndarray:
            size = max(1, round(self.min_size * scale**2))
            # scikit-image doubts any image with more than three channels, though it handles them.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Got image with third dimension")
                regions = felzenszwalb(plane / 255, self.coarseness * scale**2, self.smoothing * scale, size)
            return regions.astype(np.int32)

        return find_by_plane(image, self.scale, search)


@dataclass(frozen=True)
class SlicSearch:
    scale: float
    regions: int
    compactness: float
    spacing: tuple[float, ...]
    kind: str = "slic"
    cheap: ClassVar[bool] = False

    def find(self, image: np.ndarray) -> np.ndarray:
        from skimage.segmentation import slic

        def search(part: np.ndarray, _: float) -> np.ndarray:
            features = lab_features(part)
            # scikit-image stretches the values to 0-1, which would change what compactness means.
            compactness = self.compactness / max(float(np.ptp(features)), 1e-6)
            regions = slic(
                features, self.regions, compactness, spacing=self.spacing, convert2lab=False, start_label=0
            )
            return regions.astype(np.int32)

        return find_reduced(image, self.scale, search) if image.ndim == 3 else search(image, 1)


@dataclass(frozen=True)
class BilateralSearch:
    sides: tuple[float, ...]
    colour: float
    lightness: float
    smoothing: tuple[float, ...]
    shift: int
    origin: tuple[int, ...] = ()
    kind: str = "bilateral"
    cheap: ClassVar[bool] = True

    def find(self, image: np.ndarray) -> np.ndarray:
        return find_layers(image, [self])[0]

    def boxes(self, features: np.ndarray) -> np.ndarray:
        """From `lab_features` that are smoothed already."""
        channels = features.shape[-1]
        colour_sides = (
            [self.lightness, self.colour, self.colour] if channels == 3 else [self.lightness] * channels
        )
        return bilateral_regions(features, self.sides, colour_sides, self.shift, self.origin)


def find_layers(image: np.ndarray, searches: Sequence[LayerSearch]) -> list[np.ndarray]:
    """What each search finds. Bilateral layers share their features, and take a thread each."""
    bilateral = [search for search in searches if isinstance(search, BilateralSearch)]
    blurs = {search.smoothing for search in bilateral}
    features = {blur: smoothed(lab_features(image), blur) for blur in blurs}
    boxes = iter(map_threads(lambda search: search.boxes(features[search.smoothing]), bilateral))
    return [next(boxes) if isinstance(search, BilateralSearch) else search.find(image) for search in searches]


def find_reduced(image: np.ndarray, scale: float, search: Search) -> np.ndarray:
    """`search(image, scale)` on the image reduced to a scale of 1, its borders then redrawn at full size."""
    if scale < _LEAST_REDUCTION:
        return search(image, scale)
    size = [max(1, round(side / scale)) for side in image.shape[1::-1]]
    small = np.dstack(
        [
            cv2.resize(image[..., channel], size, interpolation=cv2.INTER_AREA)
            for channel in range(image.shape[2])
        ]
    )
    return _enlarge(search(small, 1.0), small, image)


def find_by_plane(image: np.ndarray, scale: float, search: Search) -> np.ndarray:
    """`find_reduced` on an image, or on each plane of a volume, whose regions stay within their planes."""
    if image.ndim == 3:
        return find_reduced(image, scale, search)
    regions = np.stack(map_threads(lambda plane: find_reduced(plane, scale, search), list(image)))
    counts = regions.max(axis=(1, 2)) + 1
    regions += (np.cumsum(counts) - counts)[:, None, None]
    return regions


@kernel
def _enlarge(regions: np.ndarray, small: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Give each pixel the region of whichever of the four small pixels around it is nearest in colour."""
    height, width, channels = image.shape
    rows, columns = regions.shape
    enlarged = np.empty((height, width), np.int32)
    for y in range(height):
        top = max(int((y + 0.5) * rows / height - 0.5), 0)
        for x in range(width):
            left = max(int((x + 0.5) * columns / width - 0.5), 0)
            bottom, right = min(top + 1, rows - 1), min(left + 1, columns - 1)
            own = enlarged[y, x] = regions[top, left]
            if own == regions[top, right] and own == regions[bottom, left] and own == regions[bottom, right]:
                continue
            nearest = np.inf
            for row in (top, bottom):
                for column in (left, right):
                    distance = 0.0
                    for channel in range(channels):
                        distance += (np.float32(image[y, x, channel]) - small[row, column, channel]) ** 2
                    if distance < nearest:
                        nearest = distance
                        enlarged[y, x] = regions[row, column]
    return enlarged
