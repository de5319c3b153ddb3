"""Compare the default models with a tuned dense CRF on MSRC-21's Test images, refined truth.

Everything is chosen on Validation: the dense CRF's parameters, for band accuracy and for each unary, and
each method's temperature. The tables go to the terminal and to comparison.md. A second run with the same
output folder solves only the models that changed.
"""

import time
from contextlib import redirect_stdout
from functools import cache, partial
from pathlib import Path
from sys import stderr

import click
import numpy as np
from markdown_tables import markdown
from tempering import best_temperature, log_loss, losses_by_temperature

import lsm_seg
from lsm_seg._base.cache import StageCache
from lsm_seg._base.jobs import run_jobs
from lsm_seg.cli import options
from lsm_seg.cli.main import main
from lsm_seg.engine.read.inputs import Inputs, UnarySource
from lsm_seg.evaluation.accumulator import CALIBRATION_BINS, trimap_rings
from lsm_seg.evaluation.datasets.labelled import select_images
from lsm_seg.evaluation.datasets.msrc import data_folder
from lsm_seg.evaluation.evaluator import Evaluator
from lsm_seg.evaluation.metrics import bootstrap_draws, central_interval
from lsm_seg.evaluation.report.tables import ABSENT, Table
from lsm_seg.models.loading import load_model, model_key

BAND = 5
SCORES, CRF = "scores alone", "dense CRF"
TIMED_IMAGES = 10
# Entropy is binned by a float32's exponent and first five bits, so that tiny values still rank.
ENTROPY_SHIFT = 18
ENTROPY_BINS = 130 << 5
PERCENT = ("Accuracy %", "Band accuracy %", "Surest 90 %, accuracy %")


def pixel_sums(result, truth, temperature):
    """Pixels, right ones and two losses, overall and in the band; entropy histograms; ECE's bins."""
    scored = truth >= 0
    in_band, marginals = trimap_rings(truth, [BAND])[scored] == 0, result.marginals[scored]
    right = (result.labels == truth)[scored]
    columns = np.array(
        [np.ones(len(right)), right, *(log_loss(marginals, truth[scored], each) for each in (1, temperature))]
    )
    levels = result.entropy[scored].astype(np.float32).view(np.int32) >> ENTROPY_SHIFT
    histograms = np.bincount(levels + ENTROPY_BINS * right, minlength=2 * ENTROPY_BINS)
    top = marginals.max(axis=1).astype(float)
    bins = np.minimum((top * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    excess = np.bincount(bins, top - right, CALIBRATION_BINS)
    return np.r_[columns.sum(axis=1), columns[:, in_band].sum(axis=1), histograms, excess]


def figures(sums):
    """From `pixel_sums`, added up over images."""
    overall, band = sums[1:4] / sums[0], sums[5:8] / sums[4]
    wrong, right = (np.r_[0, histogram.cumsum()] for histogram in sums[8:-CALIBRATION_BINS].reshape(2, -1))
    kept = 0.9 * sums[0]
    return {
        "Accuracy %": 100 * overall[0],
        "Band accuracy %": 100 * band[0],
        "KL": overall[1],
        "Band KL": band[1],
        "KL, tempered": overall[2],
        "Band KL, tempered": band[2],
        "ECE": np.abs(sums[-CALIBRATION_BINS:]).sum() / sums[0],
        "Entropy AUC": np.trapezoid(right / right[-1], wrong / wrong[-1]),
        "Surest 90 %, accuracy %": 100 * np.interp(kept, wrong + right, right) / kept,
    }


def measure_image(per_image, configs, measure, settings, kept, item):
    loaded = per_image.load(item)

    def compute(name):
        ((result, _),) = per_image.solve(loaded, [configs[name]])
        return measure(result, loaded.truth, *settings.get(name, ()))

    key = [item.files.identity(), loaded.truth]
    return [
        kept.fetch(
            measure.__name__,
            [key, model_key(config), settings.get(name)],
            partial(compute, name),
        )
        for name, config in configs.items()
    ]


def measure_all(evaluator, configs, output, measure, settings=None):
    """For each method, an array with `measure`'s answer for each image."""
    work = partial(
        measure_image, evaluator.per_image, configs, measure, settings or {}, StageCache(output / "sums")
    )
    outcomes = sorted(
        run_jobs(work, list(evaluator.items.values())), key=lambda outcome: outcome.item.labelled.name
    )
    if errors := [*evaluator.failures.values(), *(outcome.error for outcome in outcomes if outcome.error)]:
        raise click.ClickException(errors[0])
    return dict(zip(configs, np.stack([outcome.value for outcome in outcomes], axis=1), strict=True))


def median_seconds(evaluator, models):
    """From an image and its probabilities to a result: warm, on --threads cores, with no cache."""
    seconds = {name: [] for name in models}
    for sample in [
        evaluator.samples[0],
        *evaluator.samples[:: max(1, len(evaluator.samples) // TIMED_IMAGES)],
    ]:
        scene = evaluator.items[sample.name].files.read()
        image, probabilities = scene.image.pixels, scene.scores.values
        for name, model in models.items():
            start = time.perf_counter()
            lsm_seg.segment(image, probabilities, kind="probability", model=model)
            seconds[name].append(time.perf_counter() - start)
    return {name: np.median(times[1:]) for name, times in seconds.items()}


def shown(heading, value, sign=""):
    return f"{value:{sign}.{2 if heading in PERCENT else 3}f}"


def difference_rows(sums, pairs):
    """For each figure and pair, the first less the second with its paired interval; KL in per cent."""
    images = len(sums[SCORES])

    @cache
    def resampled(name, draw):
        return figures(np.array(draw) @ sums[name])

    def between(pair, heading, draw):
        own, other = (resampled(name, tuple(draw))[heading] for name in pair)
        return 100 * (own / other - 1) if "KL" in heading else own - other

    def cell(pair, heading):
        statistic = partial(between, pair, heading)
        middle, low, high = (
            f"{value:+.1f} %" if "KL" in heading else shown(heading, value, "+")
            for value in (
                statistic([1] * images),
                *(central_interval(np.array([*map(statistic, bootstrap_draws(images))])) or [np.nan] * 2),
            )
        )
        return f"{middle} ({low} to {high})"

    return [
        [heading, *(cell(pair, heading) for pair in pairs)] for heading in figures(sums[SCORES].sum(axis=0))
    ]


def textonboost_table(data, folder, models, output):
    """Accuracy and KL on whichever images the folder has real TextonBoost scores for."""
    split = output / "textonboost.txt"
    split.parent.mkdir(parents=True, exist_ok=True)
    split.write_text("\n".join(path.stem for path in folder.glob("*.*unary")), "utf-8")
    dataset = select_images(data, truth="refined", split=str(split))
    evaluator = Evaluator(dataset, Inputs(UnarySource.of(folder), StageCache.at()), output)
    configs = {name: load_model(model) for name, model in models.items()}
    sums = measure_all(evaluator, configs, output, pixel_sums, dict.fromkeys(configs, (1,)))
    headings = ["Accuracy %", "Band accuracy %", "KL", "Band KL"]
    rows = []
    for index, sample in enumerate(evaluator.samples):
        plain = figures(sums[SCORES][index])
        for name in models:
            own = figures(sums[name][index])
            worse = [key for key in headings if (own[key] - plain[key]) * (1 if "KL" in key else -1) > 0]
            cells = [shown(heading, own[heading]) for heading in headings]
            rows.append([f"{sample.name}, {name}", *cells, ", ".join(worse).replace(" %", "") or ABSENT])
    return Table("Real TextonBoost scores:", ["Image and method", *headings, "Worse in"], rows)


def tuned_dense_crf(data, unary, trials, limit, output):
    """The model file that `lsm-seg tune` finds for band accuracy."""
    folder = output / f"dense-crf-{Path(unary).stem}"
    search = ["--model=dense-crf", f"--objective=accuracy@{BAND}", "--holdout=0", f"--trials={trials}"]
    images = [f"--data={data}", "--truth=refined", "--split=validation", *[f"--limit={limit}"] * bool(limit)]
    with redirect_stdout(stderr):
        main(["tune", *search, *images, f"--unary={unary}", f"--output={folder}"], standalone_mode=False)
    return folder / "tuned.yaml"


@click.command(help=__doc__)
@click.option("--data", type=click.Path(path_type=Path), help="MSRC-21's folder, with the refined truth.")
@click.option("--unary", "unaries", multiple=True, default=["texton", "dinov2"], show_default=True)
@click.option(
    "--model",
    "ours",
    multiple=True,
    default=["auto", "refine", "fast"],
    show_default=True,
    help="The first is compared with the dense CRF, and the others with the first.",
)
@click.option("--trials", default=60, show_default=True, help="For the dense CRF; 0 leaves it out.")
@click.option(
    "--tuning-limit", type=int, help="Tune it on a seeded sample of Validation, as our models were."
)
@click.option("--split", default="test", show_default=True, help="Use validation while developing a model.")
@click.option("--limit", type=int, help="A seeded sample of each split, for a quick look.")
@click.option(
    "--textonboost", type=click.Path(path_type=Path), help="[default: TextonBoost in the data folder]"
)
@click.option("-o", "--output", type=click.Path(path_type=Path), default="out/comparison", show_default=True)
@options.threads_option
def compare(data, unaries, ours, trials, tuning_limit, split, limit, textonboost, output):
    data, output = data_folder(data), output.absolute()
    ours = {Path(model).stem: model for model in ours}
    tables = []
    for unary in unaries:
        crf = {CRF: tuned_dense_crf(data, unary, trials, tuning_limit or limit, output)} if trials else {}
        models = {SCORES: "unary", **crf, **ours}
        configs = {name: load_model(model) for name, model in models.items()}
        validation, test = (
            Evaluator(
                select_images(data, truth="refined", split=each, limit=limit),
                Inputs(UnarySource.of(unary), StageCache.at()),
                output,
            )
            for each in ("validation", split)
        )
        losses = measure_all(validation, configs, output, losses_by_temperature)
        temperatures = {name: (best_temperature(each),) for name, each in losses.items()}
        sums = measure_all(test, configs, output, pixel_sums, temperatures)
        pooled = {name: figures(each.sum(axis=0)) for name, each in sums.items()}
        seconds = median_seconds(test, models)

        rows = [
            [heading, *(shown(heading, pooled[name][heading]) for name in models)]
            for heading in pooled[SCORES]
        ]
        rows.append(["Temperature", *(f"{temperatures[name][0]:.2f}" for name in models)])
        rows.append(["Seconds", *(f"{seconds[name]:.3f}" for name in models)])
        tables.append(Table(f"`{unary}` scores, {len(test.samples)} {split} images:", ["", *models], rows))
        first, *others = ours
        pairs = [*((first, rival) for rival in (*crf, SCORES)), *((other, first) for other in others)]
        rows = difference_rows(sums, pairs)
        headings = [f"{own} against {other}" for own, other in pairs]
        tables.append(
            Table(f"`{unary}` differences, with 95 % paired bootstrap intervals:", ["", *headings], rows)
        )
    textonboost = textonboost or data / "TextonBoost"
    if textonboost.is_dir():
        tables.append(textonboost_table(data, textonboost, {SCORES: "unary", **ours}, output))
    text = "\n\n".join(markdown(table) for table in tables) + "\n"
    (output / "comparison.md").write_text(text, "utf-8")
    click.echo(text)


if __name__ == "__main__":
    compare()
