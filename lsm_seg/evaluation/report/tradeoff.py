"""Figure 6.5 of Zhang (2015)."""

import io
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lsm_seg.evaluation.tradeoff import Tradeoff

_SMALL_EPSILON = 1.0


def draw_tradeoff(tradeoff: Tradeoff, gaps: Sequence[float]) -> bytes:
    """Six panels, as a PNG."""
    figure = Figure((11, 11), layout="constrained")
    (every, small), *rows = figure.subplots(3, 2)
    epsilons = np.array(tradeoff.epsilons)
    for gap in gaps:
        needed = np.array(tradeoff.iterations_to(gap), float)
        every.plot(epsilons, needed, marker=".", label=f"{gap:g}")
        small.plot(*np.array([epsilons, needed])[:, epsilons <= _SMALL_EPSILON], marker=".")
    every.set(title="(a) Iterations to reach a gap", xlabel="ε", ylabel="Iterations")
    small.set(title=f"(b) The same for ε up to {_SMALL_EPSILON:g}", xlabel="ε", ylabel="Iterations")
    every.legend(title="Fraction of the largest gap")

    objectives = {"Lovász extension": tradeoff.lovasz, "Discrete objective": tradeoff.discrete}
    for (name, curves), panels, letters in zip(objectives.items(), rows, ("cd", "ef"), strict=True):
        for axes, letter, scale in zip(panels, letters, ("linear", "log"), strict=True):
            _draw_courses(axes, epsilons, curves, scale)
            axes.set(title=f"({letter}) {name}, {scale} scale", xlabel="Iteration", ylabel="Normalised value")
    figure.legend(*rows[0][0].get_legend_handles_labels(), loc="outside right center", title="ε")
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=90, metadata={"Software": None})
    return png.getvalue()


def _draw_courses(axes: Axes, epsilons: np.ndarray, curves: np.ndarray, scale: str) -> None:
    colours = matplotlib.colormaps["turbo"](np.linspace(0.05, 0.95, len(epsilons)))
    for epsilon, curve, colour in zip(epsilons, curves, colours, strict=True):
        axes.plot(np.arange(1, len(curve) + 1), curve, color=colour, label=f"{epsilon:g}")
    if scale == "log" and curves.any():
        axes.set_yscale("log", nonpositive="mask")
