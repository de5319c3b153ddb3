"""`infer --to`: each image's objects in another format, under one numbering of the batch's categories."""

import json
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import Classes
from lsm_seg.engine.result.encoding import (
    OBJECT,
    Category,
    categories_of,
    encode,
    numbered_categories,
    objects_of,
)
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.formats.class_files import read_classes
from lsm_seg.formats.coco import coco_entries
from lsm_seg.formats.yolo import class_number
from lsm_seg.runner.destination import Content, Destination
from lsm_seg.runner.file_names import KINDS
from lsm_seg.runner.pairing import Pairing
from lsm_seg.runner.records import Record


@dataclass(frozen=True)
class Conversion:
    """Attributes:
    root: where COCO's file names start.
    categories: those of annotations, by what their files call them.
    taken: those of the other images in the output folder.
    """

    to: str
    root: Path
    categories: Mapping[str, Category] = field(default_factory=dict)
    taken: Collection[Category] = ()

    @property
    def summary_name(self) -> str | None:
        """Of the file that the whole batch shares."""
        listed = self.to == "yolo" or (self.to == "png" and self.categories)
        return "annotations.coco.json" if self.to == "coco" else "classes.txt" if listed else None

    def of_image(
        self, prediction: Prediction, image: Path, destination: Destination, simplify: float | None, rle: bool
    ) -> tuple[dict[str, Content], Record]:
        """Its files, and what its record keeps for those that the batch shares."""
        categories = categories_of(prediction, self.categories)
        told: Record = {"categories": sorted({*categories.values(), *self.categories.values()})}
        names_by_number([*self.taken, *told["categories"]])
        if self.to == "coco":  # As text, or each number would get a line of its own.
            objects = [each for each in objects_of(prediction, categories, simplify) if each.mask.area]
            return {}, told | {"converted": json.dumps(coco_entries(objects, prediction.sample.shape, rle))}
        [ending] = KINDS[self.to]
        return {
            ending: encode(prediction, self.to, image, destination.output(ending), categories, simplify)
        }, told


def names_by_number(categories: Iterable[Category]) -> dict[int, str]:
    """Raises if one number has two names. The one class of a binary mask is the 1 of any other."""
    found = {(number, name) for number, name in categories}
    names: dict[int, str] = {}
    for number, name in sorted(found - {OBJECT} if (1, "1") in found else found):
        if names.setdefault(number, name) != name:
            raise InputError(
                f"the category {number} would be both {names[number]!r} and {name!r} in the output folder; "
                "give all images in one run, or the same --classes to each"
            )
    return names


def annotation_categories(pairing: Pairing, classes: Classes | None) -> dict[str, Category]:
    """In the order of `classes`, or of a COCO file's ids or YOLO's numbers, or else of the alphabet."""
    found: set[str] = set()
    for files in pairing.files.values():
        with suppress(InputError, OSError):  # Its own job reports that.
            found |= {title.category for title in files.annotations().titles}
    found -= {"__ignore__", "_background_"} if pairing.annotation_format == "json" else set()
    if pairing.annotation_format == "yolo":
        source = Path(pairing.inputs.unary.name)
        if (
            not classes
            and (listed := (source if source.is_dir() else source.parent) / "classes.txt").is_file()
        ):
            classes = read_classes(listed)
        if odd := [each for each in found if class_number(each) is None]:
            raise InputError(f"--to needs YOLO's classes to be numbers from 0 to 9999, not {min(odd)!r}")
        known = dict(enumerate(classes.names if classes else ()))
        numbers = {str(each): each for each in known} | {each: int(float(each)) for each in found}
        return {each: (number + 1, known.get(number, str(number))) for each, number in numbers.items()}
    names = list(pairing.coco.category_names if pairing.coco else ())
    if classes:
        objects = set(classes.objects)
        names = [name for at, name in enumerate(classes.names) if at in objects or name in found]
        if odd := sorted(found - {*names}):
            raise InputError(f"--classes does not list the category {odd[0]!r}")
    return numbered_categories(found, names)
