"""A large image with its scores. Every guess is made once, for the whole, so all tiles are read alike."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lsm_seg._base.atomic import atomic_write
from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import dimensions
from lsm_seg.data.classes import Classes, checked_classes
from lsm_seg.data.decoded import Shape, Window
from lsm_seg.data.interpret.confidence import with_stated_confidence
from lsm_seg.data.interpret.image_reading import ImageReading
from lsm_seg.data.interpret.image_rules import channel_axis_of, interpret_image
from lsm_seg.data.interpret.layers import clean_layers
from lsm_seg.data.known_classes import in_known_colours
from lsm_seg.data.raster import Raster, Tile
from lsm_seg.data.score_options import ScoreOptions
from lsm_seg.data.scores import ClassStats, Scores
from lsm_seg.data.windows import blocks, extent
from lsm_seg.engine.inputs import Inputs
from lsm_seg.engine.large.files import LargeFile
from lsm_seg.engine.large.sample import telling_sample
from lsm_seg.engine.large.scores import LargeScores
from lsm_seg.engine.prepare import with_gaps_of
from lsm_seg.engine.scene import Scene
from lsm_seg.formats.reading import about
from lsm_seg.formats.registry import look
from lsm_seg.refiner.intensity import IntensityScale

if TYPE_CHECKING:
    from lsm_seg.unaries import UnaryModel


@dataclass(frozen=True, eq=False)
class LargeImage:
    file: LargeFile
    reading: ImageReading
    spacing: tuple[float, ...] | None

    @classmethod
    def open(cls, path: Path, inputs: Inputs, copy: Path, room: float) -> "LargeImage":
        header, volume = look(path, "an image"), inputs.unary.is_volume(path, inputs.spacing)
        with about(path):
            channels = channel_axis_of(header, volume)
            axes = [axis for axis in range(len(header.shape)) if axis != channels]
            file = LargeFile.open(path, "an image", header.shape, axes, copy, room)
            sample = telling_sample(
                file, search=file.read((slice(0, 1),) * len(axes)).array.dtype != np.uint8
            )
            # The sample's sizes would not tell its axes apart as the whole's do.
            named = replace(
                sample.header, axes="".join("Y" if axis in axes else "C" for axis in range(len(header.shape)))
            )
            read = interpret_image(
                replace(sample, header=named), len(axes) == 3, inputs.spacing, inputs.window
            )
        assert read.reading
        return cls(file, read.reading, read.spacing)

    def window(self, window: Window) -> Raster:
        raster = interpret_image(self.file.read(window), spacing=self.spacing, like=self.reading)
        return replace(raster, place=None)


@dataclass(frozen=True, eq=False)
class LargeScene:
    """It holds no pixels, and travels to the workers.

    Attributes:
        confidence: a mask's for each pixel, read like the probabilities of one class.
        tone: the contrast in which all tiles are judged.
        class_stats: of the scores, once they have been gone through.
    """

    image: LargeImage
    given: LargeScores
    confidence: LargeScores | None = None
    layers: LargeFile | None = None
    tone: IntensityScale | None = None
    class_stats: ClassStats | None = None

    @classmethod
    def open(cls, path: Path, inputs: Inputs, folder: Path, room: float) -> "LargeScene":
        """Files without cheap windows are copied into `folder`. Decoding one may take `room` bytes."""
        image, unary = LargeImage.open(path, inputs, folder / "image.npy", room), inputs.unary
        shape, options, confidence, layers = image.file.grid, unary.options, None, None
        if stated := unary.confidence_file(path):
            as_shares = ScoreOptions("probability", fit=options.fit)
            confidence = LargeScores.open(stated, shape, as_shares, folder / "confidence.npy", room)
            options = replace(options, confidence=None)
        if model := unary.model:
            scores = _model_scores(model, image, options, folder / "scores.npy")
        else:
            scores = LargeScores.open(
                unary.file_for(path), shape, options, folder / "scores.npy", room, unary.key
            )
        if regions := inputs.layers_file(path):
            layers = _open_layers(regions, shape, folder / "layers.npy", room)
        return cls(image, scores, confidence, layers)

    @property
    def shape(self) -> Shape:
        return self.given.shape

    @property
    def classes(self) -> Classes:
        named = self.given.options.classes or self.given.reading.kind == "labels"
        return self.given.classes if named else in_known_colours(self.given.classes)

    def scores(self, window: Window) -> Scores:
        scores = replace(self.given.window(window), classes=self.classes, class_stats=self.class_stats)
        if self.confidence is None:
            return scores
        stated = ScoreOptions(confidence=self.confidence.window(window).values[..., 1])
        return with_stated_confidence(replace(scores, description=self.given.reading.words), stated)

    def window(self, window: Window) -> Scene:
        scores, layers = self.scores(window), None
        if self.layers:
            with about(self.layers.path):
                layers = clean_layers(self.layers.read(window).array, extent(window))
        tile = Tile(self.shape, tuple(part.start for part in window), self.tone)
        return Scene(with_gaps_of(scores, replace(self.image.window(window), tile=tile)), scores, layers)


def _open_layers(path: Path, shape: Shape, copy: Path, room: float) -> LargeFile:
    stored = look(path, "superpixels").shape
    if shape not in (stored, stored[1:]):
        raise InputError(
            f"{path}: the superpixels must be layers of {dimensions(shape)}, not {dimensions(stored)}"
        )
    return LargeFile.open(path, "superpixels", stored, range(len(stored))[-len(shape) :], copy, room)


def _model_scores(model: "UnaryModel", image: LargeImage, options: ScoreOptions, path: Path) -> LargeScores:
    """A model scores a small copy of any picture, so that copy is made a block at a time."""
    from lsm_seg.unaries.maps import check_photograph, resize

    shape = image.file.grid
    check_photograph(corner := image.window((slice(0, 1),) * len(shape)).pixels)
    factor = max(1, max(shape) // (4 * model.size))
    small = np.empty((*(-(-size // factor) for size in shape), corner.shape[-1]), corner.dtype)
    for block in blocks(shape, [factor * max(1, 1024 // factor)] * 2):
        place = tuple(slice(part.start // factor, -(-part.stop // factor)) for part in block)
        small[place] = resize(image.window(block).pixels, extent(place))
    with atomic_write(path) as file:
        np.save(file, model.coarse_probabilities(small))
    classes = checked_classes(options.classes or model.classes, len(model.classes))
    known = ScoreOptions("probability", "hwc", classes, options.confidence, present=options.present)
    scores = LargeScores.open(path, shape, known, path, 0)
    return replace(scores, reading=replace(scores.reading, words=f"the {model.kind} model's probabilities"))
