"""The `lsm-seg` command: it finds a subcommand, and turns bad input into one line."""

import atexit
import copy
import functools
import gc
import importlib
import io
import os
import sys
from collections.abc import Callable
from typing import Any

import click

from lsm_seg import __version__
from lsm_seg._base.errors import InputError, one_line

_OBJECTS_BETWEEN_COLLECTIONS = 500_000

# Each is the `command` of the module of that name in this folder.
SUBCOMMANDS = {
    "demo": "Sharpen a rough mask of a bundled photograph.",
    "infer": "Refine masks or scores: labels, probabilities and a certificate.",
    "cut": "Cut an object out from a box, clicks or scribbles, or in a window.",
    "apply": "Write a reviewed set: accepted items refined, rejected ones as they came.",
    "unary": "Write the per-pixel class probabilities that inference starts from.",
    "superpixels": "Write the layers of regions that a model uses.",
    "models": "List the preset models, or print one as YAML to edit.",
    "train": "Fit the refiner or a unary model to labelled images.",
    "tune": "Fit a model's parameters to labelled images.",
    "data": "Set up and check the MSRC-21 data.",
    "evaluate": "Score models against ground truth and write a report.",
    "cv": "Choose parameters by cross-validated grid search.",
    "tradeoff": "Plot how epsilon trades accuracy against iterations.",
    "cache": "Show or clear the cache of scores and layers.",
}


def _prepared(callback: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(callback)
    def run(**options: Any) -> Any:
        from tqdm import tqdm

        from lsm_seg._base.compiled import announce_compilation
        from lsm_seg._base.jobs import prepare_process

        prepare_process()
        notice = "Compiling the kernels that this run needs; later runs reuse them."
        with announce_compilation(functools.cache(lambda: tqdm.write(notice, file=sys.stderr))):
            return callback(**options)

    return run


class _LazyGroup(click.Group):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """As a process of its own. Imports make countless objects that the collector would search in vain."""
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # It would read every package's metadata.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # Its idle threads would spin on our cores.
        return super().__call__(*arguments, **options)

    def main(self, *arguments: Any, **options: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # A name that it cannot encode must not end a batch.
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().main(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUBCOMMANDS:
            return None
        command = copy.copy(importlib.import_module(f"lsm_seg.cli.{cmd_name}").command)
        command.name, command.short_help = cmd_name, SUBCOMMANDS[cmd_name]
        if not isinstance(command, click.Group):
            command.callback = _prepared(command.callback)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUBCOMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            if not isinstance(error, click.exceptions.NoArgsIsHelpError):
                error.ctx = None  # Without a context, click prints no usage lines.
            raise
        except BrokenPipeError:
            raise
        except (InputError, OSError, MemoryError) as error:
            raise click.ClickException(one_line(error)) from error


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="lsm-seg")
def main() -> None:
    """Turn an image and rough class scores into a sharp segmentation with per-pixel probabilities.

    \b
    Examples:
      lsm-seg demo
      lsm-seg infer photo.jpg --unary logits.npy -o out
      lsm-seg infer photos/ --unary masks/ -o out

    \b
    Tab completion (bash; for zsh or fish, write that instead):
      eval "$(_LSM_SEG_COMPLETE=bash_source lsm-seg)"
    """
