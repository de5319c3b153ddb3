"""`lsm-seg cv`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsm_seg.cli import options, scoring

if TYPE_CHECKING:
    from lsm_seg.engine.read.inputs import Inputs


@click.command()
@click.option(
    "--grid",
    "grids",
    type=options.FILE,
    multiple=True,
    help="The models and the values to try, as in configs/grid.yaml. May be repeated.  "
    "[default: the grid of Zhang (2015)]",
)
@click.option(
    "--folds", type=click.IntRange(min=2), default=5, metavar="N", help="How many folds.  [default: 5]"
)
@click.option(
    "--select",
    default="accuracy",
    show_default=True,
    metavar="METRIC[@WIDTH]",
    help="Choose by accuracy, class_accuracy, miou, auc, kl or ece; kl@5 is KL in the trimap of width 5.",
)
@scoring.trimap_option
@options.output_option("out/cv")
@scoring.dataset_options("test")
@options.experiment_input_options
@scoring.run_options
def command(
    grids: tuple[Path, ...], folds: int, select: str, widths: list[int], inputs: "Inputs", **run: Any
) -> None:
    """Search a grid by cross-validation, report on the held-out folds, and write each winner as a model file.

    Each image is solved once for each setting. Given the same folder again, it solves only what is new.

    \b
    Examples:
      lsm-seg cv --limit 93
      lsm-seg cv --grid configs/grid-wide.yaml --unary dinov2 --split validation --select kl
    """
    from lsm_seg.evaluation.cross_validation import THESIS_GRID, cross_validate, likely_configs, read_grids
    from lsm_seg.evaluation.metrics import Objective
    from lsm_seg.evaluation.report.files import REPORT_FILES

    searches, objective = read_grids(grids or [THESIS_GRID]), Objective.parse(select)
    widths = widths if objective.width is None else [*widths, objective.width]
    paths = {search.name: f"winners/{search.name}.yaml" for search in searches if search.axes}
    experiment, overrides = scoring.Experiment(**run), inputs.unary.model_overrides
    searches = [replace(search, base=search.base.override(overrides)) for search in searches]
    bases = [search.base for search in searches]
    evaluator = experiment.add(inputs, bases, overrides, widths=widths, warm_start=True)
    destination = experiment.plan("report", [*REPORT_FILES, *paths.values()])
    with evaluator.counting(likely_configs(searches)):
        cv = cross_validate(evaluator, searches, folds, objective)
    winners = {name: each.search.base.override(each.winner) for name, each in cv.selections.items()}
    origin = {name: f"Chosen by lsm-seg cv for {each.objective}" for name, each in cv.selections.items()}
    models = {path: experiment.model_text(winners[name], origin[name]) for name, path in paths.items()}
    held_out = {name: selection.held_out for name, selection in cv.selections.items()}
    scoring.write_report(evaluator, winners, held_out, destination, cv, models)
    click.echo(f"The winners are model files in {experiment.output / 'winners'}.")
    experiment.finish()
