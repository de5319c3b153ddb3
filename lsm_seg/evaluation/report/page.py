"""The report as a page, and as spreadsheets."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lsm_seg.data.classes import Classes
from lsm_seg.evaluation.report import tables
from lsm_seg.evaluation.report.gallery import GalleryItem
from lsm_seg.evaluation.summary import Summary
from lsm_seg.formats.writing import csv_text, render_template

# A file's name, its part of the summary, and what that part's levels are.
_SHEETS = {
    "metrics.csv": ("models", ("model", "band")),
    "classes.csv": ("classes", ("model", "band", "class")),
    "images.csv": ("images", ("model", "image", "band")),
}


def render_page(
    summary: Summary, charts: Mapping[str, bytes], gallery: Mapping[str, list[GalleryItem]], classes: Classes
) -> str:
    return render_template(
        Path(__file__).with_suffix(".html"),
        summary=summary,
        data_line=tables.data_line(summary["data"]),
        notes=tables.notes(summary),
        tables=tables.main_tables(summary),
        class_table=tables.class_table(summary),
        figure=tables.figure,
        charts=charts,
        gallery=gallery,
        legend=zip(classes.names, classes.colours, strict=True),
    )


def spreadsheets(summary: Summary) -> dict[str, str]:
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
