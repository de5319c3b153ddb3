"""Reading a training set, and refusing a faulty one before any work is done."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from lsm_seg._base.errors import InputError, about
from lsm_seg.data.classes import VOID, WHITE, Classes, Code, Colour, class_values
from lsm_seg.evaluation.datasets.labelled import LabelledImage, require_size
from lsm_seg.formats.load import read_image, read_label_map
from lsm_seg.training.unaries.examples import Example, map_with_progress, resize_labels
from lsm_seg.unaries.maps import working_picture

# More than this, with no class file to vouch for them, are the grey levels of a smoothed or compressed mask.
_MOST_FOUND_CLASSES = 64
_HELD_OUT_FRACTION = 0.15


def check_complete(samples: Sequence[LabelledImage], expected: Sequence[Path]) -> None:
    """Evaluation passes over an image without truth; here every sample and `expected` image needs one."""
    for sample in samples:
        if not sample.image.exists():
            raise InputError(f"{sample.image}: there is no image of this name, although it is listed")
    used = {path.resolve() for sample in samples for path in (sample.image, sample.truth)}
    unlabelled = [image for image in expected if image.resolve() not in used]
    unlabelled += [sample.image for sample in samples if not sample.truth.exists()]
    if unlabelled:
        others = f", nor have {len(unlabelled) - 1} others" if len(unlabelled) > 1 else ""
        raise InputError(
            f"{unlabelled[0]} has no label map{others}; add it, or name the images to use in --split"
        )


def find_classes(label_maps: Sequence[Path], void: Collection[Code]) -> Classes:
    """Every value, or every colour if the maps are colour-coded, that appears in any of them."""
    by_value: dict[int, Colour] = {}
    colours, coloured = set(), False
    for path in label_maps:
        own = read_label_map(path, void=[*void, VOID]).classes
        coloured |= any(name.startswith("#") for name in own.names)
        by_value = dict(zip(own.values, own.colours, strict=True)) | by_value
        colours |= set(own.colours)
        if len(colours if coloured else by_value) > _MOST_FOUND_CLASSES:
            raise InputError(
                f"{path}: with this label map there are over {_MOST_FOUND_CLASSES} values or colours; "
                "save the maps unsmoothed, as PNG, or list the classes with --classes"
            )
    if coloured:
        return Classes.named((f"#{bytes(colour).hex()}" for colour in sorted(colours)), sorted(colours))
    values = class_values(by_value)
    shown = tuple(by_value[value] for value in values)
    # Greys a level apart, or one spare colour given twice, would not tell the classes apart in a picture.
    if len({tuple(part // 16 for part in colour) for colour in shown}) < len(values):
        shown = Classes.numbered(len(values)).colours
    return Classes(tuple(map(str, values)), shown, values)


def read_examples(images: Sequence[LabelledImage], classes: Classes, size: int) -> list[Example]:
    """The examples that have any labelled pixel, with pictures whose longer side is `size`."""

    def read(labelled: LabelledImage) -> Example:
        image, labels = read_image(labelled.image), labelled.read_truth(classes)
        with about(labelled.image):
            picture = np.rint(working_picture(image, size)).astype(np.uint8)
        require_size(labels, labelled.truth, image.shape[:-1])
        return Example(labelled.name, picture, resize_labels(labels, picture.shape))

    return [example for example in map_with_progress(read, images, "reading") if example.labels.max() >= 0]


def absent_classes(examples: Sequence[Example], classes: Classes, first_map: Path) -> list[str]:
    """The classes that no pixel has. Refuses a set with fewer than two that are present."""
    counts = sum((example.counts(len(classes)) for example in examples), np.zeros(len(classes), int))
    present = [name for name, count in zip(classes.names, counts, strict=True) if count]
    if len(present) < 2:
        found = f"only the class {present[0]}" if present else "no labelled pixel"
        hint = (
            "" if WHITE in classes.values else " (255 means unlabelled, unless --classes gives it as a value)"
        )
        raise InputError(
            f"{first_map} and the other label maps hold {found}; training needs two classes{hint}"
        )
    return [name for name in classes.names if name not in present]


def hold_out(examples: Sequence[Example], class_count: int, seed: int) -> tuple[list[Example], list[Example]]:
    """Examples to train on, and a seeded few to calibrate on. No class loses its last picture."""
    has_class = np.array([example.counts(class_count) > 0 for example in examples])
    pictures_with = has_class.sum(axis=0)
    held: set[int] = set()
    for index in np.random.default_rng(seed).permutation(len(examples)):
        if (
            len(held) < round(_HELD_OUT_FRACTION * len(examples))
            and pictures_with[has_class[index]].min() > 1
        ):
            held.add(index)
            pictures_with -= has_class[index]
    kept = [example for index, example in enumerate(examples) if index not in held]
    return kept, [examples[index] for index in sorted(held)]
