"""A summary, or what `tune` found, as tables and notes, which the terminal and the page both show."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from lsm_seg.evaluation.metrics import INSTANCE_METRICS, METRICS, SHAPE_METRICS
from lsm_seg.evaluation.summary import Summary

ABSENT = "–"
HEADINGS = {
    "accuracy": "Accuracy %",
    "class_accuracy": "Class accuracy %",
    "miou": "mIoU %",
    "auc": "AUC",
    "kl": "KL",
    "ece": "ECE",
    "boundary_iou": "Boundary IoU %",
    "objects_lost": "Objects lost %",
    "flicker": "Flicker %",
    "iou": "IoU %",
    "pq": "PQ %",
    "f1_50": "F1 at 0.5 %",
    "f1": "F1 %",
    "seconds": "Seconds",
}
_BY_WIDTH = ("accuracy", "auc", "kl")
TABLE_NAMES = ("instances", "overall", "changes", *_BY_WIDTH, "folds", "choices", "classes")
_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "\n": " "}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "±": r"$\pm$", "↓": r"$\downarrow$", ABSENT: "--"}
)
_MINUS = re.compile(r"(?<![^ (])-(?=\d)")
_MOST_WORSE_NAMED = 8
_RIVALS = {"scores": "the scores alone", "start": "the starting model"}
KEPT_WORDS = {
    "tuned": "",
    "start": ". No trial was as good in every objective, so this is the starting model",
    "scores": ". No model was as good as the scores alone, so this one leaves them as they are",
}


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: list[list[str]]
    best: frozenset[tuple[int, int]] = frozenset()  # The (row, column) of each figure that leads its column.

    def text(self) -> str:
        lines = [self.headings, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        padded = ([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])] for line in lines)
        return "\n".join([self.title, *("  " + "  ".join(line) for line in padded)])

    def latex(self) -> str:
        """A table environment, for the packages booktabs and graphicx. A wide one shrinks to fit."""

        def line(cells: list[str], row: int) -> str:
            # The braces keep a name that begins with [ or * from joining the line break before it.
            styles = (r"\textbf" * ((row, column) in self.best) for column in range(len(cells)))
            escaped = (_MINUS.sub("$-$", cell.translate(_LATEX)) for cell in cells)
            texts = (f"{style}{{{cell}}}" for style, cell in zip(styles, escaped, strict=True))
            return " & ".join(texts) + r" \\"

        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{self.title.translate(_LATEX)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(self.headings) - 1)}}}",
            r"\toprule",
            line(self.headings, -1),
            r"\midrule",
            *(line(cells, row) for row, cells in enumerate(self.rows)),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


def figure(metric: str, value: float | None, sign: str = "") -> str:
    if value is None:
        return ABSENT
    if HEADINGS[metric].endswith("%"):
        return f"{100 * value:{sign}.2f}"
    return f"{value:{sign}.{4 if metric == 'auc' else 3}f}"


def _by_model(title: str, summary: Summary, columns: Mapping[str, tuple[str, str]]) -> Table:
    """`columns` gives each heading a band and a metric."""
    rows = [
        [model, *(figure(metric, bands[band][metric]) for band, metric in columns.values())]
        for model, bands in summary["models"].items()
    ]
    best = frozenset(
        (list(summary["models"]).index(leader), column)
        for column, (band, metric) in enumerate(columns.values(), start=1)
        if (leader := summary["leaders"][band].get(metric))
    )
    return Table(title, ["Model", *columns], rows, best)


def change_text(metric: str, change: Summary | None) -> str:
    """With its interval."""
    if change is None:
        return ABSENT
    value, *ends = (figure(metric, each, "+") for each in (change["change"], *(change["interval"] or ())))
    return f"{value} ({' to '.join(ends)})" if ends else value


def change_table(summary: Summary) -> Table:
    ranked_by = summary["ranked_by"]
    metrics = ranked_by, "pq" if ranked_by == "iou" else "miou", "kl"
    rows = [
        [
            model,
            *(change_text(metric, bands["all"][metric]) for metric in metrics),
            *(str(summary["by_image"][model][side]) for side in ("helped", "harmed")),
        ]
        for model, bands in summary["changes"].items()
    ]
    headings = ["Model", *map(HEADINGS.__getitem__, metrics), "Images helped", "Harmed"]
    return Table("Change from the input, with 95 % paired bootstrap intervals", headings, rows)


def class_table(summary: Summary) -> Table:
    by_model = {model: bands["all"] for model, bands in summary["classes"].items()}
    rows = [
        [
            name,
            *(
                " / ".join(figure("miou", classes[name][key]) for key in ("accuracy", "iou"))
                + " ↓" * (name in (summary["worse"][model] or ()))
                for model, classes in by_model.items()
            ),
        ]
        for name in next(iter(by_model.values()))
    ]
    return Table("Accuracy / IoU by class, %; ↓ marks an IoU below the input's", ["Class", *by_model], rows)


def fold_tables(summary: Summary) -> list[Table]:
    selections = summary["cv"]["models"]
    spreads = [
        [model, *(_spread(selection, metric) for metric in METRICS)]
        for model, selection in selections.items()
    ]
    choices = [
        [
            f"{model}: {key}",
            *(f"{fold['choice'][key]:g}" for fold in selection["folds"]),
            f"{value:g}",
        ]
        for model, selection in selections.items()
        for key, value in selection["winner"].items()
    ]
    folds = [f"Fold {number}" for number in range(1, len(summary["cv"]["folds"]) + 1)]
    criteria = " or ".join(dict.fromkeys(selection["selected_by"] for selection in selections.values()))
    return [
        Table(
            f"Mean ± standard deviation over {len(folds)} held-out folds",
            ["Model", *map(HEADINGS.__getitem__, METRICS)],
            spreads,
        ),
        Table(
            f"Choices, by {criteria}; the winner is the best on all images",
            ["Setting", *folds, "Winner"],
            choices,
        ),
    ]


def _spread(selection: Mapping[str, Any], metric: str) -> str:
    mean, deviation = (figure(metric, selection[key][metric]) for key in ("mean", "deviation"))
    return mean if mean == ABSENT else f"{mean} ± {deviation}"


def main_tables(summary: Summary) -> dict[str, Table]:
    """By their TABLE_NAMES. The thesis's Tables 6.3, 6.1 and 6.2 are among them."""

    def of_whole(title: str, metrics: Iterable[str]) -> Table:
        return _by_model(title, summary, {HEADINGS[metric]: ("all", metric) for metric in metrics})

    tables, first = {}, next(iter(summary["models"].values()))["all"]
    if "pq" in first:
        tables["instances"] = of_whole(f"Means over {first['objects']} objects", INSTANCE_METRICS)
    tables["overall"] = of_whole(
        "All scored pixels", (*METRICS, *SHAPE_METRICS, *first.keys() & {"flicker"}, "seconds")
    )
    if summary["changes"]:
        tables["changes"] = change_table(summary)
    for metric in _BY_WIDTH if summary["trimap"] else ():
        columns = {band: (band, metric) for band in [*map(str, summary["trimap"]), "all"]}
        tables[metric] = _by_model(f"{HEADINGS[metric]} by trimap width", summary, columns)
    if "cv" in summary:
        tables["folds"], tables["choices"] = fold_tables(summary)
    return tables


def data_line(data: Summary) -> str:
    failed = len(data["failures"])
    reasons = [f"seed {data['seed']}"] if data["images"] + failed < data["available"] else []
    reasons += [f"{failed} left out"] if failed else []
    part = f" of {data['available']} ({', '.join(reasons)})" if reasons else ""
    return (
        f"Images: {data['images']}{part}, split {data['split']}. Truth: {data['truth']}. "
        f"Unary: {data['unary']}, read as {data['scores']}."
    )


def data_warnings(data: Summary) -> list[str]:
    seen = len(data["seen_in_training"])
    warning = f"Warning: the unary {data['unary']} was trained on {seen} of these images."
    return [
        *[warning] * bool(seen),
        *(f"Left out {name}: {reason}" for name, reason in data["failures"].items()),
    ]


def _worse_note(summary: Summary, model: str) -> str:
    worse, classes = summary["worse"][model], summary["classes"][model]["all"]
    named = [
        f"{name} from {figure('miou', classes[name]['input_iou'])} to {figure('miou', classes[name]['iou'])}"
        for name in worse[:_MOST_WORSE_NAMED]
    ]
    rest = f" and {len(worse) - len(named)} more" if len(worse) > len(named) else ""
    return (
        f"{model} is worse than the input in {len(worse)} of {len(classes)} classes, by IoU %: "
        f"{', '.join(named)}{rest}."
    )


def notes(summary: Summary) -> list[str]:
    lines = [
        f"{model} stopped short of its tolerance on {bands['all']['stopped_short']} images."
        for model, bands in summary["models"].items()
        if bands["all"]["stopped_short"]
    ]
    lines += [_worse_note(summary, model) for model, worse in summary.get("worse", {}).items() if worse]
    for model, selection in summary.get("cv", {}).get("models", {}).items():
        edges = [
            f"{key} {selection['winner'][key]:g} is the {end} tried"
            for key, end in selection["edges"].items()
        ]
        if edges:
            lines.append(f"The winner for {model} lies on the grid's edge: {', '.join(edges)}.")
    return lines + data_warnings(summary["data"])


def tuning_text(summary: Summary) -> str:
    rows = [
        [
            key,
            *(ABSENT if entry[column] is None else f"{entry[column]:g}" for column in ("start", "tuned")),
            f"{entry['low']:g} to {entry['high']:g}",
        ]
        for key, entry in summary["parameters"].items()
    ]
    title = f"{len(summary['trials'])} trials on {len(summary['fitted'])} images"
    lines = [Table(title, ["Parameter", "Start", "Tuned", "Range"], rows).text(), ""]
    if not summary["held_out"]:
        lines.append("No image was held out, so these figures on the fitted images overstate the gain.")
    where = f"{len(summary['held_out'])} held-out images" if summary["held_out"] else "the fitted images"
    for check in summary["checks"]:
        metric = check["objective"].partition("@")[0]
        lines.append(f"{check['objective']} on {where}, unary {check['unary']}:")
        if "tuned" not in check:
            lines.append("  their truth cannot give this figure")
            continue
        lines.append(
            "  " + ", ".join(f"{name} {figure(metric, check[name])}" for name in (*_RIVALS, "tuned"))
        )
        lines += [f"  {_verdict(metric, check[f'over_{name}'], rival)}" for name, rival in _RIVALS.items()]
    if summary["kept"] != "tuned":
        lines.append(f"Tuning did not help{KEPT_WORDS[summary['kept']]}.")
    return "\n".join(lines)


def _verdict(metric: str, result: Mapping[str, Any], rival: str) -> str:
    gain, interval = result["gain"], result["interval"]
    word = "No gain" if gain <= 0 else "Gain" if interval and interval[0] > 0 else "No clear gain"
    spread = " to ".join(figure(metric, end, "+") for end in interval or ())
    return f"{word} over {rival}: {figure(metric, gain, '+')}" + (
        f" (95 % interval {spread})" if spread else ""
    )
