"""One HTML page that needs no other file."""

from collections.abc import Mapping
from pathlib import Path

from lsm_seg.data.classes import Classes
from lsm_seg.evaluation.report import tables
from lsm_seg.evaluation.report.gallery import GalleryItem
from lsm_seg.evaluation.summary import Summary
from lsm_seg.formats.writing import render_template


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
