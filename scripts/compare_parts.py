"""Hold the thesis's parts against their references, and print Markdown tables.

Name SECTIONS to run only those: whether its grid converges, mean shift beside EDISON, MAP beside α-expansion.
"""

import itertools
import time
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from benchmark_cases import SOURCES, data_option, load_cases
from markdown_tables import markdown

import lsm_seg
from lsm_seg._base.threads import use_threads
from lsm_seg.data.classes import MSRC_CLASSES
from lsm_seg.evaluation.cross_validation import read_grids
from lsm_seg.evaluation.datasets.labelled import select_images
from lsm_seg.evaluation.report.tables import Table
from lsm_seg.formats.load import read_image
from lsm_seg.models.loading import load_model

THESIS_LAYERS = [(layer.spatial, layer.colour, layer.min_size) for layer in load_model("3-layer").layers]
GIVEN_LAYERS = {"3-layer": slice(None), "2-layer": slice(None, None, 2), "2-layer-pair": slice(None, None, 2)}


def segment(case, model, **settings):
    """The thesis's models get the case's layers; the others find their own."""
    layers = case.layers[GIVEN_LAYERS[model]] if model in GIVEN_LAYERS else None
    return lsm_seg.segment(case.image, case.probabilities, model=model, superpixels=layers, **settings)


def seconds(work, repeats=3):
    """The median wall time. Warm `work` up first."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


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


def regions(data, cases):
    """Each layer's region count, and its accuracy if every region took its best label."""
    figures = []
    for sample in select_images(data, truth="refined", split="validation").samples:
        truth, edison = sample.read_truth(MSRC_CLASSES), np.load(data / "Edison" / f"{sample.name}.npy")
        image = read_image(sample.image)
        for layer in (*(lsm_seg.mean_shift(image, *layer) for layer in THESIS_LAYERS), *edison):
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


SECTIONS = {each.__name__: each for each in (grid, regions, expansion)}


@click.command(help=__doc__)
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
@data_option
@click.option("--scores", type=click.Choice(SOURCES), multiple=True, default=SOURCES, show_default=True)
def compare(sections, data, scores):
    warnings.simplefilter("ignore", lsm_seg.ConvergenceWarning)
    cases = {source: load_cases(data, source) for source in scores}
    with use_threads(2):
        for name in sections or SECTIONS:
            click.echo(markdown(SECTIONS[name](data, cases)) + "\n")


if __name__ == "__main__":
    compare()
