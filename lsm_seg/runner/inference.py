"""The job of one image: its files in, and its result files and record out, or those of one stage."""

import json
import math
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from lsm_seg import __version__
from lsm_seg._base.cache import RESULTS_VERSION, content_key
from lsm_seg._base.errors import ConvergenceWarning, InputError, LossWarning, about, portable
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
from lsm_seg.engine.result.encoding import Tracing, instance_masks
from lsm_seg.engine.result.matting import Cutout
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.engine.split.tiling import tiling_within
from lsm_seg.formats.annotations import marks_on
from lsm_seg.formats.load import read_raster
from lsm_seg.models import ModelConfig
from lsm_seg.runner.converting import Conversion
from lsm_seg.runner.data_set import exports_of, whereabouts
from lsm_seg.runner.destination import Content, Destination
from lsm_seg.runner.file_names import KINDS
from lsm_seg.runner.findings import findings
from lsm_seg.runner.outputs import annotation_file, output_files
from lsm_seg.runner.records import Record

_MOST_LISTED = 100  # More marked pixels than this are strokes.
_TRACED_BYTES = 8  # For each pixel of labels whose connected parts are found.
_LOST = "nothing of it was found, or left by its neighbours"


class _Keys(NamedTuple):
    """Digests of all that decides the result, its files in the set's classes, and its export."""

    refinement: str | None = None
    files: str = ""
    export: str = ""


class Job(NamedTuple):
    files: SampleSource
    destination: Destination


@dataclass(frozen=True)
class Inference:
    """The settings of an `infer` or `cut` run. A call does one job and returns its record, or None
    if it was finished before.

    Attributes:
        model: the name that the user gave it.
        options: a digest of the command's, by which a later run knows the images that were done as its own.
    """

    model: str
    config: PredictConfig
    outputs: tuple[str, ...]
    memory_limit: float
    tracing: Tracing = field(default_factory=Tracing)
    conversion: Conversion | None = None
    options: str = ""
    show_iterations: bool = False
    tile_scheduler: str | None = None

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

    def is_outdated(self, files: SampleSource, record: Record) -> bool:
        """Whether it was written or exported under other numbers than its set has now agreed on."""
        export = record["exports"].get(self.conversion.to) if self.conversion else None
        return record["numbering"] != _numbering(files) or bool(
            export and export.get("numbering") != _numbering(files, self.conversion)
        )

    def __call__(self, job: Job) -> Record | None:
        keys, limit = self.keys(job.files), self.memory_limit
        if self.is_finished(job, keys):
            return None
        needs_entropy = "cutout" in self.outputs or "panel" in self.outputs
        kept = {*self.outputs, *["entropy"] * needs_entropy, *["marginals"] * self._traces}
        with ExitStack() as held:
            folder = cache(lambda: held.enter_context(job.destination.work_folder()))
            workspace = Workspace(limit, folder, keys.files, kept, self.tile_scheduler)
            sample = job.files.read(workspace if self.check(job.files) > limit else None)
            return self.write(job, self._predict(sample, workspace), keys)

    def is_finished(self, job: Job, keys: _Keys) -> bool:
        """If it is, its record learns where its inputs now lie."""
        destination = job.destination
        if done := destination.is_finished(keys.files, self.outputs) and self._is_exported(destination, keys):
            destination.amend(lambda record: record | self._placed(job.files, record["settings"]))
        return done

    def write(self, job: Job, prediction: Prediction, keys: _Keys | None = None) -> Record:
        """Without `keys`, the result never counts as finished."""
        sample, (source, destination), keys = prediction.sample, job, keys or _Keys()
        written = prediction.in_classes(source.classes) if source.classes else prediction
        cutout = Cutout(prediction) if "cutout" in self.outputs else None
        files, record = output_files(prediction, written, self.outputs, cutout), _record(prediction, written)
        extent = sample.extent if prediction.pieces is None else source.extent(self.config.exclusive)
        record.setdefault("estimated_bytes", round(min(peak_bytes(extent, self.config), self.memory_limit)))
        record |= {"matte": cutout.method} if cutout else {}
        if source.annotation_format:
            files |= self._annotated(job, prediction, record)
        elif not sample.prompts or prediction.is_frame:
            record["review"] = findings(prediction)
        elif isinstance(prediction.labels, np.ndarray):
            record["least_sure"] = suggestion(prediction.marginals, sample.prompts)
        # An export stays until it is written anew, and other files as long as the result is the same.
        earlier = destination.earlier() or {}
        record |= {name: earlier[name] for name in ("categories", "converted") if name in earlier}
        record["exports"] = exports_of(earlier)
        if conversion := self.conversion:
            converted, told = conversion.of_image(written, source.image, destination, self.tracing)
            files = converted | files  # YOLO's own file has kept more.
            record |= {name: told[name] for name in ("categories", "converted") if name in told}
            told.pop("converted", None)
            told |= {"of": keys.refinement, "key": keys.export, "numbering": _numbering(source, conversion)}
            record["exports"][conversion.to] = told
        kept = earlier["outputs"] if keys.files and earlier.get("key") == keys.files else ()
        record |= {
            "refinement": keys.refinement,
            "key": keys.files or None,
            "outputs": list(dict.fromkeys([*kept, *self.outputs])),
            "given": source.given(),
        }
        record |= self._placed(source, self._settings(source, sample))
        destination.write(files, record)
        return record

    def _placed(self, files: SampleSource, settings: Record) -> Record:
        """What a record says of where its inputs lie, and of the set that they are in."""
        places = whereabouts(files)
        in_set = {"options": self.options, "survey": files.survey, "numbering": _numbering(files)}
        return places | in_set | {"settings": settings | places["settings"]}

    def _is_exported(self, destination: Destination, keys: _Keys) -> bool:
        if not (conversion := self.conversion):
            return True
        return exports_of(destination.earlier() or {}).get(conversion.to, {}).get("key") == keys.export

    def _predict(self, sample: Sample, workspace: Workspace) -> Prediction:
        fits = peak_bytes(sample.extent, self.config) <= workspace.limit
        if isinstance(sample.target, Scores) and sample.in_memory and fits:
            with timed(sample.seconds, "superpixels"):
                layers_for(sample, self.config.model)
        # A callback would make the other models solve every pixel, so a terminal would change their results.
        solves_all = self.config.model.evidence == "given" and isinstance(sample.target, Scores)
        shown = self.show_iterations and solves_all
        bar = tqdm(desc="solving", unit=" iterations", delay=1, leave=False, disable=None if shown else True)

        def show(progress: Progress) -> None:
            bar.set_postfix_str(f"gap {progress.gap / math.prod(sample.shape):.1e} a pixel", refresh=False)
            bar.update(progress.iteration - bar.n)

        with bar, timed(sample.seconds, "inference"):
            return predict(sample, replace(self.config, callback=None if bar.disable else show), workspace)

    def _annotated(self, job: Job, prediction: Prediction, record: Record) -> Mapping[str, Content]:
        """The image's own file of annotations. What is told of them is added to `record`."""
        annotations = job.files.annotations(self._own_tracing.rle)
        target, shape = prediction.instances, prediction.sample.shape
        masks = dict(zip(target.positions, instance_masks(prediction, self.tracing.simplify), strict=True))
        faults = {**target.faults, **{at: _LOST for at, mask in masks.items() if not mask.area}}
        revised = annotations.revised({at: mask for at, mask in masks.items() if at not in faults}, shape)
        drawn, *_ = marks_on(annotations.reread(revised), shape)
        found = zip(masks, findings(prediction, list(map(drawn.get, masks))), strict=True)
        record["review"] = [each | {"position": at} for at, each in found if at not in faults]
        titles = annotations.titles
        record["faults"] = [titles[at]._asdict() | {"note": note} for at, note in sorted(faults.items())]
        record["left_alone"] = sorted({*target.left_alone.values()})
        if job.files.entries:
            record["revised"] = json.dumps(revised)  # As text, or each number would get a line of its own.
            return {}
        [ending] = KINDS[job.files.annotation_format or ""]
        return {ending: annotation_file(annotations, revised, job.files.image, job.destination.folder)}

    @property
    def _own_tracing(self) -> Tracing:
        """Of annotations in their own format."""
        is_for_export = self.conversion is not None and self.conversion.to == "coco"
        return Tracing(self.tracing.simplify, rle=self.tracing.rle and not is_for_export)

    def keys(self, files: SampleSource, in_clip: Any = None) -> _Keys:
        own = in_clip or (files.annotation_format and asdict(self._own_tracing))
        refinement = content_key(RESULTS_VERSION, files.identity(), self.config.settings(), own)
        written = content_key(refinement, files.classes and files.classes.entries)
        export = content_key(written, asdict(self.tracing), _numbering(files, self.conversion))
        return _Keys(refinement, written, export)

    def _settings(self, files: SampleSource, sample: Sample) -> Record:
        inputs, settings = files.inputs, {"model": portable(self.model), **self.config.settings()}
        if prompts := sample.prompts:
            listed = np.column_stack([prompts.places[:, ::-1], prompts.labels])
            settings |= {
                "box": None if prompts.box is None else prompts.box[:, ::-1].ravel().tolist(),
                "points": listed.tolist() if len(listed) <= _MOST_LISTED else None,
                "marked_pixels": len(listed),
                "corrects_a_mask": prompts.mask is not None,
            }
            if not inputs.of_clips:  # A frame is reviewed, and is read again for that.
                return settings
        options = inputs.unary.options.key()
        del options["classes"]
        if self.config.model.evidence == "given" and options["confidence"] is None:
            options["confidence"] = USUAL_CONFIDENCE
        settings |= {"to": self.conversion and self.conversion.to, **asdict(self.tracing)}
        return settings | {"spacing": inputs.spacing, "window": inputs.window} | options


def _numbering(files: SampleSource, conversion: Conversion | None = None) -> str:
    classes, options = files.classes and files.classes.entries, files.inputs.unary.options
    return content_key(classes, options.key(), conversion and conversion.numbering)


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
        record["void"] = prediction.void_codes
        counts = zip(classes.entries, written.class_counts, strict=True)
        record["classes"] = [entry | {"pixels": count} for entry, count in counts]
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
