"""Time lsm-seg beside pydensecrf in one run, and print Markdown tables. Use an idle machine.

Name SECTIONS to run only those. D is pydensecrf's time on the same image and scores.
"""

import cProfile
import itertools
import os
import pstats
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import cv2
import numpy as np
from benchmark_cases import SOURCES, Case, data_option, dense_crf, load_cases, peak_megabytes, seconds

import lsm_seg
from lsm_seg._base.threads import use_threads
from lsm_seg.datasets.labelled import select_images
from lsm_seg.datasets.msrc import MSRC_CLASSES
from lsm_seg.fitting.grid import read_grids
from lsm_seg.io.load import read_image
from lsm_seg.pipeline.recipes import load_recipe
from lsm_seg.pipeline.sources import UnarySource
from lsm_seg.report.tables import ABSENT, Table

THESIS_LAYERS = [(layer.spatial, layer.colour, layer.min_size) for layer in load_recipe("3-layer").layers]
GIVEN_LAYERS = {"3-layer": slice(None), "2-layer": slice(None, None, 2), "2-layer-pair": slice(None, None, 2)}


def segment(case, model, **settings):
    """The thesis's models get the case's layers; the others find their own."""
    layers = case.layers[GIVEN_LAYERS[model]] if model in GIVEN_LAYERS else None
    return lsm_seg.segment(case.image, case.probabilities, model=model, superpixels=layers, **settings)


def solving(model, **settings):
    return partial(segment, model=model, **settings)


def mean_shifts(case):
    return np.array([lsm_seg.mean_shift(case.image, *layer) for layer in THESIS_LAYERS])


# What is timed, and its target in D.
WORK = {
    "`3-layer`, given layers, β = 50": (solving("3-layer"), 1),
    "`3-layer`, given layers, β = 10": (solving("3-layer", beta=10), 1),
    "`pair`": (solving("pair"), 3),
    "`2-layer-pair`, given layers": (solving("2-layer-pair"), 3),
    "Frank-Wolfe, 100 iterations of `3-layer`": (solving("3-layer", solver="frank-wolfe", max_iter=100), 10),
    "Three mean-shift layers": (mean_shifts, 2),
    "`refine`, with its layers": (solving("refine"), 4),
    "`fast`, with its layers": (solving("fast"), 1),
    "`3-layer`, given layers, ε = 0": (solving("3-layer", epsilon=0), 10),
    "`tree`, γ = 1": (solving("tree"), 15),
    "`tree`, γ = 5": (solving("tree", gamma=5), None),
}


def times(data, cases):
    units = {}
    for source, each in cases.items():
        dense_crf(each[0])()
        units[source] = np.array([seconds(dense_crf(case)) for case in each])
    rows = [["D, ms", "", *(f"{1e3 * np.median(unit):.0f}" for unit in units.values()), "", ""]]
    first = next(iter(cases.values()))[0]
    for name, (work, target) in WORK.items():
        work(first)
        cells = []
        for source, each in cases.items():
            repeats = 1 if target is None or target >= 10 else 3
            ratios = [seconds(partial(work, case), repeats) for case in each] / units[source]
            cell = f"{np.median(ratios):.2f} ({ratios.max():.2f})"
            cells.append(f"**{cell}**" if target and ratios.max() > target else cell)
        with use_threads(1):
            alone = seconds(partial(work, first))
        gain, peak = alone / seconds(partial(work, first)), peak_megabytes(partial(work, first))
        rows.append([name, str(target or ABSENT), *cells, f"{gain:.2f}", f"{peak:.0f}"])
    title = "Time in D: the median image (and the slowest), in bold where that misses the target."
    return Table(title, ["Work", "Target", *cases, "2 threads' gain", "Peak MB"], rows)


def grid(data, cases):
    searches = {
        search.name: search for search in read_grids([Path(__file__).parents[1] / "configs/grid.yaml"])
    }
    rows = []
    for (source, (case, *_)), model in itertools.product(cases.items(), ("pair", *GIVEN_LAYERS)):
        choices = searches[model].choices
        if searches[model].inherited:  # The strongest edges that it could inherit, at both ends of θ.
            choices = [own | {"gamma": 5, "theta": theta} for own in choices for theta in (0.01, 100)]
        segment(case, model)
        runs = []
        for choice in choices:
            results = []
            took = seconds(lambda: results.append(segment(case, model, **choice)), 1)  # noqa: B023
            runs.append((took, results[0].iterations, results[0].converged, choice))
        took, sweeps, _, choice = max(runs, key=lambda run: run[0])
        slowest = ", ".join(f"{key} {value:g}" for key, value in choice.items())
        converged = f"{sum(run[2] for run in runs)} of {len(runs)}"
        rows.append([f"`{model}`, {source}", converged, slowest, str(sweeps), f"{took:.2f}"])
    return Table(
        "The thesis's grid:", ["Model and scores", "Converged", "Slowest", "Sweeps", "Seconds"], rows
    )


def enlarged(case, factor):
    resize = partial(cv2.resize, dsize=None, fx=factor, fy=factor)
    layers = [resize(layer.astype(np.int32), interpolation=cv2.INTER_NEAREST) for layer in case.layers]
    return Case(case.name, resize(case.image), resize(case.probabilities), np.array(layers))


def with_labels(case, count):
    """The likeliest classes, and beyond them faint mirrored copies."""
    ranked = case.probabilities[..., np.argsort(-case.probabilities.mean(axis=(0, 1)))]
    values = np.concatenate([ranked, *[ranked[::-1] / 100] * (count // 21)], axis=2)[..., :count] + 1e-9
    return case._replace(probabilities=np.ascontiguousarray(values / values.sum(axis=2, keepdims=True)))


def growth(data, cases):
    case = next(iter(cases.values()))[0]
    sizes = {"As it is": case, "10 × the pixels": enlarged(case, 10**0.5)}
    sizes |= {f"{count} labels": with_labels(case, count) for count in (2, 150)}
    rows = [[name] for name in sizes]
    for model, (row, sized) in itertools.product(
        ("3-layer", "refine"), zip(rows, sizes.values(), strict=True)
    ):
        work = partial(segment, sized, model)
        row += [f"{1e3 * seconds(work):.0f}", f"{peak_megabytes(work):.0f}"]
    return Table("Growth:", ["Input", "`3-layer`, ms", "MB", "`refine`, ms", "MB"], rows)


def stages(data, cases):
    """Where one thread's time goes."""
    passes = {
        "Checks and energies": ("prepare", "given_energy"),
        "Finding layers": ("find_layers",),
        "Assembly": ("terms_for", "contrast_affinities", "parts"),
        "Start, with the cells": ("first_shares",),
        "Block steps": ("sweep",),
        "Momentum": ("coast",),
        "Bounds and gap": ("softmin", "lower", "_certify_afresh"),
    }
    callers = {"segment", "run", "evidence_for", "solve_quietly", "soft_move", "<lambda>", "<listcomp>"}
    source, each = list(cases.items())[min(2, len(cases) - 1)]
    models = ("3-layer", "2-layer-pair", "refine", "fast")
    rows = [[name] for name in passes]
    for model in models:
        segment(each[0], model)
        with use_threads(1), cProfile.Profile() as profile:
            for case in each:
                segment(case, model)
        stats = pstats.Stats(profile)
        for row, names in zip(rows, passes.values(), strict=True):
            calls = (entry[4] for (*_, name), entry in stats.stats.items() if name in names)
            spent = sum(call[3] for by in calls for (*_, caller), call in by.items() if caller in callers)
            row.append(f"{100 * spent / stats.total_tt:.0f}")
    return Table(
        f"Per cent of the time, on {source} scores:", ["", *(f"`{model}`" for model in models)], rows
    )


def processes(data, cases):
    name = next(iter(cases.values()))[0].name
    scores = next((data / "TextonBoost").glob("*.*unary"))
    with TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        run = partial(subprocess.run, check=True, capture_output=True, env=environment)
        command = [sys.executable, "-m", "lsm_seg"]
        infer = [*command, "infer", data / "Images" / f"{scores.stem}.bmp", "--unary", scores]
        infer += ["--no-cache", "--force", "-o", folder]
        first, warm = seconds(partial(run, infer), 1), seconds(partial(run, infer))
        rows = [
            ["`lsm-seg --help`", "0.3", seconds(partial(run, [*command, "--help"]))],
            ["`lsm-seg infer` with a score file, warm", "2.5", warm],
            ["Compiling, in the first run", "30", first - warm],
        ]
    image, texton = read_image(data / "Images" / f"{name}.bmp"), UnarySource.of("texton").model
    rows.append(["`texton` scores, in a warm process", "1", seconds(partial(texton.probabilities, image))])
    return Table("Whole commands:", ["", "Target", "Seconds"], [[*row[:2], f"{row[2]:.2f}"] for row in rows])


def regions(data, cases):
    """Each layer's region count, and its accuracy if every region took its best label."""
    figures = []
    for sample in select_images(data, truth="refined", split="validation").samples:
        truth, edison = sample.read_truth(MSRC_CLASSES), np.load(data / "Edison" / f"{sample.name}.npy")
        for layer in (*mean_shifts(Case(sample.name, read_image(sample.image), None, None)), *edison):
            votes = np.zeros((int(layer.max()) + 1, len(MSRC_CLASSES)))
            np.add.at(votes, (layer[truth >= 0], truth[truth >= 0]), 1)
            figures.append([len(np.unique(layer)), votes.max(axis=1).sum(), votes.sum()])
    counts, right, scored = np.reshape(figures, (-1, 2, 3, 3)).mean(axis=0).T
    rows = [
        [
            str(layer),
            *(f"{value:.2f}" for value in 100 * right[at] / scored[at]),
            *map("{:.0f}".format, counts[at]),
        ]
        for at, layer in enumerate(THESIS_LAYERS)
    ]
    headings = ["Spatial, colour, least size", "Achievable %", "EDISON's", "Regions", "EDISON's"]
    return Table("Mean shift on Validation, refined truth:", headings, rows)


def expansion(data, cases):
    """MAP on `pair`'s energy, against α-expansion. Needs the robust-pn extra."""
    rows = []
    with TemporaryDirectory() as folder:
        peer = Path(folder, "expansion.yaml")
        peer.write_text("{method: robust-pn, gamma: 1, theta: 10}")
        for source, (case, *_) in cases.items():
            runs = [partial(segment, case, "pair", epsilon=0, tol=tol) for tol in (1e-3, 1e-5)]
            runs.append(partial(segment, case, peer))
            results = [run() for run in runs]
            cells = [
                f"{each.energy:.1f} ({seconds(run):.2f})" for each, run in zip(results, runs, strict=True)
            ]
            rows.append([source, f"{results[1].energy_lower_bound:.1f}", *cells])
    headings = ["Scores", "Lower bound", "`--tol 1e-3`", "`--tol 1e-5`", "α-expansion"]
    return Table("MAP on `pair`: the energy (and seconds).", headings, rows)


SECTIONS = {each.__name__: each for each in (times, grid, growth, stages, processes, regions, expansion)}


@click.command(help=__doc__)
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
@data_option
@click.option("--scores", type=click.Choice(SOURCES), multiple=True, default=SOURCES, show_default=True)
def benchmark(sections, data, scores):
    warnings.simplefilter("ignore", lsm_seg.ConvergenceWarning)
    cases = {source: load_cases(data, source) for source in scores}
    with use_threads(2):
        for name in sections or SECTIONS:
            click.echo(SECTIONS[name](data, cases).markdown() + "\n")


if __name__ == "__main__":
    benchmark()
