"""The one evaluator: each image and setting once, in parallel, and resumably."""

import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from isal import isal_zlib

from lsm_seg._base.cache import RESULTS_VERSION, content_key
from lsm_seg._base.compiled import announce_compilation
from lsm_seg._base.countdown import Countdown
from lsm_seg._base.errors import InputError, one_line
from lsm_seg._base.jobs import run_jobs, worker_count
from lsm_seg._base.store import STORE_FORMAT, ResultStore
from lsm_seg._base.threads import use_threads
from lsm_seg.data.classes import Classes
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.interpret.mask_rules import BINARY_CLASSES
from lsm_seg.data.scores import Scores
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.infer.potentials import given_unaries, layers_for
from lsm_seg.engine.predict import predict
from lsm_seg.engine.read.clip import Clip
from lsm_seg.engine.read.inputs import Inputs
from lsm_seg.engine.read.sample import Sample
from lsm_seg.engine.read.source import SampleSource
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.evaluation.accumulator import MetricAccumulator, MetricSums
from lsm_seg.evaluation.datasets.labelled import Dataset, LabelledImage, require_size, shared_classes
from lsm_seg.evaluation.instances import INSTANCE_CLASSES, InstanceAccumulator
from lsm_seg.evaluation.kept import KeptSamples, LoadedImage
from lsm_seg.models import ModelConfig
from lsm_seg.models.baselines.settings import check_baseline
from lsm_seg.runner.batch_classes import surveyed

INPUT_MODEL = ModelConfig()  # The scores alone, with which a report compares every model.
_USUAL_OPTIONS = PredictConfig(INPUT_MODEL)
_on_solved: ContextVar[Callable[[str], None] | None] = ContextVar("on_solved", default=None)


class Item(NamedTuple):
    labelled: LabelledImage
    files: SampleSource
    place: tuple[Clip, int] | None = None  # Of a frame.


Job = tuple[Item, dict[str, ModelConfig]]  # An image, and the models that it lacks, by their keys.


@dataclass(frozen=True)
class ImageEvaluator:
    """How one image is solved and scored. It travels to the workers. `options` hold all but the model."""

    classes: Classes
    scored: Classes  # As the scores or masks have them.
    widths: tuple[int, ...]
    options: PredictConfig
    for_report: bool
    warm_start: bool = False

    def __call__(self, job: Job) -> dict[str, bytes]:
        return self.score(self.load(job[0]), job[1])

    def load(self, item: Item) -> LoadedImage:
        return self.beside_truth(item.files.read(), item.labelled)

    def shown(self, item: Item, model: ModelConfig) -> tuple[LoadedImage, Prediction, Prediction]:
        """For a picture: the image, its input, and the model's result."""
        (given, _), (result, _) = self.solve(loaded := self.load(item), [INPUT_MODEL, model])
        return loaded, given, result

    def beside_truth(self, sample: Sample, labelled: LabelledImage) -> LoadedImage:
        if isinstance(target := sample.target, InstanceSet):
            given, multilabel = labelled.annotated or labelled.truth, target.kind == "multilabel"
            objects = InstanceAccumulator(given, labelled.ignore, sample.shape, self.widths, multilabel)
            return LoadedImage(sample, objects.labels, objects)
        assert isinstance(target, Scores)
        truth = require_size(labelled.read_truth(self.classes), labelled.truth, sample.shape)
        target = target.in_classes(self.scored)
        names = {target.classes.names, self.scored.names}
        # An empty mask cannot say whether the others are 0 and 1 or black and white.
        if len(names) > 1 and names != {("0", "1"), BINARY_CLASSES.names}:
            raise InputError("its scores have other classes than the first image's; name them with --classes")
        accumulator = MetricAccumulator(
            truth, self.widths, len(self.classes), target.best_labels() if self.for_report else None
        )
        return LoadedImage(replace(sample, target=replace(target, classes=self.classes)), truth, accumulator)

    def solve(self, loaded: LoadedImage, models: Iterable[ModelConfig]) -> Iterator[tuple[Prediction, float]]:
        """Each model's prediction, and the processor seconds that inference took on one thread."""
        # A plain model without layers is there to compare with, so given layers do not change it.
        bare = loaded.sample if loaded.sample.layers is None else replace(loaded.sample, layers=None)
        shares: dict[tuple, dict] = {}
        for model in models:
            sample = loaded.sample if model.layers or model.evidence != "given" else bare
            if isinstance(sample.target, Scores):  # Models share these, so the first is not charged for them.
                layers_for(sample, model)
                if model.evidence == "given":
                    given_unaries(sample, model)
            options = replace(self.options, model=model)
            plain = model.method == "submodular" and model.evidence == "given"
            if self.warm_start and plain and isinstance(sample.target, Scores):
                kind = model.gamma, len(model.layers)  # Across these, a cold start is as good.
                shares = {kind: shares.get(kind, {})}
                options = replace(options, shares=shares[kind])
            with use_threads(1):
                start = time.thread_time()
                prediction = predict(sample, options)
                seconds = time.thread_time() - start
            yield prediction, seconds

    def score(self, loaded: LoadedImage, models: dict[str, ModelConfig]) -> dict[str, bytes]:
        packed = {}
        for key, (prediction, seconds) in zip(models, self.solve(loaded, models.values()), strict=True):
            sums = loaded.accumulator.score(prediction, for_report=self.for_report)
            packed[key] = replace(
                sums, seconds=seconds, stopped_short=prediction.certificate.converged is False
            ).pack()
            if on_solved := _on_solved.get():
                on_solved(key)
        return packed


class Evaluator:
    """A data set with its scores. An image that fails is put in `failures`, and left out for every model.

    Args:
        for_report: whether to sum what only a report needs: AUC, and the figures of shapes.
        warm_start: whether a solve starts from the last one's dual solution.
    """

    _scorer = ImageEvaluator

    def __init__(
        self,
        dataset: Dataset,
        inputs: Inputs,
        folder: Path,
        *,
        widths: Iterable[int] = (),
        options: PredictConfig = _USUAL_OPTIONS,
        scheduler: str | None = None,
        for_report: bool = True,
        warm_start: bool = False,
    ) -> None:
        self.dataset, self.unary, self.widths = dataset, inputs.unary, tuple(sorted(set(widths)))
        self.items: dict[str, Item] = {}
        self.failures: dict[str, str] = {}
        self._scheduler, self._keys, self._folder = scheduler, {}, folder
        self._kept: KeptSamples | None = None
        item_of = self._paired(inputs)
        for sample in dataset.samples:
            try:
                item, truth = (
                    item_of(sample),
                    sample.annotated.identity() if sample.annotated else sample.truth,
                )
                self._keys[sample.name] = content_key(self._identity(item), truth, sample.ignore)
                self.items[sample.name] = item
            except (InputError, OSError) as error:
                self.failures[sample.name] = one_line(error)
        self._require_images()
        self._options, self._for_report, self._warm_start = options, for_report, warm_start
        self._countdown: Countdown | None = None
        self._costs: dict[str, float] = {}
        first = next(iter(self.items.values()))
        self.has_instances = first.files.has_instances
        if self.has_instances and dataset.is_msrc:
            raise InputError("instances and annotations need your own --images and --truth")
        if not self.has_instances and (options.exclusive or first.labelled.annotated):
            what = "--exclusive" if options.exclusive else "annotations as the truth"
            raise InputError(
                f"with {what}, --unary must be annotations, or masks with --unary-kind instances"
            )

    def _paired(self, inputs: Inputs) -> Callable[[LabelledImage], Item]:
        files_of = self.dataset.paired(inputs)
        return lambda sample: Item(sample, files_of(sample))

    def _identity(self, item: Item) -> object:
        return item.files.identity()

    @property
    def files(self) -> list[SampleSource]:
        return [item.files for item in self.items.values()]

    @property
    def classes(self) -> Classes:
        return self.per_image.classes

    @cached_property
    def per_image(self) -> ImageEvaluator:
        """The first image that can be read names the classes. No pixels are read before this."""
        for name, item in self.items.items():
            try:
                target = (item.place[0].first if item.place else item.files.read()).target
                break
            except (InputError, OSError) as error:
                self.failures[name] = one_line(error)
        self._require_images()
        if isinstance(target, Scores):
            scored = self._classes_of_masks(target) or target.classes
            classes, self.scores_description = self.dataset.classes_for(scored), target.description
        else:
            self.scores_description = (
                "annotations" if item.files.annotation_format else self.unary.options.kind
            )
            classes = scored = INSTANCE_CLASSES
        return self._scorer(classes, scored, self.widths, self._options, self._for_report, self._warm_start)

    def _classes_of_masks(self, first: Scores) -> Classes | None:
        """Unnamed masks show only their own classes, so several are those of all of them and of the truth."""
        if first.kind != "labels" or self.unary.options.classes or self.dataset.is_msrc:
            return None
        masks = surveyed({files.image: files for files in self.files}, math.inf).values()
        found = [Classes.from_entries(entries) for each in masks if (entries := each.surveyed.get("classes"))]
        truth, ignore = [item.labelled.truth for item in self.items.values()], self.dataset.samples[0].ignore
        with suppress(InputError):  # Bad truth is named when its image is scored.
            if (
                found
                and len(classes := shared_classes(found, truth, ignore, self.files[0].inputs.of_clips)) > 2
            ):
                return classes
        return None

    @property
    def samples(self) -> list[LabelledImage]:
        return [sample for sample in self.dataset.samples if sample.name not in self.failures]

    @property
    def seen_in_training(self) -> list[str]:
        trained_on = set(self.unary.model.trained_on if self.unary.model else ())
        return [sample.name for sample in self.samples if sample.name in trained_on]

    def keep_samples(self, room: float) -> None:
        """Keep samples and their potentials between runs, in so many bytes. Threads then share the images."""
        self._kept = KeptSamples(room) if room else None

    @contextmanager
    def counting(self, models: Iterable[ModelConfig]) -> Iterator[None]:
        """Within this block, one count of solves and one estimate cover all runs. `models` is a forecast."""
        jobs = self._jobs(models, self.samples)
        self._costs = {key: _cost(model) for _, missing in jobs for key, model in missing.items()}
        costs = [self._costs[key] for _, missing in jobs for key in missing]
        advice = "To try a sample first, add --limit 10." * (len(jobs) > 10)
        self._countdown = Countdown(len(costs), "solves", sum(costs), advice)
        with closing(self._countdown), announce_compilation(self._countdown.discount):
            yield
        self._countdown = None

    def run(self, models: Iterable[ModelConfig], samples: Sequence[LabelledImage] | None = None) -> None:
        """Solve whatever the store lacks, on `samples` or on all."""
        jobs, countdown = self._jobs(models, samples or self.samples), self._countdown
        counted: set[str] = set()

        def count(keys: Collection[str], workers: int = 1) -> None:
            if countdown and keys:
                counted.update(keys)
                unforeseen = max(self._costs.values(), default=1)  # It was forecast as the worst case.
                countdown.advance(len(keys), sum(self._costs.get(key, unforeseen) for key in keys), workers)

        # Solves in this process, as the first image's are, count one by one. The others count by the image.
        token = _on_solved.set(lambda key: count([key], worker_count(len(jobs))))
        work, kept = self._on_kept if self._kept else self.per_image, self._kept is not None
        unit = None if countdown else "images"
        try:
            for outcome in run_jobs(work, jobs, scheduler=self._scheduler, in_threads=kept, description=unit):
                name = outcome.item[0].labelled.name
                if outcome.error is None:
                    self._store.add(self._keys[name], outcome.value)
                else:
                    self.failures[name] = outcome.error
                count(outcome.item[1].keys() - counted)
                counted.clear()
        finally:
            _on_solved.reset(token)
        self._require_images()

    def _jobs(self, models: Iterable[ModelConfig], samples: Sequence[LabelledImage]) -> list[Job]:
        # In this order, each setting follows the one whose dual solution is nearest.
        wanted = {self._key(model): model for model in sorted(models, key=lambda model: model.gamma)}
        for model in wanted.values():
            check_baseline(model)
        jobs = []
        for name in (sample.name for sample in samples if sample.name not in self.failures):
            done = self._store.done(self._keys[name])
            if missing := {key: model for key, model in wanted.items() if key not in done}:
                jobs.append((self.items[name], missing))
        return jobs

    def sums(self, model: ModelConfig, samples: Sequence[LabelledImage] | None = None) -> list[MetricSums]:
        """What `run` found for a model, one for each of `samples` or of `self.samples`."""
        images = [self._keys[sample.name] for sample in (self.samples if samples is None else samples)]
        try:
            return list(map(MetricSums.unpack, self._store.get(images, self._key(model))))
        except isal_zlib.error as error:  # type: ignore[misc]
            raise self._store.damaged(error) from error

    @cached_property
    def _store(self) -> ResultStore:
        return ResultStore(self._folder)

    def _on_kept(self, job: Job) -> dict[str, bytes]:
        assert self._kept
        (item, models), packed = job, dict[str, bytes]()
        loaded = self._kept.get(item.labelled.name, lambda: self.per_image.load(item))
        for key, model in models.items():
            loaded.forget_for(model)
            packed |= self.per_image.score(loaded, {key: model})
        return packed

    def _key(self, model: ModelConfig) -> str:
        settings = replace(self._options, model=model).settings()
        return content_key(
            STORE_FORMAT, RESULTS_VERSION, vars(self.classes), self.widths, self._for_report, settings
        )

    def _require_images(self) -> None:
        if not self.samples:
            name, reason = min(self.failures.items())
            raise InputError(f"no image could be scored; {name}: {reason}")


def _cost(model: ModelConfig) -> float:
    """A rough time in units of a quick solve, for the time left. Strong edges need more sweeps."""
    return 1 + (model.method == "submodular") * model.gamma * (1 if model.layers else 0.4)
