"""Running models over a data set: each image and setting once, in parallel, and resumably."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from lsm_seg._base.cache import RESULTS_VERSION, content_key
from lsm_seg._base.errors import InputError
from lsm_seg._base.jobs import Outcome, run_jobs
from lsm_seg._base.messages import dimensions, one_line
from lsm_seg._base.threads import map_threads, spans, thread_count, use_threads
from lsm_seg.core.solvers.result import Result
from lsm_seg.data.classes import Classes
from lsm_seg.data.masks import BINARY_CLASSES
from lsm_seg.engine.inputs import Inputs
from lsm_seg.engine.run import run
from lsm_seg.engine.scene import Scene
from lsm_seg.evaluation.accumulator import MetricAccumulator, MetricSums
from lsm_seg.evaluation.datasets.labelled import Dataset, LabelledImage
from lsm_seg.evaluation.kept import Held, KeptScenes
from lsm_seg.evaluation.result_store import STORE_FORMAT, ResultStore, pack
from lsm_seg.models import ModelConfig
from lsm_seg.models.baselines.settings import check_baseline
from lsm_seg.models.loading import model_key

Job = tuple[LabelledImage, dict[str, ModelConfig]]  # An image, and the recipes that it lacks, by their keys.


@dataclass(frozen=True)
class Procedure:
    """How one image is solved and tallied. It travels to the workers."""

    inputs: Inputs
    classes: Classes
    score_names: tuple[str, ...]
    widths: tuple[int, ...]
    solving: dict[str, Any]
    ranked: bool

    def read(self, sample: LabelledImage) -> tuple[Scene, np.ndarray]:
        """The scene and its truth."""
        truth, scene = sample.read_truth(self.classes), self.inputs.scene(sample.image, sample.is_volume)
        if truth.shape != scene.shape:
            raise InputError(
                f"{sample.truth}: is {dimensions(truth.shape)}, but its image is {dimensions(scene.shape)}"
            )
        names = {scene.classes.names, self.score_names}
        # An empty mask cannot say whether the others are 0 and 1 or black and white.
        if len(names) > 1 and names != {("0", "1"), BINARY_CLASSES.names}:
            raise InputError("its scores have other classes than the first image's; name them with --classes")
        return replace(scene, scores=replace(scene.scores, classes=self.classes)), truth

    def solve(self, scene: Scene, configs: Iterable[ModelConfig]) -> Iterator[tuple[Result, float]]:
        """Each recipe's result, and the processor seconds that inference took on one thread."""
        # A plain model without layers is there to compare with, so given layers do not change it.
        bare = scene if scene.given_layers is None else replace(scene, given_layers=None)
        for config in configs:
            own = scene if config.layers or config.evidence != "given" else bare
            own.layers(config)  # Models share these two, so the first is not charged for them.
            if config.evidence == "given":
                own.energy(config)
            with use_threads(1):
                start = time.thread_time()
                result = run(own, config, **self.solving)
                seconds = time.thread_time() - start
            yield result, seconds

    def __call__(self, job: Job) -> dict[str, bytes]:
        held = self.hold(job[0])
        return self.tally(held.scene, held.scorer, job[1])

    def hold(self, sample: LabelledImage) -> Held:
        scene, truth = self.read(sample)
        given = scene.scores.best_labels() if self.ranked else None
        return Held(scene, MetricAccumulator(truth, self.widths, len(self.classes), given))

    def tally(
        self, scene: Scene, scorer: MetricAccumulator, configs: dict[str, ModelConfig]
    ) -> dict[str, bytes]:
        packed = {}
        for key, (result, seconds) in zip(configs, self.solve(scene, configs.values()), strict=True):
            tally = scorer.tally(result.labels, result.marginals, ranked=self.ranked)
            packed[key] = pack(replace(tally, seconds=seconds, stopped_short=result.converged is False))
        return packed


class Bench:
    """A data set with its scores. An image that fails is put in `failures`, and left out for every model.

    Args:
        ranked: whether to tally what only a report needs: AUC, and the figures of shapes.
        room: the bytes in which scenes and their evidence may be kept between runs. With any, and no
            scheduler, the images are shared among threads and not processes.
    """

    def __init__(
        self,
        dataset: Dataset,
        inputs: Inputs,
        folder: Path,
        *,
        widths: Iterable[int] = (),
        solving: dict[str, Any] | None = None,
        scheduler: str | None = None,
        ranked: bool = True,
        room: float = 0,
    ) -> None:
        self.dataset, self.unary, self.widths = dataset, inputs.unary, tuple(sorted(set(widths)))
        self.failures: dict[str, str] = {}
        self._scheduler, self._keys = scheduler, {}
        self._kept = KeptScenes(room) if room and not scheduler else None
        scored = None
        for sample in dataset.samples:
            try:
                files = [sample.image, sample.truth, *inputs.identity(sample.image)]
                self._keys[sample.name] = content_key(files, sample.ignore)
                if scored is None:
                    scores = inputs.scene(sample.image, sample.is_volume).scores
                    scored, self.scores_description = scores.classes, scores.description
            except (InputError, OSError) as error:
                self.failures[sample.name] = one_line(error)
        self._require_images()
        assert scored is not None
        self.classes = dataset.classes_for(scored)
        self.procedure = Procedure(inputs, self.classes, scored.names, self.widths, solving or {}, ranked)
        self._terms = [STORE_FORMAT, RESULTS_VERSION, vars(self.classes), self.widths, solving, ranked]
        self._ledger = ResultStore(folder / "progress.sqlite")

    @property
    def samples(self) -> list[LabelledImage]:
        return [sample for sample in self.dataset.samples if sample.name not in self.failures]

    @property
    def seen_in_training(self) -> list[str]:
        trained_on = set(self.unary.model.trained_on if self.unary.model else ())
        return [sample.name for sample in self.samples if sample.name in trained_on]

    def run(self, configs: Iterable[ModelConfig], samples: Sequence[LabelledImage] | None = None) -> None:
        """Solve whatever the ledger lacks, on `samples` or on all."""
        wanted = {self._key(config): config for config in configs}
        for config in wanted.values():
            check_baseline(config)
        jobs = []
        for sample in self.samples if samples is None else samples:
            done = self._ledger.models_done(self._keys[sample.name])
            if missing := {key: config for key, config in wanted.items() if key not in done}:
                jobs.append((sample, missing))
        for outcome in self._outcomes(jobs):
            name = outcome.item[0].name
            if outcome.error is None:
                self._ledger.add(self._keys[name], outcome.value)
            else:
                self.failures[name] = outcome.error
        self._require_images()

    def tallies(
        self, config: ModelConfig, samples: Sequence[LabelledImage] | None = None
    ) -> list[MetricSums]:
        """What `run` found for a recipe, one for each of `samples` or of `self.samples`."""
        images = [self._keys[sample.name] for sample in (self.samples if samples is None else samples)]
        return self._ledger.tallies(images, self._key(config))

    def _outcomes(self, jobs: Sequence[Job]) -> Iterator[Outcome[Job]]:
        if self._kept is None:
            yield from run_jobs(self.procedure, jobs, scheduler=self._scheduler)
            return
        with tqdm(total=len(jobs), desc="images", unit="", leave=False, delay=1, disable=None) as progress:
            for span in spans(len(jobs), 4 * thread_count()):
                yield from map_threads(self._on_kept, jobs[span])
                progress.update(span.stop - span.start)

    def _on_kept(self, job: Job) -> Outcome[Job]:
        assert self._kept
        sample, configs = job
        packed: dict[str, bytes] = {}
        try:
            held = self._kept.get(sample.name) or self._kept.offer(sample.name, self.procedure.hold(sample))
            for key, config in configs.items():
                packed |= self.procedure.tally(held.scene_for(config), held.scorer, {key: config})
        except Exception as error:
            return Outcome(job, None, one_line(error))
        return Outcome(job, packed, None)

    def _key(self, config: ModelConfig) -> str:
        # Only judged evidence tells a stated confidence from the usual one.
        stated = config.evidence != "given" and self.unary.options.confidence is not None
        return content_key(self._terms, model_key(config), *["confidence stated"] * stated)

    def _require_images(self) -> None:
        if not self.samples:
            name, reason = min(self.failures.items())
            raise InputError(f"no image could be scored; {name}: {reason}")
