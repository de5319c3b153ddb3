"""One HTML page that needs no other file."""

import base64
from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from lsm_seg.arrays.classes import Classes
from lsm_seg.evaluation.summary import Summary
from lsm_seg.report import tables
from lsm_seg.report.gallery import Example


def render_template(path: Path, **values: object) -> str:
    """Users' text is escaped."""
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.from_string(path.read_text(encoding="utf-8")).render(values)


def render_page(
    summary: Summary, charts: Mapping[str, bytes], gallery: Mapping[str, list[Example]], classes: Classes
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
