"""A report's files: the page, the summary, spreadsheets, and the figures and tables for a paper."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lsm_seg.evaluation.comparison import LOST_COLUMNS
from lsm_seg.evaluation.evaluator import Evaluator
from lsm_seg.evaluation.report import charts, gallery, tables
from lsm_seg.evaluation.summary import Pools, Summary
from lsm_seg.formats.writing import csv_text, json_bytes, render_template
from lsm_seg.models import ModelConfig

# A file's name, its part of the summary, and what that part's levels are.
_SHEETS = {
    "metrics.csv": ("models", ("model", "band")),
    "classes.csv": ("classes", ("model", "band", "class")),
    "images.csv": ("images", ("model", "image", "band")),
}
REPORT_FILES = (
    "report.html",
    "metrics.json",
    *_SHEETS,
    "lost.csv",
    *(f"tables/{name}.tex" for name in tables.TABLE_NAMES),
    *(f"figures/{name}.{kind}" for name in charts.CHART_TITLES for kind in charts.CHART_FORMATS),
    *(f"figures/{side}.png" for side in gallery.SIDES),
)


def report_files(
    evaluator: Evaluator, summary: Summary, pools: Pools, config_for: Callable[[str, int], ModelConfig]
) -> dict[str, Any]:
    """The content of each of REPORT_FILES, or None for one that this report lacks."""
    drawn = charts.draw_charts(pools, summary)
    main, classes = tables.main_tables(summary), tables.class_table(summary)
    examples = gallery.draw_examples(evaluator, summary, config_for)
    legend = gallery.legend(None if evaluator.has_instances else evaluator.classes)
    page = render_template(
        Path(__file__).with_name("page.html"),
        summary=summary,
        data_line=tables.data_line(summary["data"]),
        notes=tables.notes(summary),
        tables=main.values(),
        class_table=classes,
        charts={charts.CHART_TITLES[name]: files["svg"] for name, files in drawn.items()},
        examples=examples,
        lost=gallery.draw_lost(evaluator, summary["lost"]),
        legend=legend,
    )
    return dict.fromkeys(REPORT_FILES) | {
        "report.html": page,
        "metrics.json": json_bytes(summary),
        **_spreadsheets(summary),
        "lost.csv": csv_text(LOST_COLUMNS, summary["lost"]),
        **{f"tables/{name}.tex": table.latex() for name, table in (main | {"classes": classes}).items()},
        **{f"figures/{name}.{kind}": file for name, files in drawn.items() for kind, file in files.items()},
        **{
            f"figures/{side}.png": gallery.sheet((each for each in examples if each.side == side), legend)
            for side in gallery.SIDES
        },
    }


def _spreadsheets(summary: Summary) -> dict[str, str]:
    """The text of each file, by name."""
    texts = {}
    source = {key: summary["data"][key] for key in ("split", "truth", "unary")}
    for name, (part, levels) in _SHEETS.items():
        rows = _rows(summary[part], levels)
        columns = list(dict.fromkeys([*levels, *(key for row in rows for key in row), *source]))
        texts[name] = csv_text(columns, (row | source for row in rows))
    return texts


def _rows(tree: Mapping[str, Any], levels: tuple[str, ...]) -> list[dict[str, Any]]:
    if not levels:
        return [dict(tree)]
    return [{levels[0]: name, **row} for name, branch in tree.items() for row in _rows(branch, levels[1:])]
