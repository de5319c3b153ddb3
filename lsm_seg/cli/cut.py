"""`lsm-seg cut`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsm_seg._base.errors import InputError, dimensions, one_line
from lsm_seg.cli import options
from lsm_seg.cli.batches import (
    Batch,
    force_option,
    images_argument,
    is_for_clips,
    memory_option,
    say,
    share_memory,
    shown,
    warn,
)
from lsm_seg.cli.summaries import warn_of

if TYPE_CHECKING:
    from lsm_seg.runner.inference import Inference, Job

_OUTPUTS = ("labels", "marginals", "entropy", "panel", "cutout")


class _Numbers(click.ParamType):
    def __init__(self, name: str) -> None:
        self.name = name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[float]:
        try:
            numbers = [float(part) for part in re.split(r"[,;\s]+", value.strip("()[] "))]
        except ValueError:
            numbers = []
        if len(numbers) != self.name.count(",") + 1:
            self.fail(f"write it as {self.name} in pixels, not {value!r}", param, ctx)
        return numbers


def _once(_context: click.Context, _option: click.Parameter, values: tuple[Any, ...]) -> Any:
    if len(values) > 1:
        raise click.BadParameter(
            "a cut takes one; for several objects, give `infer` their boxes as YOLO or COCO"
        )
    return values[0] if values else None


@click.command()
@images_argument
@click.option("--auto", is_flag=True, help="The main subject, with no prompt. It takes folders too.")
@click.option(
    "--box",
    type=_Numbers("X0,Y0,X1,Y1"),
    multiple=True,
    callback=_once,
    help="A box around the object, in pixels from the top left.",
)
@click.option(
    "--click", "clicks", type=_Numbers("X,Y"), multiple=True, help="A point on the object; repeatable."
)
@click.option(
    "--not", "nots", type=_Numbers("X,Y"), multiple=True, help="A point on the background; repeatable."
)
@click.option(
    "--scribbles",
    type=options.FILE,
    multiple=True,
    callback=_once,
    help="Strokes: on a transparent layer, painted over the photograph, or as classes with 255 unmarked.",
)
@click.option(
    "--mask",
    type=options.FILE,
    multiple=True,
    callback=_once,
    help="A mask or an earlier cut-out, to be corrected.",
)
@options.video_option
@options.output_option()
@options.model_option()
@click.option(
    "--backbone", metavar="NAME|DIR", help="For --model sam2: another size of SAM 2, or its folder."
)
@options.solver_options
@force_option
@memory_option
@options.threads_option
def command(
    images: Sequence[Path],
    auto: bool,
    box: list[float] | None,
    clicks: Sequence[list[float]],
    nots: Sequence[list[float]],
    scribbles: Path | None,
    mask: Path | None,
    video: bool,
    output: Path,
    model: str,
    backbone: str | None,
    solving: dict[str, Any],
    force: bool,
    max_memory: float,
) -> None:
    """Cut an object out of a picture. With no option, a window opens in which to click, drag and paint.

    For photo.jpg it writes photo.cutout.png, with a transparent background, beside what `infer` writes.
    Of a clip, the prompts are for the first frame, and the object is followed through the others.

    \b
    Examples:
      lsm-seg cut photo.jpg
      lsm-seg cut photos --auto -o out
      lsm-seg cut photo.jpg --box 40,30,310,420
      lsm-seg cut photo.jpg --click 170,200 --click 180,90 --not 60,300
      lsm-seg cut photo.jpg --scribbles strokes.png -o out
      lsm-seg cut clip.mp4 --box 40,30,310,420 --model sam2
    """
    from lsm_seg.engine.config import PredictConfig
    from lsm_seg.engine.memory import whole_bytes
    from lsm_seg.engine.read.inputs import Inputs
    from lsm_seg.runner.inference import Inference

    config = PredictConfig.of(model, {"backbone": backbone}, **solving)
    inference = Inference(model, config, _OUTPUTS, max_memory)
    points = {"points": [*clicks, *nots], "point_labels": [1] * len(clicks) + [0] * len(nots)}
    prompts = {"box": box, "scribbles": scribbles, "mask": mask, **points}
    if auto and (box or mask):
        raise InputError("--auto finds the object itself, so it takes no --box or --mask")
    if is_for_clips(images, video):
        if not (auto or any(prompts.values())):
            raise InputError("a clip needs --box, --click, --scribbles, --mask or --auto for its first frame")
        return _cut_clips(images, output, inference, prompts | {"subject": auto}, force)
    if (any(prompts.values()) or not auto) and (len(images) > 1 or images[0].is_dir()):
        raise InputError("a prompt or the window is for one picture; for many, give --auto alone, or --video")
    prompts = prompts | {"subject": auto} if auto or any(prompts.values()) else {}
    if not prompts:
        from lsm_seg.cli.window import new_figure

        figure = new_figure()
    is_new, batch = not output.exists(), Batch(images, output, Inputs())
    batch.pending = {
        path: replace(files, volume=False, prompts=prompts) for path, files in batch.pending.items()
    }
    needs = batch.survey(
        inference.check if prompts else lambda files: whole_bytes(files.extent(), max_memory, config)
    )
    batch.plan(_OUTPUTS, force, "json")
    if prompts:
        share_memory([*needs.values()], max_memory)
        for job, record in batch.run(inference):
            _tell(job, record or job.destination.earlier(), len(batch.images) == 1)
    else:
        for job in batch.jobs.values():
            _edit(figure, inference, job)
    if is_new and batch.failed and not any(output.iterdir()):  # A refused prompt leaves nothing behind.
        output.rmdir()
    batch.finish()


def _cut_clips(
    paths: Sequence[Path], output: Path, inference: "Inference", prompts: dict[str, Any], force: bool
) -> None:
    from lsm_seg.cli.clips import clip_batch, run_clips
    from lsm_seg.cli.set_files import SetFiles
    from lsm_seg.engine.read.inputs import Inputs
    from lsm_seg.runner.clip_pairing import clips_among
    from lsm_seg.runner.data_set import DataSet

    batch = clip_batch(paths, output, Inputs(), True, force)
    firsts = [frames[0] for frames in clips_among(batch.pending).values()]
    if len(firsts) > 1 and any(value for name, value in prompts.items() if name != "subject"):
        raise InputError("a prompt is for one clip; for many, give --auto alone")
    batch.join({image: replace(batch.pending[image], prompts=prompts) for image in firsts})
    inference = replace(inference, outputs=("labels", "cutout"))
    batch.plan([*inference.outputs, "frame"], force, "json")
    run_clips(batch, paths, inference, SetFiles(batch, DataSet(batch.folder), None, force), True, False)


def _tell(job: "Job", record: dict[str, Any], alone: bool = True) -> None:
    pixels, output = record["shape"][0] * record["shape"][1], job.destination.output
    found = ", ".join(f"{entry['name']} ({entry['pixels'] / pixels:.1%})" for entry in record["classes"][1:])
    gap = "no certificate" if record["gap"] is None else f"gap {record['gap'] / pixels:.1e} a pixel"
    say(f"{shown(job.files.image)}: {dimensions(record['shape'])}, found {found}, {gap}")
    warn_of(job.files.image, record)
    say(f"Wrote {shown(output('cutout.png'))}" + f" and {shown(output('*'))}" * alone)
    if alone and job.files.prompts and (point := ",".join(map(str, record.get("least_sure") or ()))):
        say(f"Least sure near {point}: to settle it, add --click {point} or --not {point}")


def _edit(figure: Any, inference: "Inference", job: "Job") -> None:
    """The window goes on from the picture's earlier cut, and saves as it closes."""
    import tempfile

    from lsm_seg.api.cutter import Cutter
    from lsm_seg.cli.window import CutWindow

    cutter = Cutter(job.files, inference.config)  # type: ignore[arg-type]
    destination = job.destination

    def save() -> str:
        assert cutter.prediction
        try:
            _tell(job, inference.write(job, cutter.prediction))
        except (InputError, OSError) as error:
            # The output folder has changed under the window, so the work goes into a new one.
            spare = replace(destination, folder=Path(tempfile.mkdtemp(prefix="lsm-seg-cut-")))
            warn(one_line(error))
            _tell(elsewhere := job._replace(destination=spare), inference.write(elsewhere, cutter.prediction))
            return f"Could not save into {shown(destination.folder)}; saved into {spare.folder} instead"
        return f"Saved {shown(destination.output('cutout.png'))}"

    # After an `infer` into the same folder, only the cut-out still holds the cut.
    record = destination.earlier() or {}
    earlier = destination.output("labels.png" if "cutout" in record.get("outputs", ()) else "cutout.png")
    if "cutout.png" in record.get("files", ()) and earlier.is_file():
        cutter.add(mask=earlier)
        say(f"Going on from {shown(earlier)}; undo starts afresh")
    CutWindow(figure, cutter, job.files.image.name, save).show()
