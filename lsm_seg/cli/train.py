"""`lsm-seg train`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from lsm_seg._base.errors import InputError
from lsm_seg.cli.batches import force_option, memory_option
from lsm_seg.cli.options import FILE, FOLDER, threads_option
from lsm_seg.cli.scoring import data_option, guard_memory, plan_files


@click.command()
@click.argument("kind", type=click.Choice(["texton", "dinov2"]), default="texton")
@click.option("-o", "--output", type=FILE, required=True, help="The model file to write, for --unary.")
@data_option
@click.option("--images", type=FOLDER, help="Your own images, in place of MSRC-21.")
@click.option(
    "--truth",
    metavar="DIR|standard|refined",
    help="Label maps named like the images, or MSRC's own.  [default: refined if it is there, else standard]",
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
@force_option
@memory_option
@threads_option
def command(
    kind: str,
    output: Path,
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
    force: bool,
    max_memory: float,
) -> None:
    """Fit a unary model to MSRC-21 or to your own labelled images, and calibrate it.

    \b
    Examples:
      lsm-seg train texton -o texton.npz
      lsm-seg train dinov2 --images photos/ --truth masks/ --classes classes.csv -o mine.npz
      lsm-seg infer new.jpg --unary mine.npz
    """
    from lsm_seg.arrays.classes import parse_code
    from lsm_seg.batch.inputs import find_images
    from lsm_seg.batch.memory import Work
    from lsm_seg.datasets.known_classes import given_classes
    from lsm_seg.datasets.labelled import select_images
    from lsm_seg.datasets.msrc import MSRC_CLASSES, MSRC_LICENCE
    from lsm_seg.unaries.model_file import save_unary_model
    from lsm_seg.unaries.training import train_unary_model
    from lsm_seg.unaries.training_set import (
        absent_classes,
        check_complete,
        find_classes,
        hold_out,
        read_examples,
    )

    if backbone and kind != "dinov2":
        raise InputError("--backbone is for dinov2: run `lsm-seg train dinov2`")
    void = tuple(map(parse_code, ignore))
    dataset = select_images(data, images, truth, split, void, usual_split="train")
    validation = validation or (None if images else "validation")
    held = select_images(data, images, truth, validation, void).samples if validation else ()
    samples = [sample for sample in dataset.samples if sample not in held]
    if not samples:
        raise InputError(f"every image is in {validation}, which leaves none to train on")
    read = replace(dataset, samples=(*samples, *held))
    guard_memory(read, [Work()], max_memory)
    destination = plan_files(output.parent, output.name, [output.name], read, [], force)
    check_complete([*samples, *held], find_images([images] if images and not split else []))

    if class_file or not images:
        classes = given_classes(class_file or None) or MSRC_CLASSES
    else:
        classes = find_classes([sample.truth for sample in (*samples, *held)], void)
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
