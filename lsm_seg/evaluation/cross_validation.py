"""The thesis's protocol: grid files, and a search that scores each fold with what the others chose."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, RootModel
from sklearn.model_selection import KFold

from lsm_seg._base.errors import InputError, about
from lsm_seg.evaluation.accumulator import MetricSums
from lsm_seg.evaluation.evaluator import INPUT_MODEL, Evaluator
from lsm_seg.evaluation.metrics import METRICS, NEED_MARGINALS, Objective, Pool
from lsm_seg.evaluation.summary import Summary, pool_figures
from lsm_seg.formats.settings_files import Settings, Version1, read_yaml, validated
from lsm_seg.models import ModelConfig, preset_names
from lsm_seg.models.baselines.settings import check_baseline
from lsm_seg.models.loading import load_model

Choice = dict[str, float]
THESIS_GRID = Path(__file__).with_name("thesis_grid.yaml")
_MOST_SETTINGS = 10_000
_Axes = RootModel[dict[str, Annotated[list[float], Field(min_length=1)]]]


class _GridFile(Settings):
    version: Version1 = 1
    models: Annotated[dict[str, dict[str, Any] | None], Field(min_length=1)]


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
    axes = validated(_Axes, listed).root
    if repeating := [key for key, values in axes.items() if len({*values}) < len(values)]:
        raise InputError(
            f"{repeating[0]}: the list repeats a value; a decimal needs a point, like [0.5, 1.5]"
        )
    count = sum(
        math.prod(map(len, each.values())) for each in (axes, *(other.axes for other in earlier.values()))
    )
    if count > _MOST_SETTINGS:
        raise InputError(f"the grid comes to {count:,} settings, and may have {_MOST_SETTINGS:,} at most")
    search = Search(name, base, axes, inherited)
    for choice in search.choices:
        check_baseline(base.override(choice))
    return search


@dataclass(frozen=True)
class Selection:
    """What one model's search came to. Its choices are indices into `search.choices`."""

    search: Search
    objective: Objective
    inherited: Choice
    losses: np.ndarray  # Of each choice, on all the images.
    by_fold: list[int]
    held_out: list[MetricSums]  # Each image's, under the choice of its fold.

    @property
    def winner(self) -> int:
        return int(self.losses.argmin())

    @property
    def commonest(self) -> int:
        return min(self.by_fold, key=lambda choice: (-self.by_fold.count(choice), self.losses[choice]))

    def settings(self, choice: int) -> Choice:
        return self.search.choices[choice] | self.inherited

    def config(self, choice: int) -> ModelConfig:
        return self.search.base.override(self.settings(choice))


@dataclass(frozen=True)
class CrossValidation:
    folds: list[np.ndarray]  # Positions in the evaluator's samples.
    selections: dict[str, Selection]

    def config_for(self, model: str, position: int) -> ModelConfig:
        """What the image at `position` was scored with."""
        selection = self.selections[model]
        return next(
            selection.config(choice)
            for choice, fold in zip(selection.by_fold, self.folds, strict=True)
            if position in fold
        )


def cross_validate(
    evaluator: Evaluator, searches: Sequence[Search], fold_count: int, objective: Objective
) -> CrossValidation:
    _folds(evaluator, fold_count)
    # One pass for all the grids that wait for no other, so that they share an image's scores and layers.
    first = [config for search in searches if not search.inherited for config in _configs(search, {})]
    evaluator.run([INPUT_MODEL, *first])
    while True:
        folds, failures = _folds(evaluator, fold_count), len(evaluator.failures)
        selections: dict[str, Selection] = {}
        for search in searches:
            inherited = {
                key: selections[source].settings(selections[source].commonest)[key]
                for key, source in search.inherited.items()
            }
            evaluator.run(_configs(search, inherited))
            if len(evaluator.failures) > failures:
                break  # Choose again from the start, so that every model sees the same images.
            selections[search.name] = _select(evaluator, search, inherited, folds, objective)
        else:
            return CrossValidation(folds, selections)


def likely_configs(searches: Sequence[Search]) -> list[ModelConfig]:
    """All that `cross_validate` will solve, if every inherited value turns out to be its grid's largest."""
    axes = {search.name: search.axes for search in searches}
    return [INPUT_MODEL] + [
        config
        for search in searches
        for config in _configs(search, {key: max(axes[name][key]) for key, name in search.inherited.items()})
    ]


def _configs(search: Search, inherited: Choice) -> list[ModelConfig]:
    return [search.base.override(choice | inherited) for choice in search.choices]


def _folds(evaluator: Evaluator, count: int) -> list[np.ndarray]:
    if len(evaluator.samples) < count:
        raise InputError(f"{count} folds need as many images, but {len(evaluator.samples)} can be scored")
    return [
        fold
        for _, fold in KFold(count, shuffle=True, random_state=evaluator.dataset.seed).split(
            evaluator.samples
        )
    ]


def _select(
    evaluator: Evaluator, search: Search, inherited: Choice, folds: list[np.ndarray], objective: Objective
) -> Selection:
    if search.base.method == "robust-pn" and objective.metric in NEED_MARGINALS:
        objective = Objective("accuracy", objective.width)
    configs, samples = _configs(search, inherited), evaluator.samples
    everything = np.arange(len(samples))
    subsets = [everything, *(np.setdiff1d(everything, fold) for fold in folds)]
    losses = np.array(
        [
            [objective.loss([all_sums[index] for index in subset], evaluator.widths) for subset in subsets]
            for all_sums in map(evaluator.sums, configs)
        ]
    )
    if np.isnan(losses).any():
        raise InputError(f"these images' truth gives no {objective} to choose by")
    by_fold = losses[:, 1:].argmin(axis=0).tolist()
    held_out: dict[np.integer, MetricSums] = {}
    for fold, choice in zip(folds, by_fold, strict=True):
        held_out |= dict(
            zip(fold, evaluator.sums(configs[choice], [samples[index] for index in fold]), strict=True)
        )
    return Selection(
        search, objective, inherited, losses[:, 0], by_fold, [held_out[index] for index in everything]
    )


def summarise_cv(evaluator: Evaluator, cv: CrossValidation) -> Summary:
    """What cross-validation adds to metrics.json."""
    return {
        "folds": [[evaluator.samples[index].name for index in fold] for fold in cv.folds],
        "models": {model: _described(selection, cv.folds) for model, selection in cv.selections.items()},
    }


def _described(selection: Selection, folds: Sequence[np.ndarray]) -> Summary:
    search, objective = selection.search, selection.objective
    by_fold = [pool_figures(Pool([selection.held_out[index] for index in fold]), METRICS) for fold in folds]
    given = {metric: [fold[metric] for fold in by_fold if fold[metric] is not None] for metric in METRICS}
    return {
        "selected_by": str(objective),
        "mean": {metric: float(np.mean(values)) if values else None for metric, values in given.items()},
        "deviation": {
            metric: float(np.std(values, ddof=1)) if len(values) > 1 else None
            for metric, values in given.items()
        },
        "folds": [
            {"choice": selection.settings(choice), **figures}
            for choice, figures in zip(selection.by_fold, by_fold, strict=True)
        ],
        "winner": selection.settings(selection.winner),
        "edges": search.edges(search.choices[selection.winner]),
        "grid": [
            {"choice": selection.settings(choice), "loss": loss}
            for choice, loss in enumerate(selection.losses)
        ],
    }
