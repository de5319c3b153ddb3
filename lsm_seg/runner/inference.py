"""One image file in, its result files out."""

import math
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lsm_seg._base.cache import RESULTS_VERSION, content_key
from lsm_seg.core.solvers.progress import Progress
from lsm_seg.core.solvers.result import Result
from lsm_seg.data.interpret.instances import independence_warning
from lsm_seg.data.interpret.scribbles import scribbles_hint
from lsm_seg.engine.changes import change_record, given_labels
from lsm_seg.engine.inputs import Inputs
from lsm_seg.engine.matting import cutout_picture
from lsm_seg.engine.prepare import timed
from lsm_seg.engine.run import run
from lsm_seg.engine.scene import Scene
from lsm_seg.models import ModelConfig
from lsm_seg.models.loading import model_key
from lsm_seg.runner.destination import Content, Destination
from lsm_seg.runner.findings import mask_finding
from lsm_seg.runner.ground import Ground
from lsm_seg.runner.inputs import paired_inputs
from lsm_seg.runner.memory import TooLargeError, Work
from lsm_seg.runner.outputs import result_files
from lsm_seg.runner.panel import draw_panel
from lsm_seg.runner.records import Record
from lsm_seg.runner.result_records import result_record


@dataclass(frozen=True)
class Inference:
    """The settings of an `infer` run. A call does one job and returns its record, or None if finished."""

    model: str
    config: ModelConfig
    inputs: Inputs
    solving: Mapping[str, Any]
    outputs: tuple[str, ...]
    memory_limit: float
    show_iterations: bool = False
    min_confidence: float | None = None
    tile_scheduler: str | None = None

    def memory_needed(self, image: Path, classes: int | None = None) -> float:
        """From the files' headers. Raises if it is above the limit."""
        return Work(self.inputs, [self.config], self.solving).needs(image, self.memory_limit, classes)

    def needs_tiles(self, image: Path) -> bool:
        cost = Work(self.inputs, [self.config], self.solving).cost(image)
        return "cutout" not in self.outputs and cost.of(cost.shape) > self.memory_limit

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

        with ExitStack() as cleanup:
            files, record = self._whole(job.image) or self._in_tiles(job, key, cleanup)
            settings = {"model": self.model, **self._numbers, **self._sources(job.image)}
            record |= {"settings": settings, "key": key, "outputs": self.outputs}
            job.write(files, record)
        return record

    def _whole(self, image: Path) -> tuple[dict[str, Content], Record] | None:
        """None if it needs tiles."""
        if self.needs_tiles(image):
            return None
        scene = self.inputs.scene(image)
        classes, seconds = scene.classes, dict(scene.seconds)
        try:
            estimate = self.memory_needed(image, len(classes))  # Only now is a mask's class count known.
        except TooLargeError:
            if "cutout" in self.outputs:
                raise
            return None
        with timed(seconds, "superpixels"):
            scene.layers(self.config)
        with timed(seconds, "inference"):
            result = self._solve(scene)

        ground = Ground.of(image, self.inputs.unary, scene.image.valid)
        files = result_files(result, classes, self.outputs, ground, self.min_confidence)
        if "panel" in self.outputs:
            files["panel.png"] = draw_panel(scene, self.config, result)
        if "cutout" in self.outputs:
            files["cutout.png"] = cutout_picture(scene, result)
        record = result_record(scene, result, self.solving["tol"], self.min_confidence)
        record |= change_record(scene, self.config, result.labels)
        if not record["warning"] and not self.inputs.unary.options.unknown:
            record["warning"] = scribbles_hint(scene.scores, "--unknown ")
        return files, record | {
            "scores_warning": independence_warning(scene.scores),
            "seconds": seconds,
            "estimated_bytes": round(estimate),
            "review": [mask_finding(scene.image, self.config, given_labels(scene), result)],
        }

    def _in_tiles(self, job: Destination, key: str, cleanup: ExitStack) -> tuple[dict[str, Content], Record]:
        from lsm_seg.runner.tile_store import work_folder
        from lsm_seg.runner.tiled import Tiled

        tiled = Tiled(self.config, self.inputs, self.solving, self.outputs, self.min_confidence)
        folder = cleanup.enter_context(work_folder(job))
        return tiled.solve(job.image, folder, key, self.memory_limit, self.tile_scheduler)

    @property
    def _numbers(self) -> dict[str, Any]:
        newer = {"window": self.inputs.window, "min_confidence": self.min_confidence}
        given = {name: value for name, value in newer.items() if value is not None}
        return {**model_key(self.config), **self.solving, "spacing": self.inputs.spacing, **given}

    def _key(self, image: Path, numbers: Mapping[str, Any]) -> str:
        scores, layers = self.inputs.unary.identity(image), self.inputs.layers_file(image)
        # Only the models that judge their input tell a given confidence from the usual one.
        given, network = self.inputs.unary.options.confidence is not None, self.config.network
        more = [given, network and Path(network)] if "evidence" in numbers else []
        return content_key(RESULTS_VERSION, image, scores, layers, numbers, *more)

    def _solve(self, scene: Scene) -> Result:
        # A callback would make the other models solve every pixel, so a terminal would change their results.
        hidden = None if self.show_iterations and self.config.evidence == "given" else True
        with tqdm(desc="solving", unit=" iterations", delay=1, leave=False, disable=hidden) as bar:

            def show(progress: Progress) -> None:
                bar.set_postfix_str(f"gap {progress.gap / math.prod(scene.shape):.1e} a pixel", refresh=False)
                bar.update(progress.iteration - bar.n)

            return run(scene, self.config, callback=None if bar.disable else show, **self.solving)

    def _sources(self, image: Path) -> dict[str, Any]:
        options, layers = self.inputs.unary.options.key(), self.inputs.layers_file(image)
        del options["classes"]
        if self.config.evidence != "given" and self.inputs.unary.options.confidence is None:
            options["confidence"] = None
        return {
            "unary": str(self.inputs.unary.file_for(image)),
            **options,
            "superpixels": layers and str(layers),
        }
