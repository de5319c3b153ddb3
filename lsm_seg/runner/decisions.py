"""A review's decisions, and the set of files that they make of the given and the refined."""

import json
import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.read.inputs import Inputs, UnarySource
from lsm_seg.engine.read.source import SampleSource
from lsm_seg.engine.result.instances import RefinedInstance
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.formats.annotations import read_json
from lsm_seg.formats.coco import CocoFile
from lsm_seg.formats.registry import decode, stem, suffix
from lsm_seg.formats.yolo import YoloAnnotations
from lsm_seg.models import ModelConfig
from lsm_seg.runner.destination import Content
from lsm_seg.runner.outputs import annotation_file, output_files
from lsm_seg.runner.records import Record, is_as_recorded, read_record
from lsm_seg.runner.review import REVIEW_RECORD, item_id, reviewed
from lsm_seg.runner.review_page import DECISIONS_FORMAT


def read_decisions(path: Path) -> dict[str, bool]:
    """Whether each item is accepted, by its id. Nothing else in the file is used."""
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("decisions"), list):
        raise InputError(f"{path}: is not a file of decisions, as review.html saves them")
    if content.get("version") != DECISIONS_FORMAT:
        raise InputError(f"{path}: this release reads only version {DECISIONS_FORMAT} of the decisions")
    accepted: dict[str, bool] = {}
    for number, entry in enumerate(content["decisions"], 1):
        word = str(entry.get("decision")).strip().lower() if isinstance(entry, dict) else ""
        if word not in ("accept", "reject") or not isinstance(entry.get("id"), str):
            raise InputError(
                f'{path}: entry {number} needs an `id`, and "accept" or "reject" as its `decision`'
            )
        if accepted.setdefault(entry["id"], word == "accept") != (word == "accept"):
            raise InputError(f"{path}: entry {number} contradicts an earlier one")
    return accepted


@dataclass
class ReviewedSet:
    """The files of the results in `folder`, as they are to lie in `output`: named like the inputs."""

    folder: Path
    output: Path
    files: dict[str, Content] = field(default_factory=dict)
    inputs: list[Path] = field(default_factory=list)
    warnings: dict[str, None] = field(default_factory=dict)
    refined: int = 0
    rejected: int = 0
    _coco: dict[Path, CocoFile] = field(default_factory=dict)

    def apply(self, decisions: Mapping[str, bool], undecided: bool) -> None:
        """Raises InputError if a result or an input is no longer what was reviewed."""
        names, left = (read_record(self.folder / REVIEW_RECORD) or {}).get("records"), set(decisions)
        if not names:
            raise InputError(f"{self.folder} has no review; name the folder of review.html with --results")
        for name, record in reviewed(self.folder, names):
            ids = [item_id(name, record, index) for index in range(len(record["review"]))]
            rejected = {index for index, each in enumerate(ids) if not decisions.get(each, undecided)}
            self._add(self.folder / name, record, rejected)
            self.refined = self.refined + len(ids) - len(rejected)
            self.rejected = self.rejected + len(rejected)
            left.difference_update(ids)
        if left:
            raise InputError(
                f"{len(left)} of the {len(decisions)} decisions are about other results than those now in "
                f"{self.folder}; save them again from its review.html, or name another folder with --results"
            )
        for source, coco in self._coco.items():
            self._put(Path(source.name), coco.as_bytes(), f"{source.parent.name}_{source.name}")

    def _add(self, path: Path, record: Record, rejected: Collection[int]) -> None:
        files, prefix = self._given(path, record), path.name.removesuffix(".json").removesuffix(".lsm")
        source, place = files.scores, path.parent.relative_to(self.folder)
        own = {ending: path.with_name(f"{prefix}.{ending}") for ending in record["files"]}
        if to := record["settings"].get("to"):
            self.warnings[f"the set is in its own format; infer converts it with --model unary --to {to}"] = (
                None
            )
        self.inputs += [path, files.image, *files.beside, *own.values()]

        def result(*endings: str) -> str:
            if not (ending := next((each for each in endings if each in own), "")):
                raise InputError(f"{path}: no labels were written; run infer with labels among its --outputs")
            if not is_as_recorded(own[ending], record["files"][ending], record["checksums"].get(ending)):
                raise InputError(f"{own[ending]} is gone, or was changed after lsm-seg wrote it")
            return ending

        def put(content: Content, ending: str) -> None:
            self._put(place / f"{stem(source or files.image)}{ending}", content, place / f"{prefix}{ending}")

        if files.annotation_format:
            assert source
            positions = {record["review"][index]["position"] for index in rejected}
            if files.entries:
                changes = files.entries.restored(json.loads(record["revised"]), positions)
                return self._coco[source].revise(record["given"]["image_id"], changes)
            annotations, refined = files.annotations(), own[result("refined.geojson", "refined.json", "txt")]
            is_yolo = isinstance(annotations, YoloAnnotations)
            content = annotations.restored(
                refined.read_text("utf-8") if is_yolo else read_json(refined), positions
            )
            if is_yolo and any(record["review"][index]["box"] for index in rejected):
                self.warnings[
                    "rejected boxes stay boxes, and Ultralytics trains no segmenter on a mixture"
                ] = None
            return put(annotation_file(annotations, content, files.image, self.output / place), source.suffix)
        if len(rejected) == len(record["review"]):
            if source and source.is_file():
                return put(partial(_copy, source), source.name.removeprefix(stem(source)))
            if not source:
                self.warnings["a rejected result of a unary model has no input to keep, and is left out"] = (
                    None
                )
                return None
        forms = [suffix(source)[1:].replace("tiff", "tif")] if source else []
        forms += ["png", "npy", "nii.gz"]
        ending = result("instances.npy", *(f"labels.{form}" for form in forms))
        content = _mixed(files, own[ending], rejected)[ending] if rejected else partial(_copy, own[ending])
        return put(content, ending[ending.index(".") :])

    def _given(self, path: Path, record: Record) -> SampleSource:
        """The inputs of a record, as they were read."""
        if not (given := record.get("given")):
            raise InputError(f"{path} is of an earlier release; run infer on its image again")
        settings, entries = record["settings"], None
        source = Path(settings["unary"]) if given["digest"] else None
        if source and not source.exists():
            raise InputError(f"{source} is gone; run infer again, with --unary at its new place")
        if source and given["format"] == "coco":
            if source not in self._coco:
                self._coco[source] = CocoFile(read_json(source), source)
            entries = self._coco[source].of_image(given["image_id"])
        reading = {name: settings[name] for name in ("kind", "layout", "fit")}
        unknown: Any = tuple(tuple(each) if isinstance(each, list) else each for each in settings["unknown"])
        unary = UnarySource(str(source), False, ScoreOptions(**reading, unknown=unknown), given["key"])
        inputs = Inputs(unary, spacing=settings["spacing"], window=settings["window"])
        files = SampleSource(inputs, Path(record["image"]), source, given["format"], entries)
        if given != files.given():
            raise InputError(f"{source} has changed since it was refined; run infer and review it again")
        return files

    def _put(self, name: Path, content: Content, *others: Path | str) -> None:
        free = (each for each in (name, *map(Path, others)) if each.as_posix() not in self.files)
        if (chosen := next(free, None)) is None:
            raise InputError(f"two inputs are both called {name}; refine them into separate folders")
        self.files[chosen.as_posix()] = content


def _mixed(files: SampleSource, refined: Path, rejected: Collection[int]) -> dict[str, Content]:
    """The label files of instances of which some stay as given."""
    sample, values = files.read(), decode(refined, "a result").array
    target = sample.target
    assert isinstance(target, InstanceSet)
    given = {index: mask.mask for index in rejected if isinstance(mask := target.masks[index], CroppedMask)}
    if target.kind == "ids":  # A pixel has one id, and the rejected keep theirs.
        free = np.ones(sample.shape, bool)
        for mask in given.values():
            free[mask.window] &= ~mask.values
        planes: Any = (free & (values == value) for value in target.classes.values[1:])
    else:
        planes = values if target.kind == "stack" else np.moveaxis(values, -1, 0)
    masks = [given.get(index) or CroppedMask.of(plane > 0) for index, plane in enumerate(planes)]
    prediction = Prediction.of_instances(
        sample, PredictConfig(ModelConfig()), [RefinedInstance(mask, mask) for mask in masks]
    )
    return output_files(prediction, prediction, ["labels"])


def _copy(source: Path, file: BinaryIO) -> None:
    with source.open("rb") as own:
        shutil.copyfileobj(own, file)
