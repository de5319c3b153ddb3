"""Which images are scored, and their truth: label maps in which some pixels are not to be scored."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError, about, dimensions, reading
from lsm_seg.data.classes import MSRC_CLASSES, MSRC_VOID, VOID, Classes, Code, binary_classes, void_values
from lsm_seg.data.interpret.label_maps import classes_in, decode_labels
from lsm_seg.data.interpret.mask_rules import BINARY_CLASSES
from lsm_seg.engine.read.inputs import Inputs, UnarySource
from lsm_seg.engine.read.source import SampleSource
from lsm_seg.evaluation.datasets.msrc import IMAGES, SPLITS, TRUTHS, Msrc, find_msrc, split_names
from lsm_seg.formats.annotation_files import ANNOTATION_FORMATS
from lsm_seg.formats.load import decode_on, read_codes
from lsm_seg.formats.registry import IMAGE_SUFFIXES, Source, look, stem, suffix
from lsm_seg.runner.batch_classes import united
from lsm_seg.runner.file_names import FolderIndex, Images, find_images, sole_files
from lsm_seg.runner.pairing import is_results, pair

_TRUTH_WORDS = ("gt", "hqgt", "truth", "mask", "label", "labels")
_TRUTH_TAGS = (
    *(mark + case(word) for word in _TRUTH_WORDS for mark in "_.-" for case in (str, str.upper, str.title)),
    "",
)


@dataclass(frozen=True)
class LabelledImage:
    name: str
    image: Path
    truth: Path
    msrc_truth: tuple[Msrc, str] | None = None  # The data and the kind, where the truth is MSRC's own.
    ignore: tuple[Code, ...] = ()
    annotated: SampleSource | None = field(default=None, compare=False)  # Where the truth is annotations.

    @property
    def is_volume(self) -> bool:
        """What the truth says of its image, which may not name its axes."""
        if self.msrc_truth or self.annotated:
            return False
        header = look(self.truth, "a label map")
        return len(header.shape) == 3 and header.axes != "YXS" and not header.could_be_picture

    def read_truth(self, classes: Classes) -> np.ndarray:
        if self.msrc_truth:
            data, kind = self.msrc_truth
            return data.truth(self.name, kind)
        with about(self.truth):
            decoded = decode_on(self.truth, "a label map", look(self.image, "an image"))
            return read_truth(decoded, classes, self.ignore)


@dataclass(frozen=True)
class Dataset:
    samples: tuple[LabelledImage, ...]
    split: str
    truth: str
    available: int  # How many the split offered, before any limit.
    seed: int
    is_msrc: bool

    def paired(self, inputs: Inputs) -> "Callable[[LabelledImage], SampleSource]":
        """What gives an image's files, or raises because it has none."""
        first = self.samples[0]
        if first.annotated and not inputs.coco_dataset and first.annotated.entries and is_results(inputs):
            inputs = replace(inputs, coco_dataset=first.truth)
        within = {sample.image: Path(sample.name).parent for sample in self.samples if sample.image.exists()}
        pairing = pair(list(within), inputs, within=within, wants_labels=not first.annotated)

        def files_of(sample: LabelledImage) -> SampleSource:
            sample.image.stat()
            files = pairing.of(sample.image)
            return files if files.has_instances else replace(files, volume=sample.is_volume)

        return files_of

    def classes_for(self, scored: Classes) -> Classes:
        """The classes that the truth is read in, given those of the scores."""
        numbered = Classes.numbered(len(scored))
        unnamed = (scored.names, scored.values) == (numbered.names, numbered.values)
        could_be_msrc = scored.names == MSRC_CLASSES.names or (unnamed and len(scored) == len(MSRC_CLASSES))
        if self.is_msrc and could_be_msrc:
            return MSRC_CLASSES
        if self.truth in TRUTHS:
            raise InputError(f"the truth has MSRC's 21 classes, but the scores have {len(scored)} others")
        maps = grey_maps(sample.truth for sample in self.samples)
        scored = binary_classes(scored, maps, self.samples[0].ignore)
        # Colours that were only lent to 21 unnamed classes must not decide how a palette is read.
        return numbered if unnamed and scored.colours == MSRC_CLASSES.colours else scored


def select_images(
    data: Path | None = None,
    images: Path | None = None,
    truth: str | None = None,
    split: str | None = None,
    ignore: Collection[Code] = (),
    limit: int | None = None,
    seed: int = 0,
    usual_split: str = "test",
    annotations: bool = False,
) -> Dataset:
    """MSRC-21 in `data`, or the folder `images`. Truth that covers only some images selects those.

    With `annotations`, the truth may be COCO, labelme or YOLO annotations.
    """
    if images and (truth is None or truth in TRUTHS):
        raise InputError("--images needs --truth DIR, a folder of label maps named like the images")
    msrc = None if images else Msrc(find_msrc(data).root.absolute())
    if msrc:
        images, truth = msrc.root / IMAGES, truth or ("refined" if msrc.has_truth("refined") else "standard")
    assert images and truth
    split = split or (usual_split if msrc else "all")
    found = find_images([images], Path(truth) if truth not in TRUTHS and Path(truth).is_dir() else None)
    image_files = _by_name(found)
    names, annotated = _names_in(split, image_files), dict[str, SampleSource]()
    if msrc and truth in TRUTHS:
        if not msrc.has_truth(truth):
            raise InputError(f"{msrc.root} has no {truth} truth; add it with `lsm-seg data --from`")
        if ignore:
            raise InputError("--ignore is for a folder of truth; MSRC's own marks its void pixels")
        truth_files = {name: msrc.truth_path(name, truth) for name in names}
        if truth == "accurate":
            truth_files = {name: path for name, path in truth_files.items() if path.exists()}
    elif annotations and (annotated := _annotated(Path(truth), images, image_files)):
        truth_files = {name: Path(str(files.scores)) for name, files in annotated.items()}
    elif Path(truth).is_dir():
        maps = label_maps(Path(truth), found)
        truth_files = {name: maps[image] for name, image in image_files.items() if image in maps}
    else:
        raise InputError(f"the truth {truth} is neither a folder nor one of {', '.join(TRUTHS)}")
    if split in (*SPLITS, "all"):
        names = [name for name in names if name in truth_files]
    if not names:
        raise InputError(f"no image of the split {split} has truth in {truth}")
    chosen = sorted(np.random.default_rng(seed).permutation(len(names))[:limit])
    samples = tuple(
        LabelledImage(
            name,
            image_files.get(name, images.absolute() / name),
            truth_files.get(name, Path(truth).absolute() / name),
            (msrc, truth) if msrc and truth in TRUTHS else None,
            tuple(ignore),
            annotated.get(name),
        )
        for name in (names[index] for index in chosen)
    )
    return Dataset(samples, split, truth, len(names), seed, msrc is not None)


def _by_name(images: Images) -> dict[str, Path]:
    """By their subfolders and stems."""
    files: dict[str, Path] = {}
    for path, within in images.items():
        if (first := files.setdefault((within / stem(path)).as_posix(), path)) != path:
            raise InputError(f"{first} and {path.name} have one name; keep one of them")
    return files


def label_maps(folder: Path, images: Images) -> dict[Path, Path]:
    """`a_GT.png` wins over `a.png`, which beside it is likely a copy of the image."""
    index = FolderIndex.of(folder.absolute(), IMAGE_SUFFIXES)
    matches = index.named(images, _TRUTH_TAGS) or index.by_constant_suffix(images)
    files, failures = sole_files(matches, matches, folder)
    if failures:
        raise InputError(min(failures.values()))
    return files


def _annotated(truth: Path, folder: Path, images: Mapping[str, Path]) -> dict[str, SampleSource]:
    if not truth.is_dir() and suffix(truth) not in ANNOTATION_FORMATS:
        return {}
    pairing = pair([folder], Inputs(UnarySource(str(truth.absolute()))))
    found = pairing.files if pairing.annotation_format else {}
    return {name: found[image] for name, image in images.items() if image in found}


def _names_in(split: str, known: Collection[str]) -> list[str]:
    """Sorted, so that the order of a file decides neither a sample nor the folds."""
    if split in (*SPLITS, "all"):
        return sorted(known if split == "all" else split_names(split))
    if not Path(split).exists():
        raise InputError(f"the split {split} is neither a file nor one of {', '.join(SPLITS)}, all")
    with reading(split, "a split file"):
        lines = [
            line.strip(' \t\xa0,;"') for line in Path(split).read_text(encoding="utf-8-sig").splitlines()
        ]
        listed = [Path(line.replace("\\", "/")) for line in lines if line and not line.startswith("#")]
        if not listed:
            raise InputError("names no image")
    return sorted({_known_name(path, known) for path in listed})


def _known_name(path: Path, known: Collection[str]) -> str:
    """The longest end of a listed path that names an image."""
    ends = (
        Path(*path.parts[start:-1], name).as_posix()
        for start in range(len(path.parts))
        for name in (path.name, stem(path))
    )
    return next((end for end in ends if end in known), stem(path))


def shared_classes(
    found: list[Classes], truth: list[Any], ignore: tuple[Code, ...], of_clips: bool
) -> Classes:
    """A mask without named classes has only those that it shows, and the truth may have more."""
    first = min(found, key=lambda each: each.names == BINARY_CLASSES.names)  # An empty mask is binary too.
    if any(each.names != tuple(map(str, each.values)) and not each.is_coloured for each in found):
        if any(each.names != first.names for each in found):
            raise InputError("the results have different classes")
        return binary_classes(first, grey_maps(truth), ignore)
    if all(each.values in ((0, 1), (0, 255)) for each in found):
        first = binary_classes(first, grey_maps(truth), ignore)
        found = [replace(first, names=tuple(map(str, first.values)))]
    void = [*ignore, *void_values(first), VOID]
    shown = [
        classes_in(codes, void) for codes in map(read_codes, truth) if codes.coloured == first.is_coloured
    ]
    return united([*found, *filter(len, shown)], of_clips=of_clips) or first


def grey_maps(paths: Iterable[Source]) -> Iterator[np.ndarray]:
    """The values in each of the files that is not colour-coded."""
    for path in paths:
        with suppress(InputError):  # Named when its image is scored.
            if not (codes := read_codes(path)).coloured:
                yield codes.pixels


def read_truth(path: Source, classes: Classes, ignore: Collection[Code] = ()) -> np.ndarray:
    """Each pixel's class, or VOID for the values and colours in `ignore`.

    Void too are the usual values, and MSRC's void colours in a file that is painted in MSRC's colours.
    """
    with about(path):
        codes = read_codes(path)
        void = [*ignore, *void_values(classes)]
        if classes == MSRC_CLASSES and codes.pixels.any():
            # Black is void only where the file is colour-coded: a grey 0 among other values is a class.
            colours_only = Classes(classes.names, classes.colours, (VOID - 1,) * len(classes))
            if codes.coloured:
                return decode_labels(codes, classes, [*void, *MSRC_VOID]).labels
            with suppress(InputError):
                labels = decode_labels(codes, colours_only, [*void, *MSRC_VOID]).labels
                if (labels != VOID).any():
                    return labels
        return decode_labels(codes, classes, void).labels


def require_size(truth: np.ndarray, source: Source, shape: tuple[int, ...]) -> np.ndarray:
    with about(source):
        if truth.shape != shape:
            raise InputError(f"the truth is {dimensions(truth.shape)}, but its image is {dimensions(shape)}")
    return truth
