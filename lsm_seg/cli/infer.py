"""`lsm-seg infer`."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from os.path import commonpath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import with_flags
from lsm_seg.cli import options
from lsm_seg.cli.batches import Batch, images_argument, memory_option, plan_summary, say, share_memory, shown
from lsm_seg.cli.review import review
from lsm_seg.cli.summaries import summary, warn_of_faults

if TYPE_CHECKING:
    from lsm_seg.engine.read.inputs import Inputs
    from lsm_seg.runner.converting import Conversion
    from lsm_seg.runner.inference import Inference

USUAL_OUTPUTS = ("labels", "marginals", "entropy", "panel")
OUTPUTS = (*USUAL_OUTPUTS, "cutout")


def _outputs(_context: click.Context, _option: click.Parameter, text: str) -> tuple[str, ...]:
    chosen = {name.strip() for name in text.split(",")} - {"json"}  # The record is always written.
    if odd := chosen - set(OUTPUTS):
        raise click.BadParameter(f"choose from {', '.join(OUTPUTS)}, not {odd.pop()!r}")
    return tuple(name for name in OUTPUTS if name in chosen)


@click.command()
@images_argument
@options.output_option()
@options.input_options
@options.model_option()
@options.override_options
@options.solver_options
@click.option(
    "--min-confidence",
    type=click.FloatRange(0, 1),
    metavar="P",
    help="Write the label 255 wherever the likeliest class is less probable than this.",
)
@click.option(
    "--outputs",
    default=",".join(USUAL_OUTPUTS),
    show_default=True,
    callback=_outputs,
    metavar="LIST",
    help="What to write beside the JSON record. There is also cutout, with a transparent background.",
)
@options.exclusive_option
@click.option(
    "--to",
    type=click.Choice(["png", "coco", "yolo", "labelme", "geojson"], case_sensitive=False),
    help="Also write the result in this format, whatever came in.",
)
@click.option(
    "--simplify",
    type=click.FloatRange(0, 1e4),
    metavar="PIXELS",
    help="How far polygons may stray from the mask.  [default: as far as the outline is uncertain]",
)
@click.option("--rle", is_flag=True, help="Write COCO annotations as RLE, not as polygons.")
@click.option(
    "--force",
    is_flag=True,
    help="Redo finished images, and replace files that lsm-seg did not write or that were changed.",
)
@click.option("-v", "--verbose", is_flag=True, help="Also print the rules, estimates, bounds and times.")
@memory_option
@options.threads_option
@options.scheduler_option
def command(
    images: Sequence[Path],
    output: Path,
    scheduler: str | None,
    inputs: "Inputs",
    model: str,
    overrides: dict[str, float],
    max_memory: float,
    force: bool,
    exclusive: bool,
    to: str | None,
    simplify: float | None,
    rle: bool,
    solving: dict[str, Any],
    min_confidence: float | None,
    outputs: tuple[str, ...],
    verbose: bool,
) -> None:
    """Segment image files, or folders of them.

    For photo.png it writes photo.labels.png, photo.marginals.npy, photo.entropy.png, photo.panel.png and the
    record photo.json. Run the same command again to finish an interrupted batch. COCO, labelme, YOLO and
    GeoJSON annotations come back in their own format. A batch also gets review.html, in which to
    accept or reject the changes.

    \b
    Examples:
      lsm-seg infer photo.png
      lsm-seg infer photo.png --unary logits.npy --model fast --beta 0.5
      lsm-seg infer photo.png --unary mask.png --confidence 0.8
      lsm-seg infer photos --unary scores --outputs labels -o out
      lsm-seg infer photos --unary instances.json -o out
      lsm-seg infer photos --unary masks --to coco
      lsm-seg infer cells.png --unary ids.png --unary-kind instances --exclusive
    """
    from lsm_seg.engine.config import PredictConfig, check_models, refuse_unusable
    from lsm_seg.models.loading import load_model
    from lsm_seg.runner.batch_classes import batch_classes
    from lsm_seg.runner.inference import Inference

    overrides = overrides | inputs.unary.model_overrides
    config = PredictConfig(
        load_model(model).override(overrides), **solving, exclusive=exclusive, min_confidence=min_confidence
    )
    check_models([config], overrides, inputs.superpixels is not None)
    batch = Batch(images, output, inputs)
    annotation_format = batch.pairing.annotation_format
    refuse_unusable(batch.pairing.kind, config)
    if rle and annotation_format not in ("coco", "json") and to != "coco":
        raise InputError("--rle is for COCO annotations; other formats have no RLE")
    if simplify is not None and not simplify >= 0:
        raise InputError("--simplify must be a number of pixels")
    if simplify is not None and (
        (rle and to in (None, "coco")) or (to in (None, "png") and not annotation_format)
    ):
        raise InputError("--simplify cannot be used where no polygons are written; see --to")
    conversion = _conversion(batch, to)
    usual = click.get_current_context().get_parameter_source("outputs") == click.core.ParameterSource.DEFAULT
    outputs = outputs if not usual else () if annotation_format else ("labels",) if to else outputs
    kinds = [*outputs, *["instances"] * (batch.pairing.kind == "stack" and "labels" in outputs)]
    kinds += [kind for kind in (annotation_format, conversion and to) if kind and kind != "coco"]
    # Among the user's own JSON files, photo.json is theirs.
    source = Path(inputs.unary.name)
    among = (
        annotation_format == "json"
        and batch.folder == (source if source.is_dir() else source.parent).resolve()
    )
    batch.plan(kinds, force, "lsm.json" if among else "json")
    alone, classes = len(batch.images) == 1, batch_classes(list(batch.pending.values()), max_memory)
    inference = Inference(
        model, config, outputs, max_memory, usual, rle, show_iterations=alone, classes=classes
    )
    inference = replace(inference, simplify=simplify, conversion=conversion)
    _run(batch, inference, force, scheduler, verbose)


def _conversion(batch: Batch, to: str | None) -> "Conversion | None":
    """None for the input's own format, which is written anyway. `--classes` then numbers the categories."""
    from lsm_seg.formats.labelme import LabelmeAnnotations
    from lsm_seg.runner.converting import Conversion, annotation_categories

    pairing, inputs = batch.pairing, batch.pairing.inputs
    if not to or to == pairing.annotation_format:
        return None
    if not pairing.annotation_format:
        return Conversion(to)
    if to == "labelme" and all(
        batch.survey(lambda files: isinstance(files.annotations(), LabelmeAnnotations)).values()
    ):
        return None
    unnamed = replace(
        inputs, unary=replace(inputs.unary, options=replace(inputs.unary.options, classes=None))
    )
    pairing.files = {image: replace(files, inputs=unnamed) for image, files in pairing.files.items()}
    batch.pending = {image: pairing.files[image] for image in batch.pending}
    return Conversion(to, annotation_categories(pairing, inputs.unary.options.classes))


def _run(batch: Batch, inference: "Inference", force: bool, scheduler: str | None, verbose: bool) -> None:
    from lsm_seg.runner.review_page import Row

    pairing, alone, limit = batch.pairing, len(batch.images) == 1, inference.memory_limit
    strays, source = [], Path(pairing.inputs.unary.name)
    if coco := pairing.coco:
        name = f"{source.stem}.refined"
        refined = plan_summary(batch.folder, name, [f"{name}.json"], source, [source], force, batch.images)
        strays = [Row("", *title, note=fault) for title, fault in coco.faults.items()]
        warn_of_faults(source, [vars(row) for row in strays])
    conversion, converted = inference.conversion, []
    if conversion and (shared := conversion.summary_name):
        given = click.get_current_context().params["images"]
        root = Path(commonpath([path.resolve() for path in given]))
        listing = plan_summary(batch.folder, shared, [shared], root, batch.images[:1], force, batch.inputs())
    needs = batch.survey(inference.memory_needed)
    small, large = (
        [image for image, need in needs.items() if (need > limit) == side] for side in (False, True)
    )
    share_memory([needs[image] for image in small], limit)
    # A large image has the machine, or the cluster, to its tiles.
    in_tiles = batch.run(replace(inference, tile_scheduler=scheduler), large, workers=1)
    skipped = written = masks = 0
    reasons = {row.note for row in strays}
    for (files, destination), fresh in chain(batch.run(inference, small, scheduler=scheduler), in_tiles):
        skipped, written = skipped + (not fresh), written + bool(fresh)
        record = fresh or (destination.earlier() if pairing.annotation_format or conversion else {})
        if fresh:
            say(summary(destination, fresh, alone, verbose))
        for warning in filter(None, map(record.get, ("warning", "scores_warning", "loss_warning"))):
            say(f"Warning: {shown(files.image)}: {with_flags(warning)}", warning=True)
        warn_of_faults(files.image, record.get("faults", []))
        masks += len(record.get("review", ()))
        reasons |= {*record.get("left_alone", ()), *(fault["note"] for fault in record.get("faults", ()))}
        if conversion:
            converted.append(
                {"image": files.image}
                | {key: record.get(key) for key in ("shape", "categories", "converted")}
            )
        if coco:
            coco.revise(pairing.ids[files.image], json.loads(record["revised"]))
    if skipped:
        say(f"Skipped {skipped} already finished with the same settings; --force does them again")
    if conversion and reasons:
        say(
            f"Warning: --to {conversion.to} leaves out what was not read: {'; '.join(sorted(reasons)[:5])}",
            warning=True,
        )
    if conversion and shared and converted:
        listing.write({shared: conversion.summary(converted, given)})
        say(f"Wrote {shown(listing.output(shared))}")
    if coco and (written or skipped):
        refined.write({f"{name}.json": coco.as_bytes()})
        say(f"Wrote {shown(refined.output(f'{name}.json'))}")
    if written and (not coco or conversion):
        say(
            f"Wrote {shown(destination.output('*'))}"
            if alone
            else f"Wrote {written} results into {shown(batch.folder)}"
        )
    if not alone or pairing.kind != "scores":
        review(batch, force, strays)
    batch.finish()
    if pairing.annotation_format and not masks:
        raise InputError(
            f"nothing was refined: {'; '.join(sorted(reasons)[:3]) or 'there are no annotations'}"
        )
