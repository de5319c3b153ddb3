"""Any prediction as a list of objects or a picture of classes, from which each format is written."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import Classes
from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.data.decoded import Shape
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.windows import Large, mapped, widened
from lsm_seg.engine.read.sample import Sample
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.formats.annotations import Labelled
from lsm_seg.formats.geojson import feature_collection
from lsm_seg.formats.labelme import labelme_bytes, labelme_content
from lsm_seg.formats.polygons import OutlinedMask
from lsm_seg.formats.yolo import yolo_lines

Category = tuple[int, str]  # Its number, from 1, and its name.
OBJECT = (1, "object")


def require_flat(shape: Shape, what: str) -> None:
    if len(shape) != 2:
        raise InputError(f"{what} cannot be used with a volume")


def categories_of(classes: Classes) -> dict[int, Category]:
    """Of the objects' classes, by position. Those without names keep their values as their numbers."""
    names = {at: classes.names[at] for at in classes.objects}
    if any(name != str(classes.values[at]) for at, name in names.items()):
        return {at: (number, names[at]) for number, at in enumerate(names, 1)}
    if classes.background == 0 and [*names.values()] in (["1"], ["255"]):
        return {1: OBJECT}
    return {at: (int(name), name) for at, name in names.items() if int(name) > 0}


def instance_categories(target: InstanceSet) -> list[Category]:
    """Instances that have no names are all of one category."""
    names = target.classes.names[1:]
    if target.kind != "multilabel" and all(name.isdigit() or name[:1] == "#" for name in names):
        return [OBJECT] * len(names)
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names), 1)}
    return [(numbers[name], name) for name in names]


def instance_masks(prediction: Prediction, simplify: float | None) -> list[OutlinedMask]:
    target = prediction.sample.target
    assert prediction.instances is not None and isinstance(target, InstanceSet)
    return [
        OutlinedMask(
            piece.mask.window, piece.mask.values, getattr(given, "vertices", ()), piece.marginals, simplify
        )
        for given, piece in zip(target.masks, prediction.instances.pieces, strict=True)
    ]


def connected_objects(
    labels: Large, marginals: Large | None, categories: Mapping[int, Category], simplify: float | None
) -> Iterator[Labelled]:
    """Each connected part of each class. Corners connect."""
    from scipy.ndimage import find_objects, label

    labels = labels[()]
    for position, category in categories.items():
        parts = label(labels == position, np.ones((3, 3)))[0]
        for number, window in enumerate(find_objects(parts), 1):
            near, own = widened(window, 4, labels.shape), None
            if marginals is not None:
                own = CroppedMask(near, marginals[(*near, slice(position, position + 1))][..., 0].copy())
            yield Labelled(*category, OutlinedMask(window, parts[window] == number, (), own, simplify))


def class_picture(labels: Large, values: Sequence[int], colours: Sequence) -> tuple[Large, np.ndarray | None]:
    """The pixels and palette of a PNG in which each label has its value."""
    if not 0 <= min(values) <= max(values) < 1 << 16:
        raise InputError(
            f"a PNG holds values from 0 to 65535, and these are from {min(values)} to {max(values)}"
        )
    table, palette = np.array(values, np.min_scalar_type(max(values))), None
    if table.dtype == np.uint8:
        palette = np.zeros((256, 3), np.uint8)
        palette[table] = colours
    return mapped(table.take, labels), palette


def annotation_bytes(
    to: str, objects: Sequence[Labelled], sample: Sample, image: Path, folder: Path
) -> bytes:
    """An image's own file in YOLO's, labelme's or GeoJSON's format, as it is written into `folder`."""
    if to == "yolo":
        return yolo_lines(objects, sample.shape).encode()
    if to == "labelme":
        return labelme_bytes(labelme_content(objects, sample.shape), image, folder)
    return json.dumps(feature_collection(objects, sample.shape, sample.georeference)).encode() + b"\n"
