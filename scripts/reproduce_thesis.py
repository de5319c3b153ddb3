"""Run chapter 6 of Zhang (2015) on MSRC-21's refined truth, and write its tables for docs/results.md.

For each unary: a temperature from Validation, as a control; the thesis's cross-validation on 93 seeded Test
images, with the baselines, the control and the default; and the trade-off of ε on a few of them. It needs the
dense-crf and robust-pn extras. Run again, it goes on where it stopped.
"""

import json
import subprocess
import sys
from pathlib import Path

import click
import yaml
from markdown_tables import markdown

from lsm_seg.evaluation.datasets.labelled import select_images
from lsm_seg.evaluation.report.tables import ABSENT, HEADINGS, Table, change_text, figure

CONFIGS = Path(__file__).resolve().parents[1] / "configs"
WIDTHS = ("0", "5", "10", "20")
TEMPERATURES = [0.8, 1, 1.25, 1.5, 1.75, 2, 2.5, 3, 4]
# Zhang 2015, Tables 6.3, 6.1 and 6.2. The two baselines are Krähenbühl and Koltun's figures.
THESIS = {
    "unary": ("83.71 ± 1.81", ".825 .860 .884 .911", "3.01 2.39 2.00 1.55"),
    "tempered": (ABSENT, ABSENT, ABSENT),
    "pair": ("83.92 ± 1.81", ".844 .871 .891 .912", "2.82 2.22 1.86 1.45"),
    "bp": ("83.91 ± 1.81", ".773 .803 .825 .850", "12.03 9.66 8.14 6.34"),
    "mean-field": ("83.83 ± 1.82", ".766 .801 .823 .850", "9.71 8.62 7.37 5.77"),
    "2-layer": ("88.55 ± 1.80", ".874 .904 .913 .923", "1.68 1.16 0.99 0.79"),
    "2-layer-pair": ("88.48 ± 1.68", ".889 .918 .928 .937", "1.62 1.14 0.97 0.78"),
    "3-layer": ("88.61 ± 1.70", ".890 .917 .926 .936", "1.57 1.11 0.95 0.77"),
    "dense-crf": ("88.2 ± 0.7", ABSENT, ABSENT),
    "robust-pn": ("86.5 ± 1.0", ABSENT, ABSENT),
    "auto": (ABSENT, ABSENT, ABSENT),
}
CHANGES = [("all", "accuracy"), ("5", "accuracy"), ("5", "auc"), ("5", "kl"), ("all", "kl")]


def run(output, *arguments, summary="metrics.json"):
    command = [sys.executable, "-m", "lsm_seg", *map(str, arguments), f"--output={output}"]
    if subprocess.run(command, stdout=sys.stderr).returncode:
        raise click.ClickException(f"lsm-seg {arguments[0]} failed")
    return json.loads((output / summary).read_bytes())


def search(folder, name, models, *options):
    (path := folder / f"{name}.yaml").write_text(yaml.safe_dump({"models": models}, sort_keys=False), "utf-8")
    return run(folder / name, "cv", f"--grid={path}", *options)


def cross_validate(folder, common):
    folder.mkdir(parents=True, exist_ok=True)
    control = {"unary": {"temperature": TEMPERATURES}}
    found = search(folder, "control", control, "--split=validation", "--select=kl", *common)
    # A grid names each model once, so the second unary is a model file.
    (folder / "tempered.yaml").write_text(yaml.safe_dump(found["cv"]["models"]["unary"]["winner"]), "utf-8")
    models = yaml.safe_load((CONFIGS / "grid.yaml").read_bytes())["models"]
    models |= {name: {} for name in ("tempered.yaml", "dense-crf", "robust-pn", "auto")}
    return search(folder, "cv", models, *common)


def tradeoff(folder, images, common):
    """The command keeps no progress, so a finished run on these images is read again."""
    if (path := folder / "tradeoff.json").exists():
        found = json.loads(path.read_bytes())
        if {Path(each).name for each in found["images"]} == {each.name for each in images}:
            return found
    return run(folder, "tradeoff", *images, *common, summary=path.name)


def tradeoff_table(unary, summary):
    """Figure 6.5 in numbers."""
    needed = summary["iterations_to_gap"]
    rows = [
        [f"Iterations to a gap of {gap}", *(str(each or ABSENT) for each in own)]
        for gap, own in needed.items()
    ]
    for key, name in (("lovasz", "Lovász extension"), ("discrete", "Discrete objective")):
        rows.append([f"{name} at the end", *(f"{curve[-1]:.3f}" for curve in summary[key])])
    title = f"`{unary}`: Frank-Wolfe on `3-layer`, normalised means over {len(summary['images'])} images."
    return Table(title, ["ε", *(f"{each:g}" for each in summary["epsilons"])], rows)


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
    if model == "tempered":
        return f"temperature {summary['settings'][model]['temperature']:g}"
    return ", ".join(
        f"{key.rpartition('.')[2].removeprefix('bilateral_')} {value:g}{'†' * (key in selection['edges'])}"
        for key, value in selection["winner"].items()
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
    rows = [row for row in rows if row[1]]
    yield Table("The winning settings. † marks the grid's edge.", ["Model", *cv], rows)
    for unary, summary in cv.items():
        yield Table(
            f"`{unary}`: change from the unary, with 95 % intervals from a paired bootstrap over images.",
            ["Model", *(heading(*column) for column in CHANGES)],
            [
                [
                    model,
                    *(
                        change_text(metric, summary["changes"][model][band][metric])
                        for band, metric in CHANGES
                    ),
                ]
                for model in models
                if model in summary["changes"]  # At a temperature of 1, the control is the unary.
            ],
        )
    rows = [
        [model, *(overconfidence(summary["models"][model]) for summary in cv.values())]
        for model in searched
        if model != "robust-pn"
    ]
    yield Table("Overconfidence: the mean top probability less the accuracy, points.", ["Model", *cv], rows)


@click.command(help=__doc__)
@click.option("--data", type=click.Path(path_type=Path), help="MSRC-21's folder, with the refined truth.")
@click.option("--unary", "unaries", multiple=True, default=["textonboost", "dinov2"], show_default=True)
@click.option("--tol", type=float, default=1e-2, show_default=True, help="The gap to reach, in nats a pixel.")
@click.option("--limit", default=93, show_default=True, help="Images to cross-validate on.")
@click.option("--tradeoff-limit", default=6, show_default=True, help="Images for the trade-off; 0 for none.")
@click.option("--threads", type=int, help="Cores to use.  [default: all]")
@click.option("-o", "--output", type=click.Path(path_type=Path), default="out/thesis", show_default=True)
def reproduce(data, unaries, tol, limit, tradeoff_limit, threads, output):
    cv, tradeoffs = {}, []
    for unary in unaries:
        name, common = Path(unary).stem, [f"--unary={unary}", *[f"--threads={threads}"] * bool(threads)]
        scoring = ["--truth=refined", f"--limit={limit}", f"--tol={tol}", *[f"--data={data}"] * bool(data)]
        cv[name] = cross_validate(output / name, [*scoring, *common])
        if tradeoff_limit:
            images = [sample.image for sample in select_images(data, limit=tradeoff_limit).samples]
            tradeoffs.append(tradeoff_table(name, tradeoff(output / name / "tradeoff", images, common)))
    text = "\n\n".join(markdown(table) for table in (*cv_tables(cv), *tradeoffs)) + "\n"
    (output / "tables.md").write_text(text, "utf-8")
    click.echo(text)


if __name__ == "__main__":
    reproduce()
