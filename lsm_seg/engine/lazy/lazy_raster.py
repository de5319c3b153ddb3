"""Any window of a large image, and of its layers of regions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import dimensions
from lsm_seg.data.decoded import Shape, Window
from lsm_seg.data.interpret.image_reading import ImageReading
from lsm_seg.data.interpret.image_rules import channel_axis_of, interpret_image
from lsm_seg.data.interpret.layers import clean_layers
from lsm_seg.data.raster import Raster
from lsm_seg.data.rules import Rule
from lsm_seg.data.windows import LazyArray, blocks, extent
from lsm_seg.engine.lazy.excerpt import excerpt_of
from lsm_seg.engine.lazy.lazy_file import LazyFile
from lsm_seg.formats.reading import about
from lsm_seg.formats.registry import look


@dataclass(frozen=True, eq=False)
class LazyRaster:
    """It stands in for a Raster, but holds no pixels, and so travels to the workers."""

    file: LazyFile
    reading: ImageReading
    spacing: tuple[float, ...] | None
    rules: tuple[Rule, ...]

    @classmethod
    def open(
        cls,
        path: Path,
        volume: bool | None,
        spacing: Sequence[float] | None,
        window: Sequence[float] | None,
        copy: Path,
        room: float,
    ) -> "LazyRaster":
        header = look(path, "an image")
        with about(path):
            channels = channel_axis_of(header, volume)
            axes = [axis for axis in range(len(header.shape)) if axis != channels]
            file = LazyFile.open(path, "an image", header.shape, axes, copy, room)
            excerpt = excerpt_of(file, search=file.read((slice(0, 1),) * len(axes)).array.dtype != np.uint8)
            # The excerpt's sizes would not tell its axes apart as the whole's do.
            named = "".join("Y" if axis in axes else "C" for axis in range(len(header.shape)))
            excerpt = replace(excerpt, header=replace(excerpt.header, axes=named))
            read = interpret_image(excerpt, len(axes) == 3, spacing, window)
        assert read.reading
        return cls(file, read.reading, read.spacing, read.rules)

    @property
    def shape(self) -> Shape:
        return self.file.grid

    @property
    def turned(self) -> bool:
        return self.file.header.turned

    @property
    def windowed(self) -> bool:
        return self.reading.windowed

    @property
    def pixels(self) -> LazyArray:
        rank, corner = len(self.shape), self.window((slice(0, 1),) * len(self.shape)).pixels
        return LazyArray(
            self.shape + corner.shape[rank:],
            corner.dtype,
            lambda window: self.window(window[:rank]).pixels[..., window[rank]],
        )

    @property
    def valid(self) -> LazyArray | None:
        def read(window: Window) -> np.ndarray:
            valid = self.window(window).valid
            return np.ones(extent(window), bool) if valid is None else valid

        has_gaps = self.file.header.is_map or np.dtype(self.file.header.dtype or "u1").kind == "f"
        return LazyArray(self.shape, np.dtype(bool), read) if has_gaps else None

    def window(self, window: Window) -> Raster:
        raster = interpret_image(self.file.read(window), spacing=self.spacing, like=self.reading)
        return replace(raster, place=None)


def downscaled(image: Raster | LazyRaster, factor: int) -> np.ndarray:
    """The pixels of a flat image, averaged over squares of `factor`, a block at a time."""
    pixels = image.pixels
    small = np.empty((*(-(-size // factor) for size in image.shape), pixels.shape[-1]), pixels.dtype)
    for block in blocks(image.shape, [factor * max(1, 1024 // factor)] * 2):
        place = tuple(slice(part.start // factor, -(-part.stop // factor)) for part in block)
        for channel, plane in enumerate(np.moveaxis(pixels[block], -1, 0)):
            small[place][..., channel] = cv2.resize(plane, extent(place)[::-1], interpolation=cv2.INTER_AREA)
    return small


@dataclass(frozen=True, eq=False)
class LazyLayers:
    file: LazyFile

    @classmethod
    def open(cls, path: Path, shape: Shape, copy: Path, room: float) -> "LazyLayers":
        stored = look(path, "superpixels").shape
        if shape not in (stored, stored[1:]):
            raise InputError(
                f"{path}: the superpixels must be layers of {dimensions(shape)}, not {dimensions(stored)}"
            )
        return cls(LazyFile.open(path, "superpixels", stored, range(len(stored))[-len(shape) :], copy, room))

    def __len__(self) -> int:
        return math.prod(self.file.shape) // math.prod(self.file.grid)

    def window(self, window: Window) -> list[np.ndarray]:
        with about(self.file.path):
            return clean_layers(self.file.read(window).array, extent(window))
