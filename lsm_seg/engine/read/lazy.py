"""Any window of a large image, its scores and its layers, all read by the rules that an excerpt gave."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from lsm_seg._base.errors import InputError, about, dimensions
from lsm_seg.data.classes import Classes
from lsm_seg.data.interpret.confidence import with_stated_confidence
from lsm_seg.data.interpret.image_reading import ImageReading
from lsm_seg.data.interpret.image_rules import channel_axis_of, interpret_image, unbatched
from lsm_seg.data.interpret.layers import clean_layers
from lsm_seg.data.interpret.score_layout import Layout
from lsm_seg.data.interpret.score_reading import ScoreReading
from lsm_seg.data.interpret.score_rules import interpret_scores, notes_on, score_shape
from lsm_seg.data.raster import Raster
from lsm_seg.data.rules import Rule
from lsm_seg.data.scores import ScoreOptions, Scores
from lsm_seg.data.windows import (
    LazyArray,
    Placement,
    Shape,
    Window,
    blocks,
    cells_under,
    extent,
    nearest_cells,
)
from lsm_seg.engine.read.lazy_file import LazyFile, excerpt_of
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
        header = unbatched(look(path, "an image"), volume)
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
        return bool(self.file.header.turned)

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
        return interpret_image(self.file.read(window), spacing=self.spacing, like=self.reading)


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


@dataclass(frozen=True, eq=False)
class LazyScores:
    """`box` is where the image of `shape` lies on the file's grid.

    `confidence` is a mask's for each pixel, read like the probabilities of one class.
    """

    file: LazyFile
    shape: Shape
    box: Placement
    options: ScoreOptions
    reading: ScoreReading
    rules: tuple[Rule, ...]
    classes: Classes
    notes: Sequence[str]
    confidence: "LazyScores | None" = None

    @classmethod
    def open(
        cls, path: Path, shape: Shape, options: ScoreOptions, copy: Path, room: float, key: str | None = None
    ) -> "LazyScores":
        what = "scores or a mask"
        with about(path):
            layout = Layout.of(score_shape(look(path, what, key)), shape, options)
            axes = [layout.order.index(axis) for axis in "dhw"[-len(shape) :]]
            file = LazyFile.open(path, what, layout.shape, axes, copy, room, key)
            options, excerpt = replace(options, layout=layout.order, fit=None), excerpt_of(file)
            read = interpret_scores(excerpt, tuple(excerpt.array.shape[axis] for axis in axes), options)
        cells = [range(size)[part] for size, part in zip(file.grid, layout.cells, strict=True)]
        inner = layout.box or [(0, len(span)) for span in cells]
        box = tuple((span.start + start, length) for span, (start, length) in zip(cells, inner, strict=True))
        assert read.reading
        return cls(
            file,
            shape,
            box,
            options,
            read.reading,
            (*read.rules, *layout.rules),
            read.classes,
            notes_on(read, options),
        )

    def window(self, window: Window) -> Scores:
        scores = self._window(window)
        if self.confidence is None:
            return scores
        stated = ScoreOptions(confidence=self.confidence.window(window).values[..., 1])
        return with_stated_confidence(replace(scores, description=self.reading.words), stated)

    def _window(self, window: Window) -> Scores:
        under = cells_under(self.file.grid, self.shape, window, self.box)
        fine = all(
            length == size and not start % 1
            for (start, length), size in zip(self.box, self.shape, strict=True)
        )
        with about(self.file.path):
            cells = interpret_scores(self.file.read(under), extent(under), self.options, self.reading)
        cells = replace(cells, rules=self.rules)
        if fine:
            return cells
        box = tuple(
            (start - part.start, length) for (start, length), part in zip(self.box, under, strict=True)
        )
        scores = replace(cells, shape=self.shape, valid=None).window(window, box)
        if cells.valid is None:
            return scores
        valid: np.ndarray = cells.valid[nearest_cells(cells.grid, self.shape, window, box)]
        scores.values[~valid] = scores.silence
        return replace(scores, valid=valid)
