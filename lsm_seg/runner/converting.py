"""`infer --to`: each image's objects in another format, under one numbering of the batch's categories."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from os.path import commonpath, relpath
from pathlib import Path

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import Classes, distinct_colours
from lsm_seg.data.cropped_masks import Box
from lsm_seg.engine.instance_prediction import InstancePrediction
from lsm_seg.engine.read.sample_files import SampleFiles
from lsm_seg.engine.result import encoding as conversion
from lsm_seg.engine.result.encoding import OBJECT, Category
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.formats.annotations import Labelled
from lsm_seg.formats.class_files import read_classes
from lsm_seg.formats.coco import coco_dataset, coco_entries
from lsm_seg.formats.png_rows import write_png
from lsm_seg.runner.batch_classes import Written
from lsm_seg.runner.destination import Content
from lsm_seg.runner.file_names import KINDS
from lsm_seg.runner.pairing import Pairing
from lsm_seg.runner.records import Record


@dataclass(frozen=True)
class Conversion:
    """`categories` are those of annotations, by what their files call them."""

    to: str
    categories: Mapping[str, Category] = field(default_factory=dict)

    @property
    def summary_name(self) -> str | None:
        """Of the file that the whole batch shares."""
        listed = self.to == "yolo" or (self.to == "png" and self.categories)
        return "annotations.coco.json" if self.to == "coco" else "classes.txt" if listed else None

    def of_image(
        self,
        prediction: Prediction,
        written: Written,
        files: SampleFiles,
        folder: Path,
        simplify: float | None,
        rle: bool,
    ) -> tuple[dict[str, Content], Record]:
        """Its files, and what its record keeps for the `summary`."""
        if isinstance(prediction, InstancePrediction):
            each = self._of_instances(prediction, files)
        else:
            each = list((by_label := conversion.categories_of(written.classes)).values())
        told: Record = {"categories": sorted(set(each))}
        if self.to == "png":
            values, colours = written.classes.values, written.classes.colours
            if files.annotation_format:
                values = (0, *(number for number, _ in each))
                palette = ((0, 0, 0), *distinct_colours(max(values)))
                colours = tuple(palette[value] for value in values)
            pixels, table = conversion.class_picture(written.labels, values, colours)
            return {"classes.png": partial(write_png, values=pixels, palette=table)}, told
        if isinstance(prediction, InstancePrediction):
            objects = []
            masks = conversion.instance_masks(prediction, simplify)
            for category, mask, given in zip(each, masks, prediction.target.masks, strict=True):
                if not mask.area and files.annotation_format:  # No annotation is lost: it stays as it was.
                    rough = given.filled if isinstance(given, Box) else given
                    mask = replace(mask, window=rough.window, values=rough.values, marginals=None)
                objects += [Labelled(*category, mask)] if mask.area else []
        else:
            objects = list(
                conversion.connected_objects(written.labels, written.marginals, by_label, simplify)
            )
        if self.to == "coco":  # As text, or each number would get a line of its own.
            return {}, told | {"converted": json.dumps(coco_entries(objects, prediction.sample.shape, rle))}
        content = conversion.annotation_bytes(self.to, objects, prediction.sample, files.image, folder)
        return {KINDS[self.to][0]: content}, told

    def summary(self, records: Sequence[Record], given: Sequence[Path]) -> str:
        """`given` are the images and folders on the command line, from which COCO's file names start."""
        names = dict(
            sorted(
                [*self.categories.values(), *(tuple(each) for one in records for each in one["categories"])]
            )
        )
        if self.to != "coco":
            lines = [names.get(number, str(number)) for number in range(1, max(names, default=0) + 1)]
            return "".join(f"{line}\n" for line in ["background"] * (self.to == "png") + lines)
        root = commonpath([(path if path.is_dir() else path.parent).resolve() for path in given])
        images = [
            (
                Path(relpath(record["image"], root)).as_posix(),
                record["shape"],
                json.loads(record["converted"]),
            )
            for record in sorted(records, key=lambda record: record["image"])
        ]
        return json.dumps(coco_dataset(images, names)) + "\n"

    def _of_instances(self, prediction: InstancePrediction, files: SampleFiles) -> list[Category]:
        if not files.annotation_format:
            return conversion.instance_categories(prediction.target)
        titles = files.annotations().titles
        return [self.categories[titles[position].category] for position in prediction.target.positions]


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
        if odd := [each for each in found if not re.fullmatch(r"\d{1,4}(\.0*)?", each)]:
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
    names += sorted(found - {*names}, key=lambda name: name.zfill(20) if name.isdigit() else name)
    return {name: (number, name or OBJECT[1]) for number, name in enumerate(dict.fromkeys(names), 1)}
