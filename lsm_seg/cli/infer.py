"""`lsm-seg infer`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from os.path import commonpath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsm_seg._base.errors import InputError, one_line
from lsm_seg.cli import options
from lsm_seg.cli.batches import (
    Batch,
    images_argument,
    memory_option,
    named_files,
    plan_summary,
    say,
    share_memory,
    shown,
)
from lsm_seg.cli.summaries import summary, warn_of, warn_of_faults

if TYPE_CHECKING:
    from lsm_seg.engine.read.inputs import Inputs
    from lsm_seg.runner.converting import Conversion
    from lsm_seg.runner.destination import Destination
    from lsm_seg.runner.inference import Inference

USUAL_OUTPUTS = ("labels", "marginals", "entropy", "panel")
OUTPUTS = (*USUAL_OUTPUTS, "cutout")
_REVIEW_HINT = ", in which to accept or reject the changes, the most doubtful first"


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
    from lsm_seg.engine.config import PredictConfig, refuse_unusable
    from lsm_seg.runner.batch_classes import agreed
    from lsm_seg.runner.inference import Inference

    overrides = overrides | inputs.unary.model_overrides
    solving = solving | {"min_confidence": min_confidence}
    config = PredictConfig.of(
        model, overrides, inputs.superpixels is not None, **solving, exclusive=exclusive
    )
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
    conversion = _conversion(
        batch, to, Path(commonpath([(each if each.is_dir() else each.parent).resolve() for each in images]))
    )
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
    told = agreed(batch.pending, max_memory)
    if void := [
        image.name
        for image, files in told.items()
        if files.inputs.unary.options.unknown != inputs.unary.options.unknown
    ]:
        say(
            f"Warning: 255 is void in {len(void)} masks, such as {void[0]}'s, since it is in most",
            warning=True,
        )
    batch.pending |= told
    batch.plan(kinds, force, "lsm.json" if among else "json")
    if conversion and conversion.summary_name:
        conversion = replace(conversion, taken=_taken(batch, conversion.to))
    alone = len(batch.images) == 1
    inference = Inference(model, config, outputs, max_memory, usual, rle, alone, None, simplify, conversion)
    _run(batch, inference, _plan_summaries(batch, conversion, force), scheduler, verbose)


def _conversion(batch: Batch, to: str | None, root: Path) -> "Conversion | None":
    """None for the input's own format, which is written anyway. `--classes` then numbers the categories."""
    from lsm_seg.formats.labelme import LabelmeAnnotations
    from lsm_seg.runner.converting import Conversion, annotation_categories

    pairing, inputs = batch.pairing, batch.pairing.inputs
    if not to or to == pairing.annotation_format:
        return None
    if not pairing.annotation_format:
        return Conversion(to, root)
    if to == "labelme" and all(
        batch.survey(lambda files: isinstance(files.annotations(), LabelmeAnnotations)).values()
    ):
        return None
    batch.pending = {image: files.with_options(classes=None) for image, files in batch.pending.items()}
    return Conversion(to, root, annotation_categories(pairing, inputs.unary.options.classes))


def _taken(batch: Batch, to: str) -> set[tuple[int, str]]:
    """The categories of the folder's other images, with which this run must agree."""
    from lsm_seg.runner.summaries import converted_to, records_in

    records = records_in(batch.folder, {files.subfolder for files in batch.pending.values()})
    own = {job.destination.record_path for job in batch.jobs.values()}
    others = {name: record for name, record in records.items() if batch.folder / name not in own}
    return {(number, name) for each in converted_to(to, others) for number, name in each["categories"]}


def _plan_summaries(batch: Batch, conversion: "Conversion | None", force: bool) -> "dict[str, Destination]":
    """For `summarise`. The review is a by-product, so a file in its place costs only a warning."""
    from lsm_seg.runner.plan import check_plan
    from lsm_seg.runner.review import REVIEW_FILES, REVIEW_RECORD
    from lsm_seg.runner.summaries import shared_destination

    planned, folder, source = {}, batch.folder, Path(batch.pairing.inputs.unary.name)
    inputs = [*batch.inputs(), *named_files()]
    if conversion and (shared := conversion.summary_name):
        planned[conversion.to] = shared_destination(folder, shared, [shared], force)
        check_plan([planned[conversion.to]], inputs)
    if coco := batch.pairing.coco:
        name = f"{source.stem}.refined"
        planned["refined"] = plan_summary(
            folder, name, [f"{name}.json"], source, [source], force, batch.images
        )
        warn_of_faults(source, [{"name": title.name, "note": fault} for title, fault in coco.faults.items()])
    if len(batch.images) > 1 or batch.pairing.kind != "scores" or (folder / REVIEW_RECORD).exists():
        try:
            check_plan([review := shared_destination(folder, "review", REVIEW_FILES, force)], inputs)
            planned["review"] = review
        except InputError as error:
            say(f"Warning: no review page is written: {one_line(error)}", warning=True)
    return planned


def _run(
    batch: Batch,
    inference: "Inference",
    summaries: "dict[str, Destination]",
    scheduler: str | None,
    verbose: bool,
) -> None:
    from lsm_seg.runner.summaries import records_in, summarise

    pairing, alone, limit = batch.pairing, len(batch.images) == 1, inference.memory_limit
    needs = batch.survey(inference.check)
    small, large = (
        [image for image, need in needs.items() if (need > limit) == side] for side in (False, True)
    )
    share_memory([needs[image] for image in small], limit)
    # A large image has the machine, or the cluster, to its tiles.
    in_tiles = batch.run(replace(inference, tile_scheduler=scheduler), large, workers=1)
    done, written, masks, reasons = 0, 0, 0, {*(pairing.coco.faults.values() if pairing.coco else ())}
    for (files, destination), fresh in chain(batch.run(inference, small, scheduler=scheduler), in_tiles):
        record = fresh or (destination.earlier() if pairing.annotation_format else {})
        done, written, masks = done + 1, written + bool(fresh), masks + len(record.get("review", ()))
        if fresh:
            say(summary(destination, fresh, alone, verbose))
        warn_of(files.image, record)
        reasons |= {*record.get("left_alone", ()), *(fault["note"] for fault in record.get("faults", ()))}
    if done > written:
        say(f"Skipped {done - written} already finished with the same settings; --force does them again")
    if (conversion := inference.conversion) and reasons:
        say(
            f"Warning: --to {conversion.to} leaves out what was not read: {'; '.join(sorted(reasons)[:5])}",
            warning=True,
        )
    if written and (not pairing.coco or conversion):
        say(
            f"Wrote {shown(destination.output('*'))}"
            if alone
            else f"Wrote {written} results into {shown(batch.folder)}"
        )
    if done and summaries:
        records = records_in(batch.folder, {files.subfolder for files in batch.pending.values()})
        for path in summarise(records, summaries, pairing.coco):
            say(f"Wrote {shown(path)}{_REVIEW_HINT * (path.suffix == '.html')}")
    batch.finish()
    if pairing.annotation_format and not masks:
        raise InputError(
            f"nothing was refined: {'; '.join(sorted(reasons)[:3]) or 'there are no annotations'}"
        )
