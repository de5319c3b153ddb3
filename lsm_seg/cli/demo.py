"""`lsm-seg demo`."""

from pathlib import Path

import click

from lsm_seg.cli import batches, infer, options

_CREDIT = "Photograph: the astronaut Eileen Collins, by NASA, in the public domain, from scikit-image."
_SIDE = 320  # The scale that the unary model was trained at.


@click.command()
@options.output_option()
@batches.force_option
def command(output: Path, force: bool) -> None:
    """Run the whole pipeline on a photograph that comes with scikit-image, and draw the panel.

    It writes the photograph as demo.png, and beside it what `infer` writes for it.

    \b
    Example:
      lsm-seg demo -o out
    """
    from importlib.resources import files

    from PIL import Image

    click.echo(_CREDIT)
    source = Path(str(files("skimage") / "data" / "astronaut.png"))
    destination = batches.plan_summary(output, "demo", ["demo.png"], source, [source], force, repeatable=True)
    photograph = Image.open(source).resize((_SIDE, _SIDE), Image.Resampling.LANCZOS)
    destination.write({"demo.png": lambda file: photograph.save(file, "PNG")})
    arguments = [
        str(destination.output("demo.png")),
        f"--output={output}",
        "--no-cache",
        *["--force"] * force,
    ]
    with infer.command.make_context("infer", arguments) as context:
        infer.command.invoke(context)
    click.echo(f"Open {output / 'demo.panel.png'} to see the result.")
