"""The one pairing of images with their scores, masks, annotations, layers and confidence."""

import filecmp
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lsm_seg._base.errors import InputError, about, first_few, reading
from lsm_seg.data.interpret.soft_masks import is_copy
from lsm_seg.engine.read.inputs import Inputs, UnarySource
from lsm_seg.engine.read.source import SampleSource
from lsm_seg.formats.annotation_files import ANNOTATION_FORMATS, read_annotations
from lsm_seg.formats.annotations import read_json
from lsm_seg.formats.coco import CocoAnnotations, CocoFile, is_coco
from lsm_seg.formats.load import mask_files, read_image
from lsm_seg.formats.pictures import JPEG_SUFFIXES
from lsm_seg.formats.registry import (
    IMAGE_SUFFIXES,
    SCAN_SUFFIXES,
    SCORE_SUFFIXES,
    Source,
    decode,
    stem,
    suffix,
)
from lsm_seg.formats.yolo import NO_OUTLINES, YoloAnnotations
from lsm_seg.runner.file_names import (
    NAME_THE_DATASET,
    SCORE_TAGS,
    FolderIndex,
    Images,
    Matches,
    by_file_name,
    by_image_id,
    find_images,
    image_names,
    images_in,
    sole_files,
    unused_beside,
    visible,
)
from lsm_seg.runner.records import is_record, read_record

_RESULTS = ("instances.npy", "labels.nii.gz", "labels.tif", "labels.png", "labels.npy")
_NO_ANNOTATIONS = CocoAnnotations([], [], (None, None), False, True)
_INPUT_SUFFIXES = (*SCORE_SUFFIXES, *ANNOTATION_FORMATS)
_NEVER_IMAGES = (*_INPUT_SUFFIXES, ".csv", ".html", ".yaml", ".yml", ".xml", ".sqlite", ".db")


@dataclass
class Pairing:
    """Attributes:
    failures: why each of the other images cannot be done.
    unmatched: those of them for which a folder has no file at all.
    incomplete: those of them that have their scores, but lack a further file.
    notes: what was passed over.
    seen: every file that was taken for an image, masks among them included.
    annotation_format: as in SampleSource.
    empty: the images that the annotations say have no objects.
    root: as in SampleSource.
    """

    inputs: Inputs
    root: Path | None = None
    files: dict[Path, SampleSource] = field(default_factory=dict)
    failures: dict[Path, str] = field(default_factory=dict)
    unmatched: list[Path] = field(default_factory=list)
    incomplete: dict[Path, SampleSource] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    seen: list[Path] = field(default_factory=list)
    annotation_format: str | None = None
    coco: CocoFile | None = None
    empty: dict[Path, SampleSource] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        """Which options can act, as far as the files' names tell."""
        if self.annotation_format:
            return "annotations"
        if (kind := self.inputs.unary.options.kind) == "multilabel":
            return kind
        for files in self.files.values():
            with suppress(InputError):  # Its own job reports that.
                if files.has_instances:
                    return "stack"
        return "stack" if kind == "instances" else "scores"

    def of(self, image: Path) -> SampleSource:
        """An image that the annotations leave out has no objects, as YOLO has it."""
        image = image.parent.resolve() / image.name
        if image in self.failures:
            raise InputError(self.failures[image])
        if image not in self.files and not self.annotation_format:
            raise InputError(f"{image} is another image's mask")
        return self.files.get(image) or SampleSource(self.inputs, image, image, "coco", _NO_ANNOTATIONS)

    def note(self, names: Sequence[str], what: str) -> None:
        if names:
            self.notes.append(f"{len(names)} {what}: {first_few(names, 5)}")

    def source(self, image: Path, scores: Path | None, **more: Any) -> SampleSource:
        return SampleSource(self.inputs, image, scores, self.annotation_format, root=self.root, **more)


def pair(
    paths: Sequence[Path],
    inputs: Inputs,
    output: Path | None = None,
    within: Images | None = None,
    wants_labels: bool = False,
    root: Path | None = None,
) -> Pairing:
    """For image files and folders of them. The `output` folder is not searched.

    `within` gives the subfolders of files that were found in a folder. If it `wants_labels`, those of an
    output folder win over what `--to` wrote beside them.
    """
    pairing, unary, source = Pairing(inputs, root), inputs.unary, Path(inputs.unary.name)
    skip = [folder for folder in (output, inputs.superpixels) if folder]
    if coco := _coco_of(unary):
        with about(source):
            _pair_coco(pairing, coco, paths, skip)
    else:
        images = find_images(paths, source if unary.is_folder else None, skip)
        images = {image: (within or {}).get(image, own) for image, own in images.items()}
        pairing.seen, folders = list(images), [path for path in paths if path.is_dir()]
        if unary.is_folder:
            _pair_folder(pairing, images, source, wants_labels, notes_unused=bool(folders))
        else:
            _pair_file(pairing, images, None if unary.is_model or not unary.name else source)
        _name_other_files(pairing, folders)
    if pairing.annotation_format == "yolo" and _are_outlines(pairing):
        pairing.files = {image: replace(files, outlines=True) for image, files in pairing.files.items()}
    if inputs.coco_dataset and not (coco and not coco.file_names):
        raise InputError("--coco-dataset is for a list of COCO results, given with --unary")
    pair_extras(pairing)
    return pairing


def pair_extras(pairing: Pairing) -> None:
    inputs = pairing.inputs
    _pair_extra(pairing, "layers", inputs.superpixels, (".superpixels", ""))
    _pair_extra(pairing, "confidence", inputs.unary.options.confidence, ("", ".confidence", "_confidence"))


def common_folder(paths: Sequence[Path]) -> Path:
    return Path(os.path.commonpath([(each if each.is_dir() else each.parent).resolve() for each in paths]))


def is_results(inputs: Inputs) -> bool:
    """Whether `--unary` is a list of COCO results, which names no files."""
    return (coco := _coco_of(inputs.unary)) is not None and not coco.file_names


def files_for(image: Source, inputs: Inputs) -> SampleSource:
    """An array has no name to be paired by, so it takes only what can be no other image's."""
    if isinstance(image, Path):
        with reading(image, "an image"):
            image.stat()
        return pair([image], inputs).of(image)
    unary, confidence = inputs.unary, inputs.unary.options.confidence
    confidence = confidence if isinstance(confidence, Path) else None
    scores = Path(unary.name) if unary.name and not unary.is_model else None
    are_instances = unary.options.kind == "instances"
    is_stack = are_instances and unary.is_folder and mask_files(Path(unary.name))
    paths = (None if is_stack else scores, inputs.superpixels, confidence)
    several, own_format, entries = [path for path in paths if path and path.is_dir()], _format_of(unary), None
    if coco := _coco_of(unary):
        keys = list({*coco.positions, *coco.file_names}) or [""]
        own_format, entries = "coco", coco.of_image(keys[0])
        several += [Path(unary.name)] * (len(keys) > 1)
    if several:
        raise InputError(f"{several[0]} is for several images, which it tells by name; give the image's path")
    beside = inputs.superpixels, confidence
    return SampleSource(inputs, image, scores, own_format, entries, *beside, outlines=are_instances)


def _format_of(unary: UnarySource) -> str | None:
    return None if unary.is_model or unary.is_folder else ANNOTATION_FORMATS.get(suffix(Path(unary.name)))


def _coco_of(unary: UnarySource) -> CocoFile | None:
    if _format_of(unary) == "json" and is_coco(content := read_json(source := Path(unary.name))):
        return CocoFile(content, source)
    return None


def _pair_file(pairing: Pairing, images: Images, scores: Path | None) -> None:
    """With one image's own `scores`, or with none, as for a model."""
    if scores and len(images) > 1:
        raise InputError(
            f"--unary names one file for {len(images)} images; give a folder of files named like them"
        )
    pairing.annotation_format = _format_of(pairing.inputs.unary)
    if scores and pairing.annotation_format:
        read_annotations(scores)
    pairing.files = {image: pairing.source(image, scores, subfolder=own) for image, own in images.items()}


def _pair_coco(pairing: Pairing, coco: CocoFile, paths: Sequence[Path], skip: Collection[Path]) -> None:
    source = Path(pairing.inputs.unary.name)
    names, listing = coco.file_names, source
    if not names and (dataset := pairing.inputs.coco_dataset):
        if not (is_coco(content := read_json(dataset)) or "images" in content):
            raise InputError(f"--coco-dataset {dataset.name} lists no `images`")
        names, listing = CocoFile({"annotations": []} | dict(content), dataset).file_names, dataset
    if names:
        found = by_file_name(names, paths, listing)
    else:
        one_was_named = len(paths) == 1 and not paths[0].is_dir()
        found = by_image_id(coco.positions, list(find_images(paths, skip=skip)), one_was_named)
    missing = [names.get(key, f"image_id {key}")[:200] for key in coco.positions if key not in found]
    if missing and not found:
        advice = "give the folder that its file names start from" if names else NAME_THE_DATASET
        raise InputError(f"none of its images, such as {missing[0]}, is among those given; {advice}")
    pairing.note(missing, f"images of {source.name} are not among those given, and keep their annotations")
    pairing.coco, pairing.annotation_format, pairing.seen = coco, "coco", list(found.values())
    for key, image in found.items():
        files = pairing.source(image, source, entries=coco.of_image(key))
        (pairing.files if key in coco.positions else pairing.empty)[image] = files


def _ways_to_pair(images: Images, folder: Path, wants_labels: bool) -> Iterator[tuple[str | None, Matches]]:
    """The rows of the manual's table in their order, each with its format if it is of annotations."""
    masks = FolderIndex.of(folder, SCORE_SUFFIXES)
    annotations = {name: FolderIndex.of(folder, [ending]) for ending, name in ANNOTATION_FORMATS.items()}
    # A refined file stands in only where the original is gone, so that it never hides an edit.
    named = {name: index.named(images, ("", ".refined", ".labelme")) for name, index in annotations.items()}
    annotated = set().union(*named.values())
    yield None, masks.with_further_masks(_without_copies(masks.named(images, SCORE_TAGS), annotated))
    if wants_labels or not annotated:
        yield None, masks.with_further_masks(_own_results(images, folder))
    yield from named.items()
    stacks = FolderIndex(folder, lambda path: path.is_dir() and (bool(mask_files(path)) or not visible(path)))
    yield None, stacks.named(images)
    yield None, {image: [folder] for image in images if _is_own_folder(folder, image, len(images) == 1)}
    yield None, masks.with_further_masks(_without_copies(masks.by_constant_suffix(images), ()))
    yield from {name: index.by_constant_suffix(images) for name, index in annotations.items()}.items()


def _pair_folder(
    pairing: Pairing, images: Images, folder: Path, wants_labels: bool, notes_unused: bool
) -> None:
    """The first way that fits any image is that of all."""
    ways = (way for way in _ways_to_pair(images, folder, wants_labels) if way[1])
    pairing.annotation_format, matches = next(ways, (None, {}))
    if pairing.annotation_format:
        bare = [image for image in images if image not in matches]
        pairing.note([image.name for image in bare], f"images have no annotations in {folder.name}")
        if pairing.annotation_format == "yolo":
            pairing.empty = {image: pairing.source(image, None, subfolder=images[image]) for image in bare}
        # Tools find annotations by their folder and name, so the outputs keep both.
        images = {image: files[0].parent.relative_to(folder) for image, files in matches.items()}
    files, pairing.failures = sole_files(_without_masks(images, matches), matches, folder)
    pairing.unmatched = [image for image in pairing.failures if image not in matches]
    pairing.files = {
        image: pairing.source(image, own, subfolder=images[image]) for image, own in files.items()
    }
    if notes_unused and files:
        seen, unused = set(pairing.seen), unused_beside(set().union(*matches.values()))
        names = [path.name for path in unused if path.resolve() not in seen and path.name != "classes.txt"]
        pairing.note(names, f"files in {folder.name} fit no image")


def _is_own_folder(folder: Path, image: Path, alone: bool) -> bool:
    """Whether its files are all this image's: by its name, or as the organs of a lone scan."""
    if folder.name in image_names(image):
        return bool(mask_files(folder))
    if not alone or suffix(image) not in SCAN_SUFFIXES or folder.resolve() == image.parent:
        return False
    names = {stem(path) for path in mask_files(folder) if suffix(path) in SCAN_SUFFIXES}
    words = {re.sub(r"\d+", "", name) for name in names}
    if not names or (len(words) == 1 and words != names):  # Cases are numbered, and organs are not.
        return False
    cases = {stem(path).removesuffix("_0000") for path in images_in(image.parent)}
    return cases.isdisjoint(names | {name.rpartition("_")[0] for name in names})


def _own_results(images: Images, folder: Path) -> Matches:
    """In an output folder, the labels that each image's record lists, unless annotations were refined."""
    matches = {}
    records = FolderIndex(folder, lambda path: suffix(path) == ".json" and is_record(path)).named(images)
    for image, (path, *_) in records.items():
        record = read_record(path) or {}
        own = [each for each in _RESULTS if each in record.get("files", ())]
        if own and not record.get("given", {}).get("format"):
            matches[image] = [path.with_name(f"{path.stem}.{own[0]}")]
    return matches


def _are_outlines(pairing: Pairing) -> bool:
    """Whether all YOLO files surely are. They serve one task, though a few may look like another."""
    if pairing.inputs.unary.options.kind == "instances":
        return True
    tasks = []
    for files in list(pairing.files.values())[:: len(pairing.files) // 200 + 1]:
        with suppress(InputError):
            if isinstance(labels := files.annotations(), YoloAnnotations) and labels.titles:
                tasks.append(labels.other_task)
    others = [task for task in tasks if task]
    task = max(others, key=others.count, default="")
    if 2 * len(others) > len(tasks) and (task == "poses" or not pairing.inputs.converted):
        raise InputError(f"nothing was refined: {NO_OUTLINES.format(task)}")
    return 10 * len(others) < len(tasks)


def _without_copies(matches: Matches, annotated: Collection[Path]) -> Matches:
    """Tools keep a copy of the photograph beside its annotations, perhaps saved anew."""

    def is_photograph(file: Path, image: Path) -> bool:
        with suppress(InputError, OSError):
            if filecmp.cmp(file, image, shallow=False):
                return True
            if image in annotated and suffix(file) in IMAGE_SUFFIXES:
                return is_copy(decode(file, "a mask").array, read_image(image))
        return False

    kept = {
        image: [file for file in files if not is_photograph(file, image)] for image, files in matches.items()
    }
    return {image: files for image, files in kept.items() if files}


def _without_masks(images: Images, matches: Matches) -> list[Path]:
    """`images` less those that are another's mask. Of photo.jpg and photo.png, the JPEG is the image."""
    pairs = {(image.resolve(), files[0].resolve()) for image, files in matches.items() if len(files) == 1}
    masks = {
        mask
        for image, mask in pairs
        if (mask, image) not in pairs
        or (suffix(image) in JPEG_SUFFIXES and suffix(mask) == ".png")
        or suffix(mask) == ".seg.nrrd"
    }
    return [image for image in images if image.resolve() not in masks]


def _name_other_files(pairing: Pairing, folders: Sequence[Path]) -> None:
    """A file that is no known kind of image is named, and fails the run if it has a mask."""
    stems, unary = {(image.parent, stem(image)) for image in pairing.seen}, pairing.inputs.unary
    places = {folder.resolve(): Path() for folder in folders}
    if folders:
        places |= {image.parent: own.subfolder for image, own in pairing.files.items() if own.subfolder.name}
    others = {
        path: within
        for place, within in places.items()
        for path in visible(place)
        if stems.isdisjoint((place, name) for name in (stem(path), path.name.partition(".")[0]))
        if suffix(path) not in _NEVER_IMAGES and path.is_file()
    }
    index = FolderIndex(Path(unary.name), lambda path: suffix(path) in _INPUT_SUFFIXES)
    masked = index.named(others, SCORE_TAGS) if unary.is_folder else {}
    for path, (mask, *_) in masked.items():
        pairing.failures[path] = f"{path}: has the mask {mask.name}, but is no kind of image that can be read"
    passed = [path.name for path in others if path not in masked]
    pairing.note(passed, "files are not images, and are passed over")


def _pair_extra(pairing: Pairing, name: str, source: Any, tags: Sequence[str]) -> None:
    """A file is shared by all images, and a folder has one for each."""
    if not isinstance(source, Path):
        return
    images = {image: files.subfolder for image, files in pairing.files.items()}
    found: Mapping[Path, Any] = dict.fromkeys(images, source)
    if source.is_dir():
        index = FolderIndex.of(source, (*SCORE_SUFFIXES, ".json") if name == "layers" else SCORE_SUFFIXES)
        matches = index.named(images, tags) or index.by_constant_suffix(images)
        found, failures = sole_files(images, matches, source)
        pairing.failures |= failures
        pairing.incomplete |= {image: pairing.files[image] for image in failures}
    pairing.files = {image: replace(pairing.files[image], **{name: file}) for image, file in found.items()}
