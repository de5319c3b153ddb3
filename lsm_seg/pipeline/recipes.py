"""A model, however it is given, as a Recipe."""

from collections.abc import Mapping
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from lsm_seg._base.errors import InputError
from lsm_seg.baselines.settings import Baseline
from lsm_seg.evidence.network import load_network
from lsm_seg.io.settings_files import validated
from lsm_seg.models import Recipe
from lsm_seg.models.files import preset_names, read_model_file

Model = str | Path | Mapping[str, Any] | Recipe

_RELEASED_KEYS = {
    *("version", "method", "floor", "temperature", "epsilon", "reference_size", "alpha", "beta", "layers"),
    *("gamma", "theta", "tree", "label_cost", "class_costs", "truncation", "dense_crf"),
}


def load_recipe(model: Model) -> Recipe:
    """A preset by name, a model file, or a mapping of what a model file holds."""
    if isinstance(model, Recipe):
        return model
    if isinstance(model, Mapping):
        return _validated(dict(model), "model")
    if not isinstance(model, str | PathLike):
        raise InputError(f"the model must be a preset's name, a file or a dict, not {type(model).__name__}")
    return _preset(model) if model in preset_names() else _validated(read_model_file(model), model)


def recipe_key(recipe: Recipe) -> dict[str, Any]:
    """Every setting, as stored work is keyed. One that 0.1.0 lacked counts only away from its default.

    A network counts by its content, so that new weights never pass for the old.
    """
    usual = Baseline().model_dump(mode="json")
    settings = usual | recipe.model_dump(mode="json")
    keyed = {key: value for key, value in settings.items() if key in _RELEASED_KEYS or value != usual[key]}
    if recipe.evidence == "learned":
        keyed["network_digest"] = load_network(recipe.network).digest
    return keyed


@cache
def _preset(name: str) -> Recipe:
    return _validated(read_model_file(name), name)


def _validated(content: dict[str, Any], source: object) -> Recipe:
    # Any model may carry a baseline's settings, which it then ignores.
    baseline_keys = Baseline.model_fields.keys() - Recipe.model_fields.keys()
    plain = content.get("method", "submodular") == "submodular" and baseline_keys.isdisjoint(content)
    return validated(Recipe if plain else Baseline, content, source)
