"""`lsm-seg tune`."""

import time
from typing import TYPE_CHECKING, Any

import click

from lsm_seg.cli import options, scoring

if TYPE_CHECKING:
    from lsm_seg.engine.read.inputs import Inputs

_USUAL_TRIALS, _USUAL_SECONDS = 60, 240
_KEPT_FRACTION = 0.5  # of the memory that solving leaves


@click.command()
@click.option("--model", metavar="NAME|FILE", help="The model to start from.  [default: auto]")
@click.option(
    "--objective",
    "goals",
    multiple=True,
    metavar="METRIC[@WIDTH]",
    help="accuracy, class_accuracy, miou, kl or ece; accuracy@5 is in the trimap of width 5. "
    "For instances also iou, boundary_iou, pq and f1. "
    "Repeat it to weigh several alike.  [default: miou and kl]",
)
@click.option("--trials", type=click.IntRange(min=1), metavar="N", help="Stop after N trials.")
@click.option(
    "--seconds",
    type=click.FloatRange(min=0),
    metavar="S",
    help="Begin no trial after S seconds. "
    f"With neither limit: {_USUAL_TRIALS} trials or {_USUAL_SECONDS} seconds.",
)
@click.option(
    "--holdout",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.3,
    metavar="FRACTION",
    help="The fraction of the images kept back to measure the gain.  [default: 0.3]",
)
@click.option("--fix", multiple=True, metavar="KEY", help="Leave this parameter as it is. May be repeated.")
@click.option(
    "--range",
    "limits",
    type=(str, float, float),
    multiple=True,
    metavar="KEY LOW HIGH",
    help="Search this range instead of the usual one. May be repeated.",
)
@options.output_option("out/tune")
@scoring.dataset_options("validation")
@options.several_input_options
@scoring.run_options
def command(
    model: str | None,
    goals: tuple[str, ...],
    trials: int | None,
    seconds: float | None,
    holdout: float,
    fix: tuple[str, ...],
    limits: tuple[tuple[str, float, float], ...],
    inputs: tuple["Inputs", ...],
    **run: Any,
) -> None:
    """Fit a model's continuous parameters to labelled images, and write it as tuned.yaml.

    Where the held-out images show no gain, it writes the starting model, or one that leaves the scores alone.
    Given the same folder again, it replays the finished trials without solving them, and goes on.

    \b
    Examples:
      lsm-seg tune --images photos/ --truth masks/ --unary scores/
      lsm-seg tune --model dense-crf --objective accuracy@5 --trials 100
      lsm-seg tune --unary texton --unary dinov2 --objective accuracy@5 --objective kl
    """
    began = time.monotonic()
    from lsm_seg._base.threads import thread_count
    from lsm_seg.evaluation import tuning
    from lsm_seg.evaluation.metrics import Objective
    from lsm_seg.evaluation.report.tables import KEPT_WORDS, data_line, data_warnings, tuning_text
    from lsm_seg.formats.writing import json_bytes
    from lsm_seg.models import DEFAULT_MODEL
    from lsm_seg.models.loading import load_model

    if trials is None and seconds is None:
        trials, seconds = _USUAL_TRIALS, _USUAL_SECONDS
    start = load_model(model or DEFAULT_MODEL).override(overrides := inputs[0].unary.model_overrides)
    objectives = [Objective.parse(goal) for goal in goals] or tuning.usual_objectives(start)
    ranges = tuning.search_ranges(start, objectives, fix, limits)
    widths = [objective.width for objective in objectives if objective.width is not None]
    experiment = scoring.Experiment(**run)
    evaluators = [
        experiment.add(each, [start], overrides, widths=widths, for_report=False) for each in inputs
    ]
    destination = experiment.plan("tuning", ["tuned.yaml", "tuning.json"])
    # Correcting the scores is most of such a model's work, and trials can share it.
    for evaluator in evaluators if start.evidence != "given" and not experiment.scheduler else ():
        spare = max(experiment.max_memory - experiment.need * thread_count(), 0)
        evaluator.keep_samples(_KEPT_FRACTION * spare / len(inputs))
    deadline = None if seconds is None else began + seconds
    found = tuning.tune(
        evaluators, start, ranges, objectives, holdout=holdout, trials=trials, deadline=deadline
    )
    origin = f"Tuned by lsm-seg tune for {' and '.join(map(str, objectives))} in {len(found.trials)} trials"
    tuned = experiment.model_text(found.config, origin + KEPT_WORDS[found.kept])
    summary = tuning.summarise_tuning(evaluators, start, found, objectives)
    destination.write({"tuned.yaml": tuned, "tuning.json": json_bytes(summary)})
    click.echo("\n".join([*map(data_line, summary["data"]), "", tuning_text(summary), ""]))
    for warning in dict.fromkeys(line for data in summary["data"] for line in data_warnings(data)):
        click.echo(warning, err=True)
    click.echo(f"Wrote {experiment.output / 'tuned.yaml'}; use it with --model.")
    experiment.finish()
