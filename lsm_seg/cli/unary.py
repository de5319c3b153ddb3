"""`lsm-seg unary`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsm_seg.cli import options
from lsm_seg.cli.batches import Batch, force_option, images_argument, memory_option

if TYPE_CHECKING:
    from lsm_seg.engine.read.inputs import UnarySource


@click.command()
@images_argument
@options.output_option()
@options.unary_options
@options.spacing_option
@options.window_option
@force_option
@memory_option
@options.threads_option
@options.cache_options
def command(
    images: Sequence[Path],
    output: Path,
    unary: "UnarySource",
    force: bool,
    max_memory: float,
    **settings: Any,
) -> None:
    """Write each image's class probabilities, float32 (H, W, L), as NAME.unary.npy.

    A model's scores go into the cache too, where `infer` finds them.

    \b
    Examples:
      lsm-seg unary photos -o out
      lsm-seg unary photo.png --unary logits.npy
    """
    from lsm_seg.engine.memory import whole_bytes
    from lsm_seg.engine.read.inputs import Inputs
    from lsm_seg.runner.inference import write_unary

    batch = Batch(images, output, Inputs(unary, **settings))
    batch.write_each(
        write_unary, "unary", force, lambda files: whole_bytes(files.extent(), max_memory), max_memory
    )
