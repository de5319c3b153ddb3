"""`lsm-seg cv`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsm_seg.cli import options, scoring

if TYPE_CHECKING:
    from lsm_seg.engine.read.inputs import Inputs
    from lsm_seg.evaluation.datasets.labelled import Dataset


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
    grids: tuple[Path, ...],
    folds: int,
    select: str,
    widths: list[int],
    output: Path,
    dataset: "Dataset",
    inputs: "Inputs",
    solving: dict[str, Any],
    exclusive: bool,
    force: bool,
    max_memory: float,
    scheduler: str | None,
) -> None:
    """Search a grid by cross-validation, report on the held-out folds, and write each winner as a model file.

    Each image is solved once for each setting. Given the same folder again, it solves only what is new.

    \b
    Examples:
      lsm-seg cv --limit 93
      lsm-seg cv --grid configs/grid-wide.yaml --unary dinov2 --split validation --select kl
    """
    from lsm_seg.engine.config import PredictConfig
    from lsm_seg.evaluation.cross_validation import THESIS_GRID, cross_validate, likely_configs, read_grids
    from lsm_seg.evaluation.evaluator import Evaluator
    from lsm_seg.evaluation.metrics import Objective
    from lsm_seg.evaluation.report.files import REPORT_FILES

    searches, objective = read_grids(grids or [THESIS_GRID]), Objective.parse(select)
    widths = widths if objective.width is None else [*widths, objective.width]
    paths = {search.name: f"winners/{search.name}.yaml" for search in searches if search.axes}
    files = [*REPORT_FILES, *paths.values()]
    overrides = inputs.unary.model_overrides
    searches = [replace(search, base=search.base.override(overrides)) for search in searches]
    runs = [PredictConfig(search.base, **solving, exclusive=exclusive) for search in searches]
    evaluator = Evaluator(
        dataset, inputs, output, widths=widths, options=runs[0], scheduler=scheduler, warm_start=True
    )
    scoring.check_run(evaluator, runs, overrides, max_memory)
    destination = scoring.plan_files(output, "report", files, dataset, evaluator.files, force)
    with evaluator.counting(likely_configs(searches)):
        cv = cross_validate(evaluator, searches, folds, objective)
    winners = {name: selection.config(selection.winner) for name, selection in cv.selections.items()}
    origin = {name: f"Chosen by lsm-seg cv for {each.objective}" for name, each in cv.selections.items()}
    models = {
        path: scoring.model_text(winners[name], origin[name], [evaluator]) for name, path in paths.items()
    }
    held_out = {name: selection.held_out for name, selection in cv.selections.items()}
    scoring.write_report(evaluator, winners, held_out, destination, cv, models)
    click.echo(f"The winners are model files in {output / 'winners'}.")
    scoring.refuse_to_end_well(evaluator.failures)
