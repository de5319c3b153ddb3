"""One HTML page that needs no other file."""

import base64
from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from lsm_seg.arrays.classes import Classes
from lsm_seg.evaluation.summary import Summary
from lsm_seg.report import tables
from lsm_seg.report.gallery import Example


def render_page(
    summary: Summary, charts: Mapping[str, bytes], gallery: Mapping[str, list[Example]], classes: Classes
) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    return template.render(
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
