"""The evaluator for clips: each is solved as a whole, and those of its frames that have truth are scored."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from lsm_seg._base.cache import content_key
from lsm_seg._base.errors import InputError
from lsm_seg._base.jobs import run_jobs
from lsm_seg._base.threads import use_threads
from lsm_seg.data.scores import Scores
from lsm_seg.engine.predict import predict_frames
from lsm_seg.engine.read.clip import Clip
from lsm_seg.engine.read.inputs import Inputs
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.evaluation.accumulator import Flicker
from lsm_seg.evaluation.datasets.labelled import LabelledImage
from lsm_seg.evaluation.evaluator import INPUT_MODEL, Evaluator, ImageEvaluator, Item
from lsm_seg.evaluation.kept import LoadedImage
from lsm_seg.models import ModelConfig
from lsm_seg.runner.clip_pairing import agreed_clip, clips_among, for_clips, pair_frames

ClipJob = tuple[list[Item], dict[str, ModelConfig]]  # A clip's frames, and the models by their keys.


@dataclass(frozen=True)
class FrameEvaluator(ImageEvaluator):
    def shown(self, item: Item, model: ModelConfig) -> tuple[LoadedImage, Prediction, Prediction]:
        given = self._one(item, INPUT_MODEL)
        return self._loaded(given, item), given, self._one(item, model)

    def of_clip(self, job: ClipJob) -> dict[str, dict[str, bytes]]:
        """By the frames' names."""
        items, packed = {_place(item)[1]: item for item in job[0]}, defaultdict[str, Any](dict)
        for key, model in job[1].items():
            flicker = Flicker(len(self.classes))
            for at, found, seconds in self._solved(_place(job[0][0])[0], model, items):
                loaded, labels = self._loaded(found, items[at]), found.labels[()]
                sums = loaded.accumulator.measure(labels, found.marginals[()])  # type: ignore[union-attr,index]
                packed[items[at].labelled.name][key] = replace(
                    sums,
                    seconds=seconds,
                    stopped_short=not found.certificate.converged,
                    flicker=flicker.of(at, labels, loaded.truth),
                ).pack()
        return packed

    def _loaded(self, found: Prediction, item: Item) -> LoadedImage:
        given = Scores(found.given[()], "labels", found.sample.shape, found.classes, "")
        return self.beside_truth(replace(found.sample, target=given), item.labelled)

    def _one(self, item: Item, model: ModelConfig) -> Prediction:
        clip, at = _place(item)
        return [*self._solved(clip, model, [at])][0][1]  # noqa: RUF015

    def _solved(
        self, clip: Clip, model: ModelConfig, wanted: Collection[int]
    ) -> Iterator[tuple[int, Prediction, float]]:
        """With the processor seconds that a frame took on one thread."""
        with use_threads(1):
            start = time.thread_time()
            for window in predict_frames(clip, replace(self.options, model=model), wanted=wanted):
                seconds = (time.thread_time() - start) / len(window)
                for at, predict in window.items():
                    found = predict()
                    yield (
                        at,
                        found if len(found.classes) == len(self.scored) else found.in_classes(self.scored),
                        seconds,
                    )
                start = time.thread_time()


def _place(item: Item) -> tuple[Clip, int]:
    assert item.place
    return item.place


class ClipEvaluator(Evaluator):
    """Each folder of the data set's images is a clip."""

    _scorer = FrameEvaluator

    def __init__(self, *given: Any, keyframes: bool, **settings: Any) -> None:
        self._keyframes, self._digests = keyframes, dict[Clip, str]()
        super().__init__(*given, **settings)

    def _paired(self, inputs: Inputs) -> Callable[[LabelledImage], Item]:
        if not (inputs.unary.is_folder or inputs.unary.is_model) or self.dataset.is_msrc:
            raise InputError("clips need --images, --truth and --unary as folders of files named alike")
        folders = sorted({sample.image.parent for sample in self.dataset.samples})
        pairing, truths = pair_frames(folders, for_clips(inputs), self._keyframes), defaultdict(list)
        failed, frames = (
            {image.parent: why for image, why in pairing.failures.items()},
            clips_among(pairing.files),
        )
        for sample in self.dataset.samples:
            truths[sample.image.parent].append((sample.name, sample.truth))

        @cache
        def clip_in(folder: Path) -> tuple[Clip, dict[Path, int]]:
            if folder in failed:
                raise InputError(failed[folder])
            clip = agreed_clip([pairing.files[each] for each in frames[folder]], self._keyframes)
            identities = [each.identity() for each in clip.frames]
            self._digests[clip] = content_key(identities, self._keyframes, clip.shape, truths[folder])
            return clip, {image: at for at, image in enumerate(frames[folder])}

        def item_of(sample: LabelledImage) -> Item:
            sample.image.stat()
            clip, numbers = clip_in(sample.image.parent)
            return Item(sample, clip.frames[at := numbers[sample.image]], (clip, at))

        return item_of

    def _identity(self, item: Item) -> object:
        clip, at = _place(item)
        return self._digests[clip], at

    def counting(self, models: Iterable[ModelConfig]) -> Any:
        return nullcontext()

    def run(self, models: Iterable[ModelConfig], samples: Sequence[LabelledImage] | None = None) -> None:
        jobs: dict[Clip, ClipJob] = {}
        for item, missing in self._jobs(models, self.samples):
            clip = _place(item)[0]
            if clip not in jobs:  # Flicker needs every frame, even those that are stored.
                jobs[clip] = [each for each in self.items.values() if _place(each)[0] is clip], {}
            jobs[clip][1].update(missing)
        assert isinstance(self.per_image, FrameEvaluator)
        work = self.per_image.of_clip
        for outcome in run_jobs(work, [*jobs.values()], scheduler=self._scheduler, description="clips"):
            for name in (item.labelled.name for item in outcome.item[0]):
                if outcome.error is None:
                    self._store.add(self._keys[name], outcome.value[name])
                else:
                    self.failures[name] = outcome.error
        self._require_images()
