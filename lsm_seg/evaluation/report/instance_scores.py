"""What `evaluate` says and writes of instances."""

from collections.abc import Mapping
from pathlib import Path

from lsm_seg import __version__
from lsm_seg.evaluation.datasets.labelled import Dataset
from lsm_seg.evaluation.instances import Matches, instance_figures
from lsm_seg.evaluation.report import tables
from lsm_seg.evaluation.report.spreadsheets import spreadsheets
from lsm_seg.evaluation.summary import SUMMARY_FORMAT, Summary
from lsm_seg.formats.html import render_template
from lsm_seg.formats.writing import json_bytes
from lsm_seg.models import ModelConfig

FILES = ("report.html", "metrics.json", "metrics.csv", "images.csv")


def summarise(
    dataset: Dataset,
    unary: str,
    read_as: str,
    configs: Mapping[str, ModelConfig],
    matches: Mapping[str, Mapping[str, Matches]],
    failures: Mapping[str, str],
) -> Summary:
    """Laid out as for classes, with "all" for the only band."""
    data = {key: getattr(dataset, key) for key in ("split", "truth", "available", "seed")}
    data |= {"unary": unary, "scores": read_as, "images": len(dataset.samples) - len(failures)}
    return {
        "version": SUMMARY_FORMAT,
        "lsm_seg": __version__,
        "data": data | {"seen_in_training": [], "failures": dict(sorted(failures.items()))},
        "settings": {model: config.settings() for model, config in configs.items()},
        "models": {model: {"all": instance_figures(list(own.values()))} for model, own in matches.items()},
        "images": {
            model: {name: {"all": instance_figures([each])} for name, each in own.items()}
            for model, own in matches.items()
        },
    }


def as_text(summary: Summary) -> str:
    table = tables.instance_table(summary).text()
    return "\n".join([tables.data_line(summary["data"]), "", table, "", *tables.notes(summary)])


def files(summary: Summary) -> dict[str, str | bytes]:
    page = render_template(
        Path(__file__).with_suffix(".html"),
        data_line=tables.data_line(summary["data"]),
        notes=tables.notes(summary),
        table=tables.instance_table(summary),
    )
    return {"metrics.json": json_bytes(summary), **spreadsheets(summary), "report.html": page}
