"""Which annotations `--unary` names, and which image each belongs to."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from lsm_seg._base.errors import InputError
from lsm_seg.engine.pairing import paired_file
from lsm_seg.engine.sources import UnarySource
from lsm_seg.formats.annotations import ImageAnnotations, read_json
from lsm_seg.formats.coco import CocoFile, is_coco
from lsm_seg.formats.labelme import LabelmeAnnotations, is_labelme
from lsm_seg.formats.reading import about
from lsm_seg.formats.yolo import YoloAnnotations
from lsm_seg.runner.inputs import find_images

_KINDS = {".json": "labelme", ".txt": "yolo"}
SUFFIXES = tuple(_KINDS)


@dataclass(frozen=True)
class AnnotationSet:
    """Attributes:
    files: each annotated image's file of annotations.
    ids: each image's id in a COCO file.
    notes: what the user should know of the pairing.
    """

    source: Path
    kind: str  # "coco", "labelme" or "yolo"
    files: dict[Path, Path]
    coco: CocoFile | None = None
    ids: dict[Path, str] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def sheet(self, image: Path, rle: bool = False) -> ImageAnnotations:
        return self.coco.sheet(self.ids[image], rle) if self.coco else read_annotations(self.files[image])


def read_annotations(path: Path) -> ImageAnnotations:
    """One image's own file."""
    if path.suffix.lower() == ".txt":
        return YoloAnnotations(path)
    if not is_labelme(content := read_json(path)):
        raise InputError(f"{path}: has neither labelme's `shapes` nor, given alone, COCO's `annotations`")
    return LabelmeAnnotations(content)


def find_annotations(unary: UnarySource, paths: Sequence[Path]) -> AnnotationSet | None:
    """For the images and folders `paths`; None if the source holds scores or masks."""
    return None if unary.is_model else annotations_in(Path(unary.name), paths)


def annotations_in(source: Path, paths: Sequence[Path]) -> AnnotationSet | None:
    if source.is_dir():
        return _in_folder(source.absolute(), find_images(paths))
    if (kind := _KINDS.get(source.suffix.lower())) is None:
        return None
    if kind == "labelme" and is_coco(content := read_json(source)):
        with about(source):
            return _coco_set(source, CocoFile(content, source), paths)
    read_annotations(source)
    if len(images := find_images(paths)) > 1:
        raise InputError(f"{source} annotates one image, not {len(images)}; give the folder of such files")
    return AnnotationSet(source, kind, {images[0]: source})


def _in_folder(folder: Path, images: Sequence[Path]) -> AnnotationSet | None:
    """Masks win over annotations beside them. An image without a file has no objects, as YOLO has it."""
    files = {}
    for image in images:
        with suppress(InputError):
            paired_file(folder, image)
            return None
        for suffix in _KINDS:
            with suppress(InputError):
                files[image] = paired_file(folder, image, (".refined", ""), (suffix,))
    if not files:
        return None
    # Our own records lie beside the text files that we wrote.
    kind = "yolo" if any(file.suffix.lower() == ".txt" for file in files.values()) else "labelme"
    files = {image: file for image, file in files.items() if _KINDS[file.suffix.lower()] == kind}
    left = [image.name for image in images if image not in files]
    return AnnotationSet(
        folder, kind, files, notes=_noted(left, f"images have no annotations in {folder.name}")
    )


def _coco_set(source: Path, coco: CocoFile, paths: Sequence[Path]) -> AnnotationSet:
    found = _by_file_name(coco, paths) if coco.file_names else _by_number(coco, find_images(paths))
    if coco.positions and not found:
        key = next(iter(coco.positions))
        wanted = coco.file_names.get(key) or f"one whose name is or ends in the image_id {key}"
        raise InputError(f"none of its images, such as {wanted}, is among those given")
    users = Counter(found.values())
    ids = {image: key for key, image in found.items() if users[image] == 1}
    names = {key: coco.file_names.get(key, f"image_id {key}") for key in coco.positions}
    missing = [name for key, name in names.items() if key not in found]
    shared = [names[key] for key, image in found.items() if users[image] > 1]
    notes = [
        *_noted(missing, f"images of {source.name} are not among those given, and keep their annotations"),
        *_noted(shared, f"images of {source.name} fit the same file as another, and keep their annotations"),
    ]
    return AnnotationSet(source, "coco", dict.fromkeys(ids, source), coco, ids, notes)


def _by_file_name(coco: CocoFile, paths: Sequence[Path]) -> dict[str, Path]:
    """A file_name may hold folders, or be a path on another machine: the longest end of it that fits wins."""
    folders = [path.resolve() for path in paths if path.is_dir()]
    given: dict[str, list[Path]] = {}
    for image in find_images(path for path in paths if not path.is_dir()):
        image.stat()
        given.setdefault(image.name, []).append(image)
    best: dict[str, tuple[int, Path]] = {}
    for key in coco.file_names:
        parts = PureWindowsPath(coco.file_names[key]).parts
        ends = [parts[start:] for start in range(len(parts)) if not PureWindowsPath(parts[start]).anchor]
        fits = [path for end in ends for folder in folders if (path := folder.joinpath(*end)).is_file()]
        fits += given.get(parts[-1], []) if parts else []
        if fits:
            best[key] = max(((_common_end(path.parts, parts), path) for path in fits), key=lambda fit: fit[0])
    longest: dict[Path, int] = {}
    for length, path in best.values():
        longest[path] = max(length, longest.get(path, 0))
    return {
        key: path.parent.resolve() / path.name
        for key, (length, path) in best.items()
        if length == longest[path] and key in coco.positions
    }


def _common_end(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = list(zip(reversed(first), reversed(second), strict=False))
    return next((count for count, (one, other) in enumerate(pairs) if one != other), len(pairs))


def _by_number(coco: CocoFile, images: Sequence[Path]) -> dict[str, Path]:
    """Results name no files. The id 42 is 42.jpg, 000000000042.jpg or COCO_val2014_000000000042.jpg."""
    if len(images) == len(coco.positions) == 1:
        return dict(zip(coco.positions, images, strict=True))
    named: dict[str, list[Path]] = {}
    for image in images:
        number = re.search(r"[0-9]+$", image.stem)
        for name in {image.stem, image.name, str(int(number[0])) if number else image.stem}:
            named.setdefault(name, []).append(image)
    for key in coco.positions:
        if len(named.get(key, ())) > 1:
            first, second = (image.name for image in named[key][:2])
            raise InputError(
                f"both {first} and {second} fit the image_id {key}; add an `images` list to the file"
            )
    return {key: named[key][0] for key in coco.positions if key in named}


def _noted(names: Sequence[str], what: str) -> list[str]:
    return [f"{len(names)} {what}: {', '.join(names[:3])}{', …' * (len(names) > 3)}"] if names else []
