"""`lsm-seg superpixels`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from lsm_seg._base.errors import InputError
from lsm_seg.cli import options
from lsm_seg.cli.batches import Batch, force_option, images_argument, memory_option


@click.command()
@images_argument
@options.output_option()
@options.model_option("refine")
@options.spacing_option
@options.window_option
@force_option
@memory_option
@options.threads_option
@options.cache_options
def command(
    images: Sequence[Path], output: Path, model: str, force: bool, max_memory: float, **settings: Any
) -> None:
    """Write the regions of a model's layers, int32 (layers, H, W), as NAME.superpixels.npy.

    They go into the cache too, where `infer` finds them.

    \b
    Example:
      lsm-seg superpixels photo.png -o out
    """
    from lsm_seg.engine.memory import whole_bytes
    from lsm_seg.engine.read.inputs import Inputs
    from lsm_seg.engine.read.source import SampleSource
    from lsm_seg.models.loading import load_model
    from lsm_seg.runner.inference import write_layers

    config = load_model(model)
    if not config.charges:
        raise InputError(f"the model {model} has no layers that depend on the image alone")

    def needs(files: SampleSource) -> float:
        return whole_bytes(files.extent()._replace(classes=0, layers=len(config.charges)), max_memory)

    batch = Batch(images, output, Inputs(**settings))
    batch.write_each(partial(write_layers, config=config), "superpixels", force, needs, max_memory)
