"""An output folder as a data set: the result of each of its images, or the reason why it has none."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from lsm_seg._base.atomic import atomic_write
from lsm_seg._base.cache import content_key
from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import UNSURE, Classes
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.engine.read.inputs import Inputs, UnarySource
from lsm_seg.engine.read.source import SampleSource
from lsm_seg.formats.annotations import read_json
from lsm_seg.formats.coco import CocoFile
from lsm_seg.runner.destination import locked
from lsm_seg.runner.records import RECORD_FORMAT, Record, is_record, moved, read_record, record_bytes

REVIEW_RECORD = ".review.lsm"
_INDEX = ".index.lsm"  # The subfolders that hold results, and the inputs that have none.
STOPPED = "its run was stopped before it"


class DataSet:
    """Attributes:
    results: each image's record, by its path within the folder.
    failures: for each other image that a run was given, its `whereabouts` and `why` it has no result.
    withdrawn: the records of images that have since been taken out of their folder or annotations.
    renamed: the records that images had before they came into the set again, under another path.
    """

    def __init__(self, folder: Path, cocos: Mapping[Path, CocoFile] | None = None) -> None:
        self.folder, self._cocos = folder, dict(cocos or {})
        index, found = _read_index(folder), dict[str, tuple[str, Record]]()
        # An image that was named by itself, and later with its subfolder, has the deeper record.
        for place in sorted(map(Path, index["subfolders"]), key=lambda place: len(place.parts)):
            for path in sorted(filter(is_record, (folder / place).glob("*.json"))):
                if "review" in (record := read_record(path) or {}):
                    found[record["image"]] = (place / path.name).as_posix(), _upgraded(record)
        self._roots = {
            Path(each["root"]) for each in (*index["inputs"], *(each for _, each in found.values()))
        }
        gone = [
            found.pop(image)[1] for image, (_, record) in list(found.items()) if self._is_withdrawn(record)
        ]
        contents = {record["refinement"] for _, record in found.values()}
        self.withdrawn = [record for record in gone if record["refinement"] not in contents]
        self.renamed = [record for record in gone if record["refinement"] in contents]
        # A run that fails by a wrong option must not cost an earlier result.
        self.failures = [
            each
            for each in index["inputs"]
            if os.path.lexists(each["image"])
            and not (each["image"] in found and self.is_current(found[each["image"]][1]))
        ]
        failed = {each["image"] for each in self.failures}
        self.results = dict(sorted(each for image, each in found.items() if image not in failed))

    @cached_property
    def names(self) -> dict[str, str]:
        """Each image's path from the folder that all of them share."""
        return relative_names([each["image"] for each in (*self.results.values(), *self.failures)])

    @cached_property
    def tags(self) -> dict[str, str]:
        """What tells each record's items from those of an equal image, wherever in the set it lies."""
        seen, tags = Counter[tuple[str, str]](), {}
        for name, record in self.results.items():
            seen[own := (Path(record["image"]).name, record["refinement"])] += 1
            tags[name] = name if record["format"] == 1 else f"{own[0]} {seen[own]}"
        return tags

    def follow(self, before: "DataSet") -> bool:
        """Where a run has found an image's inputs in another folder, the others' have gone there too."""
        pairs = ((before.results.get(name, {}), record) for name, record in self.results.items())
        roots = {(old.get(key), new.get(key)) for old, new in pairs for key in ("root", "unary_root")}
        moves = {
            (Path(old), Path(new))
            for old, new in roots
            if old and new and old != new and not Path(old).exists()
        }
        for name, record in self.results.items() if moves else ():
            with locked(path := self.folder / name), atomic_write(path) as file:
                file.write(record_bytes(moved(read_record(path) or record, sorted(moves)), path.parent))
        return bool(moves)

    def source(self, record: Record, inputs: Inputs | None = None) -> SampleSource:
        """The inputs of a record: to be read as they were, or with the options of `inputs`."""
        settings, given = record["settings"], record["given"]
        scores = Path(settings["unary"]) if given["digest"] else None
        inputs = inputs or _inputs_of(record)
        unary = replace(inputs.unary, name=record.get("unary_root") or settings["unary"])
        return SampleSource(
            replace(inputs, unary=unary),
            Path(record["image"]),
            scores,
            given["format"],
            self.coco(scores).of_image(given["image_id"]) if scores and given["format"] == "coco" else None,
            layers=settings["superpixels"] and Path(settings["superpixels"]),
            confidence=Path(record["beside"][-1]) if settings["confidence"] == "per pixel" else None,
            outlines=given.get("outlines", False),
            root=Path(record["root"]),
            survey=record.get("survey"),
        )

    def kin(
        self, inputs: Inputs, options: str, annotation_format: str | None, converted: bool
    ) -> dict[Path, SampleSource]:
        """The images whose classes a run must share: those that were done with its `options`, and either from
        its --unary folder or `converted` into one set with it."""
        root = os.path.abspath(inputs.unary.name)  # noqa: PTH100
        return {
            Path(record["image"]): self.source(record, inputs).told(subfolder=Path(name).parent)
            for name, record in self.results.items()
            if record.get("options") == options and record["given"]["format"] == annotation_format != "coco"
            if converted or record["unary_root"] == root
            if all(map(os.path.exists, (record["image"], *record["beside"])))
        }

    def coco(self, path: Path) -> CocoFile:
        if path not in self._cocos:
            self._cocos[path] = CocoFile(read_json(path), path)
        return self._cocos[path]

    def cocos(self) -> Iterator[CocoFile]:
        """Those that the results are of, if they can be read."""
        own = (each for each in self.results.values() if each.get("given", {}).get("format") == "coco")
        for path in sorted({each["settings"]["unary"] for each in own}):
            with suppress(InputError):
                yield self.coco(Path(path))

    def _is_withdrawn(self, record: Record) -> bool:
        """Where a whole folder is missing, it has more likely moved, or its disk is not there."""
        image, given = Path(record["image"]), record.get("given", {})
        if not os.path.lexists(image):
            return any(folder in self._roots and folder.is_dir() for folder in image.parents)
        if not given.get("format"):
            return False
        source = Path(record["settings"]["unary"])
        if given["format"] != "coco":
            return Path(record.get("unary_root") or source.parent).is_dir() and not source.exists()
        with suppress(InputError):
            coco = self.coco(source)
            return bool(record["review"] or coco.file_names) and not coco.knows(given["image_id"])
        return False

    def is_current(self, record: Record) -> bool:
        """Whether its inputs are still as they were."""
        with suppress(InputError, OSError, KeyError):
            same_image = content_key(Path(record["image"])) == record["digest"]
            return same_image and self.source(record).given()["digest"] == record["given"]["digest"]
        return False


def relative_names(paths: Collection[str], folders: Iterable[Path | str] = ()) -> dict[str, str]:
    """From the deepest folder that holds all these `folders`, or else all the paths."""
    root = os.path.commonpath([*folders] or [Path(path).parent for path in paths]) if paths else ""
    return {path: Path(os.path.relpath(path, root)).as_posix() for path in paths}


def whereabouts(files: SampleSource) -> Record:
    """The keys of a record that say where its inputs lie."""
    unary = files.inputs.unary
    settings = {"unary": str(files.scores or unary.name), "superpixels": files.layers and str(files.layers)}
    return {
        "image": str(files.image),
        "root": str(files.root or files.image.parent),
        "unary_root": unary.name if unary.is_folder else None,
        "settings": settings,
    }


def note_inputs(folder: Path, sources: Collection[SampleSource], reasons: Mapping[Path, str]) -> None:
    """Enter the subfolders of a run's images, and why any of them has no result."""
    with locked(path := folder / _INDEX):
        index, own = _read_index(folder), {str(files.image) for files in sources}
        inputs = [each for each in index["inputs"] if each["image"] not in own] + [
            whereabouts(files)
            | {
                "format": files.annotation_format,
                "has_file": bool(files.scores),
                "why": _private(why, files, folder),
            }
            for files in sources
            if (why := reasons.get(files.image))
        ]
        content = {
            "subfolders": sorted({*index["subfolders"], *(files.subfolder.as_posix() for files in sources)}),
            "inputs": sorted(inputs, key=lambda each: each["image"]),
        }
        if content == {"subfolders": ["."], "inputs": []}:
            return path.unlink(missing_ok=True)
        with atomic_write(path) as file:
            file.write(record_bytes({"program": "lsm-seg", "format": RECORD_FORMAT, **content}, folder))


def exports_of(record: Record) -> dict[str, Record]:
    """By format. A record of the first version had one at most."""
    if "exports" in record or "categories" not in record:
        return dict(record.get("exports", {}))
    return {record["settings"]["to"]: {"categories": record["categories"], "of": record["key"]}}


def recorded_classes(record: Record) -> Classes:
    """Less the one for unsure pixels."""
    return Classes.from_entries(
        [each for each in record["classes"] if (each["name"], each["value"]) not in UNSURE]
    )


def _read_index(folder: Path) -> Record:
    """Release 0.2.0 listed the records in that of the review."""
    index = read_record(folder / _INDEX) or {}
    listed = (read_record(folder / REVIEW_RECORD) or {}).get("records", ())
    places = {Path(), *map(Path, index.get("subfolders", ())), *(Path(name).parent for name in listed)}
    inside = [place.as_posix() for place in places if ".." not in place.parts and not place.anchor]
    return {"subfolders": sorted(inside), "inputs": index.get("inputs", [])}


def _upgraded(record: Record) -> Record:
    """With the keys that the first format lacks."""
    usual = {"root": str(Path(record["image"]).parent), "refinement": record["key"]}
    return usual | record | {"exports": exports_of(record)}


def _inputs_of(record: Record) -> Inputs:
    settings, classes = record["settings"], recorded_classes(record) if "classes" in record else None
    is_named = classes and not classes.is_coloured and classes.names != tuple(map(str, classes.values))
    unknown: Any = tuple(tuple(each) if isinstance(each, list) else each for each in settings["unknown"])
    reading = {name: settings[name] for name in ("kind", "layout", "fit", "background_threshold")}
    options = ScoreOptions(**reading, classes=classes if is_named else None, unknown=unknown)
    unary = UnarySource(options=options, key=record["given"]["key"])
    return Inputs(unary, spacing=settings["spacing"], window=settings["window"])


def _private(text: str, files: SampleSource, folder: Path) -> str:
    """Without the folders above the inputs', since the review is passed on."""
    above = {
        each.parent for each in (files.image.parent, Path(files.inputs.unary.name), folder, *files.beside)
    }
    for each in sorted((each for each in above if each.name), key=lambda each: -len(str(each))):
        text = text.replace(f"{each}{os.sep}", "")
    return text
