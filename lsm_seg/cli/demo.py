"""`lsm-seg demo`."""

from pathlib import Path

import click

from lsm_seg.cli import infer, options

_CREDIT = "Photograph: the astronaut Eileen Collins, by NASA, in the public domain, from scikit-image."
_SIDE = 320  # The scale that the unary model was trained at.


@click.command()
@options.output_option()
def command(output: Path) -> None:
    """Run the whole pipeline on a photograph that comes with scikit-image, and draw the panel.

    It writes the photograph as demo.png, and beside it what `infer` writes for it.

    \b
    Example:
      lsm-seg demo -o out
    """
    from importlib.resources import files

    from PIL import Image

    from lsm_seg._base.atomic import atomic_write

    click.echo(_CREDIT)
    photograph = output / "demo.png"
    with (files("skimage") / "data" / "astronaut.png").open("rb") as source, atomic_write(photograph) as file:
        Image.open(source).resize((_SIDE, _SIDE), Image.Resampling.LANCZOS).save(file, "PNG")
    arguments = [str(photograph.absolute()), f"--output={output}", "--no-cache", "--force"]
    with infer.command.make_context("infer", arguments) as context:
        infer.command.invoke(context)
    click.echo(f"Open {output / 'demo.panel.png'} to see the result.")
