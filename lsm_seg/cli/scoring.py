"""What evaluate, cv and tune share: the choice of images, and how a run ends."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from os.path import commonpath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsm_seg._base.errors import InputError
from lsm_seg.cli import batches, options
from lsm_seg.cli.batches import announce_unary, plan_summary, share_memory, shown
from lsm_seg.cli.options import FOLDER, Decorator, bundle, member

if TYPE_CHECKING:
    from lsm_seg.engine.config import PredictConfig
    from lsm_seg.engine.read.inputs import Inputs
    from lsm_seg.engine.read.source import SampleSource
    from lsm_seg.evaluation.accumulator import MetricSums
    from lsm_seg.evaluation.cross_validation import CrossValidation
    from lsm_seg.evaluation.datasets.labelled import Dataset
    from lsm_seg.evaluation.evaluator import Evaluator
    from lsm_seg.models import ModelConfig
    from lsm_seg.runner.destination import Destination

data_option = click.option(
    "--data", type=FOLDER, help="MSRC-21's folder.  [default: $LSM_SEG_DATA, or data/msrc]"
)


def dataset_options(usual_split: str) -> Decorator:
    """Passes `dataset`, a Dataset."""

    def select(ignore: Sequence[str], **choices: Any) -> Any:
        from lsm_seg.data.classes import parse_code
        from lsm_seg.evaluation.datasets.labelled import select_images

        return select_images(
            ignore=tuple(map(parse_code, ignore)), usual_split=usual_split, annotations=True, **choices
        )

    return bundle(
        "dataset",
        select,
        ("data", data_option),
        member("--images", type=FOLDER, help="Your own images, instead of MSRC-21. Needs --truth DIR."),
        member(
            "--truth",
            type=click.Path(),
            metavar="standard|refined|accurate|DIR",
            help="MSRC's truth, a folder of label maps, or annotations.  "
            "[default: refined if present, else standard]",
        ),
        member(
            "--ignore",
            multiple=True,
            metavar="VALUE",
            help="A value or colour of the truth not to score, besides 255. May be repeated.",
        ),
        member(
            "--split",
            type=click.Path(),
            metavar="train|validation|test|all|FILE",
            help=f"Which images; a file has a name a line.  [default: {usual_split}; all with --images]",
        ),
        member("--limit", type=click.IntRange(min=1), metavar="N", help="Use a seeded sample of N images."),
        member(
            "--seed",
            type=click.IntRange(0, 2**32 - 1),
            default=0,
            metavar="N",
            help="Seeds every random choice.  [default: 0]",
        ),
    )


def _widths(context: click.Context, parameter: click.Parameter, text: str) -> list[int]:
    parts = text.replace(",", " ").split()
    if not all(part.isdecimal() for part in parts):
        raise click.BadParameter(f"{text!r} is not a list of whole numbers like 0,5,10,20")
    return [int(part) for part in parts]


trimap_option = click.option(
    "--trimap",
    "widths",
    default="0,5,10,20",
    show_default=True,
    callback=_widths,
    metavar="WIDTHS",
    help="Also score the bands of these widths around the truth's boundaries.",
)


# With `output` and `dataset`, these make an Experiment.
run_options = options.together(
    options.solver_options,
    options.exclusive_option,
    batches.force_option,
    batches.memory_option,
    options.threads_option,
    options.scheduler_option,
)


def plan_files(
    output: Path,
    name: str,
    files: Iterable[str],
    dataset: "Dataset",
    read: Iterable["SampleSource"],
    force: bool,
) -> "Destination":
    """Plan the `files` that are written for a data set."""
    images, truth = [sample.image for sample in dataset.samples], [sample.truth for sample in dataset.samples]
    beside = [path for each in read for path in each.beside]
    source = Path(commonpath([image.parent for image in images]))
    return plan_summary(output, name, files, source, images, force, [*truth, *beside])


def paired_files(dataset: "Dataset", inputs: "Inputs | None" = None) -> list["SampleSource"]:
    """Of the images that have them. The others are reported when they are read."""
    from lsm_seg.engine.read.inputs import Inputs

    files_of, found = dataset.paired(inputs or Inputs()), []
    for sample in dataset.samples:
        with suppress(InputError, OSError):
            found.append(files_of(sample))
    return found


def guard_memory(
    read: Iterable["SampleSource"], limit: float, configs: Sequence["PredictConfig"] = ()
) -> float:
    """The most that an image needs. Stop if it is too much: a score without it would be of other data."""
    from lsm_seg.engine.memory import TooLargeError, whole_bytes

    needs = []
    for files in read:
        try:
            needs.append(whole_bytes(files.extent(any(each.exclusive for each in configs)), limit, *configs))
        except TooLargeError as error:
            raise InputError(f"{shown(files.image)}: {error}") from None
        except (InputError, OSError):
            continue  # Reported when the image is read.
    share_memory(needs, limit)
    return max(needs, default=0)


@dataclass
class Experiment:
    """One run of evaluate, cv or tune. `need` is the most memory that one of its images takes."""

    output: Path
    dataset: "Dataset"
    solving: dict[str, Any]
    exclusive: bool
    force: bool
    max_memory: float
    scheduler: str | None
    evaluators: list["Evaluator"] = field(default_factory=list)
    need: float = 0

    def add(
        self,
        inputs: "Inputs",
        models: Iterable["ModelConfig"],
        overrides: Mapping[str, float],
        kind: "type[Evaluator] | None" = None,
        **settings: Any,
    ) -> "Evaluator":
        """An evaluator of these inputs. What cannot run is refused here, before any work."""
        from lsm_seg.engine.config import PredictConfig, check_models
        from lsm_seg.evaluation.evaluator import Evaluator

        runs = [PredictConfig(model, **self.solving, exclusive=self.exclusive) for model in models]
        new = (kind or Evaluator)(
            self.dataset, inputs, self.output, options=runs[0], scheduler=self.scheduler, **settings
        )
        check_models(runs, overrides, any(files.layers for files in new.files))
        announce_unary(inputs.unary)
        self.need = max(self.need, guard_memory(new.files, self.max_memory, runs))
        self.evaluators.append(new)
        return new

    def plan(self, name: str, files: Iterable[str]) -> "Destination":
        read = [each for evaluator in self.evaluators for each in evaluator.files]
        return plan_files(self.output, name, files, self.dataset, read, self.force)

    def model_text(self, config: "ModelConfig", origin: str) -> str:
        """A model file whose comments say how and on what it was chosen."""
        from lsm_seg.evaluation.report.tables import data_line
        from lsm_seg.evaluation.summary import describe_data
        from lsm_seg.models import dump_model

        comments = "\n".join([f"{origin}.", *(data_line(describe_data(each)) for each in self.evaluators)])
        return "".join(f"# {line}\n" for line in comments.splitlines()) + dump_model(config)

    def finish(self) -> None:
        if failed := len({name for each in self.evaluators for name in each.failures}):
            raise InputError(f"{failed} of the images could not be scored, and were left out for every model")


def write_report(
    evaluator: "Evaluator",
    configs: Mapping[str, "ModelConfig"],
    all_sums: Mapping[str, Sequence["MetricSums"]],
    destination: "Destination",
    cv: "CrossValidation | None" = None,
    more_files: Mapping[str, str] | None = None,
) -> None:
    """The evaluator has run INPUT_MODEL too."""
    from lsm_seg.evaluation.comparison import compare
    from lsm_seg.evaluation.evaluator import INPUT_MODEL
    from lsm_seg.evaluation.report import tables
    from lsm_seg.evaluation.report.files import report_files
    from lsm_seg.evaluation.summary import band_pools, summarise

    def config_for(model: str, position: int) -> "ModelConfig":
        return cv.config_for(model, position) if cv else configs[model]

    names = [each.name for each in evaluator.samples]
    given = band_pools(evaluator.sums(INPUT_MODEL), evaluator.widths)
    pools = {
        model: given
        if all(config_for(model, position) == INPUT_MODEL for position in range(len(names)))
        else band_pools(each, evaluator.widths)
        for model, each in all_sums.items()
    }
    summary = summarise(evaluator, configs, pools) | compare(pools, given, names, evaluator.classes.names)
    if cv:
        from lsm_seg.evaluation.cross_validation import summarise_cv

        summary["cv"] = summarise_cv(evaluator, cv)
    texts = (table.text() for table in tables.main_tables(summary).values())
    click.echo("\n\n".join([tables.data_line(summary["data"]), *texts]) + "\n")
    for note in tables.notes(summary):
        click.echo(note, err=note in tables.data_warnings(summary["data"]))
    destination.write({**report_files(evaluator, summary, pools, config_for), **(more_files or {})})
    page = shown(destination.output("report.html"))
    click.echo(f"Wrote {page}, with metrics.json, CSV files, figures and LaTeX tables beside it.")
