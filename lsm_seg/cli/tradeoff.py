"""`lsm-seg tradeoff`."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lsm_seg._base.errors import InputError, portable
from lsm_seg.cli import options
from lsm_seg.cli.batches import Batch, force_option, images_argument, memory_option, say, share_memory

if TYPE_CHECKING:
    from lsm_seg.engine.read.inputs import Inputs


def _numbers(_context: click.Context, _option: click.Parameter, text: str) -> list[float]:
    try:
        numbers = sorted(set(map(float, text.split(","))))
    except ValueError:
        numbers = [math.nan]
    if not all(0 <= number < math.inf for number in numbers):
        raise click.BadParameter(f"write numbers of at least 0, like 0.1,1,10, not {text!r}")
    return numbers


@click.command()
@images_argument
@options.output_option("out/tradeoff")
@options.model_option("3-layer")
@click.option(
    "--epsilons",
    default="0.001,0.01,0.1,0.3,1,3,10,30,100,200",
    show_default=True,
    metavar="E,E,...",
    callback=_numbers,
    help="The smoothing strengths to compare.",
)
@click.option(
    "--gaps",
    default="0.1,0.01,0.001",
    show_default=True,
    metavar="G,G,...",
    callback=_numbers,
    help="The gaps to reach, as fractions of an image's largest.",
)
@click.option(
    "--max-iter", type=click.IntRange(min=1), default=100, show_default=True, help="Iterations for each ε."
)
@options.experiment_input_options
@force_option
@memory_option
@options.threads_option
def command(
    images: Sequence[Path],
    output: Path,
    model: str,
    epsilons: list[float],
    gaps: list[float],
    max_iter: int,
    inputs: "Inputs",
    force: bool,
    max_memory: float,
) -> None:
    """Run Frank-Wolfe at several ε, and draw Figure 6.5 of Zhang (2015) as tradeoff.png.

    The curves are means over the images; tradeoff.json holds them as numbers.

    \b
    Examples:
      lsm-seg tradeoff photos/ --unary scores/
      lsm-seg tradeoff photo.png --epsilons 0.1,1,10 --max-iter 50
    """
    from lsm_seg.engine.config import PredictConfig
    from lsm_seg.engine.memory import whole_bytes
    from lsm_seg.evaluation.report.charts import draw_tradeoff
    from lsm_seg.evaluation.tradeoff import Tradeoff, follow_image
    from lsm_seg.formats.writing import json_bytes
    from lsm_seg.models.loading import load_model

    config = load_model(model).override(inputs.unary.model_overrides)
    if config.method != "submodular":
        raise InputError(f"{model} is a baseline, which has no ε; choose a log-supermodular model")
    batch = Batch(images, output, inputs)
    destination = batch.plan_summary("tradeoff", ["tradeoff.png", "tradeoff.json"], force)
    run = PredictConfig(config, "frank-wolfe", 0)
    share_memory(
        list(batch.survey(lambda files: whole_bytes(files.extent(), max_memory, run)).values()), max_memory
    )
    work = partial(follow_image, config=config, epsilons=epsilons, iterations=max_iter)
    by_image = dict(sorted((portable(files.image), curves) for files, curves in batch.run(work)))
    if by_image:
        tradeoff = Tradeoff.of(epsilons, list(by_image.values()))
        summary = tradeoff.summary(gaps) | {"model": portable(model), "images": [*by_image]}
        destination.write(
            {"tradeoff.png": draw_tradeoff(tradeoff, gaps), "tradeoff.json": json_bytes(summary)}
        )
        say(f"{'Iterations to a gap of':>22}" + "".join(f"{gap:>8g}" for gap in gaps))
        for epsilon, *needed in zip(epsilons, *map(tradeoff.iterations_to, gaps), strict=True):
            say(f"{f'epsilon {epsilon:g}':>22}" + "".join(f"{count or '-':>8}" for count in needed))
        say(f"Wrote {output / 'tradeoff.png'} and tradeoff.json.")
    batch.finish()
