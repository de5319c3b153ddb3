"""`lsm-seg cut`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import dimensions, one_line
from lsm_seg.cli import options
from lsm_seg.cli.batches import Batch, force_option, memory_option, say, shown

if TYPE_CHECKING:
    from lsm_seg.engine.read.sample_files import SampleFiles
    from lsm_seg.engine.result.prediction import Prediction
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
@click.argument("image", type=options.FILE)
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
    image: Path,
    box: list[float] | None,
    clicks: Sequence[list[float]],
    nots: Sequence[list[float]],
    scribbles: Path | None,
    mask: Path | None,
    output: Path,
    model: str,
    backbone: str | None,
    solving: dict[str, Any],
    force: bool,
    max_memory: float,
) -> None:
    """Cut an object out of a picture. With no prompt, a window opens in which to click, drag and paint.

    For photo.jpg it writes photo.cutout.png, with a transparent background, beside what `infer` writes.

    \b
    Examples:
      lsm-seg cut photo.jpg
      lsm-seg cut photo.jpg --box 40,30,310,420
      lsm-seg cut photo.jpg --click 170,200 --click 180,90 --not 60,300
      lsm-seg cut photo.jpg --scribbles strokes.png -o out
    """
    from lsm_seg.engine.config import PredictConfig, check_models
    from lsm_seg.engine.cutting import require_cuttable, suggestion
    from lsm_seg.engine.read.inputs import Inputs
    from lsm_seg.engine.result.prediction import WholePrediction
    from lsm_seg.models.loading import load_model
    from lsm_seg.runner.inference import Inference
    from lsm_seg.runner.pairing import files_for

    config = PredictConfig(load_model(model).override({"backbone": backbone}), **solving)
    check_models([config], {"backbone": backbone}, has_layers=False)
    files = replace(files_for(image, Inputs()), volume=False)
    require_cuttable(files.extent().shape)
    points = {"points": [*clicks, *nots], "point_labels": [1] * len(clicks) + [0] * len(nots)}
    prompts = {"box": box, "scribbles": scribbles, "mask": mask, **points}
    inference = Inference(model, config, _OUTPUTS, max_memory, prompts=prompts)
    if not any(prompts.values()):
        from lsm_seg.cli.window import new_figure

        files.memory_needed(max_memory, config)
        _edit(new_figure(), inference, _planned(files, output, force))
        return
    is_new, job = not output.exists(), _planned(files, output, force)
    try:
        with inference.predicted(job) as prediction:
            _save(inference, job, prediction)
    finally:
        if is_new and not any(output.iterdir()):  # A refused prompt leaves nothing behind.
            output.rmdir()
    if isinstance(prediction, WholePrediction) and (place := suggestion(prediction)):
        point = f"{place[1]},{place[0]}"
        say(f"Least sure near {point}: to settle it, add --click {point} or --not {point}")


def _planned(files: "SampleFiles", output: Path, force: bool) -> "Job":
    batch = Batch([files.image], output, files.inputs)
    batch.plan(_OUTPUTS, force, "json")
    return batch.jobs[files.image]._replace(files=files)


def _save(inference: "Inference", job: "Job", prediction: "Prediction") -> None:
    record, output = inference.write(job, prediction), job.destination.output
    pixels = record["shape"][0] * record["shape"][1]
    found = ", ".join(f"{entry['name']} ({entry['pixels'] / pixels:.1%})" for entry in record["classes"][1:])
    gap = "no certificate" if record["gap"] is None else f"gap {record['gap'] / pixels:.1e} a pixel"
    say(f"{shown(job.files.image)}: {dimensions(record['shape'])}, found {found}, {gap}")
    if record["warning"]:
        say(f"Warning: {record['warning']}", warning=True)
    say(f"Wrote {shown(output('cutout.png'))} and {shown(output('*'))}")


def _edit(figure: Any, inference: "Inference", job: "Job") -> None:
    """The window goes on from the picture's earlier cut, and saves as it closes."""
    import tempfile

    from lsm_seg.cli.window import CutWindow
    from lsm_seg.data.prompts import Prompts
    from lsm_seg.engine.cutting import Cutting
    from lsm_seg.engine.read.prompt_sources import prompts_of

    cutting = Cutting(job.files.read(Prompts(job.files.extent().shape)), inference.config)
    destination = job.destination

    def save() -> str:
        assert cutting.prediction
        try:
            _save(inference, job, cutting.prediction)
        except (InputError, OSError) as error:
            # The output folder has changed under the window, so the work goes into a new one.
            spare = replace(destination, folder=Path(tempfile.mkdtemp(prefix="lsm-seg-cut-")))
            say(f"Warning: {one_line(error)}", warning=True)
            _save(inference, job._replace(destination=spare), cutting.prediction)
            return f"Could not save into {shown(destination.folder)}; saved into {spare.folder} instead"
        return f"Saved {shown(destination.output('cutout.png'))}"

    # After an `infer` into the same folder, only the cut-out still holds the cut.
    record = destination.earlier() or {}
    earlier = destination.output("labels.png" if "cutout" in record.get("outputs", ()) else "cutout.png")
    if "cutout.png" in record.get("files", ()) and earlier.is_file():
        cutting.add(prompts_of(cutting.image, mask=earlier))
        say(f"Going on from {shown(earlier)}; undo starts afresh")
    CutWindow(figure, cutting, job.files.image.name, save).show()
