"""The one encoder: any prediction as a list of objects, or as a file in another format."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import (
    VOID,
    WHITE,
    Classes,
    Colour,
    distinct_colours,
    is_colour_name,
    reserved_label,
    with_void,
)
from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.data.interpret.label_maps import label_values, palette_of
from lsm_seg.data.raster import as_rgb, require_flat
from lsm_seg.data.windows import LazyArray, bands, mapped, widened
from lsm_seg.engine.read.sample import Sample
from lsm_seg.engine.result.instances import painted
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.formats.annotations import ImageAnnotations, Labelled, Layer, layers_of
from lsm_seg.formats.coco import coco_dataset, coco_entries
from lsm_seg.formats.geojson import feature_collection
from lsm_seg.formats.labelme import labelme_bytes, labelme_content
from lsm_seg.formats.pictures import write_png
from lsm_seg.formats.polygons import OutlinedMask
from lsm_seg.formats.yolo import yolo_lines

FORMATS = ("png", "coco", "yolo", "labelme", "geojson")
Category = tuple[int, str]  # Its number, from 1, and its name.
Categories = Mapping[Any, Category]
Drawing = Sequence[Layer] | None  # None without annotations.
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


def categories_of(prediction: Prediction, keeps_zero: bool | None = None) -> Categories:
    """Of the classes that are objects, by position; of annotations, by what their files call them.

    Whether it `keeps_zero` as an object may be for its set to say. Classes without names keep their values as
    their numbers, or one more if 0 is among them. Instances without names are all alike.
    """
    if annotations := _annotations_of(prediction):
        found = (each.category for each in annotations.titles)
        return numbered_categories(found, annotations.listed, getattr(annotations, "numbers", ()))
    background = prediction.background if keeps_zero is None else None if keeps_zero else 0
    classes = replace(prediction.output_classes, background=background)
    names = {at: classes.names[at] for at in classes.objects}
    if prediction.pieces is not None:
        names = dict(enumerate(classes.names[1:], 1))
        if prediction.instances.kind != "multilabel" and all(
            name.isdigit() or is_colour_name(name) for name in names.values()
        ):
            return dict.fromkeys(names, OBJECT)
    elif prediction.is_frame and classes.are_ids and _is_mask(prediction):
        return dict.fromkeys(names, OBJECT)
    elif all(name == str(classes.values[at]) for at, name in names.items()):
        if classes.background is not None and [*names.values()] in (["1"], ["255"]):
            return dict.fromkeys(names, OBJECT)
        return {at: (int(name) + ("0" in names.values()), name) for at, name in names.items()}
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names.values()), 1)}
    return {at: (numbers[name], name) for at, name in names.items()}


def _is_mask(prediction: Prediction) -> bool:
    is_filled = "from_keyframe" in prediction.details
    return is_filled or len(prediction.classes) == 2 or prediction.sample.corner.from_mask


def numbered_categories(
    found: Iterable[str], first: Sequence[str] = (), stated: Iterable[tuple[str, int]] = ()
) -> dict[str, Category]:
    """Of annotations: by the numbers that are `stated` or are their names, if each has one to itself.

    Otherwise those that are listed come `first`, and then the others in the order of the alphabet.
    """
    rest = sorted({*found} - {*first}, key=lambda name: name.zfill(20) if name.isdigit() else name)
    names = [name for name in dict.fromkeys([*first, *rest]) if reserved_label(name) is None]
    if all(re.fullmatch(r"0|[1-9]\d{0,2}", name) for name in names):  # As for a mask's values.
        stated = ((name, int(name)) for name in names)
    pairs = {(name, number) for name, number in stated if name in names}
    own = dict(pairs)
    if not len(names) == len(pairs) == len({*own.values()}):
        own = {name: number for number, name in enumerate(names, 1)}
    shift = 0 in own.values()
    return {name: (own[name] + shift, " ".join(name.split()) or OBJECT[1]) for name in names}


def drawing_of(prediction: Prediction) -> Drawing:
    """All of an image's annotations as their own tool would draw them, the refined ones as they now are."""
    if not (annotations := _annotations_of(prediction)):
        return None
    refined = zip(prediction.instances.positions, instance_masks(prediction, None), strict=True)
    # No annotation is lost: one of which nothing is left stays as it was.
    masks = {} if prediction.config.is_plain else {at: mask for at, mask in refined if mask.area}
    return layers_of(annotations, masks, prediction.sample.shape)


def _annotations_of(prediction: Prediction) -> ImageAnnotations | None:
    return None if prediction.pieces is None else prediction.instances.annotations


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
    prediction: Prediction, categories: Categories, tracing: Tracing, drawing: Drawing = None
) -> tuple[list[Labelled], int]:
    """Those drawn, or each instance, which may be empty, or each connected part; and the specks left out.

    Without a `min_area`, a speck is a part that is small and doubtful once a model has refined it.
    """
    require_flat(prediction.sample.shape, "a polygon")
    is_plain, least = prediction.config.is_plain, tracing.min_area
    if drawing is not None:
        found = list(_annotated(drawing, categories))
    elif prediction.pieces is not None:
        masks = enumerate(instance_masks(prediction, None), 1)
        found = [Labelled(*categories[at], mask, -mask.area) for at, mask in masks]
    else:
        found = list(_parts(prediction, categories))
    has_specks = least is None and not is_plain and prediction.pieces is None
    kept = (
        each for each in found if each.mask.area >= (least or 0) and not (has_specks and _is_speck(each.mask))
    )
    style: dict[str, Any] = {"simplify": tracing.simplify, "exact": is_plain}
    objects = [each._replace(mask=replace(each.mask, **style)) for each in kept]
    return objects, len(found) - len(objects)


def _annotated(layers: Sequence[Layer], categories: Categories) -> Iterator[Labelled]:
    """In their file's order. Background, or a region to ignore, cuts a hole in what lies below it."""
    holes, parts = [each for each in layers if reserved_label(each.category) is not None], defaultdict(list)
    for layer in (each for each in layers if each.is_object and reserved_label(each.category) is None):
        values = layer.mask.values
        for hole in (each.mask for each in holes if each.depth > layer.depth):
            values = values & ~hole.within(layer.mask.window)
        parts[layer.position, layer.category].append(layer._replace(mask=replace(layer.mask, values=values)))
    for (_, category), own in sorted(parts.items()):
        mask = replace(
            OutlinedMask.union([each.mask for each in own]), marginals=getattr(own[0].mask, "marginals", None)
        )
        yield Labelled(*categories[category], mask, own[-1].depth)


def _parts(prediction: Prediction, categories: Categories) -> Iterator[Labelled]:
    """Corners connect. In a clip of objects, all the parts of an id are one, which is its track."""
    from scipy.ndimage import find_objects, label

    labels, marginals = prediction.accepted[()], prediction.marginals
    are_tracks, values = prediction.is_frame and {*categories.values()} == {OBJECT}, prediction.classes.values
    for position, category in categories.items():
        if not prediction.class_counts[position]:
            continue
        inside = labels == position
        parts = inside.view(np.uint8) if are_tracks else label(inside, np.ones((3, 3)))[0]
        track = None if not are_tracks else 1 if values == (0, WHITE) else values[position]
        for number, window in enumerate(find_objects(parts), 1):
            near, own = widened(window, 4, labels.shape), None
            if marginals is not None:
                own = CroppedMask(near, marginals[(*near, slice(position, position + 1))][..., 0].copy())
            yield Labelled(*category, OutlinedMask(window, parts[window] == number, (), own), track=track)


def _is_speck(mask: Any) -> bool:
    sure = mask.marginals.within(mask.window)[mask.values].mean() if mask.marginals else 1
    return bool(mask.area * sure < _LEAST_EVIDENCE * (1 - sure))


def class_picture(
    prediction: Prediction, categories: Categories, drawing: Drawing, colours: Mapping[int, Colour]
) -> bytes:
    """A PNG of the labels, or of annotations' categories, some of whose numbers may have `colours`."""
    require_flat(prediction.sample.shape, "PNG")
    classes, labels = prediction.output_classes, prediction.accepted
    if drawing is not None:
        count = max((number for number, _ in categories.values()), default=0)
        own = map(colours.get, range(count + 1), ((0, 0, 0), *distinct_colours(count)))
        classes = Classes.named(map(str, range(count + 1)), own)
        numbers = (categories.get(each.category, [reserved_label(each.category)])[0] for each in drawing)
        table, masks = np.array([0, *numbers]), [each.mask for each in drawing]
        labels = LazyArray(labels.shape, table.dtype, lambda at: table[painted(masks, at, in_order=True)])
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
    if to != "coco":  # The others draw each over those before it.
        objects.sort(key=lambda each: each.depth)
    if to == "labelme":  # labelme cannot open a file whose image it does not find.
        picture = None if image else as_rgb(sample.image.pixels[()], sample.image.reading)
        return labelme_bytes(labelme_content(objects, sample.shape, picture), named, target.parent)
    if to == "coco":
        entries = coco_entries(objects, sample.shape)
        content = coco_dataset([(named.name, sample.shape, entries)], dict(sorted(categories.values())))
    else:
        content = feature_collection(objects, sample.shape, sample.georeference)
    return json.dumps(content).encode() + b"\n"
