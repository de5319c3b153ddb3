"""The thesis's protocol: a grid search in which each fold is scored with what the other folds chose."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import KFold

from lsm_seg._base.errors import InputError
from lsm_seg.evaluation.accumulator import MetricSums
from lsm_seg.evaluation.evaluator import Evaluator
from lsm_seg.evaluation.grid import Choice, Search
from lsm_seg.evaluation.metrics import METRICS, NEED_MARGINALS, Objective, Pool
from lsm_seg.evaluation.summary import Summary, pool_figures
from lsm_seg.models import ModelConfig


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
    evaluator.run(config for search in searches if not search.inherited for config in _configs(search, {}))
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
    return [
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
