"""Fitting a model's continuous parameters with Optuna's Parzen estimator, and checking the gain."""

import itertools
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from tqdm import tqdm

from lsm_seg import __version__
from lsm_seg._base.errors import InputError
from lsm_seg.datasets.labelled import Sample
from lsm_seg.evaluation.bench import Bench
from lsm_seg.evaluation.metrics import LOWER_IS_BETTER, NEED_MARGINALS
from lsm_seg.evaluation.objective import Objective, bootstrap_interval
from lsm_seg.evaluation.summary import SUMMARY_FORMAT, Summary, describe_data
from lsm_seg.models import Recipe
from lsm_seg.models.layers import Range

_RANDOM_TRIALS = 8
# With fewer images than this, a third of them is too few to judge a trial by.
_FEWEST_TO_PRUNE = 12


@dataclass(frozen=True)
class Tuning:
    recipe: Recipe
    values: dict[str, float]
    ranges: dict[str, Range]
    trials: list[dict[str, Any]]
    fitted: list[Sample]
    held_out: list[Sample]


def usual_objectives(recipe: Recipe) -> list[Objective]:
    """KL too where the model gives probabilities, since accuracy alone would let them drift."""
    probabilistic = recipe.method != "robust-pn" and recipe.epsilon > 0
    return [Objective("accuracy"), *[Objective("kl")] * probabilistic]


def search_ranges(
    recipe: Recipe,
    objectives: Sequence[Objective],
    fixed: Collection[str],
    given: Iterable[tuple[str, float, float]] = (),
) -> dict[str, Range]:
    """The recipe's ranges or the `given` ones, less the `fixed` keys, widened to hold its present values."""
    for objective in objectives:
        if objective.metric == "auc" or (objective.metric in NEED_MARGINALS and recipe.method == "robust-pn"):
            raise InputError(f"the method {recipe.method} cannot be tuned for {objective.metric}")
    tunable = recipe.tunable()
    limits = {key: (low, high) for key, low, high in given}
    if unknown := [key for key in (*fixed, *limits) if key not in tunable]:
        raise InputError(f"{unknown[0]} cannot be tuned; the model's parameters are {', '.join(tunable)}")
    for key, (low, high) in limits.items():
        if not 0 < low < high:
            raise InputError(f"--range {key}: give two numbers above 0, the lower first")
        recipe.override({key: high})  # Refuses a value that the model cannot take.
        tunable[key] = (low, high, tunable[key][2])
    ranges = {}
    for key, (low, high, log) in tunable.items():
        # A weight of 0 has switched its term off, and stays.
        if key not in fixed and (value := value_of(recipe, key)) > 0:
            ranges[key] = (min(low, value), max(high, value), log)
    if not ranges:
        raise InputError("every parameter is fixed, which leaves nothing to tune")
    return ranges


def value_of(recipe: Recipe, key: str) -> float:
    holder: Any = recipe
    for part in key.split("."):
        holder = holder[int(part)] if part.isdigit() else getattr(holder, part)
    return float(holder)


def scores_alone(recipe: Recipe) -> Recipe:
    return Recipe(floor=recipe.floor)


def tune(
    benches: Sequence[Bench],
    start: Recipe,
    ranges: dict[str, Range],
    objectives: Sequence[Objective],
    *,
    holdout: float,
    trials: int | None,
    deadline: float | None,
) -> Tuning:
    """Minimise the mean, over benches and objectives, of the loss as a share of the scores' own.

    The first trial is `start`, so the result is never worse on the fitted images. No trial begins after
    `deadline`, a time.monotonic().
    """
    seed = benches[0].dataset.seed
    for bench in benches:
        bench.run([scores_alone(start), start], _usable(benches))
    usable = _usable(benches)
    shuffled = [usable[index] for index in np.random.default_rng(seed).permutation(len(usable))]
    held = max(round(holdout * len(usable)), int(holdout > 0))
    held_out, fitted = shuffled[:held], shuffled[held:]
    if not fitted:
        raise InputError(f"holding out {held} of {len(usable)} images leaves none to fit; lower --holdout")

    def relative_loss(recipe: Recipe, samples: Sequence[Sample]) -> float:
        shares = []
        for bench in benches:
            _run(bench, recipe, samples)
            own, plain = bench.tallies(recipe, samples), bench.tallies(scores_alone(start), samples)
            shares += [
                goal.loss(own, bench.widths) / max(goal.loss(plain, bench.widths), 1e-6)
                for goal in objectives
            ]
        return float(np.mean(shares))

    def values_in(trial: optuna.trial.BaseTrial) -> dict[str, float]:
        # Rounded before they are tried, so that the file written is short and is the model that was scored.
        return {key: float(f"{value:.3g}") if trial.number else value for key, value in trial.params.items()}

    def attempt(trial: optuna.Trial) -> float:
        for key, (low, high, log) in ranges.items():
            trial.suggest_float(key, low, high, log=log)
        recipe = start.override(values_in(trial))
        if len(fitted) >= _FEWEST_TO_PRUNE:
            trial.report(relative_loss(recipe, fitted[: len(fitted) // 3]), step=0)
            if trial.should_prune():
                raise optuna.TrialPruned
        return relative_loss(recipe, fitted)

    if np.isnan(relative_loss(start, fitted)):
        raise InputError(f"these images' truth gives no {', '.join(map(str, objectives))} to tune for")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3),
    )
    study.enqueue_trial({key: value_of(start, key) for key in ranges})
    with tqdm(total=trials, desc="trials", unit="", leave=False, disable=None) as progress:
        for done in itertools.count(1):
            study.optimize(attempt, n_trials=1)
            progress.set_postfix(best=f"{study.best_value:.4f}")
            progress.update()
            if done == trials or time.monotonic() >= (deadline or np.inf):
                break
    history = [
        {"values": values_in(trial), "loss": trial.value if trial.state.name == "COMPLETE" else None}
        for trial in study.trials
    ]
    values = values_in(study.best_trial)
    return Tuning(start.override(values), values, ranges, history, fitted, held_out)


def summarise_tuning(
    benches: Sequence[Bench], start: Recipe, found: Tuning, objectives: Sequence[Objective]
) -> Summary:
    """What tuning.json holds."""
    return {
        "version": SUMMARY_FORMAT,
        "lsm_seg": __version__,
        "data": [describe_data(bench) for bench in benches],
        "fitted": sorted(sample.name for sample in found.fitted),
        "held_out": sorted(sample.name for sample in found.held_out),
        "parameters": {
            key: {"start": value_of(start, key), "tuned": found.values[key], "low": low, "high": high}
            for key, (low, high, _) in found.ranges.items()
        },
        "checks": [
            {"unary": bench.unary.name, "objective": str(objective)}
            | _compare(bench, found.recipe, start, objective, found.held_out or found.fitted)
            for bench in benches
            for objective in objectives
        ],
        "trials": found.trials,
    }


def _compare(
    bench: Bench, tuned: Recipe, start: Recipe, objective: Objective, samples: Sequence[Sample]
) -> dict[str, Any]:
    """The objective for the scores, the start and the tuned model, and the last one's gains."""
    _run(bench, tuned, samples)
    recipes = {"scores": scores_alone(start), "start": start, "tuned": tuned}
    tallies = {name: bench.tallies(recipe, samples) for name, recipe in recipes.items()}

    everything = np.arange(len(samples))

    def value(name: str, indices: np.ndarray = everything) -> float:
        return objective.value([tallies[name][index] for index in indices], bench.widths)

    def gain(over: str) -> dict[str, Any]:
        sign = -1 if objective.metric in LOWER_IS_BETTER else 1
        interval = bootstrap_interval(
            lambda draw: sign * (value("tuned", draw) - value(over, draw)), len(samples)
        )
        return {
            "gain": sign * (value("tuned") - value(over)),
            "interval": interval if len(samples) > 1 else None,
        }

    if np.isnan(value("tuned")):
        return {}
    return {name: value(name) for name in recipes} | {
        f"over_{name}": gain(name) for name in ("scores", "start")
    }


def _usable(benches: Sequence[Bench]) -> list[Sample]:
    return [
        sample for sample in benches[0].samples if not any(sample.name in bench.failures for bench in benches)
    ]


def _run(bench: Bench, recipe: Recipe, samples: Sequence[Sample]) -> None:
    """These images have all been solved once, so dropping one now would make the trials incomparable."""
    bench.run([recipe], samples)
    for sample in samples:
        if sample.name in bench.failures:
            raise InputError(
                f"{sample.name}: {bench.failures[sample.name]}; the same command goes on from here"
            )
