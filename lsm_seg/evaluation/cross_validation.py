"""The thesis's protocol: grid files, and a search that scores each fold with what the others chose."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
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
    """One model's grid.

    Attributes:
        inherited: for a key, the earlier model whose commonest choice it takes.
        settled: the values of those keys, once they are known.
    """

    name: str
    base: ModelConfig
    axes: dict[str, list[float]]
    inherited: dict[str, str]
    settled: Choice = field(default_factory=dict)

    @property
    def choices(self) -> list[Choice]:
        combinations = itertools.product(*self.axes.values())
        return [dict(zip(self.axes, values, strict=True)) | self.settled for values in combinations]

    @property
    def configs(self) -> list[ModelConfig]:
        return list(map(self.base.override, self.choices))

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
    is_preset = model in preset_names()
    name, base = model if is_preset else Path(model).stem, load_model(model if is_preset else folder / model)
    inherited = {key: str(value.get("from")) for key, value in entry.items() if isinstance(value, dict)}
    for key, source in inherited.items():
        if source not in earlier or key not in earlier[source].axes:
            raise InputError(f"{key}: write {{from: MODEL}}, with an earlier model that searches {key}")
    listed = {key: value if isinstance(value, list) else [value] for key, value in entry.items()}
    for key, value in entry.items():
        if isinstance(value, str) and "," in value:
            raise InputError(f"{key}: write several values in brackets, like [0.5, 1], not {value}")
    axes = validated(_Axes, {key: values for key, values in listed.items() if key not in inherited}).root
    if repeating := [key for key, values in axes.items() if len({*values}) < len(values)]:
        raise InputError(
            f"{repeating[0]}: the list repeats a value; a decimal needs a point, like [0.5, 1.5]"
        )
    search = Search(name, base, axes, inherited)
    count = sum(math.prod(map(len, each.axes.values())) for each in (search, *earlier.values()))
    if count > _MOST_SETTINGS:
        raise InputError(f"the grid comes to {count:,} settings, and may have {_MOST_SETTINGS:,} at most")
    for config in search.configs:
        check_baseline(config)
    return search


@dataclass(frozen=True)
class Selection:
    """What one model's search came to."""

    search: Search
    objective: Objective
    losses: np.ndarray  # Of each of its choices, on all the images.
    by_fold: list[Choice]
    held_out: list[MetricSums]  # Each image's, under the choice of its fold.

    @property
    def winner(self) -> Choice:
        return self.search.choices[self.losses.argmin()]

    @property
    def commonest(self) -> Choice:
        place = self.search.choices.index
        return min(self.by_fold, key=lambda choice: (-self.by_fold.count(choice), self.losses[place(choice)]))


@dataclass(frozen=True)
class CrossValidation:
    folds: list[np.ndarray]  # Positions in the evaluator's samples.
    selections: dict[str, Selection]

    def config_for(self, model: str, position: int) -> ModelConfig:
        """What the image at `position` was scored with."""
        fold = [position in each for each in self.folds].index(True)
        return self.selections[model].search.base.override(self.selections[model].by_fold[fold])


def cross_validate(
    evaluator: Evaluator, searches: Sequence[Search], fold_count: int, objective: Objective
) -> CrossValidation:
    _folds(evaluator, fold_count)
    # One pass for all the grids that wait for no other, so that they share an image's scores and layers.
    first = [config for search in searches if not search.inherited for config in search.configs]
    evaluator.run([INPUT_MODEL, *first])
    while True:
        folds, failures = _folds(evaluator, fold_count), len(evaluator.failures)
        selections: dict[str, Selection] = {}
        for search in searches:
            settled = {key: selections[source].commonest[key] for key, source in search.inherited.items()}
            search = replace(search, settled=settled)
            evaluator.run(search.configs)
            if len(evaluator.failures) > failures:
                break  # Choose again from the start, so that every model sees the same images.
            selections[search.name] = _select(evaluator, search, folds, objective)
        else:
            return CrossValidation(folds, selections)


def likely_configs(searches: Sequence[Search]) -> list[ModelConfig]:
    """All that `cross_validate` will solve, if every inherited value turns out to be its grid's largest."""
    axes, configs = {search.name: search.axes for search in searches}, [INPUT_MODEL]
    for search in searches:
        largest = {key: max(axes[source][key]) for key, source in search.inherited.items()}
        configs += replace(search, settled=largest).configs
    return configs


def _folds(evaluator: Evaluator, count: int) -> list[np.ndarray]:
    if len(evaluator.samples) < count:
        raise InputError(f"{count} folds need as many images, but {len(evaluator.samples)} can be scored")
    splitter = KFold(count, shuffle=True, random_state=evaluator.dataset.seed)
    return [fold for _, fold in splitter.split(evaluator.samples)]


def _select(evaluator: Evaluator, search: Search, folds: list[np.ndarray], objective: Objective) -> Selection:
    if search.base.method == "robust-pn" and objective.metric in NEED_MARGINALS:
        objective = Objective("accuracy", objective.width)
    configs, samples = search.configs, evaluator.samples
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
    best, held_out = losses[:, 1:].argmin(axis=0), dict[np.integer, MetricSums]()
    for fold, chosen in zip(folds, best, strict=True):
        held_out.update(zip(fold, evaluator.sums(configs[chosen], [samples[at] for at in fold]), strict=True))
    by_fold = [search.choices[chosen] for chosen in best]
    return Selection(search, objective, losses[:, 0], by_fold, [held_out[index] for index in everything])


def summarise_cv(evaluator: Evaluator, cv: CrossValidation) -> Summary:
    """What cross-validation adds to metrics.json."""
    return {
        "folds": [[evaluator.samples[index].name for index in fold] for fold in cv.folds],
        "models": {model: _described(selection, cv.folds) for model, selection in cv.selections.items()},
    }


def _described(selection: Selection, folds: Sequence[np.ndarray]) -> Summary:
    by_fold = [pool_figures(Pool([selection.held_out[index] for index in fold]), METRICS) for fold in folds]
    given = {metric: [fold[metric] for fold in by_fold if fold[metric] is not None] for metric in METRICS}
    grid = zip(selection.search.choices, selection.losses, strict=True)
    return {
        "selected_by": str(selection.objective),
        "mean": {metric: float(np.mean(values)) if values else None for metric, values in given.items()},
        "deviation": {
            metric: float(np.std(values, ddof=1)) if len(values) > 1 else None
            for metric, values in given.items()
        },
        "folds": [{"choice": choice, **own} for choice, own in zip(selection.by_fold, by_fold, strict=True)],
        "winner": selection.winner,
        "edges": selection.search.edges(selection.winner),
        "grid": [{"choice": choice, "loss": loss} for choice, loss in grid],
    }
