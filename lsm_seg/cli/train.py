"""`lsm-seg train`."""

import os
from pathlib import Path
from typing import Any

import click

from lsm_seg.cli.options import FILE, FOLDER, threads_option
from lsm_seg.cli.scoring import data_option
from lsm_seg.errors import InputError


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
) -> None:
    """Fit a unary model to MSRC-21 or to your own labelled images, and calibrate it.

    \b
    Examples:
      lsm-seg train texton -o texton.npz
      lsm-seg train dinov2 --images photos/ --truth masks/ --classes classes.csv -o mine.npz
      lsm-seg infer new.jpg --unary mine.npz
    """
    from lsm_seg.evaluation.dataset import select_images
    from lsm_seg.io.classes import MSRC_CLASSES, parse_code, read_classes
    from lsm_seg.unaries.model_file import save_unary_model
    from lsm_seg.unaries.training import MSRC_LICENCE, train_unary_model
    from lsm_seg.unaries.training_set import absent_classes, find_classes, hold_out, read_examples

    _check_output(output)
    if backbone and kind != "dinov2":
        raise InputError("--backbone is for dinov2: run `lsm-seg train dinov2`")
    void = tuple(map(parse_code, ignore))
    dataset = select_images(data, images, truth, split, void, usual_split="train")
    validation = validation or (None if images else "validation")
    held = select_images(data, images, truth, validation, void).samples if validation else ()
    samples = [sample for sample in dataset.samples if sample not in held]
    if not samples:
        raise InputError(f"every image is in {validation}, which leaves none to train on")
    _check_complete([*samples, *held], None if split else images)

    if class_file or not images:
        classes = read_classes(class_file) if class_file else MSRC_CLASSES
    else:
        classes = find_classes([sample.truth for sample in (*samples, *held)], void)
    examples, calibration = read_examples(samples, classes, size), read_examples(held, classes, size)
    if absent := absent_classes(examples, classes, samples[0].truth):
        click.echo(f"Never to be predicted, since no training pixel has them: {', '.join(absent)}", err=True)
    if not validation:
        examples, calibration = hold_out(examples, len(classes), seed)

    click.echo(f"Training {kind} on {len(examples)} images with the truth {dataset.truth}")
    click.echo(f"Classes: {', '.join(classes.names)}")
    if backbone and Path(backbone).is_dir():
        backbone = str(Path(backbone).absolute())
    licence = "" if images else MSRC_LICENCE
    trained = train_unary_model(
        kind, examples, calibration, classes, seed=seed, backbone=backbone, licence=licence
    )
    save_unary_model(trained.model, output)
    if calibration:
        click.echo(
            f"On {len(calibration)} held-out images: accuracy {trained.accuracy:.1%}, "
            f"KL {trained.kl:.3f} at temperature {trained.model.temperature:g}"
        )
    else:
        click.echo("No image could be held out, so the probabilities are not calibrated.", err=True)
    click.echo(f"Wrote {output}. {licence}".strip())


def _check_output(output: Path) -> None:
    """Training is long: find out now whether its result could be kept."""
    from lsm_seg.unaries import is_unary_model

    if output.exists() and not is_unary_model(output):
        raise InputError(f"{output} exists and is not a unary model; choose another name")
    folder = next(parent for parent in output.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"cannot write {output}: {folder} is not a writable folder")


def _check_complete(samples: list[Any], folder: Path | None) -> None:
    """Evaluation passes over an image without truth; here every sample, and all of `folder`, needs one."""
    from lsm_seg.batch.inputs import find_images

    for sample in samples:
        if not sample.image.exists():
            raise InputError(f"{sample.image}: there is no image of this name, although it is listed")
    used = {path.resolve() for sample in samples for path in (sample.image, sample.truth)}
    unlabelled = [image for image in find_images([folder] if folder else []) if image.resolve() not in used]
    unlabelled += [sample.image for sample in samples if not sample.truth.exists()]
    if unlabelled:
        others = f", nor have {len(unlabelled) - 1} others" if len(unlabelled) > 1 else ""
        raise InputError(
            f"{unlabelled[0]} has no label map{others}; add it, or name the images to use in --split"
        )
