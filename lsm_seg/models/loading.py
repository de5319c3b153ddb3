"""A model, however it is given, as a ModelConfig."""

from collections.abc import Mapping
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from lsm_seg._base.errors import InputError
from lsm_seg._base.pretrained import stored_weights
from lsm_seg.formats.settings_files import validated
from lsm_seg.models import ModelConfig
from lsm_seg.models.baselines.settings import Baseline
from lsm_seg.models.files import preset_names, read_model_file
from lsm_seg.refiner.network import load_network, object_network
from lsm_seg.sam2.weights import Weights

Model = str | Path | Mapping[str, Any] | ModelConfig


def load_model(model: Model) -> ModelConfig:
    """A preset by name, a model file, or a mapping of what a model file holds."""
    if isinstance(model, ModelConfig):
        return model
    if isinstance(model, Mapping):
        return _validated(dict(model), "model")
    if not isinstance(model, str | PathLike):
        raise InputError(f"the model must be a preset's name, a file or a dict, not {type(model).__name__}")
    return _preset(model) if model in preset_names() else _validated(read_model_file(model), model)


def model_key(config: ModelConfig) -> dict[str, Any]:
    """Every setting, as records show it. A network counts by its content, not by its name."""
    keyed = Baseline().model_dump(mode="json") | config.model_dump(mode="json")
    if config.evidence == "learned":
        keyed["network_digest"] = load_network(config.network).digest
        keyed["object_network_digest"] = object_network().digest
    if config.sam2 and stored_weights(config.sam2.backbone):  # With the user's own regions, none are fetched.
        weights = Weights.of(config.sam2.backbone)
        keyed |= {"backbone_key": weights.digest, "backbone_revision": weights.revision}
    return keyed


@cache
def _preset(name: str) -> ModelConfig:
    return _validated(read_model_file(name), name)


def _validated(content: dict[str, Any], source: object) -> ModelConfig:
    # Any model may carry a baseline's settings, which it then ignores.
    baseline_keys = Baseline.model_fields.keys() - ModelConfig.model_fields.keys()
    plain = content.get("method", "submodular") == "submodular" and baseline_keys.isdisjoint(content)
    return validated(ModelConfig if plain else Baseline, content, source)
