"""One image file in, its result files out."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from lsm_seg import __version__
from lsm_seg.batch import memory
from lsm_seg.batch.inputs import Job
from lsm_seg.batch.outputs import is_finished, result_files, write_result
from lsm_seg.core.solvers.result import Result, shortfall
from lsm_seg.io.arrays import Shape, array_shape, read_array
from lsm_seg.io.cache import StageCache, content_key
from lsm_seg.io.classes import Classes
from lsm_seg.io.images import image_channels, image_shape, is_turned, read_image
from lsm_seg.io.layers import clean_layers
from lsm_seg.io.reading import about
from lsm_seg.io.score_files import paired_file
from lsm_seg.models import Recipe
from lsm_seg.pipeline import infer
from lsm_seg.report.panel import draw_panel
from lsm_seg.stages import UnarySource, find_layers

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
    unary: UnarySource
    cache: StageCache
    solving: Mapping[str, Any]
    outputs: tuple[str, ...]
    memory_limit: float
    superpixels: Path | None = None
    spacing: tuple[float, ...] | None = None
    force: bool = False
    show_iterations: bool = False

    def layers_file(self, image: Path) -> Path | None:
        if self.superpixels and self.superpixels.is_dir():
            return paired_file(self.superpixels, image, (".superpixels", ""))
        return self.superpixels

    def memory_needed(self, image: Path, classes: int | None = None) -> float:
        """From the files' headers. Raises if it is above the limit."""
        Image.MAX_IMAGE_PIXELS = None  # This check takes the place of Pillow's, which no option raises.
        volume = self.unary.is_volume(image, self.spacing)
        shape, channels = image_shape(image, volume), image_channels(image, volume)
        classes = classes or self.unary.least_class_count(image, shape)
        layers, solver, tol = self._layer_count(image, shape), self.solving["solver"], self.solving["tol"]
        needed = memory.estimate(shape, channels, classes, layers, self.recipe, solver, tol)
        memory.check_fits(needed, self.memory_limit, shape, classes)
        return needed

    def __call__(self, job: Job) -> dict[str, Any] | None:
        given_layers = self.layers_file(job.image)
        numbers = {**self.recipe.model_dump(mode="json"), **self.solving, "spacing": self.spacing}
        key = content_key(__version__, job.image, self.unary.identity(job.image), given_layers, numbers)
        if not self.force and is_finished(job.output("json"), key, self.outputs):
            return None

        self.memory_needed(job.image)
        seconds: dict[str, float] = {}
        with _timed(seconds, "image"):
            image = read_image(job.image, self.unary.is_volume(job.image, self.spacing))
        with _timed(seconds, "unary"):
            scores = self.unary.scores(job.image, image, self.cache)
            classes, description = scores.classes, scores.description
            # Only now is a mask's class count known.
            estimate = self.memory_needed(job.image, len(classes))
            energy = scores.energy(self.recipe.floor)
            del scores
        with _timed(seconds, "superpixels"):
            recipe, layers = self._layers(image, given_layers)
        with _timed(seconds, "inference"):
            result = self._solve(image, energy, recipe, layers, classes)

        files = result_files(result, classes, self.outputs)
        if "panel" in self.outputs:
            files["panel.png"] = draw_panel(image, layers, energy, result, classes)
        record = {
            "version": __version__,
            "image": str(job.image),
            "shape": result.labels.shape,
            "turned_upright": is_turned(job.image),
            "scores": description,
            **{name: _plain(getattr(result, name)) for name in _CERTIFICATE},
            "warning": shortfall(result, self.solving["tol"]) if result.converged is False else None,
            "seconds": seconds,
            "estimated_bytes": round(estimate),
            "classes": _class_table(result, classes),
            "nodes": list(result.node_marginals),
            "settings": {"model": self.model, **numbers, **self._sources(job.image)},
            "key": key,
            "outputs": self.outputs,
        }
        write_result(job.output("json"), record, files)
        return record

    def _solve(
        self,
        image: np.ndarray,
        energy: np.ndarray,
        recipe: Recipe,
        layers: list[np.ndarray],
        classes: Classes,
    ) -> Result:
        hidden = None if self.show_iterations else True
        with tqdm(desc="solving", unit=" iterations", delay=1, leave=False, disable=hidden) as bar:

            def show(progress: Any) -> None:
                bar.set_postfix_str(f"gap {progress.gap / energy[..., 0].size:.1e} a pixel", refresh=False)
                bar.update(progress.iteration - bar.n)

            return infer(
                image,
                energy,
                recipe,
                layers,
                class_names=classes.names,
                spacing=self.spacing,
                callback=None if bar.disable else show,
                **self.solving,
            )

    def _layers(self, image: np.ndarray, given: Path | None) -> tuple[Recipe, list[np.ndarray]]:
        if given is None:
            return self.recipe, find_layers(image, self.recipe, self.cache, self.spacing)
        with about(given):
            layers = clean_layers(read_array(given), image.shape[:-1])
        return self.recipe.with_given_layers(len(layers)), layers

    def _layer_count(self, image: Path, shape: Shape) -> int:
        if (given := self.layers_file(image)) is None:
            return len(self.recipe.charges)
        stored = array_shape(given)
        return stored[0] if stored[1:] == shape else 1

    def _sources(self, image: Path) -> dict[str, Any]:
        options, layers = asdict(self.unary.options), self.layers_file(image)
        del options["classes"]
        return {"unary": str(self.unary.file_for(image)), **options, "superpixels": layers and str(layers)}


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _class_table(result: Result, classes: Classes) -> list[dict[str, Any]]:
    counts = np.bincount(result.labels.ravel(), minlength=len(classes)).tolist()
    return [
        {"name": name, "value": value, "colour": f"#{bytes(colour).hex()}", "pixels": count}
        for name, value, colour, count in zip(
            classes.names, classes.values, classes.colours, counts, strict=True
        )
    ]


@contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] = round(time.perf_counter() - start, 4)
