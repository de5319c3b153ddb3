"""The page's changes, ROC curves, trimap curves and reliability diagrams, and Figure 6.5 of Zhang (2015)."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from lsm_seg.evaluation.accumulator import FALSE_POSITIVE_RATES
from lsm_seg.evaluation.metrics import Pool
from lsm_seg.evaluation.report.tables import HEADINGS
from lsm_seg.evaluation.summary import Pools, Summary
from lsm_seg.evaluation.tradeoff import Tradeoff

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "lsm-seg",
    "pdf.fonttype": 42,  # Journals refuse the bitmap-like fonts of type 3.
    "text.parse_math": False,
    "axes.grid": True,
    "grid.alpha": 0.3,
}
CHART_TITLES = {
    "changes": "Each image's change from the input",
    "roc": "Macro-average ROC curves",
    "trimap": "KL and error against trimap width",
    "reliability": "Reliability",
}
# Without a date, a chart is the same file in every run.
CHART_FORMATS = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}
_COLUMNS = 3
# A bin with a smaller fraction of the pixels is mostly noise.
_LEAST_SHARE = 1e-3
Curve = tuple[Any, Any] | None
_SMALL_EPSILON = 1.0


def draw_charts(pools: Pools, summary: Summary) -> dict[str, dict[str, bytes]]:
    """Each chart's files, by its name and their format. One that no model has figures for is left out."""
    bands = list(next(iter(pools.values())))

    def by_band(curve: Any) -> dict[str, dict[str, Curve]]:
        return {
            "All pixels" if band == "all" else f"Trimap width {band}": {
                model: curve(pools[model][band]) for model in pools
            }
            for band in bands
        }

    by_width = {
        title: {model: _against_width(pools[model], metric) for model in pools}
        for title, metric in (("KL, nats", "kl"), ("Error, %", "accuracy"))
    }
    ranked = {model: list(summary["by_image"].get(model, {}).get("changes", {}).values()) for model in pools}
    changes = {
        model: (np.arange(len(each)) + 1, 100 * np.array(each)) if each else None
        for model, each in ranked.items()
    }
    charts: dict[str, Any] = {
        "changes": (
            {f"Change in {HEADINGS[summary['ranked_by']]}": changes},
            {"xlabel": "Images, from the most helped to the most harmed", "ylabel": "Points"},
        ),
        "roc": (
            by_band(_roc),
            {"xlabel": "False-positive rate", "ylabel": "True-positive rate", "xscale": "log"},
        ),
        "trimap": (by_width, {"xlabel": "Trimap width, pixels"}),
        "reliability": (by_band(_reliability), {"xlabel": "Top probability", "ylabel": "Accuracy"}),
    }
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, in its own fonts.
        return {
            name: _draw(panels, axes, diagonal=name == "reliability")
            for name, (panels, axes) in charts.items()
            if any(curve for curves in panels.values() for curve in curves.values())
        }


def _roc(pool: Pool) -> Curve:
    return None if pool.macro_roc is None else (FALSE_POSITIVE_RATES[1:], pool.macro_roc[1:])


def _reliability(pool: Pool) -> Curve:
    if pool.calibration is None or not pool.pixels:
        return None
    pixels, confidence, right = pool.calibration[:, pool.calibration[0] > _LEAST_SHARE * pool.pixels]
    return confidence / pixels, right / pixels


def _against_width(bands: Mapping[str, Pool], metric: str) -> Curve:
    points = [(int(band), pool.metric(metric)) for band, pool in bands.items() if band != "all"]
    widths, values = np.array(points, float).reshape(-1, 2).T
    return (
        None if np.isnan(values).all() else (widths, 100 * (1 - values) if metric == "accuracy" else values)
    )


def _draw(
    panels: Mapping[str, Mapping[str, Curve]], settings: Mapping[str, str], diagonal: bool
) -> dict[str, bytes]:
    columns, rows = min(len(panels), _COLUMNS), -(-len(panels) // _COLUMNS)
    figure = Figure((max(3.7 * columns, 7.4) + 1.6, 3.3 * rows), layout="constrained")
    lines = {}
    for position, (title, curves) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(rows, columns, position, title=title, **settings)
        axes.xaxis.set_major_formatter("{x:g}")  # A log axis would write TeX, which is off for users' names.
        axes.minorticks_off()
        if diagonal:
            axes.plot([0, 1], [0, 1], ":", color="grey")
        for index, (model, curve) in enumerate(curves.items()):
            if curve:
                style: Any = {"color": f"C{index}", "linestyle": ("-", "--")[index // 10 % 2]}
                (lines[model],) = axes.plot(*curve, marker="." if len(curve[0]) < 30 else "", **style)
    figure.legend(lines.values(), lines, loc="outside right upper", frameon=False)
    ConstrainedLayoutEngine().execute(figure)  # Once: it is most of the time.
    figure.set_layout_engine(None)
    return {kind: _saved(figure, kind, metadata=metadata) for kind, metadata in CHART_FORMATS.items()}


def _saved(figure: Figure, kind: str, **settings: Any) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, **settings)
    return content.getvalue()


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
    return _saved(figure, "png", dpi=90, metadata={"Software": None})


def _draw_courses(axes: Axes, epsilons: np.ndarray, curves: np.ndarray, scale: str) -> None:
    colours = matplotlib.colormaps["turbo"](np.linspace(0.05, 0.95, len(epsilons)))
    for epsilon, curve, colour in zip(epsilons, curves, colours, strict=True):
        axes.plot(np.arange(1, len(curve) + 1), curve, color=colour, label=f"{epsilon:g}")
    if scale == "log" and curves.any():
        axes.set_yscale("log", nonpositive="mask")
