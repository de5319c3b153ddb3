"""One image's files in, its result files and record out."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from lsm_seg import __version__
from lsm_seg._base.cache import RESULTS_VERSION, content_key
from lsm_seg._base.errors import ConvergenceWarning, LossWarning
from lsm_seg.core.solvers.progress import Progress
from lsm_seg.data.classes import Classes
from lsm_seg.data.interpret.scribbles import scribbles_hint
from lsm_seg.data.prompts import Prompts
from lsm_seg.data.score_options import USUAL_CONFIDENCE
from lsm_seg.data.scores import Scores
from lsm_seg.engine.config import PredictConfig, Workspace
from lsm_seg.engine.instance_prediction import InstancePrediction
from lsm_seg.engine.memory import PROCESS_BYTES, checked_bytes, extent_of, peak_bytes
from lsm_seg.engine.predict import predict
from lsm_seg.engine.read.prepare import timed
from lsm_seg.engine.read.prompt_sources import prompts_of
from lsm_seg.engine.read.sample import Sample
from lsm_seg.engine.read.sample_files import SampleFiles
from lsm_seg.engine.result.encoding import instance_masks, require_flat
from lsm_seg.engine.result.matting import Cutout
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.engine.split.tiling import tiling_within
from lsm_seg.formats.annotations import left_alone
from lsm_seg.formats.reading import about
from lsm_seg.runner.batch_classes import Written, as_written
from lsm_seg.runner.converting import Conversion
from lsm_seg.runner.destination import Content, Destination
from lsm_seg.runner.file_names import KINDS
from lsm_seg.runner.outputs import annotation_file, output_files
from lsm_seg.runner.records import Record
from lsm_seg.runner.review import findings

_MOST_USUAL_MARGINALS = 1 << 26
_MOST_LISTED = 100  # More marked pixels than this are strokes.
_MARKED_BYTES = 24  # For each pixel of scribbles or of a mask to correct, which are read whole.
_TRACED_BYTES = 8  # For each pixel of labels whose connected parts are found.
_LOST = "nothing of it was found, or left by its neighbours"


class Job(NamedTuple):
    files: SampleFiles
    destination: Destination


@dataclass(frozen=True)
class Inference:
    """The settings of an `infer` or `cut` run. A call does one job and returns its record, or None
    if it was finished before.

    Attributes:
        model: the name that the user gave it.
        usual_outputs: whether they are the default, which leaves out huge marginals of instances.
        prompts: for a cut, the keywords of `prompts_of`.
        classes: those of the whole batch, where its masks differ in theirs.
    """

    model: str
    config: PredictConfig
    outputs: tuple[str, ...]
    memory_limit: float
    usual_outputs: bool = False
    rle: bool = False
    prompts: Mapping[str, Any] | None = None
    show_iterations: bool = False
    tile_scheduler: str | None = None
    classes: Classes | None = None
    simplify: float | None = None
    conversion: Conversion | None = None

    def memory_needed(self, files: SampleFiles) -> float:
        """To solve it whole, from the files' headers. Raises if not even tiles would do."""
        extent = files.extent(self.config.exclusive)
        if self.conversion:
            require_flat(extent.shape, "--to")
        if (needed := peak_bytes(extent, self.config)) > self.memory_limit:
            tiling_within(self.memory_limit, extent, self.config)
            if self.prompts and (self.prompts["scribbles"] or self.prompts["mask"]):
                checked_bytes(
                    PROCESS_BYTES + _MARKED_BYTES * math.prod(extent.shape), self.memory_limit, extent
                )
            if self._traces and not files.has_instances:
                with about("--to needs all labels at once"):
                    checked_bytes(
                        PROCESS_BYTES + _TRACED_BYTES * math.prod(extent.shape), self.memory_limit, extent
                    )
        return needed

    @property
    def _traces(self) -> bool:
        return self.conversion is not None and self.conversion.to != "png"

    def __call__(self, job: Job) -> Record | None:
        key = self._key(job.files)
        if job.destination.is_finished(key, self.outputs):
            return None
        with self.predicted(job) as prediction:
            return self.write(job, prediction, key)

    @contextmanager
    def predicted(self, job: Job) -> Iterator[Prediction]:
        """Its arrays may be on disk, until the block ends."""
        files, limit = job.files, self.memory_limit
        blank = None if self.prompts is None else Prompts(files.extent().shape)
        sample = files.read(blank) if self.memory_needed(files) <= limit else None
        # Only now is a mask's class count known.
        if sample and (files.has_instances or peak_bytes(extent_of(sample), self.config) <= limit):
            yield self._predict(sample, Workspace())
            return
        del sample
        kept = {*self.outputs, *["entropy"] * ("cutout" in self.outputs), *["marginals"] * self._traces}
        with job.destination.work_folder() as folder:
            workspace = Workspace(limit, folder, self._key(files), kept, self.tile_scheduler)
            yield self._predict(files.open(folder, limit, blank), workspace)

    def write(self, job: Job, prediction: Prediction, key: str | None = None) -> Record:
        """Without a `key`, the result never counts as finished."""
        wanted, sample = set(self.outputs), prediction.sample
        is_large = math.prod(sample.shape) * len(prediction.classes) > _MOST_USUAL_MARGINALS
        if self.usual_outputs and is_large and getattr(sample.target, "kind", "") in ("stack", "ids"):
            wanted.discard("marginals")
        written = as_written(prediction, self.classes)
        files, record = output_files(prediction, written, wanted), _record(prediction, written)
        if "estimated_bytes" not in record:  # Tiles give their own.
            record["estimated_bytes"] = round(min(self.memory_needed(job.files), self.memory_limit))
        if "cutout" in wanted:
            record["matte"] = Cutout(prediction).method
        if isinstance(prediction, InstancePrediction) and job.files.annotation_format:
            files |= self._annotated(job, prediction, record)
        elif not sample.is_prompted:
            record["review"] = findings(prediction)
        if self.conversion:
            converted, told = self.conversion.of_image(
                prediction, written, job.files, job.destination.folder, self.simplify, self.rle
            )
            files, record = files | converted, record | told
        options = job.files.inputs.unary.options
        if isinstance(sample.target, Scores) and not record["warning"] and not options.unknown:
            record["warning"] = scribbles_hint(sample.target, "--unknown ")
        record |= {"settings": self._settings(job.files, sample), "key": key, "outputs": self.outputs}
        record["given"] = job.files.given()
        job.destination.write(files, record)
        return record

    def _predict(self, sample: Sample, workspace: Workspace) -> Prediction:
        if self.prompts is not None:
            sample = replace(sample, target=prompts_of(sample.image, **self.prompts).require_object())
        if isinstance(sample.target, Scores) and workspace == Workspace():
            with timed(sample.seconds, "superpixels"):
                sample.scene.layers(self.config.model)
        # A callback would make the other models solve every pixel, so a terminal would change their results.
        shown = (
            self.show_iterations
            and self.config.model.evidence == "given"
            and isinstance(sample.target, Scores)
        )
        bar = tqdm(desc="solving", unit=" iterations", delay=1, leave=False, disable=None if shown else True)

        def show(progress: Progress) -> None:
            bar.set_postfix_str(f"gap {progress.gap / math.prod(sample.shape):.1e} a pixel", refresh=False)
            bar.update(progress.iteration - bar.n)

        with bar, timed(sample.seconds, "inference"):
            return predict(sample, replace(self.config, callback=None if bar.disable else show), workspace)

    def _annotated(self, job: Job, prediction: InstancePrediction, record: Record) -> Mapping[str, Content]:
        """The image's own file of annotations. What is told of them is added to `record`."""
        annotations, target, shape = (
            job.files.annotations(self.rle and not (self.conversion and self.conversion.to == "coco")),
            prediction.target,
            prediction.sample.shape,
        )
        pieces, titles = (
            dict(zip(target.positions, instance_masks(prediction, self.simplify), strict=True)),
            annotations.titles,
        )
        faults = {**target.faults, **{index: _LOST for index, piece in pieces.items() if not piece.area}}
        revised = annotations.revised(
            {index: piece for index, piece in pieces.items() if index not in faults}, shape
        )
        found = findings(prediction, [titles[index] for index in pieces])
        record["review"] = [
            each | {"position": index}
            for index, each in zip(pieces, found, strict=True)
            if index not in faults
        ]
        record["faults"] = [
            titles[index]._asdict() | {"note": note} for index, note in sorted(faults.items())
        ]
        record["left_alone"] = left_alone(annotations, shape, {*pieces, *faults})
        if job.files.entries:
            record["revised"] = json.dumps(revised)  # As text, or each number would get a line of its own.
            return {}
        [ending] = KINDS[job.files.annotation_format or ""]
        return {ending: annotation_file(annotations, revised, job.files.image, job.destination.folder)}

    def _key(self, files: SampleFiles) -> str:
        settings = self.config.settings(), self.rle, self.prompts, self.classes and self.classes.names
        writing = self.simplify, self.conversion and vars(self.conversion)
        return content_key(RESULTS_VERSION, files.identity(), *settings, *writing)

    def _settings(self, files: SampleFiles, sample: Sample) -> Record:
        inputs, settings = files.inputs, {"model": self.model, **self.config.settings()}
        if isinstance(prompts := sample.target, Prompts):
            listed = np.column_stack([prompts.places[:, ::-1], prompts.labels])
            return settings | {
                "box": None if prompts.box is None else prompts.box[:, ::-1].ravel().tolist(),
                "points": listed.tolist() if len(listed) <= _MOST_LISTED else None,
                "marked_pixels": len(listed),
                "corrects_a_mask": prompts.mask is not None,
            }
        options = inputs.unary.options.key()
        del options["classes"]
        if self.config.model.evidence == "given" and options["confidence"] is None:
            options["confidence"] = USUAL_CONFIDENCE
        sources = {
            "unary": str(files.scores or inputs.unary.name),
            "superpixels": files.layers and str(files.layers),
        }
        settings |= {"to": self.conversion and self.conversion.to, "simplify": self.simplify, "rle": self.rle}
        return settings | {"spacing": inputs.spacing, "window": inputs.window} | options | sources


def _record(prediction: Prediction, written: Written) -> Record:
    """What a record tells of any prediction."""
    sample, warnings, classes = prediction.sample, prediction.warnings, written.classes
    record = {
        "version": __version__,
        "shape": sample.shape,
        "turned_upright": sample.image.turned,
        "scores": prediction.description,
        "rules": prediction.rules,
        **vars(prediction.certificate),
        "warning": warnings.get(ConvergenceWarning),
        "scores_warning": warnings.get(UserWarning),
        "loss_warning": warnings.get(LossWarning),
        "chosen": prediction.chosen,
        "nodes": prediction.node_names,
        "changed": prediction.changed,
        "lost": list(map(asdict, prediction.losses)),
        "seconds": sample.seconds,
        **prediction.details,
    }
    if (counts := written.counts) is not None:
        record["classes"] = [
            {"name": name, "value": value, "colour": f"#{bytes(colour).hex()}", "pixels": count}
            for name, value, colour, count in zip(
                classes.names, classes.values, classes.colours, counts, strict=True
            )
        ]
    return record
