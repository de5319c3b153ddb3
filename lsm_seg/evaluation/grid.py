"""Grid files: for each model, the values that cross-validation chooses among."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, RootModel

from lsm_seg._base.errors import InputError, about
from lsm_seg.formats.settings_files import Settings, Version1, read_yaml, validated
from lsm_seg.models import ModelConfig, preset_names
from lsm_seg.models.baselines.settings import check_baseline
from lsm_seg.models.loading import load_model

Choice = dict[str, float]
THESIS_GRID = Path(__file__).with_name("thesis_grid.yaml")


class _GridFile(Settings):
    version: Version1 = 1
    models: Annotated[dict[str, dict[str, Any] | None], Field(min_length=1)]


_Axes = RootModel[dict[str, Annotated[list[float], Field(min_length=1)]]]


@dataclass(frozen=True)
class Search:
    """One model's grid. `inherited` names, for a key, the earlier model whose commonest choice it takes."""

    name: str
    base: ModelConfig
    axes: dict[str, list[float]]
    inherited: dict[str, str]

    @property
    def choices(self) -> list[Choice]:
        return [
            dict(zip(self.axes, values, strict=True)) for values in itertools.product(*self.axes.values())
        ]

    def edges(self, choice: Choice) -> dict[str, str]:
        """The keys whose value is the "lowest" or "highest" of several. Nothing lies below 0."""
        return {
            key: "lowest" if choice[key] == min(values) else "highest"
            for key, values in self.axes.items()
            if len(values) > 1 and choice[key] != 0 and choice[key] in (min(values), max(values))
        }


def read_grids(paths: Sequence[Path]) -> list[Search]:
    searches: dict[str, Search] = {}
    for path in paths:
        if "models" not in (content := read_yaml(path)):
            raise InputError(f"{path}: a grid names its models, as in models: {{pair: {{gamma: [0.5, 1]}}}}")
        for model, entry in validated(_GridFile, content, path).models.items():
            with about(path), about(model):
                search = _search(model, entry or {}, path.parent, searches)
                if searches.setdefault(search.name, search) is not search:
                    raise InputError("an earlier model has this name")
    return list(searches.values())


def _search(model: str, entry: dict[str, Any], folder: Path, earlier: Mapping[str, Search]) -> Search:
    name, base = (
        (model, load_model(model))
        if model in preset_names()
        else (Path(model).stem, load_model(folder / model))
    )
    inherited = {key: str(value.get("from")) for key, value in entry.items() if isinstance(value, dict)}
    for key, source in inherited.items():
        if source not in earlier or key not in earlier[source].axes:
            raise InputError(f"{key}: write {{from: MODEL}}, with an earlier model that searches {key}")
    listed = {
        key: value if isinstance(value, list) else [value]
        for key, value in entry.items()
        if key not in inherited
    }
    for key, value in entry.items():
        if isinstance(value, str) and "," in value:
            raise InputError(f"{key}: write several values in brackets, like [0.5, 1], not {value}")
    axes = {key: list(dict.fromkeys(values)) for key, values in validated(_Axes, listed).root.items()}
    search = Search(name, base, axes, inherited)
    for choice in search.choices:
        check_baseline(base.override(choice))
    return search
