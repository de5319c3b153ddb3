"""`lsm-seg train`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lsm_seg._base.errors import InputError
from lsm_seg.cli.batches import force_option, memory_option
from lsm_seg.cli.options import FOLDER, threads_option
from lsm_seg.cli.scoring import data_option, guard_memory, paired_files, plan_files
from lsm_seg.cli.train_refiner import DEFAULT_OUTPUT, DEFAULT_STEPS, train_refiner

if TYPE_CHECKING:
    from lsm_seg.data.classes import Classes
    from lsm_seg.evaluation.datasets.labelled import LabelledImage

_ONLY_FOR_REFINER, _NOT_FOR_REFINER = ("unary", "start", "steps"), ("validation", "size")


@click.command()
@click.argument(
    "kind", type=click.Choice(["mobilenet", "textonboost", "texton", "dinov2", "refiner"]), default="texton"
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help=f"The model file to write.  [required; for refiner: {DEFAULT_OUTPUT}]",
)
@data_option
@click.option("--images", type=FOLDER, help="Your own images, in place of MSRC-21.")
@click.option(
    "--truth",
    metavar="DIR|standard|refined",
    help="Label maps named like the images, or MSRC's own.  "
    "[default: standard for textonboost; else refined if it is there]",
)
@click.option(
    "--classes",
    "class_file",
    type=click.Path(),
    metavar="FILE",
    help="Class names, and optionally colours and values; or msrc.  [default: those in the label maps]",
)
@click.option(
    "--ignore",
    multiple=True,
    metavar="VALUE",
    help="A value or colour for unlabelled pixels. May be repeated.",
)
@click.option(
    "--split", metavar="FILE", help="The names to train on.  [default: MSRC's Train, or all of --images]"
)
@click.option(
    "--validation",
    metavar="FILE",
    help="The names to calibrate on.  [default: MSRC's Validation, or a seeded 15 % of --images]",
)
@click.option(
    "--size",
    type=click.IntRange(32, 1024),
    default=320,
    show_default=True,
    help="The longer side at which images are scored.",
)
@click.option(
    "--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Decides every random choice."
)
@click.option(
    "--backbone", metavar="NAME|DIR", help="The network under dinov2.  [default: facebook/dinov2-small]"
)
@click.option(
    "--unary", metavar="DIR", help="refiner: the images' rough masks or scores, whose errors it learns."
)
@click.option(
    "--start",
    metavar="shipped|random|FILE",
    default="shipped",
    show_default=True,
    help="refiner: the weights to start from.",
)
@click.option(
    "--steps",
    type=click.IntRange(min=1),
    default=DEFAULT_STEPS,
    show_default=True,
    help="refiner: how long to train.",
)
@force_option
@memory_option
@threads_option
def command(
    kind: str,
    output: Path | None,
    data: Path | None,
    images: Path | None,
    truth: str | None,
    class_file: str | None,
    ignore: tuple[str, ...],
    split: str | None,
    validation: str | None,
    size: int,
    seed: int,
    backbone: str | None,
    unary: str | None,
    start: str,
    steps: int,
    force: bool,
    max_memory: float,
) -> None:
    """Fit a unary model, or the refiner that `auto` uses, to MSRC-21 or to your own labelled images.

    \b
    Examples:
      lsm-seg train textonboost -o textonboost.npz
      lsm-seg train mobilenet --images photos/ --truth masks/ --classes classes.csv -o mine.npz
      lsm-seg infer new.jpg --unary mine.npz
      lsm-seg train refiner --images photos/ --truth masks/ --unary rough/ -o mine.yaml
      lsm-seg infer new.jpg --unary new-rough.png --model mine.yaml
    """
    from lsm_seg.data.classes import MSRC_CLASSES, MSRC_LICENCE, parse_code
    from lsm_seg.evaluation.datasets.labelled import select_images
    from lsm_seg.formats.class_files import given_classes
    from lsm_seg.runner.file_names import find_images
    from lsm_seg.training.unaries.training import train_unary_model
    from lsm_seg.training.unaries.training_set import (
        absent_classes,
        check_complete,
        find_classes,
        hold_out,
        read_examples,
    )
    from lsm_seg.unaries.model_file import save_unary_model

    if backbone and kind != "dinov2":
        raise InputError("--backbone is for dinov2: run `lsm-seg train dinov2`")
    for name in _NOT_FOR_REFINER if kind == "refiner" else _ONLY_FOR_REFINER:
        if click.get_current_context().get_parameter_source(name) is not click.core.ParameterSource.DEFAULT:
            raise InputError(f"--{name} does not apply to `lsm-seg train {kind}`")
    void = tuple(map(parse_code, ignore))
    if output is None and kind != "refiner":
        raise click.UsageError("Missing option '-o' / '--output'.")
    if kind == "textonboost" and not images:
        truth = truth or "standard"
    dataset = select_images(data, images, truth, split, void, usual_split="train")

    def classes_of(samples: "Sequence[LabelledImage]") -> "Classes":
        check_complete(samples, list(find_images([images] if images and not split else [])))
        if class_file or not images:
            return given_classes(class_file or None) or MSRC_CLASSES
        return find_classes([sample.truth for sample in samples], void)

    if kind == "refiner" or output is None:
        classes = classes_of(dataset.samples)
        train_refiner(
            dataset, classes, output or DEFAULT_OUTPUT, unary, start, steps, seed, force, max_memory
        )
        return
    if output.is_dir():
        raise InputError(f"{output} is a directory; name the model file")
    validation = validation or (None if images else "validation")
    held = select_images(data, images, truth, validation, void).samples if validation else ()
    samples = [sample for sample in dataset.samples if sample not in held]
    if not samples:
        raise InputError(f"every image is in {validation}, which leaves none to train on")
    read = replace(dataset, samples=(*samples, *held))
    guard_memory(paired_files(read), max_memory)
    destination = plan_files(output.parent, output.name, [output.name], read, [], force)
    classes = classes_of(read.samples)
    examples, calibration = read_examples(samples, classes, size), read_examples(held, classes, size)
    if absent := absent_classes(examples, classes, samples[0].truth):
        click.echo(f"Never to be predicted, since no training pixel has them: {', '.join(absent)}", err=True)
    if not validation:
        examples, calibration = hold_out(examples, len(classes), seed)

    click.echo(f"Training {kind} on {len(examples)} images with the truth {dataset.truth}")
    click.echo(f"Classes: {', '.join(classes.names)}")
    licence = "" if images else MSRC_LICENCE
    trained = train_unary_model(
        kind, examples, calibration, classes, seed=seed, backbone=backbone, licence=licence
    )
    destination.write({output.name: partial(save_unary_model, trained.model)})
    if calibration:
        click.echo(
            f"On {len(calibration)} held-out images: accuracy {trained.accuracy:.1%}, "
            f"KL {trained.kl:.3f} at temperature {trained.model.temperature:g}"
        )
    else:
        click.echo("No image could be held out, so the probabilities are not calibrated.", err=True)
    click.echo(f"Wrote {output}. {licence}".strip())
