"""The one encoder: any prediction as a list of objects, or as a file in another format."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import VOID, Classes, distinct_colours, with_void
from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.data.interpret.label_maps import label_values, palette_of
from lsm_seg.data.raster import as_rgb, require_flat
from lsm_seg.data.windows import bands, mapped, widened
from lsm_seg.engine.read.sample import Sample
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.formats.annotations import Labelled
from lsm_seg.formats.coco import coco_dataset, coco_entries
from lsm_seg.formats.geojson import feature_collection
from lsm_seg.formats.labelme import labelme_bytes, labelme_content
from lsm_seg.formats.pictures import write_png
from lsm_seg.formats.polygons import OutlinedMask
from lsm_seg.formats.yolo import yolo_lines
from lsm_seg.models import ModelConfig

FORMATS = ("png", "coco", "yolo", "labelme", "geojson")
Category = tuple[int, str]  # Its number, from 1, and its name.
Categories = Mapping[int, Category]  # By the position of a class.
OBJECT = (1, "object")
_LEAST_EVIDENCE = 50  # A part's pixels times its odds. Under it, nearly none is an object of the truth.


@dataclass(frozen=True)
class Tracing:
    """How masks become objects: the options of `infer` by these names."""

    simplify: float | None = None
    min_area: int | None = None
    rle: bool = False

    def __post_init__(self) -> None:
        for name, value in (("simplify", self.simplify), ("min_area", self.min_area)):
            if value is not None and not 0 <= value < np.inf:
                raise InputError(f"`{name}` must be a number of pixels from 0, not {value}")


def categories_of(prediction: Prediction, known: Mapping[str, Category] | None = None) -> Categories:
    """Of the classes that are objects. Those of annotations may be `known` by their files' names for them.

    Classes without names keep their values as their numbers, or one more if 0 is among them. Instances
    without names are all alike.
    """
    classes = replace(prediction.output_classes, background=prediction.background)
    names = {at: classes.names[at] for at in classes.objects}
    if prediction.pieces is not None:
        given = prediction.instances
        names = dict(enumerate([title.category for title in given.titles] or classes.names[1:], 1))
        if given.titles:
            known = known or numbered_categories(names.values(), given.listed)
        elif given.kind != "multilabel" and all(name.isdigit() or name[:1] == "#" for name in names.values()):
            return dict.fromkeys(names, OBJECT)
    elif all(name == str(classes.values[at]) for at, name in names.items()):
        if classes.background is not None and [*names.values()] in (["1"], ["255"]):
            return dict.fromkeys(names, OBJECT)
        return {at: (int(name) + ("0" in names.values()), name) for at, name in names.items()}
    known = known or {name: (number, name) for number, name in enumerate(dict.fromkeys(names.values()), 1)}
    return {at: known[name] for at, name in names.items()}


def numbered_categories(found: Iterable[str], first: Sequence[str] = ()) -> dict[str, Category]:
    """Of annotations: those that are listed `first`, and then the others in the order of the alphabet."""
    rest = sorted({*found} - {*first}, key=lambda name: name.zfill(20) if name.isdigit() else name)
    return {
        name: (number, name or OBJECT[1]) for number, name in enumerate(dict.fromkeys([*first, *rest]), 1)
    }


def instance_masks(prediction: Prediction, simplify: float | None) -> list[OutlinedMask]:
    void = prediction.instances.void
    return [
        OutlinedMask(
            piece.mask.window,
            piece.mask.values if void is None else piece.mask.values & ~void[piece.mask.window],
            getattr(given, "vertices", ()),
            piece.marginals,
            simplify,
        )
        for given, piece in zip(prediction.instances.masks, prediction.pieces or (), strict=True)
    ]


def objects_of(
    prediction: Prediction, categories: Categories, tracing: Tracing
) -> tuple[list[Labelled], int]:
    """Each instance, which may be empty, or each connected part of each class; and the specks left out.

    Without a `min_area`, a speck is a part that is small and doubtful once a model has refined it.
    """
    require_flat(prediction.sample.shape, "a polygon")
    has_parts = prediction.pieces is None
    found = list((_parts if has_parts else _instances)(prediction, categories, tracing.simplify))
    if tracing.min_area is not None:
        objects = [each for each in found if each.mask.area >= tracing.min_area]
    elif has_parts and prediction.config.model != ModelConfig():
        objects = [each for each in found if not _is_speck(each.mask)]
    else:
        objects = found
    return objects, len(found) - len(objects)


def _instances(prediction: Prediction, categories: Categories, simplify: float | None) -> Iterator[Labelled]:
    for position, mask in enumerate(instance_masks(prediction, simplify), 1):
        if not mask.area and prediction.instances.titles:  # No annotation is lost: it stays as it was.
            rough = prediction.instances.filled[position - 1]
            mask = replace(mask, window=rough.window, values=rough.values, marginals=None)
        yield Labelled(*categories[position], mask)


def _parts(prediction: Prediction, categories: Categories, simplify: float | None) -> Iterator[Labelled]:
    """Corners connect."""
    from scipy.ndimage import find_objects, label

    labels, marginals = prediction.accepted[()], prediction.marginals
    for position, category in categories.items():
        if not prediction.class_counts[position]:
            continue
        parts = label(labels == position, np.ones((3, 3)))[0]
        for number, window in enumerate(find_objects(parts), 1):
            near, own = widened(window, 4, labels.shape), None
            if marginals is not None:
                own = CroppedMask(near, marginals[(*near, slice(position, position + 1))][..., 0].copy())
            yield Labelled(*category, OutlinedMask(window, parts[window] == number, (), own, simplify))


def _is_speck(mask: Any) -> bool:
    sure = mask.marginals.within(mask.window)[mask.values].mean() if mask.marginals else 1
    return bool(mask.area * sure < _LEAST_EVIDENCE * (1 - sure))


def class_picture(prediction: Prediction, categories: Categories) -> bytes:
    """A PNG of the labels, or of annotations' categories."""
    require_flat(prediction.sample.shape, "PNG")
    classes, labels = prediction.output_classes, prediction.accepted
    if prediction.pieces is not None and prediction.instances.titles:
        values = (0, *(number for number, _ in categories.values()))
        colours = ((0, 0, 0), *distinct_colours(max(values)))
        classes = Classes(classes.names, tuple(colours[value] for value in values), values)
    least, most = min(classes.values), max(classes.values)
    if least < 0 or most >= 1 << 16:
        raise InputError(f"a PNG holds values from 0 to 65535, and these are from {least} to {most}")
    if any((labels[band] == VOID).any() for band in bands(labels.shape, 4)):
        classes = with_void(classes, prediction.void_codes)
    pixels = mapped(partial(label_values, classes=classes), labels)
    write_png(file := BytesIO(), pixels, palette_of(classes, pixels.dtype))
    return file.getvalue()


def encode(
    sample: Sample,
    objects: Sequence[Labelled],
    to: str,
    image: Path | None,
    target: Path,
    categories: Categories,
) -> bytes:
    """One image's objects in one of the FORMATS, as they are written to `target`."""
    objects, named = [each for each in objects if each.mask.area], image or target.with_suffix(".png")
    if to == "yolo":
        return yolo_lines(objects, sample.shape).encode()
    if to == "labelme":  # labelme cannot open a file whose image it does not find.
        picture = None if image else as_rgb(sample.image.pixels[()], sample.image.reading)
        return labelme_bytes(labelme_content(objects, sample.shape, picture), named, target.parent)
    if to == "coco":
        entries = coco_entries(objects, sample.shape)
        content = coco_dataset([(named.name, sample.shape, entries)], dict(sorted(categories.values())))
    else:
        content = feature_collection(objects, sample.shape, sample.georeference)
    return json.dumps(content).encode() + b"\n"
