"""What `predict` is to do, and the one place where an option that cannot act is refused."""

import math
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from lsm_seg._base.errors import InputError
from lsm_seg.core.solvers.progress import Progress
from lsm_seg.core.terms.protocol import Term
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.models import ModelConfig
from lsm_seg.models.baselines.settings import check_baseline
from lsm_seg.models.loading import Model, load_model, model_key
from lsm_seg.sam2.weights import Weights

PROCESS_BYTES = 3e8


@dataclass(frozen=True)
class Workspace:
    """Where a sample above the memory `limit` keeps its finished tiles.

    Attributes:
        folder: gives it, and holds it for this run, only when it is needed.
        key: tells this sample and its settings from any others.
        outputs: which of "marginals" and "entropy" to keep beside the labels.
    """

    limit: float = math.inf
    folder: Callable[[], Path] = Path
    key: str = ""
    outputs: Collection[str] = ()
    scheduler: str | None = None

    def copy(self, name: str) -> tuple[Path, float]:
        """Where an input may be copied to, and the bytes that decoding it may take."""
        return self.folder() / f"{name}.npy", self.limit - PROCESS_BYTES


@dataclass(frozen=True)
class PredictConfig:
    """The model, and the arguments of `segment` and `segment_instances` by these names."""

    model: ModelConfig
    solver: str = "auto"
    tol: float = 1e-3
    max_iter: int = 1000
    exclusive: bool = False
    min_confidence: float | None = None
    terms: Sequence[Term] = ()
    callback: Callable[[Progress], None] | None = None
    shares: dict | None = None  # A warm start; see `Goal`.

    @classmethod
    def of(
        cls,
        model: Model,
        overrides: Mapping[str, Any],
        has_layers: bool = False,
        warn_of: Collection[str] = (),
        **options: Any,
    ) -> "PredictConfig":
        """Loaded and checked, as in `check_models`."""
        config = cls(load_model(model).override(overrides), **options)
        check_models([config], overrides, has_layers, warn_of)
        return config

    @property
    def is_plain(self) -> bool:
        """Whether it leaves the labels as they are given, as the model `unary` does."""
        changes = self.exclusive or self.terms
        return not changes and self.model == ModelConfig(epsilon=self.model.epsilon)

    @property
    def solving(self) -> dict[str, Any]:
        return {"solver": self.solver, "tol": self.tol, "max_iter": self.max_iter}

    def settings(self) -> dict[str, Any]:
        """All that decides a result besides the sample, as records show it and stored work is keyed."""
        own = {"exclusive": self.exclusive, "min_confidence": self.min_confidence}
        return model_key(self.model) | self.solving | own


# For each kind of input: what messages call it, and the options that act on it.
_READING = {"layout", "fit", "classes", "confidence"}
_DENSE = {"kind", "present", "min_confidence", "terms"}
_USABLE = {
    "scores": ("scores", {*_READING, *_DENSE, "background_threshold"}),
    "mask": ("a mask", {*_READING, *_DENSE, "unknown"}),
    "model": ("a unary model's scores", {"classes", "confidence", *_DENSE}),
    "stack": ("a stack of instances", {*_READING, "kind", "exclusive"}),
    "ids": ("a map of instance ids", {*_READING - {"classes"}, "kind", "unknown", "exclusive"}),
    "multilabel": ("independent sigmoids", {*_READING, "kind"}),
    "annotations": ("annotations", {"kind", "confidence", "exclusive"}),
}


def refuse_unusable(kind: str, given: ScoreOptions | PredictConfig) -> None:
    """Raise for the first option that is set, but does nothing to this kind of input."""
    words, usable = _USABLE[kind]
    options = {name for _, names in _USABLE.values() for name in names}
    for option in fields(given):
        value = getattr(given, option.name)
        is_set = bool(value) if option.default in ((), False) else value is not option.default
        if option.name in options - usable and is_set:
            hint = '; it is for annotations, or `kind="instances"`' * (option.name == "exclusive")
            raise InputError(f"`{option.name}` cannot be used with {words}{hint}")


def check_models(
    configs: Sequence[PredictConfig],
    overrides: Mapping[str, Any],
    has_layers: bool,
    warn_of: Collection[str] = (),
) -> None:
    """Raise for a setting that none of the models would use, or only warn if it is one of `warn_of`.

    `has_layers` is for the user's own regions.
    """
    models = [each.model for each in configs]
    for model in models:
        check_baseline(model)
    layered = [model for model in models if model.method in ("submodular", "robust-pn")]
    charges = [charge for model in layered for charge in model.with_given_layers(1).charges if has_layers]
    charges += [layer for model in layered for layer in model.layers]
    powers = [each.function for each in charges] + [
        own.function for each in charges for own in each.classes.values()
    ]
    methods = {model.method for model in models}
    unused = {
        "alpha": "power" not in powers and "has no region term with an exponent",
        "beta": not charges and "has no region term",
        "theta": not any(model.gamma for model in models) and "has no Potts term unless `gamma` is above 0",
        "epsilon": methods == {"robust-pn"} and "gives no marginals",
        "superpixels": not layered and "has no region term",
        "backbone": (has_layers or not any(model.sam2 for model in models)) and "runs no SAM 2",
        "solver": "submodular" not in methods and "has a solver of its own",
        "tol": methods <= {"dense-crf", "robust-pn"} and "has no tolerance",
        "max_iter": methods == {"dense-crf"} and "runs the iterations that its model file states",
    }
    given = {name for name, value in overrides.items() if value} | ({"superpixels"} if has_layers else set())
    given |= {name for name, value in configs[0].solving.items() if value != getattr(PredictConfig, name)}
    for name, reason in unused.items():
        if reason and name in given and name in warn_of:
            warnings.warn(f"`{name}` has no effect: the model {reason}", stacklevel=5)
        elif reason and name in given:
            raise InputError(f"`{name}` cannot be used: the model {reason}")
    # Here, so that weights are fetched or refused once, and not for each image.
    for backbone in {model.sam2.backbone for model in models if model.sam2 and not has_layers}:
        Weights.of(backbone)
