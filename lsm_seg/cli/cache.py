"""`lsm-seg cache`."""

from typing import TYPE_CHECKING

import click

from lsm_seg._base.errors import byte_size
from lsm_seg.cli import options

if TYPE_CHECKING:
    from lsm_seg._base.cache import StageCache


@click.command()
@click.argument("action", type=click.Choice(["show", "clear"]), default="show")
@options.cache_dir_option
def command(action: str, cache: "StageCache") -> None:
    """Show or clear the cache of scores and layers.

    It holds at most 8 GB, or as many as $LSM_SEG_CACHE_GB says; what was used longest ago goes first.

    \b
    Examples:
      lsm-seg cache
      lsm-seg cache clear
    """
    if action == "clear":
        cache.clear()
    usage = cache.usage()
    click.echo(f"{cache.folder}: {byte_size(sum(map(sum, usage.values())))} of {byte_size(cache.limit)}")
    for stage, sizes in sorted(usage.items()):
        click.echo(f"  {stage:8} {len(sizes):6} entries  {byte_size(sum(sizes)):>9}")
