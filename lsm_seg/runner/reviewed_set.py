"""The set of files that a review's decisions make of the given and the refined."""

import json
import shutil
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from lsm_seg._base.errors import InputError, is_disk_full, one_line
from lsm_seg.data.classes import Classes
from lsm_seg.data.decoded import Edit
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.engine.read.inputs import UnarySource
from lsm_seg.engine.read.source import SampleSource
from lsm_seg.formats.annotations import read_json
from lsm_seg.formats.geotiff import sidecars
from lsm_seg.formats.labelme import LabelmeAnnotations
from lsm_seg.formats.load import mask_files
from lsm_seg.formats.registry import decode, rewrite, stem, suffix
from lsm_seg.formats.yolo import YoloAnnotations
from lsm_seg.runner.data_set import DataSet, recorded_classes, relative_names
from lsm_seg.runner.decisions import Decision, images_that_left
from lsm_seg.runner.destination import Content
from lsm_seg.runner.file_names import unused_beside, visible
from lsm_seg.runner.outputs import annotation_file
from lsm_seg.runner.records import Record, is_as_recorded
from lsm_seg.runner.repainting import instances_edit, mask_edit, on_its_grid
from lsm_seg.runner.review import Item, Review

_LABELS = ("labels.png", "png", "labels.npy", "labels.nii.gz")


@dataclass
class ReviewedSet:
    """The files of a data set as they are to lie in `output`, under their inputs' names.

    Attributes:
        work: an empty folder, in which changed files wait.
        counts: the items that were accepted, rejected, undecided, unchanged and failed.
        missing: why each input that cannot be given back is not.
    """

    data: DataSet
    output: Path
    work: Path
    files: dict[str, Content] = field(default_factory=dict)
    inputs: list[Path] = field(default_factory=list)
    warnings: dict[str, None] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    missing: list[str] = field(default_factory=list)
    _names: dict[str, str] = field(default_factory=dict)
    _revised: dict[Path, dict[str, Any]] = field(default_factory=dict)  # By COCO file and image.

    def apply(self, decisions: Mapping[str, Decision], undecided: bool) -> None:
        """Raises InputError if a result or an input is no longer what was reviewed."""
        data, review = self.data, Review(self.data)
        if not data.results:
            raise InputError(f"{data.folder} has no results; name the folder of review.html with --results")
        if left := images_that_left(decisions, data, {item.id for item in review.ranked}):
            self._warn(f"{len(left)} decisions are about images that have left the set, such as {left[0]}")
        self._names = _own_names(data)
        self.counts["failed"] = len(review.failed)
        for name, items in review.items.items():
            record = data.results[name]
            if "given" not in record:
                raise InputError(f"{name} is of an earlier release; run infer on its image again")
            needed = record["image"], *[record["settings"]["unary"]] * bool(record["given"]["digest"])
            if gone := [path for path in needed if not Path(path).exists()]:
                self.missing.append(f"{gone[0]} is gone; if it has moved, run infer on its new place")
                self.counts["failed"] += len(items)
                continue
            words = [decisions.get(item.id) for item in items]
            self.counts.update(map(_outcome, items, words))
            taken = [undecided if word is None else word.accepted for word in words]
            self._add(name, record, taken, [item.differs for item in items])
        self._add_failures()
        for path, revised in self._revised.items():
            self._put(self._names[str(path)], data.coco(path).as_bytes(revised))
        self._note_the_rest()

    def _add(self, name: str, record: Record, taken: list[bool], differs: list[bool]) -> None:
        files, result = self.data.source(record), _Result(self.data.folder / name, record)
        if not self.data.is_current(record):
            raise InputError(f"{files.image} or its mask has changed; run infer and review it again")
        if to := record["settings"].get("to"):
            self._warn(f"the set is in its own format; infer converts it with --model unary --to {to}")
        self.inputs += [result.path, files.image, *files.beside, *map(result.file, record["files"])]
        changed = {index for index, own in enumerate(taken) if own and differs[index]}
        if files.annotation_format:
            self._add_annotations(files, result, changed)
        elif "classes" in record and taken[0]:
            self._add_labels(files, result, bool(changed))
        elif changed:
            self._add_instances(files, result, changed)
        elif files.scores:
            self._keep(files.scores)
        else:
            self._warn("a rejected result that had no mask of its own is left out")

    def _add_annotations(self, files: SampleSource, result: "_Result", changed: Collection[int]) -> None:
        if not files.scores:  # It was exported as an image without objects.
            return
        record, annotations, source = result.record, files.annotations(), files.scores
        left = [each for index, each in enumerate(record["review"]) if index not in changed]
        positions, name = {each["position"] for each in left}, self._names[str(source)]
        if files.entries:
            changes = annotations.restored(json.loads(record["revised"]), positions)
            self._revised.setdefault(source, {})[record["given"]["image_id"]] = changes
            return
        refined = result.checked("refined.geojson", "refined.json", "txt")
        if is_yolo := isinstance(annotations, YoloAnnotations):
            if any(each["box"] for each in left):
                self._warn("rejected boxes stay boxes, and Ultralytics trains no segmenter on a mixture")
            for above, within in zip(source.parents, Path(name).parents, strict=False):
                if (listing := above / "classes.txt").is_file():
                    self._names[str(listing)] = (within / listing.name).as_posix()
                    self._keep(listing)
        if not changed and not isinstance(annotations, LabelmeAnnotations):
            return self._keep(source)
        revised = refined.read_text("utf-8") if is_yolo else read_json(refined)
        content = annotations.restored(revised, positions)
        self._put(name, annotation_file(annotations, content, files.image, (self.output / name).parent))

    def _add_labels(self, files: SampleSource, result: "_Result", changed: bool) -> None:
        """A mask keeps its kind of file. Scores give way to the labels."""
        source, classes = files.scores, recorded_classes(result.record)
        if not changed and "classes" in files.surveyed:
            return self._keep(source)
        edit = source and mask_edit(files, result.array(*_LABELS), classes)
        if edit and not changed:
            return self._keep(source)
        if edit and self._rewritten(files, edit):
            return None
        own = [f"labels{suffix(source).replace('tiff', 'tif').removeprefix('.seg')}"] if source else []
        labels = result.checked(*own, *_LABELS)
        return self._put_as(source or files.image, suffix(labels), partial(_copy, labels))

    def _add_instances(self, files: SampleSource, result: "_Result", changed: Collection[int]) -> None:
        shape, source = tuple(result.record["shape"]), files.scores
        refined = result.array("instances.npy", *_LABELS)
        refined = np.moveaxis(refined, -1, 0) if files.inputs.unary.options.kind == "multilabel" else refined
        if not source.is_dir():
            edit = instances_edit(files.instances(shape), refined, changed, shape)
            if not self._rewritten(files, edit):
                self._put_as(source, ".npy", edit(files.decoded().array.copy()))
            return
        self._keep(source)
        plain = UnarySource(options=ScoreOptions(fit=files.inputs.unary.options.fit))
        paths = mask_files(source)
        for index in sorted(changed):
            single = replace(files, scores=paths[index], inputs=replace(files.inputs, unary=plain))
            number = int(result.record["review"][index]["name"].split()[-1])
            mask = refined[index] if refined.ndim > len(shape) else refined == number
            own = mask_edit(single, mask, Classes.numbered(2))
            if not (own and self._rewritten(single, own)):
                raise InputError(
                    f"{paths[index]} cannot be written again; take the instances from {self.data.folder}"
                )

    def _rewritten(self, files: SampleSource, edit: Edit) -> bool:
        target = self.work / f"{len(self.inputs)}-{files.scores.name}"
        try:
            rewrite(files.scores, target, on_its_grid(edit, files.regridding), files.inputs.unary.key)
        except InputError as error:
            if is_disk_full(error):
                raise
            self._warn(f"{one_line(error)}, so it comes back as another kind of file")
            return False
        name = self._names[str(files.scores)]
        if isinstance(self.files.get(name), Path):
            raise InputError(f"{files.scores} is the mask of several images; refine each with its own copy")
        self._keep(files.scores)
        self.files[name] = target
        return True

    def _add_failures(self) -> None:
        for each in self.data.failures:
            source = Path(each["settings"]["unary"])
            has_own = each["has_file"] and source.exists()
            if has_own and each["format"] == "coco":
                self._revised.setdefault(source, {})
            elif has_own:
                self._keep(source)
            what = "comes back as it came" if has_own else "has nothing to give back"
            self._warn(f"{self.data.names[each['image']]} was not refined, and {what}: {each['why']}")

    def _note_the_rest(self) -> None:
        """The files beside the inputs that the set lacks."""
        in_folders = (each for each in self.data.results.values() if each.get("unary_root"))
        sources = {Path(each["settings"]["unary"]) for each in in_folders if each["given"]["digest"]}
        known = {*self.inputs, *map(Path, self.data.names)}
        if rest := sorted(path.name for path in unused_beside(sources) if path not in known):
            self._warn(f"{len(rest)} files beside the inputs have no result and are left out, like {rest[0]}")

    def _keep(self, source: Path) -> None:
        """As it came, with what lies in it or belongs to it."""
        name = Path(self._names[str(source)])
        own = {path: name / path.name for path in visible(source)} if source.is_dir() else {source: name}
        own |= {path: name.with_name(path.name) for path in sidecars(source)}
        for path, place in own.items():
            if path.is_file():
                self.inputs.append(path)
                self._names[str(path)] = place.as_posix()
                self.files.setdefault(place.as_posix(), partial(_copy, path))

    def _put(self, name: str, content: Content) -> None:
        if self.files.setdefault(name, content) is not content:
            raise InputError(f"two inputs are both called {name}; refine them into separate folders")

    def _put_as(self, source: Path, ending: str, content: Content) -> None:
        name = Path(self._names[str(source)])
        self._put(name.with_name(stem(name) + ending).as_posix(), content)

    def _warn(self, text: str) -> None:
        self.warnings[text] = None


class _Result(NamedTuple):
    path: Path
    record: Record

    def file(self, ending: str) -> Path:
        return self.path.with_name(f"{self.path.name.removesuffix('.json').removesuffix('.lsm')}.{ending}")

    def array(self, *endings: str) -> np.ndarray:
        return decode(self.checked(*endings), "a result").array

    def checked(self, *endings: str) -> Path:
        """The first of these files that it has."""
        if not (ending := next((each for each in endings if each in self.record["files"]), "")):
            raise InputError(f"{self.path}: has no labels; run infer with them among its --outputs")
        if not is_as_recorded(self.file(ending), self.record, ending):
            raise InputError(f"{self.file(ending)} is gone, or was changed after lsm-seg wrote it")
        return self.file(ending)


def _outcome(item: Item, decision: Decision | None) -> str:
    if not item.differs:
        return "unchanged"
    return "undecided" if decision is None else "accepted" if decision.accepted else "rejected"


def _own_names(data: DataSet) -> dict[str, str]:
    """Each input's path within its --unary folder; of several, or if two would be alike, within theirs."""
    roots: dict[str, Any] = {}
    for name, record in (*data.results.items(), *(("", each) for each in data.failures)):
        source, root = record["settings"]["unary"], record.get("unary_root")
        has_file = record["given"]["digest"] if "given" in record else record["has_file"]
        source = source if has_file else record["image"]
        # Without a folder around it, it is nested as its result is.
        is_inside = has_file and root and source != root
        roots[source] = root if is_inside else Path(source).parents[name.count("/")]
    names = {source: Path(source).relative_to(root).as_posix() for source, root in roots.items()}
    for name, record in data.results.items():
        if "from_keyframe" in record:  # Given or filled in, a clip's frames stay together.
            source = record["settings"]["unary"] if record["given"]["digest"] else record["image"]
            names[source] = Path(name).with_suffix(suffix(Path(source))).as_posix()
    folders = {each.get("unary_root") for each in data.results.values()} - {None}
    is_one = len(folders) < 2 and len({name.casefold() for name in names.values()}) == len(names)
    return names if is_one else relative_names(roots, roots.values())


def _copy(source: Path, file: BinaryIO) -> None:
    with source.open("rb") as own:
        shutil.copyfileobj(own, file)
