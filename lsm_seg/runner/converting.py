"""`infer --to`: each image's objects in another format, under one numbering of the set's categories."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lsm_seg._base.errors import InputError, reading
from lsm_seg.data.classes import Classes, Colour, distinct_colours, reserved_label
from lsm_seg.data.interpret.unlabelled import zero_is_in_doubt
from lsm_seg.engine.result.encoding import (
    OBJECT,
    Category,
    Tracing,
    categories_of,
    class_picture,
    drawing_of,
    encode,
    numbered_categories,
    objects_of,
)
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.formats.coco import coco_entries
from lsm_seg.formats.yolo import class_number
from lsm_seg.runner.batch_classes import Sources
from lsm_seg.runner.destination import Content, Destination
from lsm_seg.runner.file_names import KINDS
from lsm_seg.runner.pairing import Pairing
from lsm_seg.runner.records import Record


@dataclass(frozen=True)
class Conversion:
    """Attributes:
    categories: those of annotations, by what their files call them.
    colours: those that a class file gives their numbers.
    keeps_zero: whether an unnamed class 0 is an object, and not the background.
    taken: the categories of the other images in the output folder.
    """

    to: str
    categories: Mapping[str, Category] = field(default_factory=dict)
    colours: Mapping[int, Colour] = field(default_factory=dict)
    keeps_zero: bool = False
    taken: Collection[Category] = ()

    @property
    def numbering(self) -> Any:
        return self.categories, self.colours, self.keeps_zero

    def of_image(
        self, prediction: Prediction, image: Path, destination: Destination, tracing: Tracing
    ) -> tuple[dict[str, Content], Record]:
        """Its files, and what its record keeps for those that cover the set."""
        in_doubt = prediction.pieces is None and zero_is_in_doubt(prediction.classes)
        categories = self.categories or categories_of(prediction, self.keeps_zero if in_doubt else None)
        told: Record = {"categories": sorted({*categories.values()})}
        names_by_number([*self.taken, *told["categories"]])
        if (drawing := drawing_of(prediction)) is not None:
            unrefined = {**prediction.instances.left_alone, **prediction.instances.faults}
            drawn = {each.position for each in drawing if each.is_object or self.to == "png"}
            told["left_out"] = sorted({why for at, why in unrefined.items() if at not in drawn})
        sample, ending = prediction.sample, KINDS.get(self.to, [""])[0]
        if self.to == "png":
            return {ending: class_picture(prediction, categories, drawing, self.colours)}, told
        objects, told["specks"] = objects_of(prediction, categories, tracing, drawing)
        told |= {"tracks": True} if any(each.track is not None for each in objects) else {}
        told |= {"keeps_zero": self.keeps_zero} if in_doubt else {}
        if self.to == "coco":  # As text, or each number would get a line of its own.
            entries = coco_entries([each for each in objects if each.mask.area], sample.shape, tracing.rle)
            return {}, told | {"converted": json.dumps(entries)}
        return {ending: encode(sample, objects, self.to, image, destination.output(ending), categories)}, told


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


def of_annotations(to: str, pairing: Pairing, batch: Sources, classes: Classes | None) -> Conversion:
    """Categories follow `classes`, or the ids of COCO, GeoJSON or YOLO, or else the alphabet."""
    found = {name for files in batch.values() for name in files.surveyed.get("categories", ())}
    if coco := pairing.coco:
        found = {title.category for key in coco.positions for title in coco.of_image(key).titles}
    if pairing.annotation_format == "yolo":
        return Conversion(to, _yolo_categories(found, Path(pairing.inputs.unary.name), classes))
    if not classes:
        stated = (pair for files in batch.values() for pair in files.surveyed.get("numbers", ()))
        return Conversion(to, numbered_categories(found, coco.category_names if coco else (), stated))
    listed = {classes.names[at]: at for at in classes.objects}
    known = numbered_categories((), list(listed))
    if odd := sorted(
        name for name in found if " ".join(name.split()) not in listed and reserved_label(name) is None
    ):
        raise InputError(f"--classes does not list the category {odd[0]!r}")
    # A picture has the table's own values, unless that takes 0 from the background.
    if to == "png" and all(classes.values[at] > 0 for at in listed.values()):
        known = {name: (classes.values[at], name) for name, at in listed.items()}
    colours = {known[name][0]: classes.colours[at] for name, at in listed.items()}
    spelt = {name: known[plain] for name in found if (plain := " ".join(name.split())) in known}
    return Conversion(to, known | spelt, colours if classes.colours != distinct_colours(len(classes)) else {})


def _yolo_categories(found: Collection[str], source: Path, classes: Classes | None) -> dict[str, Category]:
    known = dict(zip(classes.values, classes.names, strict=True)) if classes else {}
    if not classes and (listed := (source if source.is_dir() else source.parent) / "classes.txt").is_file():
        with reading(listed, "YOLO's names"):  # Line n is class n, whatever it holds.
            lines = listed.read_text("utf-8-sig").strip().splitlines()
        known = {number: name.strip() for number, name in enumerate(lines) if name.strip()}
    if odd := [each for each in found if class_number(each) is None]:
        raise InputError(f"--to needs YOLO's classes to be numbers from 0 to 9999, not {min(odd)!r}")
    numbers = {str(each): each for each in known} | {each: int(float(each)) for each in found}
    if known and 0 not in known and 0 in numbers.values():
        raise InputError("the labels count their classes from 0, but the class file has no value 0")
    return {each: (number + 1, known.get(number, str(number))) for each, number in numbers.items()}
