"""`lsm-seg models`."""

import click


@click.command()
@click.argument("name", required=False)
def command(name: str | None) -> None:
    """List the preset models, or print the one called NAME as YAML to edit.

    \b
    Examples:
      lsm-seg models
      lsm-seg models refine > mine.yaml
    """
    from lsm_seg.models import DEFAULT_MODEL, preset_names, preset_text

    if name is not None:
        click.echo(preset_text(name).encode(), nl=False)  # UTF-8 wherever it is redirected.
        return
    width = max(map(len, preset_names()))
    for preset in preset_names():
        description = preset_text(preset).splitlines()[0].lstrip("# ")
        click.echo(f"{preset:{width}}  {description}{' [default]' * (preset == DEFAULT_MODEL)}")
