"""What a record tells of a result."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lsm_seg import __version__
from lsm_seg.core.solvers.result import Result, shortfall
from lsm_seg.data.classes import Classes
from lsm_seg.data.interpret.confidence import judged_description
from lsm_seg.engine.scene import Scene
from lsm_seg.runner.outputs import written_classes, written_labels
from lsm_seg.runner.records import Record

_CERTIFICATE = (
    "upper_bound",
    "gap",
    "converged",
    "iterations",
    "energy",
    "energy_lower_bound",
    "stop_reason",
    "solver",
)


def result_record(scene: Scene, result: Result, tol: float, min_confidence: float | None = None) -> Record:
    labels, classes = written_labels(result, min_confidence), written_classes(scene.classes, min_confidence)
    return {
        "version": __version__,
        "shape": result.labels.shape,
        "turned_upright": scene.image.turned,
        "scores": judged_description(scene.scores) if result.chosen else scene.scores.description,
        "rules": scene.rules,
        **{name: _plain(getattr(result, name)) for name in _CERTIFICATE},
        "warning": shortfall(result, tol) if result.converged is False else None,
        "chosen": result.chosen,
        "classes": class_table(class_counts(labels, classes), classes),
        "nodes": list(result.node_marginals),
    }


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def class_counts(labels: np.ndarray, classes: Classes) -> list[int]:
    return np.bincount(labels.ravel(), minlength=len(classes)).tolist()


def class_table(counts: Sequence[int], classes: Classes) -> list[dict[str, Any]]:
    return [
        {"name": name, "value": value, "colour": f"#{bytes(colour).hex()}", "pixels": count}
        for name, value, colour, count in zip(
            classes.names, classes.values, classes.colours, counts, strict=True
        )
    ]
