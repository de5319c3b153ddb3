"""Plot each solver's suboptimality against time, for every log-supermodular preset.

Suboptimality is the upper bound less the best lower bound of any run, in nats a pixel.
"""

import time
from pathlib import Path

import click
import numpy as np
from benchmark_cases import SOURCES, data_option, load_cases
from matplotlib.figure import Figure

from lsm_seg.data.decoded import Decoded
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.infer.problem import run
from lsm_seg.engine.read.inputs import Inputs
from lsm_seg.engine.read.source import SampleSource
from lsm_seg.models import preset_names
from lsm_seg.models.loading import load_model

ITERATIONS = {"soft-move": 60, "frank-wolfe": 150, "frank-wolfe-line-search": 100}
TOL = 2e-4


def config(scene, config, solver, max_iter):
    """The seconds and the upper bound after each iteration, and the last lower bound."""
    points, start = [], time.perf_counter()
    settings = PredictConfig(
        config,
        solver,
        TOL,
        max_iter,
        callback=lambda now: points.append((time.perf_counter() - start, now.upper_bound)),
    )
    result = run(scene, settings)
    return *np.transpose(points), result.upper_bound - result.gap


@click.command(help=__doc__)
@data_option
@click.option("--scores", type=click.Choice(SOURCES), default="noisy", show_default=True)
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), default="docs/solvers.png", show_default=True
)
def compare(data, scores, output):
    case = load_cases(data, scores)[0]
    scene = SampleSource(Inputs(), Decoded.of(case.image), Decoded.of(case.probabilities)).read()
    configs = {name: load_model(name) for name in preset_names() if name != "unary"}
    configs = {name: config for name, config in configs.items() if config.method == "submodular"}
    figure = Figure((12, 6), layout="constrained")
    panels = figure.subplots(2, len(configs) // 2 + 1, sharex=True, sharey=True).ravel()
    for axes, (name, config) in zip(panels, configs.items(), strict=False):
        for solver in ITERATIONS:
            config(scene, config, solver, 3)  # Compiles the kernels, and finds the layers.
        runs = {solver: config(scene, config, solver, most) for solver, most in ITERATIONS.items()}
        lower = max(each[2] for each in runs.values())
        for solver, (times, uppers, _) in runs.items():
            marker = "o" if solver == "soft-move" else ""
            axes.loglog(times, (uppers - lower) / case.image[..., 0].size, marker=marker, ms=3, label=solver)
        axes.axhline(1e-3, color="grey", linestyle=":", label="the default tolerance")
        axes.set_title(name)
    for axes in panels[len(configs) :]:
        axes.set_axis_off()
    panels[-1].legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    figure.supxlabel("Seconds")
    figure.supylabel("Suboptimality, nats a pixel")
    figure.savefig(output, dpi=80, metadata={"Software": None})


if __name__ == "__main__":
    compare()
