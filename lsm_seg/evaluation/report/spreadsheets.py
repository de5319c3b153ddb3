"""A summary as CSV files, one row for each model, band and image or class."""

from collections.abc import Mapping
from typing import Any

from lsm_seg.evaluation.summary import Summary
from lsm_seg.formats.writing import csv_text

# A file's name, its part of the summary, and what that part's levels are.
_SHEETS = {
    "metrics.csv": ("models", ("model", "band")),
    "classes.csv": ("classes", ("model", "band", "class")),
    "images.csv": ("images", ("model", "image", "band")),
}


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
