"""`lsm-seg demo`."""

from pathlib import Path

import click

from lsm_seg.cli import batches, infer, options

_CREDIT = "Photograph: the astronaut Eileen Collins, by NASA, in the public domain, from scikit-image."
# The corners of a hasty polygon around her, as x and y in turn.
_POLYGON = (
    *(36, 511, 10, 400, 58, 268, 100, 206, 126, 150, 172, 140, 140, 84, 184, 10, 274, 8, 312, 92, 270, 166),
    *(318, 226, 358, 262, 370, 350, 296, 384, 268, 460, 290, 511),
)


@click.command()
@options.output_option()
@batches.force_option
def command(output: Path, force: bool) -> None:
    """Sharpen a rough mask of a photograph that comes with scikit-image, and draw the panel.

    It writes the photograph as demo.png and the mask as demo-rough.png, and beside them what `infer` writes.

    \b
    Example:
      lsm-seg demo -o out
    """
    from importlib.resources import files

    from PIL import Image, ImageDraw

    click.echo(_CREDIT)
    source = Path(str(files("skimage") / "data" / "astronaut.png"))
    photograph = Image.open(source)
    mask = Image.new("L", photograph.size)
    ImageDraw.Draw(mask).polygon(_POLYGON, 255)
    pictures = {"demo.png": photograph, "demo-rough.png": mask}
    destination = batches.plan_summary(
        output, "demo", list(pictures), source, [source], force, repeatable=True
    )
    destination.write(pictures)
    image, rough = (str(destination.output(name)) for name in pictures)
    arguments = [image, f"--unary={rough}", f"--output={output}", "--no-cache", *["--force"] * force]
    with infer.command.make_context("infer", arguments) as context:
        infer.command.invoke(context)
    click.echo(f"Open {output / 'demo.panel.png'} to see the result.")
