"""`lsm-seg infer`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsm_seg._base.errors import InputError, with_flags
from lsm_seg.cli import options
from lsm_seg.cli.batches import (
    Batch,
    images_argument,
    is_for_clips,
    memory_option,
    say,
    share_memory,
    shown,
    warn,
)
from lsm_seg.cli.summaries import summary, warn_of

if TYPE_CHECKING:
    from lsm_seg.cli.set_files import SetFiles
    from lsm_seg.engine.read.inputs import Inputs
    from lsm_seg.engine.result.encoding import Tracing
    from lsm_seg.runner.data_set import DataSet
    from lsm_seg.runner.inference import Inference

USUAL_OUTPUTS = ("labels", "marginals", "entropy", "panel")
OUTPUTS = (*USUAL_OUTPUTS, "cutout", "video")
_MOST_LOSS_WARNINGS = 3  # The summary counts them all, and the review has each.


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
@options.clip_options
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
    help="What to write beside the JSON record. There is also cutout, with a transparent background, "
    "and for a clip video, which shows it before and after. A clip's default is labels.",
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
@click.option(
    "--min-area",
    type=click.IntRange(0),
    metavar="PIXELS",
    help="With --to, leave out smaller objects; 0 keeps all.  [default: small and doubtful parts]",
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
    overrides: dict[str, Any],
    max_memory: float,
    force: bool,
    exclusive: bool,
    to: str | None,
    simplify: float | None,
    min_area: int | None,
    rle: bool,
    solving: dict[str, Any],
    min_confidence: float | None,
    outputs: tuple[str, ...],
    verbose: bool,
    video: bool,
    keyframes: bool,
    temporal_weight: float | None,
) -> None:
    """Segment image files, folders of them, or video.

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
      lsm-seg infer clip.mp4 --unary masks --outputs labels,video
      lsm-seg infer frames --video --unary first-and-last --keyframes
    """
    from lsm_seg.cli.set_files import SetFiles
    from lsm_seg.engine.config import PredictConfig, refuse_unusable
    from lsm_seg.engine.result.encoding import Tracing
    from lsm_seg.runner.converting import Conversion
    from lsm_seg.runner.data_set import DataSet
    from lsm_seg.runner.inference import Inference

    solving = solving | {"min_confidence": min_confidence, "exclusive": exclusive}
    video = is_for_clips(images, video or keyframes, temporal_weight, "video" in outputs)
    overrides = overrides | inputs.unary.model_overrides | {"temporal_weight": temporal_weight}
    config = PredictConfig.of(model, overrides, inputs.superpixels is not None, **solving)
    inputs = replace(inputs, converted=to not in (None, "yolo"))
    if video:
        from lsm_seg.cli.clips import clip_batch, run_clips

    batch = clip_batch(images, output, inputs, keyframes, force) if video else Batch(images, output, inputs)
    tracing = Tracing(simplify, min_area, rle)
    pairing, source = batch.pairing, Path(inputs.unary.name)
    own_format, converts = pairing.annotation_format, _converts(batch, to)
    if converts:
        batch.join(dict(sorted(pairing.empty.items())))
    refuse_unusable(pairing.kind, config)
    _refuse_idle(tracing, own_format, to, converts)
    if click.get_current_context().get_parameter_source("outputs") == click.core.ParameterSource.DEFAULT:
        outputs = () if own_format else ("labels",) if to or video else outputs
    if wants_video := "video" in outputs:  # It is drawn from the labels' files.
        outputs = ("labels", *(each for each in outputs if each not in ("labels", "video")))
    conversion = Conversion(to) if to and converts else None
    data = DataSet(batch.folder, {source: pairing.coco} if pairing.coco else {})
    inference = Inference(model, config, outputs, max_memory, tracing, conversion)
    inference = _within_set(batch, data, inference)
    kinds = [*outputs, *["instances"] * (pairing.kind == "stack" and "labels" in outputs)]
    kinds += ["frame"] * (video and "labels" in outputs)
    kinds += [kind for kind in (own_format, converts and to) if kind and kind != "coco"]
    # Among the user's own JSON files, photo.json is theirs.
    among = own_format == "json" and batch.folder == (source if source.is_dir() else source.parent).resolve()
    batch.plan(kinds, force, "lsm.json" if among else "json")
    set_files = SetFiles(batch, data, inference.conversion, force)
    if video:
        return run_clips(batch, images, inference, set_files, keyframes, wants_video, scheduler)
    _run(batch, replace(inference, show_iterations=len(batch.images) == 1), set_files, scheduler, verbose)


def _converts(batch: Batch, to: str | None) -> bool:
    """The input's own format is written anyway, but not what Ultralytics needs beside it."""
    from lsm_seg.formats.labelme import LabelmeAnnotations

    if to == "labelme" and batch.pairing.annotation_format:
        are_labelme = batch.survey(lambda files: isinstance(files.annotations(), LabelmeAnnotations))
        return not all(are_labelme.values())
    return to == "yolo" or to not in (None, batch.pairing.annotation_format)


def _refuse_idle(tracing: "Tracing", own_format: str | None, to: str | None, converts: bool) -> None:
    if tracing.rle and own_format not in ("coco", "json") and to != "coco":
        raise InputError("--rle is for COCO annotations; other formats have no RLE")
    has_none = (tracing.rle and to in (None, "coco")) or (to in (None, "png") and not own_format)
    if tracing.simplify is not None and has_none:
        raise InputError("--simplify cannot be used where no polygons are written; see --to")
    if tracing.min_area is not None and (to in ("png", own_format) or not converts):
        raise InputError("--min-area is for the objects that --to writes in another format than the input's")


def _within_set(batch: Batch, data: "DataSet", inference: "Inference") -> "Inference":
    from lsm_seg.runner.agreement import within_set

    inference, sources = within_set(batch.pairing, batch.pending, data, inference)
    if again := len(sources) - len(batch.pending):
        say(f"The set's classes have changed: {again} earlier images are redone. --classes avoids that")
    stated = batch.pairing.inputs.unary.options.unknown
    if void := [image for image in batch.pending if sources[image].inputs.unary.options.unknown != stated]:
        warn(f"255 is void in {len(void)} masks, such as {void[0].name}'s, since it is in most")
    batch.join(sources)
    return inference


def _run(
    batch: Batch, inference: "Inference", set_files: "SetFiles", scheduler: str | None, verbose: bool
) -> None:
    from lsm_seg.runner.disk import check_room

    pairing, alone, limit = batch.pairing, len(batch.images) == 1, inference.memory_limit
    needs = batch.survey(inference.check)
    small = [image for image, need in needs.items() if need <= limit]
    large = [image for image, need in needs.items() if need > limit]
    share_memory([needs[image] for image in small], limit)
    if notice := check_room(map(batch.jobs.__getitem__, needs), inference.outputs, {*large}, batch.folder):
        say(notice, warning=True)
    set_files.begin()
    # A large image has the machine, or the cluster, to its tiles.
    in_tiles = batch.run(replace(inference, tile_scheduler=scheduler), large, workers=1)
    conversion = inference.conversion
    done = written = masks = losses = 0
    reasons = {*(pairing.coco.faults.values() if pairing.coco else ())}
    for (files, destination), fresh in chain(batch.run(inference, small, scheduler=scheduler), in_tiles):
        record = fresh or (destination.earlier() if pairing.annotation_format else {})
        done, written, masks = done + 1, written + bool(fresh), masks + len(record.get("review", ()))
        if fresh:
            say(summary(destination, fresh, alone, verbose))
        losses += bool(record.get("loss_warning"))
        warn_of(files.image, record, with_losses=losses <= _MOST_LOSS_WARNINGS)
        if conversion:
            reasons |= {*record.get("exports", {}).get(conversion.to, {}).get("left_out", ())}
        else:
            reasons |= {*record.get("left_alone", ()), *(fault["note"] for fault in record.get("faults", ()))}
    if done > written:
        say(f"Skipped {done - written} already finished with the same settings; --force does them again")
    if conversion and reasons:
        warn(f"--to {conversion.to} leaves out: {with_flags('; '.join(sorted(reasons)[:5]))}")
    if written and (not pairing.coco or conversion):
        what = shown(destination.output("*")) if alone else f"{written} results into {shown(batch.folder)}"
        say(f"Wrote {what}")
    set_files.end(done)
    batch.finish()
    if pairing.annotation_format and not masks and (reasons or not conversion):
        why = "; ".join(sorted(reasons)[:3]) or "there are no annotations"
        raise InputError(f"nothing was refined: {why}")
