"""`lsm-seg infer`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsm_seg._base.messages import dimensions, with_flags
from lsm_seg.cli import options
from lsm_seg.cli.batches import Batch, images_argument, memory_option, say, shown
from lsm_seg.cli.instances import exclusive_option, inferred_instances, review

if TYPE_CHECKING:
    from lsm_seg.engine.inputs import Inputs
    from lsm_seg.runner.destination import Destination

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
@options.model_option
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
@exclusive_option
@click.option("--rle", is_flag=True, help="Write COCO annotations as RLE, not as polygons.")
@click.option(
    "--force",
    is_flag=True,
    help="Redo finished images, and replace files that lsm-seg did not write or that were changed.",
)
@memory_option
@options.threads_option
@options.scheduler_option
def command(
    images: Sequence[Path],
    output: Path,
    scheduler: str | None,
    inputs: "Inputs",
    model: str | None,
    overrides: dict[str, float],
    max_memory: float,
    force: bool,
    exclusive: bool,
    rle: bool,
    **settings: Any,
) -> None:
    """Segment image files, or folders of them.

    For photo.png it writes photo.labels.png, photo.marginals.npy, photo.entropy.png, photo.panel.png and the
    record photo.json. Run the same command again to finish an interrupted batch. COCO, labelme and YOLO
    annotations come back in their own format. A batch also gets review.html, with the most doubtful first.

    \b
    Examples:
      lsm-seg infer photo.png
      lsm-seg infer photo.png --unary logits.npy --model fast --beta 0.5
      lsm-seg infer photo.png --unary mask.png --confidence 0.8
      lsm-seg infer photos --unary scores --outputs labels -o out
      lsm-seg infer photos --unary instances.json -o out
      lsm-seg infer cells.png --unary ids.png --unary-kind instances --exclusive
    """
    from lsm_seg.models import DEFAULT_MODEL
    from lsm_seg.models.baselines.settings import check_baseline
    from lsm_seg.models.loading import load_model
    from lsm_seg.runner.inference import Inference

    model = model or DEFAULT_MODEL
    config = load_model(model).override(overrides)
    check_baseline(config)
    if inferred_instances(
        Inference(model, config, inputs, memory_limit=max_memory, **settings),
        images,
        output,
        force,
        exclusive,
        rle,
        scheduler,
    ):
        return
    batch = Batch.of(images, output, inputs)
    alone = len(batch.images) == 1
    inference = Inference(model, config, inputs, memory_limit=max_memory, show_iterations=alone, **settings)
    batch.plan(inference.outputs, force, "json", inference.made)
    large = batch.set_aside(inference.needs_tiles)
    batch.guard(inference.memory_needed, max_memory)

    skipped = written = 0
    # A large image has the machine, or the cluster, to its tiles.
    in_tiles = batch.run(replace(inference, tile_scheduler=scheduler), large, workers=1)
    for job, record in chain(batch.run(inference, scheduler=scheduler), in_tiles):
        if record is None:
            skipped += 1
            continue
        written += 1
        say(_summary(job, record, alone))
        for warning in filter(None, map(record.get, ("warning", "scores_warning", "loss_warning"))):
            say(f"Warning: {shown(job.image)}: {with_flags(warning)}", warning=True)
    if written:
        say(
            f"Wrote {shown(batch.jobs[batch.images[0]].output('*'))}"
            if alone
            else f"Wrote {written} results into {output}"
        )
    if skipped:
        say(f"Skipped {skipped} already finished with the same settings; --force does them again")
    if not alone:
        review(batch, force)
    batch.finish()


def _summary(job: "Destination", record: dict[str, Any], alone: bool) -> str:
    pixels = math.prod(record["shape"])
    seconds = f"{sum(record['seconds'].values()):.2f} s"
    gap = "no certificate" if record["gap"] is None else f"gap {record['gap'] / pixels:.1e} a pixel"
    if tiles := record.get("tiles"):
        if (worst := tiles["largest_gap_a_pixel"]) is not None:
            gap = f"each certified by itself, largest gap {worst:.1e} a pixel"
        gap = f"{tiles['count']} tiles, {gap}"
    # Scores from the stored pixels of an upside-down picture would fit its shape, so say it.
    image = f"{shown(job.image)}{' (turned upright by its EXIF tag)' * record['turned_upright']}"
    rules = ", ".join(record["rules"]) or "none"
    chosen = [f"{name.replace('_', ' ')} {value}" for name, value in (record.get("chosen") or {}).items()]
    changed = f"{record['changed']:.2%} of the pixels changed"
    if not alone:
        rules += f"; chose {', '.join(chosen[:2])}" * bool(chosen)
        source = f"from {record['scores']} (rules: {rules})"
        return f"{image} -> {job.name}.*: {source}, {changed}, {gap}, {seconds}"
    largest = sorted(record["classes"], key=lambda entry: -entry["pixels"])[:6]
    shares = [f"{entry['name']} ({entry['pixels'] / pixels:.1%})" for entry in largest if entry["pixels"]]
    bound = "" if record["upper_bound"] is None else f"upper bound {record['upper_bound']:.1f}, "
    count = len(record["classes"]) - ("min_confidence" in record["settings"])
    size = f"{dimensions(record['shape'])}, {count} classes"
    method = f"{record['settings']['model']} by {record['solver']}"
    return "\n".join(
        [
            f"{image}: {size}, from {record['scores']}",
            f"  rules  {rules}",
            f"  found  {', '.join(shares)}; {changed}",
            *[f"  chose  {', '.join(chosen)}"] * bool(chosen),
            f"  model  {method}: {bound}{gap}, {record['iterations']} iterations",
            f"  time   {seconds}: "
            + ", ".join(f"{stage} {spent:.2f}" for stage, spent in record["seconds"].items()),
        ]
    )
