"""Where the scores of image files come from: files, or a unary model through the stage cache."""

import os
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lsm_seg._base.cache import NO_CACHE, StageCache
from lsm_seg._base.errors import InputError
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.engine.config import refuse_unusable

if TYPE_CHECKING:
    from lsm_seg.unaries import UnaryModel


@lru_cache(maxsize=2)
def _load_model(name: str, backbone: str | None, _changed: int) -> "UnaryModel":
    from lsm_seg.unaries import load_unary_model

    return load_unary_model(name, backbone)


@dataclass(frozen=True)
class UnarySource:
    """Where scores come from: a file, a folder of files named like the images, or a model."""

    name: str = ""  # A shipped model's name, or an absolute path. Empty for a command without scores.
    is_model: bool = False
    options: ScoreOptions = field(default_factory=ScoreOptions)
    key: str | None = None
    backbone: str | None = None

    @classmethod
    def of(
        cls,
        unary: str | os.PathLike,
        options: ScoreOptions | None = None,
        key: str | None = None,
        backbone: str | None = None,
    ) -> "UnarySource":
        from lsm_seg.unaries import KINDS, is_unary_model, locate_backbone

        name = os.fspath(unary)
        if name not in KINDS or (name is not unary and Path(name).exists()):  # A Path names what is there.
            if not name or not Path(name).exists():
                raise InputError(f"{name}: no such file or folder, nor one of {', '.join(KINDS)}")
            name = str(Path(name).absolute())
        source = cls(
            name, is_unary_model(name), options or ScoreOptions(), key, backbone and locate_backbone(backbone)
        )
        if source.is_model:
            refuse_unusable("model", source.options)
            if key or source.options.kind not in ("auto", "probability"):
                option = "--unary-key" if key else f"--unary-kind {source.options.kind}"
                raise InputError(f"{option} cannot be used with a unary model; give a file with --unary")
        return source

    @property
    def model_overrides(self) -> dict[str, Any]:
        """A backbone that dinov2 does not take is the segmentation model's."""
        spare = self.backbone and not (self.model and self.model.kind == "dinov2")
        return {"backbone": self.backbone} if spare else {}

    @property
    def model(self) -> "UnaryModel | None":
        """Loaded once in each process."""
        if not self.is_model:
            return None
        path = Path(self.name)
        return _load_model(self.name, self.backbone, path.stat().st_mtime_ns if path.is_absolute() else 0)

    @property
    def is_folder(self) -> bool:
        return not self.is_model and bool(self.name) and Path(self.name).is_dir()


@dataclass(frozen=True)
class Inputs:
    """The options that say what goes with the images, and how all of it is read.

    Attributes:
        superpixels: a file, or a folder of files named like the images.
        window: the images' values for black and white.
        coco_dataset: the COCO file whose `images` give the file names of a list of results.
        converted: whether they go into another format, for which oriented boxes will do too.
        of_clips: whether the images are frames, in which an id means the same throughout.
    """

    unary: UnarySource = field(default_factory=UnarySource)
    cache: StageCache = NO_CACHE
    superpixels: Path | None = None
    spacing: tuple[float, ...] | None = None
    window: tuple[float, float] | None = None
    coco_dataset: Path | None = None
    converted: bool = False
    of_clips: bool = False
