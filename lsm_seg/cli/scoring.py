"""What evaluate, cv and tune share: the choice of images, and how a run ends."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsm_seg._base.errors import InputError
from lsm_seg.cli.batches import plan_summary, share_memory, shown
from lsm_seg.cli.options import FOLDER, Decorator, bundle, member

if TYPE_CHECKING:
    from lsm_seg.batch.destination import Destination
    from lsm_seg.batch.memory import Work
    from lsm_seg.datasets.labelled import Dataset
    from lsm_seg.evaluation.bench import Bench
    from lsm_seg.evaluation.tally import Tally
    from lsm_seg.fitting.cross_validation import CrossValidation
    from lsm_seg.models import Recipe
    from lsm_seg.pipeline.inputs import Inputs

REPORT_FILES = ("report.html", "metrics.json", "metrics.csv", "classes.csv", "images.csv")

data_option = click.option(
    "--data", type=FOLDER, help="MSRC-21's folder.  [default: $LSM_SEG_DATA, or data/msrc]"
)


def dataset_options(usual_split: str, **fixed: Any) -> Decorator:
    """Passes `dataset`, a Dataset. `fixed` are further keywords of `select_images`."""

    def select(ignore: Sequence[str], **choices: Any) -> Any:
        from lsm_seg.arrays.classes import parse_code
        from lsm_seg.datasets.labelled import select_images

        return select_images(
            ignore=tuple(map(parse_code, ignore)), usual_split=usual_split, **fixed, **choices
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
            help="MSRC's truth, or a folder of label maps.  [default: refined if present, else standard]",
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


def plan_files(
    output: Path, name: str, files: Iterable[str], dataset: "Dataset", inputs: Iterable["Inputs"], force: bool
) -> "Destination":
    """Plan the `files` that are written for a data set."""
    images, read = [sample.image for sample in dataset.samples], [sample.truth for sample in dataset.samples]
    for each, image in product(inputs, images):
        with suppress(InputError, OSError):  # Reported when the image is scored.
            read += filter(None, [each.unary.file_for(image), each.layers_file(image)])
    return plan_summary(output, name, files, images[0].parent, images, force, read)


def guard_memory(dataset: "Dataset", works: Iterable["Work"], limit: float) -> float:
    """The most that an image needs. Stop if it is too much: a score without it would be of other data."""
    from lsm_seg.batch.memory import TooLargeError

    needs = []
    for work, sample in product(works, dataset.samples):
        try:
            needs.append(work.needs(sample.image, limit, volume=sample.is_volume))
        except TooLargeError as error:
            raise InputError(f"{shown(sample.image)}: {error}") from None
        except (InputError, OSError):
            continue  # Reported when the image is read.
    share_memory(needs, limit)
    return max(needs, default=0)


def write_report(
    bench: "Bench",
    recipes: Mapping[str, "Recipe"],
    tallies: Mapping[str, Sequence["Tally"]],
    destination: "Destination",
    cv: "CrossValidation | None" = None,
    more_files: Mapping[str, str] | None = None,
) -> None:
    from lsm_seg.evaluation.summary import band_pools, summarise
    from lsm_seg.io.writing import json_bytes
    from lsm_seg.report import tables
    from lsm_seg.report.charts import draw_charts
    from lsm_seg.report.gallery import draw_gallery
    from lsm_seg.report.page import render_page
    from lsm_seg.report.spreadsheets import spreadsheets

    pools = {model: band_pools(each, bench.widths) for model, each in tallies.items()}
    summary = summarise(bench, recipes, pools)
    if cv:
        from lsm_seg.fitting.cross_validation import summarise_cv

        summary["cv"] = summarise_cv(bench, cv)
    files: dict[str, Any] = {
        "metrics.json": json_bytes(summary),
        **spreadsheets(summary),
        **(more_files or {}),
    }
    click.echo(
        "\n\n".join(
            [tables.data_line(summary["data"]), *(table.text() for table in tables.main_tables(summary))]
        )
        + "\n"
    )
    for note in tables.notes(summary):
        click.echo(note, err=note in tables.data_warnings(summary["data"]))
    gallery = draw_gallery(
        bench, summary, lambda model, index: cv.recipe_for(model, index) if cv else recipes[model]
    )
    destination.write(
        {**files, "report.html": render_page(summary, draw_charts(pools), gallery, bench.classes)}
    )
    page = shown(destination.output("report.html"))
    click.echo(f"Wrote {page}, with metrics.json and three CSV files beside it.")


def model_text(recipe: "Recipe", origin: str, benches: Sequence["Bench"]) -> str:
    """A model file whose comments say how and on what it was chosen."""
    from lsm_seg.evaluation.summary import describe_data
    from lsm_seg.models import dump_recipe
    from lsm_seg.report.tables import data_line

    comments = "\n".join([f"{origin}.", *(data_line(describe_data(bench)) for bench in benches)])
    return "".join(f"# {line}\n" for line in comments.splitlines()) + dump_recipe(recipe)


def refuse_to_end_well(failures: Collection[str]) -> None:
    if failures:
        raise InputError(
            f"{len(failures)} of the images could not be scored, and were left out for every model"
        )
