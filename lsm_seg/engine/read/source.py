"""The one reader: from an image's files or arrays to a Sample, in memory or to be read a window at a time."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from lsm_seg._base.cache import content_key
from lsm_seg._base.errors import InputError, about, dimensions
from lsm_seg.data.classes import WHITE, Classes, checked_classes, known_classes
from lsm_seg.data.cropped_masks import USUAL_DEPTH, layer_count
from lsm_seg.data.decoded import Decoded, Georeference, Header
from lsm_seg.data.grids import Regridding
from lsm_seg.data.interpret.image_rules import are_slices, could_be_batch, image_extent, is_volume
from lsm_seg.data.interpret.instances import InstanceSet, interpret_boxes, interpret_instances
from lsm_seg.data.interpret.orientation import refuse_unturned
from lsm_seg.data.interpret.score_layout import Layout, MisfitError
from lsm_seg.data.interpret.score_rules import (
    adjusted,
    interpret_scores,
    least_class_count,
    notes_on,
    score_shape,
)
from lsm_seg.data.interpret.soft_masks import is_copy
from lsm_seg.data.prompts import Prompts
from lsm_seg.data.raster import Raster, require_flat
from lsm_seg.data.scores import SEPARATE_KINDS, ScoreOptions, Scores
from lsm_seg.data.windows import Shape
from lsm_seg.engine.config import PROCESS_BYTES, Workspace, refuse_unusable
from lsm_seg.engine.memory import Extent, checked_bytes
from lsm_seg.engine.read.inputs import Inputs
from lsm_seg.engine.read.lazy import LazyLayers, LazyRaster, LazyScores, downscaled
from lsm_seg.engine.read.sample import Sample, timed
from lsm_seg.formats import matlab, npz, nrrd, textonboost
from lsm_seg.formats.annotation_files import read_annotations
from lsm_seg.formats.annotations import ImageAnnotations, marks_on
from lsm_seg.formats.coco import CocoAnnotations
from lsm_seg.formats.geotiff import sidecars
from lsm_seg.formats.load import (
    decode_on,
    look_on,
    mask_files,
    read_layers,
    read_mask_folder,
    read_prompts,
    read_raster,
    scan_layout,
)
from lsm_seg.formats.registry import SCAN_SUFFIXES, SCORE_SUFFIXES, decode, look, suffix
from lsm_seg.formats.yolo import YoloAnnotations

_WHAT = "scores or a mask"
_FOR_BATCHES = "use `segment_batch`; for a volume, give `spacing`"
_JOINT_CLASSES = 8  # About what a crowd of exclusive neighbours needs.
_MOST_SURVEYED_WHOLE = 1 << 24
# Even beside tiles, these are read whole.
_INSTANCE_BYTES, _MARKED_BYTES = 12, 24  # for each value of a file of instances; each pixel of a prompt


@dataclass(frozen=True, eq=False)
class SampleSource:
    """What goes with one image: paths, or arrays as `as_source` gives them. Each header is read once.

    Attributes:
        scores: scores or annotations, or a folder of instances' masks. None for a model's.
        annotation_format: of any annotations: "coco", "yolo", "geojson", or "json" for labelme and SAM.
        entries: the image's own annotations of a COCO file, so that no worker needs the whole file.
        root: the folder that the command was given its images in.
        subfolder: where its outputs go within the output folder.
        volume: whether the image is one, where its truth or the command says so.
        outlines: whether YOLO's lines are known to be no poses or oriented boxes.
        prompts, boxes: in place of scores, the keywords of `read_prompts`, or a detector's boxes.
        classes: those of all the masks of its batch, in which its outputs are written.
        survey: what its batch needs to know of it to agree on those, as JSON.
    """

    inputs: Inputs
    image: Any
    scores: Any = None
    annotation_format: str | None = None
    entries: CocoAnnotations | None = None
    layers: Any = None
    confidence: Path | None = None
    subfolder: Path = Path()
    volume: bool | None = None
    outlines: bool = False
    prompts: Mapping[str, Any] | None = None
    boxes: Any = None
    classes: Classes | None = None
    root: Path | None = None
    survey: str | None = None

    @property
    def beside(self) -> tuple[Path, ...]:
        """The files that are read besides the image."""
        scores = mask_files(self.scores) if self._is_folder else [self.scores]
        return tuple(filter(None, [*scores, self.layers, self.confidence]))

    @property
    def surveyed(self) -> dict[str, Any]:
        return json.loads(self.survey or "{}")

    @property
    def has_instances(self) -> bool:
        return self.annotation_format is not None or self._options.kind in SEPARATE_KINDS

    def told(self, **changes: Any) -> "SampleSource":
        """Like `replace`, for the same files, whose headers need not be read again."""
        new = replace(self, **changes)
        vars(new).update({name: value for name, value in vars(self).items() if name.endswith("_header")})
        return new

    def with_options(self, **changes: Any) -> "SampleSource":
        unary = replace(self.inputs.unary, options=replace(self.inputs.unary.options, **changes))
        return self.told(inputs=replace(self.inputs, unary=unary))

    def identity(self) -> list[Any]:
        """All that decides the sample, for content_key."""
        inputs, unary = self.inputs, self.inputs.unary
        files: list[Any] = [self.image, *self.beside[self.entries is not None :]]
        files += [self.entries and vars(self.entries), self.prompts, self.outlines]
        files += [each for file in (self.image, *self.beside) for each in sidecars(file)]
        model = unary.model and unary.model.fingerprint
        return [files, model, unary.backbone, unary.options.key(), unary.key, inputs.spacing, inputs.window]

    def given(self) -> dict[str, Any]:
        """For a record: what finds the scores or annotations again, and tells if they have changed."""
        own = mask_files(self.scores) if self._is_folder else self.scores
        return {
            "digest": own and content_key(self.entries.entries if self.entries else own),
            "format": self.annotation_format,
            "key": self.inputs.unary.key,
            "outlines": self.outlines,
            "image_id": self.entries and self.entries.image_id,
        }

    def extent(self, exclusive: bool = False) -> Extent:
        """From the headers. What could be a binary mask may turn out to have more classes, or to be soft."""
        header, model, volume = self._scores_header, self.inputs.unary.model, self._is_volume
        with about(self.image):
            shape, channels = image_extent(self._image_header, volume)
        count = len(model.classes) if model else _JOINT_CLASSES if exclusive else 2
        if header and not self.has_instances:
            with about(self.scores):
                count = least_class_count(score_shape(header), shape, self._options)
        layers = USUAL_DEPTH if self.layers else None
        if self.layers and suffix(self.layers) != ".json":
            stored = look(self.layers, "superpixels")
            layers = layer_count(stored.shape[0] if stored.shape[1:] == shape else 1, stored.dtype)
        return Extent(shape, channels, count, layers, is_mask=count == 2 and not self.has_instances)

    @property
    def could_be_mask(self) -> bool:
        """By its header, whether it is a map of labels."""
        options, header = replace(self._options, classes=None), self._scores_header
        if not header or options.kind not in ("auto", "labels"):
            return False
        return (
            header.could_be_picture
            or least_class_count(score_shape(header), self.extent().shape, options) <= 2
        )

    @contextmanager
    def scores_alone(
        self, shape: Shape, limit: float = math.inf
    ) -> Iterator[tuple[Scores | LazyScores, Layout]]:
        """Without the image or any confidence; if they are large, a window at a time."""
        options, key = replace(self._options, confidence=None), self.inputs.unary.key
        assert self._scores_header
        with about(self.scores):
            layout = Layout.of(score_shape(self._scores_header), shape, options)
            if math.prod(self._scores_header.shape) < _MOST_SURVEYED_WHOLE or self.regridding:
                yield interpret_scores(self.decoded(), shape, options), layout
                return
            with TemporaryDirectory() as folder:
                yield LazyScores.open(self.scores, shape, options, Path(folder, "a"), limit, key), layout

    def annotations(self, rle: bool = False) -> ImageAnnotations:
        if self.entries:
            return replace(self.entries, rle=rle)
        if not self.scores:  # To YOLO, an image without a file has no objects.
            return YoloAnnotations(None)
        return read_annotations(self.scores, rle, self.outlines, self._image_header.place)

    def raster(self) -> Raster:
        """The image alone."""
        return read_raster(self.image, self._is_volume, self.inputs.spacing, self.inputs.window)

    def read(self, large: Workspace | None = None) -> Sample:
        """In memory, unless it is `large`. Then only the files that have no cheap windows are copied."""
        inputs, seconds, unknown = self.inputs, dict[str, float](), None
        reading = self.image, self._is_volume, inputs.spacing, inputs.window
        with timed(seconds, "image"):
            image = LazyRaster.open(*reading, *large.copy("image")) if large else self.raster()
        shape, notes = image.shape, self._batch_notes(image)
        if large:
            checked_bytes(PROCESS_BYTES + self._held_whole(math.prod(shape)), large.limit, Extent(shape, 1))
        with timed(seconds, "unary"):
            if self.prompts:
                target: Any = read_prompts(image, **self.prompts).require_object()
            elif self.prompts is not None:
                target = Prompts(shape)
            elif inputs.unary.model:
                target, unknown = self._model_scores(image)
            elif self.has_instances:
                target = self.instances(shape)
            else:
                target = self._scores(image, large)
                notes += target.notes if isinstance(target, LazyScores) else notes_on(target, self._options)
        if large and self.layers and suffix(self.layers) != ".json":
            layers: Any = LazyLayers.open(self.layers, shape, *large.copy("layers"))
        else:
            layers = None if self.layers is None else read_layers(self.layers, shape)
        own, theirs = self._image_header, self._scores_header or Header(())
        no_data = tuple(each.no_data for each in (own, theirs) if each.no_data is not None)
        sample = Sample(image, target, layers, inputs.cache, self.place, no_data, seconds, notes, unknown)
        valid = sample.raster.valid if isinstance(target, Scores) and not large else None
        if valid is not None and not valid.any():
            raise InputError("every pixel of the image or of its scores is NaN or marked as no data")
        stated = self._options.kind != "auto" if self.annotation_format else self._options.layout
        if own.turned and self.scores is not None and not (theirs.turned or stated):
            with about(self.scores):
                stretched = bool(self._options.fit) or self.annotation_format == "yolo"
                refuse_unturned(image.pixels, target, own.turned, stretched)
        return sample

    @property
    def place(self) -> Georeference | None:
        """The image's, or else that of a mask of its size. What it notes of the labels is the mask's."""
        own, theirs = self._image_header.place, (self._scores_header or Header(())).place
        if own:
            fields = isinstance(own.notes, dict) and own.notes
            return replace(own, notes=(theirs and theirs.notes) or fields or None)
        fits = theirs and theirs.shape == self._image_header.shape[: len(theirs.shape)]
        return theirs if fits and "wh" not in (self._options.layout or "") else None

    @property
    def _is_folder(self) -> bool:
        return isinstance(self.scores, Path) and self.scores.is_dir()

    @cached_property
    def _options(self) -> ScoreOptions:
        """The user's, with what the kind of file says where they are silent."""
        options, ending = self.inputs.unary.options, suffix(self.scores) if self.scores else ""
        if options.kind == "auto" and self._is_folder:
            return replace(options, kind="instances")
        is_scan = suffix(self.image) in SCAN_SUFFIXES
        if ending in nrrd.SUFFIXES:
            is_picture = bool(self._image_header.axes) and not is_scan
            return nrrd.options_for(look(self.scores, _WHAT), options, is_picture)
        if options.classes is None and ending in textonboost.SUFFIXES:
            # That format is known from published scores alone, so there the count does tell the classes.
            return replace(options, classes=known_classes((self._scores_header or Header((0,))).shape[-1]))
        if is_scan and not (options.layout or options.fit) and (header := self._scores_header):
            layout = scan_layout(self.scores, self.inputs.unary.key, header.shape, self._image_header.shape)
            return replace(options, layout=layout)
        return options

    def _read_options(self) -> ScoreOptions:
        """With any file of confidence read."""
        if self.confidence is None:
            return self._options
        decoded = decode(self.confidence, "a confidence for each pixel")
        values = decoded.array if decoded.palette is None else decoded.palette[decoded.array]
        return replace(self._options, confidence=values)

    @cached_property
    def _image_header(self) -> Header:
        return look(self.image, "an image")

    @property
    def _scores_header(self) -> Header | None:
        return self._placed_header[0]

    @property
    def regridding(self) -> Regridding | None:
        return self._placed_header[1]

    def decoded(self) -> Decoded:
        return decode_on(self.scores, _WHAT, self._image_header, self.inputs.unary.key)

    @cached_property
    def _placed_header(self) -> tuple[Header | None, Regridding | None]:
        source, key = self.scores, self.inputs.unary.key
        if source is None:
            return None, None
        if key and suffix(source) not in (*npz.SUFFIXES, *matlab.SUFFIXES):
            raise InputError(f"--unary-key cannot be used with {source.name}: it is for .npz and .mat files")
        if self.annotation_format or self._is_folder:
            return None, None
        if isinstance(source, Path) and suffix(source) not in SCORE_SUFFIXES:
            raise InputError(f"{source}: scores and masks must be saved as one of {' '.join(SCORE_SUFFIXES)}")
        return look_on(source, _WHAT, self._image_header, key)

    @property
    def _is_volume(self) -> bool | None:
        """What the options and the headers say."""
        if self.inputs.spacing is None and (self.annotation_format or self.volume is not None):
            return bool(self.volume)
        return is_volume(self.inputs.spacing, self._scores_header, self._options.layout, self._image_header)

    @property
    def _batch(self) -> str:
        """The scores in words, if they could be a batch's."""
        header, stated = self._scores_header, self.has_instances or self.inputs.spacing or self.volume
        could = header and not stated and could_be_batch(self._image_header, header, self._options.layout)
        return f"scores of {dimensions(header.shape)}" if header and could else ""

    def _batch_notes(self, image: Raster | LazyRaster) -> list[str]:
        if not self._batch or len(image.shape) < 3:
            return []
        if isinstance(image, Raster) and not are_slices(image.pixels):
            raise InputError(f"{self._batch} look like a batch, since the images are unlike: {_FOR_BATCHES}")
        return [f"{self._batch} are taken for a volume; if they are a batch, {_FOR_BATCHES}"]

    def _held_whole(self, pixels: int) -> int:
        """The bytes of what cannot be read a window at a time."""
        marked = self.prompts and (self.prompts["scribbles"] or self.prompts["mask"])
        generated = self.layers and suffix(self.layers) == ".json"
        is_whole = self.has_instances or self.regridding
        values = math.prod(self._scores_header.shape) if is_whole and self._scores_header else 0
        per_pixel = _MARKED_BYTES * bool(marked) + 8 * USUAL_DEPTH * bool(generated)
        return _INSTANCE_BYTES * values + pixels * per_pixel

    def instances(self, shape: Shape) -> InstanceSet:
        options = self._read_options()
        if self.boxes is not None:
            found = interpret_boxes(self.boxes, shape)
        elif self.annotation_format:
            require_flat(shape, "an annotation")
            if options.kind not in ("auto", "instances"):
                raise InputError(f'`kind="{options.kind}"` cannot be used with annotations')
            marks, faults, left_alone = marks_on(annotations := self.annotations(), shape)
            titles = annotations.titles
            found = InstanceSet.numbered(list(marks.values()), f"{len(marks)} of {len(titles)} annotations")
            found = replace(
                found,
                kind="annotations",
                positions=tuple(marks),
                titles=[titles[at] for at in marks],
                faults=faults,
                annotations=annotations,
                left_alone=left_alone,
            )
        elif self._is_folder:
            found = read_mask_folder(self.scores, self._image_header, shape, options)
        elif self._scores_header and 0 in self._scores_header.shape:  # A detector found nothing.
            found = InstanceSet.numbered([], "no masks")
        else:
            with about(self.scores):
                found = interpret_instances(self.decoded(), shape, options)
        refuse_unusable("stack" if self._is_folder and found.kind == "ids" else found.kind, options)
        assert not isinstance(options.confidence, Path)
        return replace(found, confidence=options.confidence)

    def _scores(self, image: Raster | LazyRaster, large: Workspace | None) -> Scores | LazyScores:
        options, shape, key = self._options, image.shape, self.inputs.unary.key
        scores: Scores | LazyScores
        with about(self.scores):
            if large and not self.regridding:
                stated = replace(options, confidence=None) if self.confidence else options
                scores = LazyScores.open(self.scores, shape, stated, *large.copy("scores"), key)
                if self.confidence:
                    reading = ScoreOptions("probability", fit=options.fit)
                    confidence = LazyScores.open(self.confidence, shape, reading, *large.copy("confidence"))
                    scores = replace(scores, confidence=confidence)
            else:
                decoded = self.decoded()
                if self.inputs.unary.is_folder and not large and is_copy(decoded.array, image.pixels[()]):
                    raise InputError("is a copy of the image, not a mask of it")
                try:
                    scores = interpret_scores(decoded, shape, self._read_options())
                except MisfitError as error:
                    reason = f"{self._batch} look like a batch: {_FOR_BATCHES}" if self._batch else error
                    raise InputError(reason) from error
            corner = scores.window((slice(0, 1),) * len(shape))
            is_mask = corner.from_mask and options.background_threshold is None
            refuse_unusable("mask" if is_mask else "scores", options)
        return scores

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
