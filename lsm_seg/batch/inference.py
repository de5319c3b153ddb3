"""One image file in, its result files out."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from lsm_seg import __version__
from lsm_seg._base.cache import RESULTS_VERSION, content_key
from lsm_seg.arrays.classes import Classes
from lsm_seg.arrays.confidence import judged_description
from lsm_seg.arrays.instances import independence_warning
from lsm_seg.arrays.strokes import strokes_hint
from lsm_seg.batch.destination import Destination
from lsm_seg.batch.ground import Ground
from lsm_seg.batch.inputs import paired_inputs
from lsm_seg.batch.memory import Work
from lsm_seg.batch.outputs import result_files, written_classes, written_labels
from lsm_seg.batch.records import Record
from lsm_seg.core.solvers.progress import Progress
from lsm_seg.core.solvers.result import Result, shortfall
from lsm_seg.models import Recipe
from lsm_seg.pipeline.changes import change_record, given_labels
from lsm_seg.pipeline.inputs import Inputs
from lsm_seg.pipeline.matting import cutout_picture
from lsm_seg.pipeline.prepare import timed
from lsm_seg.pipeline.recipes import recipe_key
from lsm_seg.pipeline.run import run
from lsm_seg.pipeline.scene import Scene
from lsm_seg.report.panel import draw_panel
from lsm_seg.report.review import mask_finding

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


@dataclass(frozen=True)
class Inference:
    """The settings of an `infer` run. A call does one job and returns its record, or None if finished."""

    model: str
    recipe: Recipe
    inputs: Inputs
    solving: Mapping[str, Any]
    outputs: tuple[str, ...]
    memory_limit: float
    show_iterations: bool = False
    min_confidence: float | None = None

    def memory_needed(self, image: Path, classes: int | None = None) -> float:
        """From the files' headers. Raises if it is above the limit."""
        return Work(self.inputs, [self.recipe], self.solving).needs(image, self.memory_limit, classes)

    def made(self, job: Destination, record: Record) -> bool:
        """Whether this image and its scores, with the record's own settings, give the record's key."""
        settings = {name: value for name, value in record["settings"].items() if name in self._numbers}
        return self._key(job.image, settings) == record["key"]

    def __call__(self, job: Destination) -> Record | None:
        return replace(self, inputs=paired_inputs(self.inputs, job.beside))._infer(job)

    def _infer(self, job: Destination) -> Record | None:
        key = self._key(job.image, self._numbers)
        if job.is_finished(key, self.outputs):
            return None

        scene = self.inputs.scene(job.image)
        classes, seconds = scene.classes, dict(scene.seconds)
        estimate = self.memory_needed(job.image, len(classes))  # Only now is a mask's class count known.
        with timed(seconds, "superpixels"):
            scene.layers(self.recipe)
        with timed(seconds, "inference"):
            result = self._solve(scene)

        ground = Ground.of(job.image, self.inputs.unary, scene.image.valid)
        files = result_files(result, classes, self.outputs, ground, self.min_confidence)
        if "panel" in self.outputs:
            files["panel.png"] = draw_panel(scene, self.recipe, result)
        if "cutout" in self.outputs:
            files["cutout.png"] = cutout_picture(scene, result)
        record = result_record(scene, result, self.solving["tol"], self.min_confidence)
        record |= change_record(scene, self.recipe, result.labels)
        if not record["warning"] and not self.inputs.unary.options.unknown:
            record["warning"] = strokes_hint(scene.scores, "--unknown ")
        record |= {
            "scores_warning": independence_warning(scene.scores),
            "seconds": seconds,
            "estimated_bytes": round(estimate),
            "settings": {"model": self.model, **self._numbers, **self._sources(job.image)},
            "key": key,
            "outputs": self.outputs,
            "review": [mask_finding(given_labels(scene), result)],
        }
        job.write(files, record)
        return record

    @property
    def _numbers(self) -> dict[str, Any]:
        newer = {"window": self.inputs.window, "min_confidence": self.min_confidence}
        given = {name: value for name, value in newer.items() if value is not None}
        return {**recipe_key(self.recipe), **self.solving, "spacing": self.inputs.spacing, **given}

    def _key(self, image: Path, numbers: Mapping[str, Any]) -> str:
        scores, layers = self.inputs.unary.identity(image), self.inputs.layers_file(image)
        # Only the models that judge their input tell a given confidence from the usual one.
        given, network = self.inputs.unary.options.confidence is not None, self.recipe.network
        more = [given, network and Path(network)] if "evidence" in numbers else []
        return content_key(RESULTS_VERSION, image, scores, layers, numbers, *more)

    def _solve(self, scene: Scene) -> Result:
        # A callback would make the other models solve every pixel, so a terminal would change their results.
        hidden = None if self.show_iterations and self.recipe.evidence == "given" else True
        with tqdm(desc="solving", unit=" iterations", delay=1, leave=False, disable=hidden) as bar:

            def show(progress: Progress) -> None:
                bar.set_postfix_str(f"gap {progress.gap / math.prod(scene.shape):.1e} a pixel", refresh=False)
                bar.update(progress.iteration - bar.n)

            return run(scene, self.recipe, callback=None if bar.disable else show, **self.solving)

    def _sources(self, image: Path) -> dict[str, Any]:
        options, layers = self.inputs.unary.options.key(), self.inputs.layers_file(image)
        del options["classes"]
        if self.recipe.evidence != "given" and self.inputs.unary.options.confidence is None:
            options["confidence"] = None
        return {
            "unary": str(self.inputs.unary.file_for(image)),
            **options,
            "superpixels": layers and str(layers),
        }


def result_record(scene: Scene, result: Result, tol: float, min_confidence: float | None = None) -> Record:
    """The part of a record that tells of the result."""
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
        "classes": _class_table(labels, classes),
        "nodes": list(result.node_marginals),
    }


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _class_table(labels: np.ndarray, classes: Classes) -> list[dict[str, Any]]:
    counts = np.bincount(labels.ravel(), minlength=len(classes)).tolist()
    return [
        {"name": name, "value": value, "colour": f"#{bytes(colour).hex()}", "pixels": count}
        for name, value, colour, count in zip(
            classes.names, classes.values, classes.colours, counts, strict=True
        )
    ]
