"""Models run over a data set of instances or annotations, each image and model once, and resumably."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lsm_seg._base.cache import RESULTS_VERSION, content_key
from lsm_seg._base.errors import InputError
from lsm_seg._base.jobs import run_jobs
from lsm_seg._base.messages import one_line
from lsm_seg._base.threads import use_threads
from lsm_seg.data.cropped_masks import Box, CroppedMask, whole
from lsm_seg.data.decoded import Shape
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.engine.inputs import Inputs
from lsm_seg.engine.instances import InstanceRefiner
from lsm_seg.engine.prepare import given_layers, prepare_image
from lsm_seg.engine.sources import UnarySource
from lsm_seg.evaluation.datasets.labelled import Dataset, LabelledImage
from lsm_seg.evaluation.instances import Matches, matched
from lsm_seg.evaluation.result_store import STORE_FORMAT, ResultStore
from lsm_seg.formats.annotations import marks_on
from lsm_seg.formats.coco import CocoAnnotations
from lsm_seg.models import ModelConfig
from lsm_seg.models.loading import model_key
from lsm_seg.runner.annotation_sets import AnnotationSet, read_annotations

_Annotations = CocoAnnotations | Path | tuple[()] | None  # () for an image without any; None for arrays.


class _Job(NamedTuple):
    sample: LabelledImage
    rough: _Annotations
    truth: _Annotations
    configs: Mapping[str, ModelConfig]


@dataclass(frozen=True)
class InstanceScoring:
    """How one image is refined and matched with its truth. It travels to the workers."""

    inputs: Inputs
    solving: Mapping[str, Any]
    exclusive: bool

    def of_dataset(
        self,
        dataset: Dataset,
        configs: Mapping[str, ModelConfig],
        annotations: tuple[AnnotationSet | None, AnnotationSet | None],
        folder: Path,
        scheduler: str | None,
    ) -> tuple[dict[str, dict[str, Matches]], dict[str, str]]:
        """The matches by model and image, and why the other images failed.

        `annotations` are the rough ones and the true ones, or None where those are arrays.
        """
        ledger, terms = ResultStore(folder / "progress.sqlite"), [STORE_FORMAT, RESULTS_VERSION, "instances"]
        models = {
            name: content_key(terms, self.solving, self.exclusive, model_key(config))
            for name, config in configs.items()
        }
        images, failures, jobs = {}, {}, []
        for sample in dataset.samples:
            job = _Job(
                sample, _of_image(annotations[0], sample.image), _of_image(annotations[1], sample.image), {}
            )
            try:
                images[sample.name] = self._key(job)
            except (InputError, OSError) as error:
                failures[sample.name] = one_line(error)
                continue
            done = ledger.models_done(images[sample.name])
            if missing := {key: configs[name] for name, key in models.items() if key not in done}:
                jobs.append(job._replace(configs=missing))
        for outcome in run_jobs(self, jobs, scheduler=scheduler):
            name = outcome.item.sample.name
            if outcome.error is None:
                ledger.add(images[name], outcome.value)
            else:
                failures[name] = outcome.error
                del images[name]
        if not images:
            raise InputError("no image could be scored; {}: {}".format(*min(failures.items())))
        found = {name: ledger.packed(list(images.values()), key) for name, key in models.items()}
        return {
            model: {name: Matches(*json.loads(each)) for name, each in zip(images, packed, strict=True)}
            for model, packed in found.items()
        }, failures

    def __call__(self, job: _Job) -> dict[str, bytes]:
        inputs, path = self.inputs, job.sample.image
        volume = inputs.unary.is_volume(path, inputs.spacing) if job.rough is None else False
        image = prepare_image(path, volume, inputs.spacing, inputs.window)
        shape, options = image.shape, inputs.unary.options_for(path)
        multilabel = options.kind == "multilabel"
        rough = inputs.unary.instances(path, shape).patches if job.rough is None else _marks(job.rough, shape)
        truth, scored = _truth(job, shape, "multilabel" if multilabel else "instances")
        if multilabel and len(rough) != len(truth):
            raise InputError(f"its scores have {len(rough)} labels, but its truth has {len(truth)}")
        layers, packed = given_layers(inputs.layers_file(path), shape), {}
        for key, config in job.configs.items():
            own_layers = layers if config.layers else None
            refiner = InstanceRefiner(image, config, options, self.solving, own_layers, inputs.cache)
            with use_threads(1):
                start = time.thread_time()
                found = refiner.refine(rough, range(len(rough)), self.exclusive)
                seconds = time.thread_time() - start
            masks = [
                CroppedMask(each.mask.window, each.mask.values & scored[each.mask.window])
                for each in found.pieces
            ]
            matches = matched(masks, truth, shape, in_order=multilabel)
            packed[key] = json.dumps(
                matches._replace(seconds=seconds, stopped_short=found.converged is False)
            ).encode()
        return packed

    def _key(self, job: _Job) -> str:
        inputs, image = self.inputs, job.sample.image
        rough, truth = (
            vars(each) if isinstance(each, CocoAnnotations) else each for each in (job.rough, job.truth)
        )
        if rough is not None:  # The file or folder of all annotations is no part of one image's identity.
            inputs = replace(inputs, unary=replace(inputs.unary, name=str(image)))
        given = inputs.unary.options.confidence is not None
        return content_key(
            image, inputs.identity(image), given, rough, truth or job.sample.truth, job.sample.ignore
        )


def _of_image(annotations: AnnotationSet | None, image: Path) -> _Annotations:
    if annotations is None:
        return None
    image = image.parent.resolve() / image.name
    if annotations.coco and image in annotations.ids:
        return annotations.coco.sheet(annotations.ids[image])
    return annotations.files.get(image, ())


def _marks(annotations: CocoAnnotations | Path | tuple[()], shape: Shape) -> list[CroppedMask | Box]:
    if isinstance(annotations, tuple):
        return []
    return list(
        marks_on(read_annotations(annotations) if isinstance(annotations, Path) else annotations, shape)[
            0
        ].values()
    )


def _truth(job: _Job, shape: Shape, kind: str) -> tuple[list[CroppedMask], np.ndarray]:
    """The true masks, and which pixels are scored."""
    scored = np.ones(shape, bool)
    if job.truth is not None:
        return [mark for mark in _marks(job.truth, shape) if isinstance(mark, CroppedMask)], scored
    source = UnarySource(str(job.sample.truth), False, ScoreOptions(kind))
    truth, masks = source.instances(job.sample.image, shape), []
    void = _void_codes(truth, job.sample)
    for patch, value, colour in zip(
        truth.patches, truth.classes.values[1:], truth.classes.colours[1:], strict=True
    ):
        if void & {value, colour}:
            scored &= ~patch.within(whole(shape))
        else:
            masks.append(patch.mask)
    return masks, scored


def _void_codes(truth: InstanceSet, sample: LabelledImage) -> set[Any]:
    """In a map, 255 is void unless it is the only id, or the ids run up to it or past it."""
    if truth.stacked:
        return set()
    ids = truth.classes.values[1:]
    return {*sample.ignore, *[255] * (len(ids) > 1 and max(ids) == 255 and 254 not in ids)}
