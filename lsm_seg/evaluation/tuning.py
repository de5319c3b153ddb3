"""Fitting a model's continuous parameters with Optuna's Parzen estimator, and checking the gain."""

import itertools
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import optuna
from tqdm import tqdm

from lsm_seg import __version__
from lsm_seg._base.errors import InputError, portable
from lsm_seg.evaluation.accumulator import MetricSums
from lsm_seg.evaluation.datasets.labelled import LabelledImage
from lsm_seg.evaluation.evaluator import Evaluator
from lsm_seg.evaluation.metrics import LOWER_IS_BETTER, NEED_MARGINALS, Objective, central_interval
from lsm_seg.evaluation.summary import SUMMARY_FORMAT, Summary, describe_data
from lsm_seg.models import ModelConfig
from lsm_seg.models.layers import Range
from lsm_seg.models.loading import model_key

_RANDOM_TRIALS = 8
# With fewer images than this, a third of them is too few to judge a trial by.
_FEWEST_TO_PRUNE = 12
# Each roughness needs its evidence afresh, so a few are tried once, and the trials keep the best.
_ROUGHNESS, _ROUGHNESSES = "roughness", (1, 16)
_MOST_CHECKED = 5


@dataclass(frozen=True)
class Tuning:
    """`kept` says whether `config` is a trial ("tuned"), the "start" or the "scores" alone."""

    config: ModelConfig
    kept: str
    ranges: dict[str, Range]
    trials: list[dict[str, Any]]
    fitted: list[LabelledImage]
    held_out: list[LabelledImage]


def usual_objectives(config: ModelConfig) -> list[Objective]:
    """KL too where the model gives probabilities, since mIoU alone would let them drift."""
    probabilistic = config.method != "robust-pn" and config.epsilon > 0
    return [Objective("miou"), *[Objective("kl")] * probabilistic]


def search_ranges(
    config: ModelConfig,
    objectives: Sequence[Objective],
    fixed: Collection[str],
    given: Iterable[tuple[str, float, float]] = (),
) -> dict[str, Range]:
    """The model's ranges or the `given` ones, less the `fixed` keys, widened to hold its present values."""
    for objective in objectives:
        if objective.metric == "auc" or (objective.metric in NEED_MARGINALS and config.method == "robust-pn"):
            raise InputError(f"the method {config.method} cannot be tuned for {objective.metric}")
    tunable = config.tunable()
    if config.evidence != "given" and config.roughness is None:
        tunable[_ROUGHNESS] = (*_ROUGHNESSES, True)
    limits = {key: (low, high) for key, low, high in given}
    if unknown := [key for key in (*fixed, *limits) if key not in tunable]:
        raise InputError(f"{unknown[0]} cannot be tuned; the model's parameters are {', '.join(tunable)}")
    for key, (low, high) in limits.items():
        if not 0 < low < high:
            raise InputError(f"--range {key}: give two numbers above 0, the lower first")
        config.override({key: high})  # Refuses a value that the model cannot take.
        tunable[key] = (low, high, tunable[key][2])
    ranges = {}
    for key, (low, high, log) in tunable.items():
        # A weight of 0 has switched its term off, and stays.
        if key not in fixed and (value := value_of(config, key)) != 0:
            ranges[key] = (min(low, value or low), max(high, value or high), log)
    if not ranges:
        raise InputError("every parameter is fixed, which leaves nothing to tune")
    return ranges


def value_of(config: ModelConfig, key: str) -> float | None:
    holder: Any = config
    for part in key.split("."):
        holder = holder[int(part)] if part.isdigit() else getattr(holder, part)
    return None if holder is None else float(holder)


def scores_alone(config: ModelConfig) -> ModelConfig:
    return ModelConfig(floor=config.floor)


def tune(
    evaluators: Sequence[Evaluator],
    start: ModelConfig,
    ranges: dict[str, Range],
    objectives: Sequence[Objective],
    *,
    holdout: float,
    trials: int | None,
    deadline: float | None,
) -> Tuning:
    """Minimise the mean, over evaluators and objectives, of the loss as a fraction of the scores' own.

    No trial begins after `deadline`, a time.monotonic(). The held-out images have the last word.
    """
    seed = evaluators[0].dataset.seed
    for evaluator in evaluators:
        evaluator.run([scores_alone(start), start], _usable(evaluators))
    usable = _usable(evaluators)
    shuffled = [usable[index] for index in np.random.default_rng(seed).permutation(len(usable))]
    held = max(round(holdout * len(usable)), int(holdout > 0))
    held_out, fitted = shuffled[:held], shuffled[held:]
    if not fitted:
        raise InputError(f"holding out {held} of {len(usable)} images leaves none to fit; lower --holdout")

    losses = partial(_losses, evaluators, objectives)
    plain = cache(lambda count: np.maximum(losses(fitted[:count], scores_alone(start)), 1e-6))

    def relative_loss(config: ModelConfig, count: int = len(fitted)) -> float:
        """On the first so many of the fitted images."""
        return float(np.mean(losses(fitted[:count], config) / plain(count)))

    def late() -> bool:
        return time.monotonic() >= (deadline or np.inf)

    def values_in(trial: optuna.trial.BaseTrial) -> dict[str, float]:
        # Rounded before they are tried, so that the file written is short and is the model that was scored.
        values = {key: _short(value) if trial.number else value for key, value in trial.params.items()}
        return values | settled

    def attempt(trial: optuna.Trial) -> float:
        for key, (low, high, log) in searched.items():
            trial.suggest_float(key, low, high, log=log)
        config = start.override(values_in(trial))
        if len(fitted) >= _FEWEST_TO_PRUNE:
            trial.report(relative_loss(config, len(fitted) // 3), step=0)
            if trial.should_prune():
                raise optuna.TrialPruned
        return relative_loss(config)

    if np.isnan(least := relative_loss(start)):
        raise InputError(f"these images' truth gives no {', '.join(map(str, objectives))} to tune for")
    searched, settled = dict(ranges), {}
    if _ROUGHNESS in ranges:
        for value in map(_short, np.geomspace(*searched.pop(_ROUGHNESS)[:2], 5)):
            if not late() and (loss := relative_loss(start.override({_ROUGHNESS: value}))) < least:
                least, settled = loss, {_ROUGHNESS: value}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3),
    )
    study.enqueue_trial({key: value_of(start, key) for key in searched})
    with tqdm(total=trials, desc="trials", unit="", leave=False, disable=None) as progress:
        for done in itertools.count(1):
            study.optimize(attempt, n_trials=1)
            progress.set_postfix(best=f"{study.best_value:.4f}")
            progress.update()
            if done == trials or late() or not searched:
                break
    history: list[dict[str, Any]] = [
        {"values": values_in(trial), "loss": trial.value if trial.state.name == "COMPLETE" else None}
        for trial in study.trials
    ]
    finished = sorted((each for each in history if each["loss"] is not None), key=lambda each: each["loss"])
    best = [start.override(each["values"]) for each in finished[:_MOST_CHECKED]]
    if held_out:
        kept, config = _harmless(best, start, lambda each: np.nan_to_num(losses(held_out, each)))
    else:
        kept, config = ("tuned", best[0]) if study.best_value <= 1 else ("scores", scores_alone(start))
    return Tuning(config, kept, ranges, history, fitted, held_out)


def _short(value: float) -> float:
    return float(f"{value:.3g}")


def _harmless(
    best: Sequence[ModelConfig], start: ModelConfig, losses: Callable[[ModelConfig], np.ndarray]
) -> tuple[str, ModelConfig]:
    """The first of `best`, the start and the scores that is worse than those last two in no objective.

    There may be none, where those two each win in one. Then it is worse than neither in the first objective,
    and as good in the others as that allows.
    """
    rivals = [("start", start), ("scores", scores_alone(start))]
    bar = np.min([losses(config) for _, config in rivals], axis=0)
    # What the fitted images rank below the start is no candidate.
    better = itertools.takewhile(lambda config: model_key(config) != model_key(start), best)
    candidates = [("tuned", config) for config in better] + rivals
    for name, config in candidates:
        if (losses(config) <= bar).all():
            return name, config

    def excess(candidate: tuple[str, ModelConfig]) -> tuple[float, float]:
        ratios = np.maximum(losses(candidate[1]) - bar, 0) / np.maximum(bar, 1e-6)
        return ratios[:, 0].sum(), ratios.sum()

    return min(candidates, key=excess)


def summarise_tuning(
    evaluators: Sequence[Evaluator], start: ModelConfig, found: Tuning, objectives: Sequence[Objective]
) -> Summary:
    """What tuning.json holds."""

    def tuned(key: str) -> float | None:
        return None if found.kept == "scores" else value_of(found.config, key)

    return {
        "version": SUMMARY_FORMAT,
        "lsm_seg": __version__,
        "data": [describe_data(evaluator) for evaluator in evaluators],
        "fitted": sorted(sample.name for sample in found.fitted),
        "held_out": sorted(sample.name for sample in found.held_out),
        "kept": found.kept,
        "parameters": {
            key: {"start": value_of(start, key), "tuned": tuned(key), "low": low, "high": high}
            for key, (low, high, _) in found.ranges.items()
        },
        "checks": [
            {"unary": portable(evaluator.unary.name), "objective": str(objective)}
            | _compare(evaluator, found.config, start, objective, found.held_out or found.fitted)
            for evaluator in evaluators
            for objective in objectives
        ],
        "trials": found.trials,
    }


def _compare(
    evaluator: Evaluator,
    tuned: ModelConfig,
    start: ModelConfig,
    objective: Objective,
    samples: Sequence[LabelledImage],
) -> dict[str, Any]:
    """The objective for the scores, the start and the tuned model, and the last one's gains."""
    configs = {"scores": scores_alone(start), "start": start, "tuned": tuned}
    all_sums = {name: _sums(evaluator, samples, config) for name, config in configs.items()}

    def value(name: str) -> float:
        return objective.value(all_sums[name], evaluator.widths)

    def resampled(name: str) -> np.ndarray:
        return objective.pool(all_sums[name], evaluator.widths).resampled().values(objective.metric)

    def gain(over: str) -> dict[str, Any]:
        sign = -1 if objective.metric in LOWER_IS_BETTER else 1
        interval = central_interval(sign * (resampled("tuned") - resampled(over)))
        return {
            "gain": sign * (value("tuned") - value(over)),
            "interval": interval if len(samples) > 1 else None,
        }

    if np.isnan(value("tuned")):
        return {}
    return {name: value(name) for name in configs} | {
        f"over_{name}": gain(name) for name in ("scores", "start")
    }


def _usable(evaluators: Sequence[Evaluator]) -> list[LabelledImage]:
    failed = {name for evaluator in evaluators for name in evaluator.failures}
    return [sample for sample in evaluators[0].samples if sample.name not in failed]


def _losses(
    evaluators: Sequence[Evaluator],
    goals: Sequence[Objective],
    samples: Sequence[LabelledImage],
    config: ModelConfig,
) -> np.ndarray:
    """(evaluators, goals)."""
    found = ((_sums(each, samples, config), each.widths) for each in evaluators)
    return np.array([[goal.loss(sums, widths) for goal in goals] for sums, widths in found])


def _sums(evaluator: Evaluator, samples: Sequence[LabelledImage], config: ModelConfig) -> list[MetricSums]:
    """These images have all been solved once, so dropping one now would make the trials incomparable."""
    evaluator.run([config], samples)
    for name in (sample.name for sample in samples if sample.name in evaluator.failures):
        raise InputError(f"{name}: {evaluator.failures[name]}; the same command goes on from here")
    return evaluator.sums(config, samples)
