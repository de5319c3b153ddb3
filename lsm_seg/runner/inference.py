"""The job of one image: its files in, and its result files and record out, or those of one stage."""

import json
import math
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from lsm_seg import __version__
from lsm_seg._base.cache import RESULTS_VERSION, content_key
from lsm_seg._base.errors import ConvergenceWarning, InputError, LossWarning, about
from lsm_seg.core.solvers.progress import Progress
from lsm_seg.data.energies import given_probabilities
from lsm_seg.data.interpret.image_rules import is_volume
from lsm_seg.data.raster import require_flat
from lsm_seg.data.scores import USUAL_CONFIDENCE, Scores
from lsm_seg.engine.config import PROCESS_BYTES, PredictConfig, Workspace
from lsm_seg.engine.infer.potentials import find_layers, layers_for
from lsm_seg.engine.infer.prompted import suggestion
from lsm_seg.engine.memory import checked_bytes, peak_bytes
from lsm_seg.engine.predict import predict
from lsm_seg.engine.read.sample import Sample, timed
from lsm_seg.engine.read.source import SampleSource
from lsm_seg.engine.result.encoding import instance_masks
from lsm_seg.engine.result.matting import Cutout
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.engine.split.tiling import tiling_within
from lsm_seg.formats.annotations import left_alone
from lsm_seg.formats.load import read_raster
from lsm_seg.models import ModelConfig
from lsm_seg.runner.converting import Conversion
from lsm_seg.runner.destination import Content, Destination
from lsm_seg.runner.file_names import KINDS
from lsm_seg.runner.outputs import annotation_file, output_files
from lsm_seg.runner.records import Record
from lsm_seg.runner.review import findings

_MOST_USUAL_MARGINALS = 1 << 26
_MOST_LISTED = 100  # More marked pixels than this are strokes.
_TRACED_BYTES = 8  # For each pixel of labels whose connected parts are found.
_LOST = "nothing of it was found, or left by its neighbours"


class Job(NamedTuple):
    files: SampleSource
    destination: Destination


@dataclass(frozen=True)
class Inference:
    """The settings of an `infer` or `cut` run. A call does one job and returns its record, or None
    if it was finished before.

    Attributes:
        model: the name that the user gave it.
        usual_outputs: whether they are the default, which leaves out huge marginals of instances.
    """

    model: str
    config: PredictConfig
    outputs: tuple[str, ...]
    memory_limit: float
    usual_outputs: bool = False
    rle: bool = False
    show_iterations: bool = False
    tile_scheduler: str | None = None
    simplify: float | None = None
    conversion: Conversion | None = None

    def check(self, files: SampleSource) -> float:
        """The bytes to solve an image whole, by its headers. Raises if not even tiles would do."""
        extent, limit = files.extent(self.config.exclusive), self.memory_limit
        if self.conversion or files.prompts is not None:
            require_flat(extent.shape, "--to" if self.conversion else "a cut")
        if (needed := peak_bytes(extent, self.config)) > limit:
            tiling_within(limit, extent, partial(peak_bytes, config=self.config))
            if self._traces and not files.has_instances:
                with about("--to needs all labels at once"):
                    checked_bytes(PROCESS_BYTES + _TRACED_BYTES * math.prod(extent.shape), limit, extent)
        return needed

    @property
    def _traces(self) -> bool:
        return self.conversion is not None and self.conversion.to != "png"

    def __call__(self, job: Job) -> Record | None:
        key, limit = self._key(job.files), self.memory_limit
        if job.destination.is_finished(key, self.outputs):
            return None
        kept = {
            *self.outputs,
            *["entropy"] * bool({"cutout", "panel"} & {*self.outputs}),
            *["marginals"] * self._traces,
        }
        with ExitStack() as held:
            folder = cache(lambda: held.enter_context(job.destination.work_folder()))
            workspace = Workspace(limit, folder, key, kept, self.tile_scheduler)
            sample = job.files.read(workspace if self.check(job.files) > limit else None)
            return self.write(job, self._predict(sample, workspace), key)

    def write(self, job: Job, prediction: Prediction, key: str | None = None) -> Record:
        """Without a `key`, the result never counts as finished."""
        wanted, sample, (source, destination) = set(self.outputs), prediction.sample, job
        is_large = math.prod(sample.shape) * len(prediction.classes) > _MOST_USUAL_MARGINALS
        if self.usual_outputs and is_large and getattr(sample.target, "kind", "") in ("stack", "ids"):
            wanted.discard("marginals")
        written = prediction.in_classes(source.classes) if source.classes else prediction
        cutout = Cutout(prediction) if "cutout" in wanted else None
        files, record = output_files(prediction, written, wanted, cutout), _record(prediction, written)
        extent = sample.extent if prediction.pieces is None else source.extent(self.config.exclusive)
        record.setdefault("estimated_bytes", round(min(peak_bytes(extent, self.config), self.memory_limit)))
        record |= {"matte": cutout.method} if cutout else {}
        if source.annotation_format:
            files |= self._annotated(job, prediction, record)
        elif not sample.prompts:
            record["review"] = findings(prediction)
        elif isinstance(prediction.labels, np.ndarray):
            record["least_sure"] = suggestion(prediction.marginals, sample.prompts)
        if self.conversion:
            converted, told = self.conversion.of_image(
                written, source.image, destination, self.simplify, self.rle
            )
            files, record = files | converted, record | told | {"root": str(self.conversion.root)}
        record |= {
            "settings": self._settings(source, sample),
            "key": key,
            "outputs": self.outputs,
            "given": source.given(),
        }
        destination.write(files, record)
        return record

    def _predict(self, sample: Sample, workspace: Workspace) -> Prediction:
        fits = peak_bytes(sample.extent, self.config) <= workspace.limit
        if isinstance(sample.target, Scores) and sample.in_memory and fits:
            with timed(sample.seconds, "superpixels"):
                layers_for(sample, self.config.model)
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

    def _annotated(self, job: Job, prediction: Prediction, record: Record) -> Mapping[str, Content]:
        """The image's own file of annotations. What is told of them is added to `record`."""
        annotations = job.files.annotations(
            self.rle and not (self.conversion and self.conversion.to == "coco")
        )
        target = prediction.instances
        shape = prediction.sample.shape
        pieces = dict(zip(target.positions, instance_masks(prediction, self.simplify), strict=True))
        titles = annotations.titles
        faults = {**target.faults, **{index: _LOST for index, piece in pieces.items() if not piece.area}}
        revised = annotations.revised(
            {index: piece for index, piece in pieces.items() if index not in faults}, shape
        )
        record["review"] = [
            each | {"position": index}
            for index, each in zip(pieces, findings(prediction), strict=True)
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

    def _key(self, files: SampleSource) -> str:
        writing = (
            self.rle,
            self.simplify,
            self.conversion and (self.conversion.to, self.conversion.categories),
        )
        return content_key(RESULTS_VERSION, files.identity(), self.config.settings(), *writing)

    def _settings(self, files: SampleSource, sample: Sample) -> Record:
        inputs, settings = files.inputs, {"model": self.model, **self.config.settings()}
        if prompts := sample.prompts:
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


def _record(prediction: Prediction, written: Prediction) -> Record:
    """What a record tells of any prediction."""
    sample, warnings, classes = prediction.sample, prediction.warnings, written.output_classes
    record = {
        "version": __version__,
        "shape": sample.shape,
        "turned_upright": sample.image.turned,
        "scores": prediction.description,
        "rules": [rule.title for rule in prediction.rules],
        **vars(prediction.certificate),
        "warning": warnings.get(ConvergenceWarning),
        "scores_warning": warnings.get(UserWarning),
        "loss_warning": warnings.get(LossWarning),
        "chosen": prediction.chosen,
        "nodes": list(prediction.node_marginals),
        "changed": prediction.changed,
        "lost": list(map(asdict, prediction.losses)),
        "seconds": sample.seconds,
        **prediction.details,
    }
    if prediction.pieces is None:
        record["void"] = reading.void if (reading := sample.corner.reading) else ()
        record["classes"] = [
            {"name": name, "value": value, "colour": f"#{bytes(colour).hex()}", "pixels": count}
            for name, value, colour, count in zip(
                classes.names, classes.values, classes.colours, written.class_counts, strict=True
            )
        ]
    return record


def dense_sample(files: SampleSource) -> Sample:
    """For the commands that work on class scores alone."""
    if files.has_instances:
        raise InputError("this command takes class scores or a mask, not instances or annotations")
    return files.read()


def write_unary(job: Job) -> str:
    sample = dense_sample(job.files)
    scores = sample.scores
    rules = ", ".join(rule.title for rule in (*sample.scores.rules, *sample.image.rules)) or "none"
    job.destination.write({"unary.npy": given_probabilities(scores)})
    return f"{len(scores.classes)} classes, from {scores.description} (rules: {rules})"


def write_layers(job: Job, config: ModelConfig) -> str:
    inputs = job.files.inputs
    image = read_raster(job.files.image, is_volume(inputs.spacing), inputs.spacing, inputs.window)
    layers = find_layers(image, config, inputs.cache)
    job.destination.write({"superpixels.npy": np.stack(layers)})
    return ", ".join(str(np.count_nonzero(np.bincount(layer.ravel()))) for layer in layers) + " regions"
