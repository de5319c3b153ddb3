"""The stages before inference, through the cache: an image's scores and its layers."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.io.arrays import Shape
from lsm_seg.io.cache import StageCache, content_key
from lsm_seg.io.images import is_volume, unnamed_shape
from lsm_seg.io.reading import about
from lsm_seg.io.score_files import paired_file, read_scores, stored_shape
from lsm_seg.io.scores import ScoreOptions, Scores, checked_classes, least_class_count
from lsm_seg.models import Recipe
from lsm_seg.superpixels import searches

if TYPE_CHECKING:
    from lsm_seg.unaries import UnaryModel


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

    def identity(self, image_path: Path) -> list[Any]:
        """All that decides an image's scores besides the image, for content_key."""
        origin = [self.model.fingerprint, self.backbone] if self.model else self.file_for(image_path)
        return [origin, asdict(self.options), self.key]

    def is_volume(self, image_path: Path, spacing: Sequence[float] | None) -> bool | None:
        """What the options and the files' headers say of an image, for read_image."""
        scores = None if self.is_model else stored_shape(self.file_for(image_path), self.key)
        return is_volume(spacing, scores, self.options.layout, unnamed_shape(image_path))

    def least_class_count(self, image_path: Path, shape: Shape) -> int:
        """The number of classes, without loading the scores. A mask may turn out to have more."""
        if self.model:
            return len(self.model.classes)
        with about(path := self.file_for(image_path)):
            return least_class_count(stored_shape(path, self.key), shape, self.options)

    def scores(self, image_path: Path, image: np.ndarray, cache: StageCache) -> Scores:
        shape, model = image.shape[:-1], self.model
        if model is None:
            return read_scores(self.file_for(image_path), shape, self.options, self.key)
        classes = checked_classes(self.options.classes or model.classes, len(model.classes))
        values = cache.fetch(
            "unary", [image, model.fingerprint, self.backbone], lambda: model.coarse_probabilities(image)
        )
        return Scores(values, "probability", shape, classes, f"the {model.kind} model's probabilities")


def find_layers(
    image: np.ndarray, recipe: Recipe, cache: StageCache, spacing: Sequence[float] | None = None
) -> list[np.ndarray]:
    """The recipe's layers. Each is cached by what decides its regions, so models and weights share them."""
    wanted = recipe.searches(image.shape[:-1], spacing)
    costly = [search for search in wanted if not search.cheap and cache.folder]
    image_key = content_key(image) if costly else None
    keys = {search: [image_key, vars(search)] for search in costly}
    layers: dict[Any, Any] = {search: cache.get("layers", key) for search, key in keys.items()}
    missing = [search for search in wanted if layers.get(search) is None]
    for search, layer in zip(missing, searches.find_layers(image, missing) if missing else [], strict=True):
        layers[search] = layer
        if search in keys:
            cache.put("layers", keys[search], layer)
    return [layers[search] for search in wanted]
