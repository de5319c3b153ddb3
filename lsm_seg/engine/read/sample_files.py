"""From one image's files to a Sample: whole, or to be read a window at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from lsm_seg._base.cache import content_key
from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import WHITE, Classes, checked_classes, known_classes
from lsm_seg.data.decoded import Decoded, Header, Shape
from lsm_seg.data.interpret.image_rules import image_extent, is_volume
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.interpret.score_rules import adjusted, interpret_scores, least_class_count, score_shape
from lsm_seg.data.overlapping_masks import USUAL_DEPTH, layer_count
from lsm_seg.data.prompts import Prompts
from lsm_seg.data.raster import Raster
from lsm_seg.data.score_options import SEPARATE_KINDS, ScoreOptions
from lsm_seg.data.scores import Scores
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.memory import PROCESS_BYTES, Extent, checked_bytes, peak_bytes
from lsm_seg.engine.read.inputs import Inputs
from lsm_seg.engine.read.lazy import LazyLayers, LazyRaster, LazyScores, downscaled
from lsm_seg.engine.read.prepare import (
    given_layers,
    interpret_target,
    prepare_image,
    refuse_unread,
    stated_instances,
    timed,
)
from lsm_seg.engine.read.sample import DenseTarget, Sample
from lsm_seg.formats import matlab, npz, textonboost
from lsm_seg.formats.annotation_files import read_annotations
from lsm_seg.formats.annotations import ImageAnnotations, marks_on
from lsm_seg.formats.coco import CocoAnnotations
from lsm_seg.formats.geotiff import sidecars
from lsm_seg.formats.load import mask_files, read_mask_folder, refuse_misplaced, scan_layout
from lsm_seg.formats.reading import about
from lsm_seg.formats.registry import SCORE_SUFFIXES, decode, look, suffix

_WHAT = "scores or a mask"
_JOINT_CLASSES = 8  # About what a crowd of exclusive neighbours needs.
_MOST_MASK_LEVELS = 32
_MOST_SURVEYED_WHOLE = 1 << 24
_INSTANCE_BYTES = 12  # For each value of a file of instances, which is decoded whole.


def is_copy(values: np.ndarray, pixels: np.ndarray) -> bool:
    """Whether an 8-bit picture of many levels shows the same as an image, perhaps after lossy saving."""
    if values.dtype != np.uint8 or values.shape[:2] != pixels.shape[:-1]:
        return False
    step = max(values.shape[:2]) // 64 + 1
    own, other = (np.atleast_3d(each[::step, ::step]).mean(axis=-1) for each in (values, pixels))
    return (
        len(np.unique(other.round())) > _MOST_MASK_LEVELS and np.abs(own - other).mean() < 0.15 * other.std()
    )


@dataclass(frozen=True, eq=False)
class SampleFiles:
    """What `pair` found for one image. It is small, and travels to the workers.

    Attributes:
        scores: a file of scores or annotations, or a folder of instances' masks. None for a model's.
        annotation_format: of any annotations: "coco", "yolo", "geojson", or "json" for labelme and SAM.
        entries: the image's own annotations of a COCO file, so that no worker needs the whole file.
        subfolder: where its outputs go within the output folder.
        volume: whether the image is one, where its truth says so.
        outlines: whether YOLO's lines are known to be no poses or oriented boxes.
    """

    inputs: Inputs
    image: Path
    scores: Path | None = None
    annotation_format: str | None = None
    entries: CocoAnnotations | None = None
    layers: Path | None = None
    confidence: Path | None = None
    subfolder: Path = Path()
    volume: bool | None = None
    outlines: bool = False

    @property
    def beside(self) -> tuple[Path, ...]:
        """The files that are read besides the image."""
        scores = mask_files(self.scores) if self.scores and self.scores.is_dir() else [self.scores]
        return tuple(filter(None, [*scores, self.layers, self.confidence]))

    @property
    def has_instances(self) -> bool:
        return self.annotation_format is not None or self._options.kind in SEPARATE_KINDS

    def identity(self) -> list[Any]:
        """All that decides the sample, for content_key."""
        inputs, unary = self.inputs, self.inputs.unary
        files: list[Any] = [self.image, *self.beside[self.entries is not None :]]
        files += [self.entries and vars(self.entries)]
        files += [each for file in (self.image, *self.beside) for each in sidecars(file)]
        files += [self.outlines] * self.outlines
        model = unary.model and unary.model.fingerprint
        return [files, model, unary.backbone, unary.options.key(), unary.key, inputs.spacing, inputs.window]

    def given(self) -> dict[str, Any]:
        """For a record: what finds the scores or annotations again, and tells if they have changed."""
        own = mask_files(self.scores) if self.scores and self.scores.is_dir() else self.scores
        return {
            "digest": own and content_key(self.entries.entries if self.entries else own),
            "format": self.annotation_format,
            "key": self.inputs.unary.key,
            "image_id": next((str(each["image_id"]) for each in self.entries.entries), None)
            if self.entries
            else None,
        }

    def extent(self, exclusive: bool = False) -> Extent:
        """From the files' headers. A mask may turn out to have more classes."""
        header, model = self._scores_header(), self.inputs.unary.model
        with about(self.image):
            shape, channels = image_extent(look(self.image, "an image"), self._is_volume())
        count = len(model.classes) if model else _JOINT_CLASSES if exclusive else 2
        if header and self.scores and not self.has_instances:
            with about(self.scores):
                count = least_class_count(score_shape(header), shape, self._options)
        layers = USUAL_DEPTH if self.layers else None
        if self.layers and suffix(self.layers) != ".json":
            stored = look(self.layers, "superpixels")
            layers = layer_count(stored.shape[0] if stored.shape[1:] == shape else 1, stored.dtype)
        return Extent(shape, channels, count, layers)

    def memory_needed(self, limit: float, *configs: PredictConfig, layers: int | None = None) -> float:
        """To work on it whole: by any of `configs`, or else to find its scores or so many `layers`.

        Raises:
            TooLargeError: it is above `limit`.
        """
        extent = self.extent(any(config.exclusive for config in configs))
        if not configs and not self.inputs.unary.name:
            extent = extent._replace(classes=0, layers=layers)
        return checked_bytes(max(peak_bytes(extent, config) for config in configs or [None]), limit, extent)

    def mask_classes(self, limit: float) -> Classes | None:
        """Those that a hard mask holds, unless the user names them."""
        options, header = self._options, self._scores_header()
        if not (header and self.scores) or options.classes or options.kind not in ("auto", "labels"):
            return None
        shape = self.extent().shape
        if not header.could_be_picture and least_class_count(score_shape(header), shape, options) > 2:
            return None
        options, key = replace(options, confidence=None), self.inputs.unary.key
        if np.prod(header.shape) < _MOST_SURVEYED_WHOLE:
            reading = interpret_scores(decode(self.scores, _WHAT, key), shape, options).reading
        else:
            with TemporaryDirectory() as folder:
                reading = LazyScores.open(self.scores, shape, options, Path(folder, "a"), limit, key).reading
        return (
            reading.classes if reading and reading.source != "hottest" and reading.kind == "labels" else None
        )

    def annotations(self, rle: bool = False) -> ImageAnnotations:
        assert self.scores
        return (
            replace(self.entries, rle=rle)
            if self.entries
            else read_annotations(self.scores, rle, self.outlines, self.image)
        )

    def read(self, target: Prompts | None = None) -> Sample:
        """All of it, in memory. `target` takes the place of any scores."""
        inputs, seconds = self.inputs, dict[str, float]()
        with timed(seconds, "image"):
            image = prepare_image(self.image, self._is_volume(), inputs.spacing, inputs.window)
        with timed(seconds, "unary"):
            found, unknown = (
                self._model_scores(image)
                if inputs.unary.model and not target
                else (target or self._target(image), None)
            )
        sample = replace(
            self._sample(image, found, given_layers(self.layers, image.shape), seconds), unknown=unknown
        )
        return sample.require_data() if isinstance(found, Scores) else sample

    def open(self, folder: Path, limit: float, target: Prompts | None = None) -> Sample:
        """With no pixels in memory. Files without cheap windows are copied into `folder`."""
        inputs, room, seconds = self.inputs, limit - PROCESS_BYTES, dict[str, float]()
        with timed(seconds, "survey"):
            image = LazyRaster.open(
                self.image, self._is_volume(), inputs.spacing, inputs.window, folder / "image.npy", room
            )
            shape, unknown = image.shape, None
            layers: Any = None
            if self.layers and suffix(self.layers) == ".json":
                checked_bytes(PROCESS_BYTES + 8 * USUAL_DEPTH * np.prod(shape), limit, Extent(shape, 1))
                layers = given_layers(self.layers, shape)
            elif self.layers:
                layers = LazyLayers.open(self.layers, shape, folder / "layers.npy", room)
            found: DenseTarget | InstanceSet | Prompts
            if target:
                found = target
            elif inputs.unary.model:
                found, unknown = self._model_scores(image)
            elif self.has_instances:
                values = np.prod(header.shape) if (header := self._scores_header()) else 0
                checked_bytes(PROCESS_BYTES + _INSTANCE_BYTES * values, limit, Extent(shape, 1))
                found = self._target(image)
            else:
                found = self._lazy_scores(shape, folder, room)
        return replace(self._sample(image, found, layers, seconds), unknown=unknown)

    @property
    def _options(self) -> ScoreOptions:
        options = self.inputs.unary.options
        if options.kind == "auto" and self.scores and self.scores.is_dir():
            return replace(options, kind="instances")
        if options.classes is None and self.scores and suffix(self.scores) in textonboost.SUFFIXES:
            # That format is known from published scores alone, so there the count does tell the classes.
            return replace(options, classes=known_classes(look(self.scores, _WHAT).shape[-1]))
        if self.scores and not options.layout and not options.fit and not self.annotation_format:
            return replace(options, layout=scan_layout(self.scores, self.inputs.unary.key, self.image))
        return options

    def _read_options(self) -> ScoreOptions:
        """With any file of confidence read."""
        if self.confidence is None:
            return self._options
        decoded = decode(self.confidence, "a confidence for each pixel")
        return replace(
            self._options,
            confidence=decoded.array if decoded.palette is None else decoded.palette[decoded.array],
        )

    def _scores_header(self) -> Header | None:
        path, key = self.scores, self.inputs.unary.key
        if path is None:
            return None
        if key and suffix(path) not in (*npz.SUFFIXES, *matlab.SUFFIXES):
            raise InputError(f"--unary-key cannot be used with {path.name}: it is for .npz and .mat files")
        if self.annotation_format or path.is_dir():
            return None
        if suffix(path) not in SCORE_SUFFIXES:
            raise InputError(f"{path}: scores and masks must be saved as one of {' '.join(SCORE_SUFFIXES)}")
        header = look(path, _WHAT, key)
        refuse_misplaced(path, header, self.image)
        return header

    def _is_volume(self) -> bool | None:
        """What the options and the files' headers say."""
        if self.inputs.spacing is None and (self.annotation_format or self.volume is not None):
            return bool(self.volume)
        return is_volume(
            self.inputs.spacing, self._scores_header(), self._options.layout, look(self.image, "an image")
        )

    def _target(self, image: Raster | LazyRaster) -> Scores | InstanceSet:
        assert self.scores
        options, shape = self._read_options(), image.shape
        if self.annotation_format:
            if len(shape) != 2 or options.kind not in ("auto", "instances"):
                option = "a volume" if len(shape) != 2 else f'`kind="{options.kind}"`'
                raise InputError(f"{option} cannot be used with annotations")
            marks, faults = marks_on(annotations := self.annotations(), shape)
            words = f"{len(marks)} of {len(annotations.titles)} annotations"
            found = replace(InstanceSet.numbered(list(marks.values()), words), kind="annotations")
            return stated_instances(replace(found, positions=tuple(marks), faults=faults), options)
        self._scores_header()
        decoded: Decoded = (
            read_mask_folder(self.scores)
            if self.scores.is_dir()
            else decode(self.scores, _WHAT, self.inputs.unary.key)
        )
        with about(self.scores):
            if (
                self.inputs.unary.is_folder
                and isinstance(image, Raster)
                and is_copy(decoded.array, image.pixels)
            ):
                raise InputError("is a copy of the image, not a mask of it")
            return interpret_target(decoded, shape, options)

    def _lazy_scores(self, shape: Shape, folder: Path, room: float) -> LazyScores:
        assert self.scores
        options, confidence = self._options, None
        if self.confidence:
            reading = ScoreOptions("probability", fit=options.fit)
            confidence = LazyScores.open(self.confidence, shape, reading, folder / "confidence.npy", room)
            options = replace(options, confidence=None)
        scores = LazyScores.open(
            self.scores, shape, options, folder / "scores.npy", room, self.inputs.unary.key
        )
        refuse_unread(scores.window((slice(0, 1),) * len(shape)), options)
        return replace(scores, confidence=confidence)

    def _model_scores(self, image: Raster | LazyRaster) -> tuple[Scores, np.ndarray | None]:
        """With `Sample.unknown`. A model scores a small copy, so of a large picture only that is made."""
        from lsm_seg.unaries.maps import check_photograph

        unary, options = self.inputs.unary, self._read_options()
        model = unary.model
        assert model
        if isinstance(image, Raster):
            pixels = image.pixels
        else:
            check_photograph(image.window((slice(0, 1),) * len(image.shape)).pixels)
            pixels = downscaled(image, max(1, max(image.shape) // (4 * model.size)))
        classes = checked_classes(options.classes or model.classes, len(model.classes))
        key = [pixels, model.fingerprint, unary.backbone, model.least_logit]
        values = self.inputs.cache.fetch("unary", key, lambda: model.coarse_scores(pixels))
        values, unknown = np.ascontiguousarray(values[..., :-1]), values[..., -1] > 0
        words = f"the {model.kind} model's probabilities"
        scores = adjusted(Scores(values, "probability", image.shape, classes, words), options)
        return scores, unknown if unknown.any() and WHITE not in classes.values else None

    def _sample(
        self,
        image: Raster | LazyRaster,
        target: DenseTarget | InstanceSet | Prompts,
        layers: Sequence[np.ndarray] | LazyLayers | None,
        seconds: dict[str, float],
    ) -> Sample:
        """An image that says nothing of where it lies takes the georeference of a mask of its size."""
        own = look(self.image, "an image")
        headers = [own, *filter(None, [self._scores_header()])]
        places = (each.place for each in headers if each.place)
        place = own.place or next(
            (each for each in places if each.shape == own.shape[: len(each.shape)]), None
        )
        no_data = tuple(each.no_data for each in headers if each.no_data is not None)
        return Sample(image, target, layers, self.inputs.cache, place, no_data, seconds)
