"""Running models over a data set: each image and setting once, in parallel, and resumably."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg import __version__
from lsm_seg._base.errors import InputError
from lsm_seg._base.jobs import run_jobs
from lsm_seg._base.messages import dimensions, one_line
from lsm_seg._base.threads import use_threads
from lsm_seg.baselines import check_baseline
from lsm_seg.core.solvers.result import Result
from lsm_seg.evaluation.dataset import Dataset, Sample
from lsm_seg.evaluation.ledger import LEDGER_FORMAT, Ledger, pack
from lsm_seg.evaluation.tally import Scorer, Tally
from lsm_seg.evaluation.trimap import trimap_rings
from lsm_seg.io.cache import StageCache, content_key
from lsm_seg.io.classes import Classes
from lsm_seg.io.images import read_image
from lsm_seg.models import Recipe
from lsm_seg.pipeline import infer
from lsm_seg.stages import UnarySource, find_layers


@dataclass(frozen=True)
class Procedure:
    """How one image is solved and tallied. It travels to the workers."""

    unary: UnarySource
    cache: StageCache
    classes: Classes
    score_names: tuple[str, ...]
    widths: tuple[int, ...]
    solving: dict[str, Any]
    ranked: bool

    def read(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """The image and its truth."""
        image, truth = read_image(sample.image), sample.read_truth(self.classes)
        if truth.shape != image.shape[:-1]:
            sizes = f"is {dimensions(truth.shape)}, but its image is {dimensions(image.shape[:-1])}"
            raise InputError(f"{sample.truth}: {sizes}")
        return image, truth

    def solve(
        self, sample: Sample, image: np.ndarray, recipes: Iterable[Recipe]
    ) -> Iterator[tuple[Result, float]]:
        """Each recipe's result, and the processor seconds that inference took on one thread."""
        scores = self.unary.scores(sample.image, image, self.cache)
        if scores.classes.names != self.score_names:
            raise InputError("its scores have other classes than the first image's; name them with --classes")
        energy_at = cache(scores.energy)
        layers_of: dict[Any, Any] = {}
        for recipe in recipes:
            searches = tuple(recipe.searches(image.shape[:-1]))
            if searches not in layers_of:
                layers_of[searches] = find_layers(image, recipe, self.cache)
            energy, layers = energy_at(recipe.floor), layers_of[searches]
            with use_threads(1):
                start = time.thread_time()
                result = infer(image, energy, recipe, layers, class_names=self.classes.names, **self.solving)
                seconds = time.thread_time() - start
            yield result, seconds

    def __call__(self, job: tuple[Sample, dict[str, Recipe]]) -> dict[str, bytes]:
        sample, recipes = job
        image, truth = self.read(sample)
        scorer = Scorer(truth, trimap_rings(truth, self.widths), len(self.widths) + 1, len(self.classes))
        packed = {}
        for key, (result, seconds) in zip(recipes, self.solve(sample, image, recipes.values()), strict=True):
            tally = scorer.tally(result.labels, result.marginals, ranked=self.ranked)
            packed[key] = pack(replace(tally, seconds=seconds, stopped_short=result.converged is False))
        return packed


class Bench:
    """A data set with its scores. An image that fails is put in `failures`, and left out for every model."""

    def __init__(
        self,
        dataset: Dataset,
        unary: UnarySource,
        cache: StageCache,
        folder: Path,
        *,
        widths: Iterable[int] = (),
        solving: dict[str, Any] | None = None,
        scheduler: str | None = None,
        ranked: bool = True,
    ) -> None:
        self.dataset, self.unary, self.widths = dataset, unary, tuple(sorted(set(widths)))
        self.failures: dict[str, str] = {}
        self._scheduler, self._keys = scheduler, {}
        scored = None
        for sample in dataset.samples:
            try:
                files = [sample.image, sample.truth, unary.identity(sample.image)]
                self._keys[sample.name] = content_key(files, sample.ignore)
                if scored is None:
                    scores = unary.scores(sample.image, read_image(sample.image), cache)
                    scored, self.scores_description = scores.classes, scores.description
            except (InputError, OSError) as error:
                self.failures[sample.name] = one_line(error)
        self._require_images()
        assert scored is not None
        self.classes = dataset.classes_for(scored)
        self.procedure = Procedure(
            unary, cache, self.classes, scored.names, self.widths, solving or {}, ranked
        )
        self._terms = [LEDGER_FORMAT, __version__, vars(self.classes), self.widths, solving, ranked]
        self._ledger = Ledger(folder / "progress.sqlite")

    @property
    def samples(self) -> list[Sample]:
        return [sample for sample in self.dataset.samples if sample.name not in self.failures]

    @property
    def seen_in_training(self) -> list[str]:
        trained_on = set(self.unary.model.trained_on if self.unary.model else ())
        return [sample.name for sample in self.samples if sample.name in trained_on]

    def run(self, recipes: Iterable[Recipe], samples: Sequence[Sample] | None = None) -> None:
        """Solve whatever the ledger lacks, on `samples` or on all."""
        wanted = {self._key(recipe): recipe for recipe in recipes}
        for recipe in wanted.values():
            check_baseline(recipe)
        jobs = []
        for sample in self.samples if samples is None else samples:
            done = self._ledger.models_done(self._keys[sample.name])
            if missing := {key: recipe for key, recipe in wanted.items() if key not in done}:
                jobs.append((sample, missing))
        for outcome in run_jobs(self.procedure, jobs, scheduler=self._scheduler):
            name = outcome.item[0].name
            if outcome.error is None:
                self._ledger.add(self._keys[name], outcome.value)
            else:
                self.failures[name] = outcome.error
        self._require_images()

    def tallies(self, recipe: Recipe, samples: Sequence[Sample] | None = None) -> list[Tally]:
        """What `run` found for a recipe, one for each of `samples` or of `self.samples`."""
        images = [self._keys[sample.name] for sample in (self.samples if samples is None else samples)]
        return self._ledger.tallies(images, self._key(recipe))

    def _key(self, recipe: Recipe) -> str:
        return content_key(self._terms, recipe.model_dump(mode="json"))

    def _require_images(self) -> None:
        if not self.samples:
            name, reason = min(self.failures.items())
            raise InputError(f"no image could be scored; {name}: {reason}")
