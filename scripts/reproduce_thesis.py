"""Run the thesis's experiments on MSRC-21's refined truth, and write their tables for docs/results.md.

For each unary: its cross-validation on 93 seeded Test images, with the baselines and a wider grid for
3-layer; `evaluate --model thesis` on all of Test; and 3-layer again at a tighter gap. It needs the dense-crf
and robust-pn extras. Run again, it goes on where it stopped.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import yaml
from markdown_tables import markdown

from lsm_seg.evaluation.metrics import METRICS, bootstrap_interval
from lsm_seg.evaluation.report.tables import ABSENT, HEADINGS, Table, figure
from lsm_seg.models import preset_text

CONFIGS = Path(__file__).resolve().parents[1] / "configs"
WIDTHS = ("0", "5", "10", "20")
WIDE = "3-layer-wide"
# Zhang 2015, Tables 6.3, 6.1 and 6.2. Its last two rows are Krähenbühl and Koltun's figures.
THESIS = {
    "unary": ("83.71 ± 1.81", ".825 .860 .884 .911", "3.01 2.39 2.00 1.55"),
    "pair": ("83.92 ± 1.81", ".844 .871 .891 .912", "2.82 2.22 1.86 1.45"),
    "bp": ("83.91 ± 1.81", ".773 .803 .825 .850", "12.03 9.66 8.14 6.34"),
    "mean-field": ("83.83 ± 1.82", ".766 .801 .823 .850", "9.71 8.62 7.37 5.77"),
    "2-layer": ("88.55 ± 1.80", ".874 .904 .913 .923", "1.68 1.16 0.99 0.79"),
    "2-layer-pair": ("88.48 ± 1.68", ".889 .918 .928 .937", "1.62 1.14 0.97 0.78"),
    "3-layer": ("88.61 ± 1.70", ".890 .917 .926 .936", "1.57 1.11 0.95 0.77"),
    WIDE: (ABSENT, ABSENT, ABSENT),
    "dense-crf": ("88.2 ± 0.7", ABSENT, ABSENT),
    "robust-pn": ("86.5 ± 1.0", ABSENT, ABSENT),
}
CHANGES = [("all", "accuracy"), ("5", "accuracy"), ("all", "kl"), ("5", "kl")]


def run(output, *arguments):
    command = [sys.executable, "-m", "lsm_seg", *map(str, arguments), f"--output={output}"]
    if subprocess.run(command, stdout=sys.stderr).returncode:
        raise click.ClickException(f"lsm-seg {arguments[0]} failed")
    return json.loads((output / "metrics.json").read_bytes())


def grid(name):
    return yaml.safe_load((CONFIGS / name).read_bytes())["models"]


def cross_validate(folder, common, thin):
    """The thesis's grid and the baselines', with the wide grid's 3-layer as one more row."""
    # A grid names each model once, so the second 3-layer is a model file.
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{WIDE}.yaml").write_text(preset_text("3-layer"), "utf-8")
    wide = grid("grid-wide.yaml")["3-layer"] | ({"alpha": [0.8]} if thin else {})
    models = grid("grid.yaml") | {f"{WIDE}.yaml": wide} | ({} if thin else grid("grid-baselines.yaml"))
    (folder / "grid.yaml").write_text(yaml.safe_dump({"models": models}, sort_keys=False), "utf-8")
    return run(folder / "cv", "cv", f"--grid={folder / 'grid.yaml'}", *common)


def evaluate(folder, common):
    # The presets' settings lie in the grid, so cross-validation has solved some of the images.
    if not (folder / "test").exists():
        (folder / "test").mkdir()
        shutil.copy(folder / "cv" / "progress.sqlite", folder / "test")
    return run(folder / "test", "evaluate", "--model=thesis", *common)


def beside_thesis(title, column, summaries, cell):
    rows = [
        [
            model,
            printed[column].replace(" ", " / " if column else " "),
            *(cell(each, model) if model in each["models"] else ABSENT for each in summaries.values()),
        ]
        for model, printed in THESIS.items()
    ]
    return Table(title, ["Model", "Thesis", *summaries], [row for row in rows if set(row[1:]) != {ABSENT}])


def over_folds(summary, model):
    selection = summary["cv"]["models"][model]
    return " ± ".join(figure("accuracy", selection[key]["accuracy"]) for key in ("mean", "deviation"))


def by_width(metric, digits):
    def cell(summary, model):
        values = [summary["models"][model][width][metric] for width in WIDTHS]
        text = ABSENT if None in values else " / ".join(f"{value:.{digits}f}" for value in values)
        return text.replace("0.", ".") if metric == "auc" else text

    return cell


def winner(summary, model):
    selection = summary["cv"]["models"][model]
    return ", ".join(
        f"{key.rpartition('.')[2].removeprefix('bilateral_')} {value:g}{'†' * (key in selection['edges'])}"
        for key, value in selection["winner"].items()
    )


def change(summary, model, band, metric):
    """The model's figure less the unary's, with its paired interval."""
    if summary["models"][model][band][metric] is None:
        return ABSENT
    own, plain = ([bands[band] for bands in summary["images"][name].values()] for name in (model, "unary"))
    pixels = np.array([row["pixels"] for row in own])
    changes = pixels * [
        (first[metric] or 0) - (second[metric] or 0) for first, second in zip(own, plain, strict=True)
    ]
    interval = bootstrap_interval(lambda draw: changes[draw].sum() / pixels[draw].sum(), len(pixels))
    return "{} ({} to {})".format(
        *(figure(metric, value, "+") for value in (changes.sum() / pixels.sum(), *interval))
    )


def overconfidence(bands):
    confidence, accuracy = bands["all"]["confidence"], bands["all"]["accuracy"]
    return figure("accuracy", confidence and confidence - accuracy, "+")


def heading(band, metric):
    return HEADINGS[metric] + ("" if band == "all" else f", trimap {band}")


def cv_tables(cv):
    yield beside_thesis("Accuracy, %: mean ± deviation over the folds (Table 6.3).", 0, cv, over_folds)
    yield beside_thesis("AUC in the trimaps of width 0 / 5 / 10 / 20 (Table 6.1).", 1, cv, by_width("auc", 3))
    yield beside_thesis("KL in the same trimaps (Table 6.2).", 2, cv, by_width("kl", 2))
    searched = [model for model in THESIS if model in next(iter(cv.values()))["models"]]
    models = searched[1:]
    rows = [[model, *(winner(summary, model) for summary in cv.values())] for model in models]
    yield Table("The winning settings. † marks the grid's edge.", ["Model", *cv], rows)
    for unary, summary in cv.items():
        yield Table(
            f"`{unary}`: change from the unary, with 95 % intervals from a paired bootstrap over images.",
            ["Model", *(heading(*column) for column in CHANGES)],
            [[model, *(change(summary, model, *column) for column in CHANGES)] for model in models],
        )
    rows = [
        [model, *(overconfidence(summary["models"][model]) for summary in cv.values())]
        for model in searched
        if model != "robust-pn"
    ]
    yield Table("Overconfidence: the mean top probability less the accuracy, points.", ["Model", *cv], rows)


def preset_tables(test, tight):
    columns = [*(("all", metric) for metric in METRICS), ("5", "accuracy"), ("5", "kl")]
    for unary, summary in test.items():
        again = {f"3-layer, gap {tight[unary]['solving']['tol']:g}": tight[unary]["models"]["3-layer"]}
        yield Table(
            f"`{unary}`: the presets on {summary['data']['images']} Test images.",
            ["Model", *(heading(*column) for column in columns)],
            [
                [model, *(figure(metric, bands[band][metric]) for band, metric in columns)]
                for model, bands in (summary["models"] | again).items()
            ],
        )


@click.command(help=__doc__)
@click.option("--data", type=click.Path(), help="MSRC-21's folder, with the refined truth.")
@click.option("--unary", "unaries", multiple=True, default=["texton", "dinov2"], show_default=True)
@click.option("--tol", type=float, default=1e-2, show_default=True, help="The gap to reach, in nats a pixel.")
@click.option("--thin", is_flag=True, help="Search only the thesis's grid, and the wide one at α = 0.8.")
@click.option("--limit", type=int, help="Fewer images in every run, for a quick look.")
@click.option("--threads", type=int, help="Cores to use.  [default: all]")
@click.option("-o", "--output", type=click.Path(path_type=Path), default="out/thesis", show_default=True)
def reproduce(data, unaries, tol, thin, limit, threads, output):
    cv, test, tight = {}, {}, {}
    for unary in unaries:
        name, given = Path(unary).stem, {"unary": unary, "data": data, "threads": threads, "limit": limit}
        common = ["--truth=refined", *(f"--{key}={value}" for key, value in given.items() if value)]
        folder = output / name
        cv[name] = cross_validate(folder, ["--limit=93", f"--tol={tol}", *common], thin)
        test[name] = evaluate(folder, [f"--tol={tol}", *common])
        tight[name] = run(folder / "tight", "evaluate", "--model=3-layer", f"--tol={tol / 10}", *common)
    text = "\n\n".join(markdown(table) for table in (*cv_tables(cv), *preset_tables(test, tight))) + "\n"
    (output / "tables.md").write_text(text, "utf-8")
    click.echo(text)


if __name__ == "__main__":
    reproduce()
