"""`lsm-seg data`."""

from pathlib import Path

import click

from lsm_seg._base.errors import InputError
from lsm_seg.cli.scoring import data_option


@click.command()
@data_option
@click.option("--download", is_flag=True, help="Fetch the images and the standard truth from Microsoft.")
@click.option(
    "--from",
    "sources",
    multiple=True,
    type=click.Path(),
    metavar="ADDRESS|ARCHIVE|DIR",
    help="Take Microsoft's files, the refined truth or both from here. May be repeated.",
)
def command(data: Path | None, download: bool, sources: tuple[str, ...]) -> None:
    """Set MSRC-21 up, then check every file. Without options it only checks.

    The images are licensed for non-commercial use only.

    \b
    Examples:
      lsm-seg data --download
      lsm-seg data --from msrc_objcategimagedatabase_v2.zip --from newsegmentations_mats/
    """
    from lsm_seg.evaluation.datasets import msrc_setup
    from lsm_seg.evaluation.datasets.msrc import SPLITS, Msrc, data_folder, find_msrc, split_names

    sources = (msrc_setup.MICROSOFT_ADDRESS, *sources) if download else sources
    msrc = Msrc(data_folder(data)) if sources else find_msrc(data)
    for source in sources:
        click.echo(f"Added {msrc_setup.add_source(msrc, source)} files from {source}")
    found, damaged = msrc_setup.check(msrc)
    click.echo(f"MSRC-21 in {msrc.root}, for non-commercial use only:")
    for part, names in found.items():
        splits = ", ".join(f"{len(set(names) & set(split_names(split)))} {split}" for split in SPLITS)
        click.echo(f"  {part if part == 'images' else f'{part} truth':15}{len(names):4}  ({splits})")
    for line in damaged:
        click.echo(line, err=True)
    if not found["refined"]:
        click.echo(
            f"To add the refined truth, fetch it from {msrc_setup.REFINED_PAGE} and give it to --from."
        )
    for part in ("images", "standard", "refined"):
        missing = [name for name in split_names() if name not in found[part]]
        if missing and (part != "refined" or found[part]):
            what = part if part == "images" else f"{part} truth files"
            raise InputError(
                f"{len(missing)} {what} are missing or damaged, such as {missing[0]}; add them with --from"
            )
    if damaged:
        raise InputError(f"{len(damaged)} files are damaged; add them again with --from")
