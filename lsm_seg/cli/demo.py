"""`lsm-seg demo`."""

from pathlib import Path

import click

from lsm_seg.cli import infer, options

_CREDIT = "Photograph: the astronaut Eileen Collins, by NASA, in the public domain, from scikit-image."


@click.command()
@options.output_option()
def command(output: Path) -> None:
    """Run the whole pipeline on a photograph that comes with scikit-image, and draw the panel.

    \b
    Example:
      lsm-seg demo -o out
    """
    from importlib.resources import files

    click.echo(_CREDIT)
    photograph = files("skimage") / "data" / "astronaut.png"
    arguments = [str(photograph), f"--output={output}", "--no-cache", "--force"]
    with infer.command.make_context("infer", arguments) as context:
        infer.command.invoke(context)
    click.echo("Open the panel.png there to see the result.")
