"""Where the scores of image files come from: files, or a unary model through the stage cache."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lsm_seg._base.cache import StageCache
from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import checked_classes
from lsm_seg.data.decoded import Header, Shape
from lsm_seg.data.interpret.image_rules import is_volume
from lsm_seg.data.interpret.instances import InstanceSet, interpret_instances
from lsm_seg.data.interpret.score_rules import adjusted, interpret_scores, least_class_count, score_shape
from lsm_seg.data.known_classes import known_classes
from lsm_seg.data.raster import Raster
from lsm_seg.data.scores import ScoreOptions, Scores
from lsm_seg.engine.pairing import paired_file
from lsm_seg.formats import textonboost
from lsm_seg.formats.load import refuse_misplaced
from lsm_seg.formats.reading import about
from lsm_seg.formats.registry import SCORE_SUFFIXES, decode, look, suffix

if TYPE_CHECKING:
    from lsm_seg.unaries import UnaryModel


_WHAT = "scores or a mask"


@lru_cache(maxsize=2)
def _load_model(name: str, backbone: str | None, _changed: int) -> "UnaryModel":
    from lsm_seg.unaries import load_unary_model

    return load_unary_model(name, backbone)


@dataclass(frozen=True)
class UnarySource:
    """Where scores come from: a file, a folder of files named like the images, or a model."""

    name: str  # A shipped model's name, or an absolute path.
    is_model: bool
    options: ScoreOptions = field(default_factory=ScoreOptions)
    key: str | None = None
    backbone: str | None = None

    @classmethod
    def of(
        cls,
        unary: str | Path | None,
        options: ScoreOptions | None = None,
        key: str | None = None,
        backbone: str | None = None,
    ) -> "UnarySource":
        from lsm_seg.unaries import DEFAULT_UNARY, KINDS, is_unary_model, locate_backbone

        name = str(DEFAULT_UNARY if unary is None else unary)
        if name not in KINDS:
            if not name or not Path(name).exists():
                raise InputError(f"--unary {name}: no such file or folder, nor one of {', '.join(KINDS)}")
            name = str(Path(name).absolute())
        return cls(
            name, is_unary_model(name), options or ScoreOptions(), key, backbone and locate_backbone(backbone)
        )

    @property
    def model(self) -> "UnaryModel | None":
        """Loaded once in each process."""
        if not self.is_model:
            return None
        path = Path(self.name)
        return _load_model(self.name, self.backbone, path.stat().st_mtime_ns if path.is_absolute() else 0)

    @property
    def is_folder(self) -> bool:
        return not self.is_model and Path(self.name).is_dir()

    def file_for(self, image_path: Path) -> Path:
        return paired_file(Path(self.name), image_path) if self.is_folder else Path(self.name)

    def confidence_file(self, image_path: Path) -> Path | None:
        """The file of an image's per-pixel confidence, if there is one."""
        given = self.options.confidence
        if not isinstance(given, Path):
            return None
        return paired_file(given, image_path, ("", ".confidence", "_confidence")) if given.is_dir() else given

    def options_for(self, image_path: Path) -> ScoreOptions:
        """The options, with any file of confidence read."""
        if (path := self.confidence_file(image_path)) is None:
            return self.options
        decoded = decode(path, "a confidence for each pixel")
        values = decoded.array if decoded.palette is None else decoded.palette[decoded.array]
        return replace(self.options, confidence=values)

    def identity(self, image_path: Path) -> list[Any]:
        """All that decides an image's scores besides the image, for content_key."""
        origin = [self.model.fingerprint, self.backbone] if self.model else self.file_for(image_path)
        confidence = self.confidence_file(image_path)
        return [origin, self.options.key(), self.key, *([confidence] if confidence else [])]

    def stored_shape(self, image_path: Path) -> Shape | None:
        """The shape of an image's scores, from their file's header; None for a model's."""
        header = self.checked_header(image_path)
        return score_shape(header) if header else None

    def checked_header(self, image_path: Path) -> Header | None:
        if self.is_model:
            return None
        path = self.file_for(image_path)
        if suffix(path) not in SCORE_SUFFIXES:
            raise InputError(f"{path}: scores and masks must be saved as one of {' '.join(SCORE_SUFFIXES)}")
        header = look(path, _WHAT, self.key)
        refuse_misplaced(path, header, image_path)
        return header

    def is_volume(self, image_path: Path, spacing: Sequence[float] | None) -> bool | None:
        """What the options and the files' headers say of an image."""
        return is_volume(
            spacing, self.checked_header(image_path), self.options.layout, look(image_path, "an image")
        )

    def least_class_count(self, image_path: Path, shape: Shape) -> int:
        """The number of classes, without loading the scores. A mask may turn out to have more."""
        if self.model:
            return len(self.model.classes)
        with about(self.file_for(image_path)):
            return least_class_count(self.stored_shape(image_path) or (), shape, self.options)

    def instances(self, image_path: Path, shape: Shape) -> InstanceSet:
        """For the kinds instances and multilabel."""
        path = self.file_for(image_path)
        with about(path):
            return interpret_instances(decode(path, _WHAT, self.key), shape, self.options)

    def scores(self, image_path: Path, image: Raster, cache: StageCache) -> Scores:
        options = self.options_for(image_path)
        if (model := self.model) is None:
            self.checked_header(image_path)
            return read_scores(self.file_for(image_path), image.shape, options, self.key)
        classes = checked_classes(self.options.classes or model.classes, len(model.classes))
        key = [image.pixels, model.fingerprint, self.backbone]
        values = cache.fetch("unary", key, lambda: model.coarse_probabilities(image.pixels))
        words = f"the {model.kind} model's probabilities"
        return adjusted(Scores(values, "probability", image.shape, classes, words), options)


def read_scores(path: Path, shape: Shape, options: ScoreOptions, key: str | None = None) -> Scores:
    """The scores in a file, for an image of `shape`."""
    decoded = decode(path, _WHAT, key)
    if options.classes is None and path.suffix.lower() in textonboost.SUFFIXES:
        # That format is known from published scores alone, so there the count does tell the classes.
        options = replace(options, classes=known_classes(decoded.array.shape[-1]))
    with about(path):
        return interpret_scores(decoded, shape, options)
