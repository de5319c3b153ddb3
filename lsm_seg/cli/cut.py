"""`lsm-seg cut`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import dimensions, one_line
from lsm_seg.cli import options
from lsm_seg.cli.batches import Batch, force_option, say, shown

if TYPE_CHECKING:
    from lsm_seg.engine.cutting import Cutting
    from lsm_seg.runner.destination import Destination

_FILE = click.Path(dir_okay=False, path_type=Path)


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


@click.command()
@click.argument("image", type=_FILE)
@click.option(
    "--box", type=_Numbers("X0,Y0,X1,Y1"), help="A box around the object, in pixels from the top left."
)
@click.option(
    "--click", "clicks", type=_Numbers("X,Y"), multiple=True, help="A point on the object; repeatable."
)
@click.option(
    "--not", "nots", type=_Numbers("X,Y"), multiple=True, help="A point on the background; repeatable."
)
@click.option(
    "--scribbles",
    type=_FILE,
    help="Strokes: on a transparent layer, painted over the photograph, or as classes with 255 unmarked.",
)
@click.option("--mask", type=_FILE, help="A mask or an earlier cut-out, to be corrected.")
@options.output_option()
@force_option
@options.threads_option
def command(
    image: Path,
    box: list[float] | None,
    clicks: Sequence[list[float]],
    nots: Sequence[list[float]],
    scribbles: Path | None,
    mask: Path | None,
    output: Path,
    force: bool,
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
    from lsm_seg.engine.cutting import Cutting
    from lsm_seg.engine.prepare import prepare_image, timed
    from lsm_seg.engine.prompt_sources import turns_of
    from lsm_seg.runner.cuts import OUTPUTS

    seconds: dict[str, float] = {}
    with timed(seconds, "image"):
        cutting = Cutting(prepare_image(image, volume=False))
    if not (box or clicks or nots or scribbles or mask):
        from lsm_seg.cli.window import new_figure

        figure = new_figure()
        _edit(figure, cutting, _planned(image, output, OUTPUTS, force))
        return
    labels = [1] * len(clicks) + [0] * len(nots)
    with timed(seconds, "prompts"):
        cutting.add(turns_of(cutting.image, [], box, [*clicks, *nots], labels, scribbles, mask))
    cutting.require_object()
    _save(_planned(image, output, OUTPUTS, force), cutting, seconds)
    if place := cutting.suggest():
        point = f"{place[1]},{place[0]}"
        say(f"Least sure near {point}: to settle it, add --click {point} or --not {point}")


def _planned(image: Path, output: Path, kinds: Sequence[str], force: bool) -> "Destination":
    batch = Batch([image], output)
    batch.plan(kinds, force, "json")
    (job,) = batch.jobs.values()
    return job


def _save(job: "Destination", cutting: "Cutting", seconds: dict[str, float]) -> None:
    from lsm_seg.runner.cuts import write_cut

    record = write_cut(job, cutting, seconds)
    pixels = record["shape"][0] * record["shape"][1]
    shares = ", ".join(f"{entry['name']} ({entry['pixels'] / pixels:.1%})" for entry in record["classes"][1:])
    gap = f"gap {record['gap'] / pixels:.1e} a pixel"
    say(f"{shown(job.image)}: {dimensions(record['shape'])}, found {shares}, {gap}")
    say(f"Wrote {shown(job.output('cutout.png'))} and {shown(job.output('*'))}")


def _edit(figure: Any, cutting: "Cutting", job: "Destination") -> None:
    """The window goes on from the picture's earlier result, and saves as it closes."""
    from lsm_seg.cli.window import CutWindow
    from lsm_seg.engine.prompt_sources import turns_of

    def save() -> str:
        try:
            _save(job, cutting, {})
        except (InputError, OSError) as error:
            return _rescue(cutting, job, error)
        return f"Saved {shown(job.output('cutout.png'))}"

    earlier = job.output("labels.png")
    if "cutout" in (job.earlier() or {}).get("outputs", ()) and earlier.is_file():
        cutting.add(turns_of(cutting.image, [], mask=earlier))
        say(f"Going on from {shown(earlier)}; undo starts afresh")
    CutWindow(figure, cutting, job.image.name, save).show()


def _rescue(cutting: "Cutting", job: "Destination", error: Exception) -> str:
    """The output folder has changed under the window, so the work goes into a new one."""
    import tempfile
    from dataclasses import replace

    spare = replace(job, folder=Path(tempfile.mkdtemp(prefix="lsm-seg-cut-")))
    say(f"Warning: {one_line(error)}", warning=True)
    _save(spare, cutting, {})
    return f"Could not save into {shown(job.folder)}; saved into {spare.folder} instead"
