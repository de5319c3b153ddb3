"""`infer --to`: each image's objects in another format, under one numbering of the set's categories."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import Classes
from lsm_seg.data.interpret.unlabelled import zero_is_in_doubt
from lsm_seg.engine.result.encoding import (
    OBJECT,
    Category,
    Tracing,
    categories_of,
    class_picture,
    encode,
    numbered_categories,
    objects_of,
)
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.formats.class_files import read_classes
from lsm_seg.formats.coco import coco_entries
from lsm_seg.formats.yolo import class_number
from lsm_seg.runner.batch_classes import Sources, surveys_of
from lsm_seg.runner.destination import Content, Destination
from lsm_seg.runner.file_names import KINDS
from lsm_seg.runner.pairing import Pairing
from lsm_seg.runner.records import Record


@dataclass(frozen=True)
class Conversion:
    """Attributes:
    categories: those of annotations, by what their files call them.
    keeps_zero: whether an unnamed class 0 is an object, and not the background.
    taken: the categories of the other images in the output folder.
    """

    to: str
    categories: Mapping[str, Category] = field(default_factory=dict)
    keeps_zero: bool = False
    taken: Collection[Category] = ()

    @property
    def numbering(self) -> Any:
        return self.categories, self.keeps_zero

    def of_image(
        self, prediction: Prediction, image: Path, destination: Destination, tracing: Tracing
    ) -> tuple[dict[str, Content], Record]:
        """Its files, and what its record keeps for those that cover the set."""
        in_doubt = prediction.pieces is None and zero_is_in_doubt(prediction.classes)
        if in_doubt:
            known = {**prediction.known, "background": None if self.keeps_zero else 0}
            prediction = replace(prediction, marginals=vars(prediction)["marginals"], known=known)
        categories, ending = categories_of(prediction, self.categories), KINDS.get(self.to, [""])[0]
        told: Record = {"categories": sorted({*categories.values(), *self.categories.values()})}
        names_by_number([*self.taken, *told["categories"]])
        if self.to == "png":
            return {ending: class_picture(prediction, categories)}, told
        objects, told["specks"] = objects_of(prediction, categories, tracing)
        told |= {"keeps_zero": self.keeps_zero} if in_doubt else {}
        if self.to == "coco":  # As text, or each number would get a line of its own.
            entries = coco_entries(
                [each for each in objects if each.mask.area], prediction.sample.shape, tracing.rle
            )
            return {}, told | {"converted": json.dumps(entries)}
        target = destination.output(ending)
        return {ending: encode(prediction.sample, objects, self.to, image, target, categories)}, told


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


def annotation_categories(pairing: Pairing, batch: Sources, classes: Classes | None) -> dict[str, Category]:
    """In the order of `classes`, or of a COCO file's ids or YOLO's numbers, or else of the alphabet."""
    found = {name for each in surveys_of(batch).values() for name in each.get("categories", ())}
    if coco := pairing.coco:
        found = {title.category for key in coco.positions for title in coco.of_image(key).titles}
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
