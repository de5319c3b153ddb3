"""COCO's JSON: a data set with `images` and `annotations`, a list of results, or one image's from SAM."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from lsm_seg._base.errors import InputError, dimensions
from lsm_seg.data.cropped_masks import Box, CroppedMask
from lsm_seg.data.interpret.instances import Title
from lsm_seg.data.windows import Shape, extent, whole
from lsm_seg.formats.annotations import Labelled, Layer, check_stated_size, put_back, unordered
from lsm_seg.formats.polygons import checked_points, decoded_rle, fill_centres, joined, outlines

_TURNED = "rotated boxes"


def is_sam(content: Any) -> bool:
    """Whether it is a list of masks that names no images, and so belongs to the image of the file's name."""
    entries = _annotations(content)
    if not isinstance(entries, list) or (isinstance(content, dict) and content.get("images")):
        return False
    one_image = isinstance(content, dict) and isinstance(content.get("image"), dict)
    return one_image or not any(isinstance(entry, dict) and "image_id" in entry for entry in entries)


def is_coco(content: Any) -> bool:
    return isinstance(_annotations(content), list) and not is_sam(content)


def coco_entries(objects: Sequence[Labelled], shape: Shape, rle: bool = False) -> list[dict[str, Any]]:
    """New annotations, which lack only their ids."""
    entries = [
        {"category_id": each.number, "iscrowd": 0} | ({} if each.track is None else {"track_id": each.track})
        for each in objects
    ]
    masks = {index: each.mask for index, each in enumerate(objects)}
    changes = CocoAnnotations(entries, [], (None, None), rle, False).revised(masks, shape)
    return [entry | change for entry, change in zip(entries, changes, strict=True)]


def coco_dataset(images: Sequence[tuple[str, Shape, list]], names: Mapping[int, str]) -> dict[str, Any]:
    """Of each image's file name, shape and `coco_entries`, and the categories' names."""
    entries = [{"image_id": key, **entry} for key, (*_, own) in enumerate(images, 1) for entry in own]
    return {
        "info": {},
        "images": [
            {"id": key, "file_name": name, "height": height, "width": width}
            for key, (name, (height, width), _) in enumerate(images, 1)
        ],
        "annotations": [{"id": key, **entry} for key, entry in enumerate(entries, 1)],
        "categories": [{"id": key, "name": name} for key, name in names.items()],
    }


class CocoFile:
    """A whole file. Images are known by their ids as text, since files mix 7 and "7".

    Attributes:
        file_names: each image's, by id. A list of results has none.
        faults: what is wrong with the annotations that belong to no image.
    """

    def __init__(self, content: Any, path: Path) -> None:
        self._content, self._are_results = content, isinstance(content, list)
        self._annotations = content if self._are_results else content["annotations"]
        self._images = {str(image.get("id")): image for image in self._listed("images", path)}
        self._categories = {
            str(each.get("id")): each.get("name") for each in self._listed("categories", path)
        }
        self._parents = {str(each.get("supercategory")) for each in self._listed("categories", path)}
        if len(self._images) < len(self._listed("images", path)):
            raise InputError(f"{path}: two images have one id, so their annotations cannot be told apart")
        self.file_names = {key: _file_name(image, key) for key, image in self._images.items()}
        self.positions: dict[str, list[int]] = {}
        self.faults: dict[Title, str] = {}
        for position, entry in enumerate(self._annotations):
            key = str(entry["image_id"]) if isinstance(entry, dict) and "image_id" in entry else None
            if key is None or (self._images and key not in self._images):
                fault = "it has no image_id" if key is None else f"no image has the id {key}"
                self.faults[self._title(position)] = fault
            else:
                self.positions.setdefault(key, []).append(position)

    @cached_property
    def category_names(self) -> list[str]:
        """In the order of their ids, less the category that Roboflow puts above all the others."""
        keys = sorted(self._categories, key=lambda key: key.zfill(20))
        used = {str(entry.get("category_id")) for entry in self._annotations if isinstance(entry, dict)}
        is_root = (
            len(keys) > 1
            and keys[0] not in used
            and self._parents == {"none", str(self._categories[keys[0]])}
        )
        return [str(self._categories[key] or key) for key in keys[is_root:]]

    def knows(self, key: str) -> bool:
        return key in self.positions or key in self.file_names

    def of_image(self, key: str, rle: bool = False) -> "CocoAnnotations":
        positions, image = self.positions.get(key, []), self._images.get(key, {})
        return CocoAnnotations(
            [self._annotations[position] for position in positions],
            [self._title(position) for position in positions],
            (image.get("height"), image.get("width")),
            rle,
            self._are_results,
            self.category_names,
            key,
        )

    def as_bytes(self, revised: Mapping[str, Sequence[dict[str, Any]]]) -> bytes:
        """With what the annotations of these images gave as `revised`."""
        entries = list(self._annotations)
        for key, changes in revised.items():
            for position, change in zip(self.positions.get(key, []), changes, strict=True):
                entries[position] = entries[position] | change
        content = entries if self._are_results else self._content | {"annotations": entries}
        return json.dumps(content).encode() + b"\n"  # ASCII: pycocotools opens it in the locale's encoding.

    def _listed(self, name: str, path: Path) -> list[dict[str, Any]]:
        entries = [] if self._are_results else self._content.get(name) or []
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise InputError(f"{path}: `{name}` must be a list of objects")
        return entries

    def _title(self, position: int) -> Title:
        return _title(self._annotations[position], position, self._categories)


@dataclass(frozen=True)
class CocoAnnotations:
    entries: list[dict[str, Any]]
    titles: list[Title]
    stated_size: tuple[Any, Any]
    rle: bool
    are_results: bool  # They get no key that they lack: pycocotools takes a result's area from any bbox.
    listed: Sequence[str] = ()
    image_id: str | None = None

    def check_size(self, shape: Shape) -> None:
        check_stated_size(*self.stated_size, shape)

    def rough(self, index: int, shape: Shape) -> CroppedMask | Box | str:
        entry = self.entries[index]
        # CVAT calls each RLE a crowd, and gives each annotation the attribute `occluded`.
        brushed = isinstance(entry.get("segmentation"), dict) and "occluded" in _attributes(entry)
        if _is_set(entry.get("iscrowd")) and not brushed:
            return "crowds (iscrowd)"
        if _is_set(entry.get("ignore")):
            return "regions to ignore"
        return _TURNED if _rotation(entry) else self._drawn(entry, shape)

    def layers(self, index: int, mask: CroppedMask | None, shape: Shape) -> list[Layer]:
        entry, rough = self.entries[index], mask or self.rough(index, shape)
        category = "__ignore__" if _is_set(entry.get("ignore")) else self.titles[index].category
        if isinstance(rough, str):
            return unordered(index, category, self._drawn(entry, shape), is_object=rough == _TURNED)
        return unordered(index, category, rough)

    @staticmethod
    def _drawn(entry: dict[str, Any], shape: Shape) -> CroppedMask | Box:
        segmentation = entry.get("segmentation")
        if isinstance(segmentation, dict) and segmentation:
            return _read_rle(segmentation, shape)
        if _is_bitmap(segmentation, shape):
            return CroppedMask.of(np.array(segmentation, bool))
        if segmentation and segmentation != [[]]:
            return _read_polygons(segmentation, shape)
        box = entry.get("bbox")
        if not isinstance(box, list) or len(box) != 4:
            raise InputError("it has neither a segmentation nor a bbox of four numbers")
        corner, size = checked_points(box, shape, least=2)
        if angle := _rotation(entry):
            return fill_centres([cv2.boxPoints(((corner + size / 2).tolist(), size.tolist(), angle))], shape)
        return Box.around(np.array([corner, corner + np.maximum(size, 0)]), shape)

    def revised(self, masks: Mapping[int, CroppedMask], shape: Shape) -> list[dict[str, Any]]:
        """The keys that change, for each entry."""
        return [
            self._changes(entry, masks[index], shape) if index in masks else {}
            for index, entry in enumerate(self.entries)
        ]

    def reread(self, revised: Any) -> "CocoAnnotations":
        return replace(self, entries=[old | new for old, new in zip(self.entries, revised, strict=True)])

    def restored(self, revised: Any, indices: Collection[int]) -> list[dict[str, Any]]:
        return put_back([{}] * len(revised), revised, indices)

    def _changes(self, entry: dict[str, Any], mask: CroppedMask, shape: Shape) -> dict[str, Any]:
        given: Any = entry.get("segmentation")
        segmentation: Any
        was_rle, was_box = isinstance(given, dict) and bool(given), not given or given == [[]]
        if self.rle or was_rle or (was_box and self.are_results):
            plain = was_rle and not self.rle and isinstance(given["counts"], list)
            segmentation = (given if was_rle else {}) | _encode(mask, shape, plain)
        elif _is_bitmap(given, shape):
            segmentation = mask.within(whole(shape)).astype(type(given[0][0])).tolist()
        elif not was_box and isinstance(given[0], list) and _read_polygons(given, shape).iou(mask) == 1:
            segmentation = [part for part in given if len(part) >= 6] or given
        else:
            polygons = list(map(joined, outlines(mask, shape)))
            segmentation = [points.ravel().tolist() for points in polygons]
            mask = fill_centres(polygons, shape)
        rows, columns = window = mask.trimmed().window
        box = [columns.start, rows.start, *extent(window)[::-1]]
        measures = {"area": mask.area, "bbox": box}
        stated = [key for key in measures if not self.are_results or entry.get(key) not in (None, [])]
        return {"segmentation": segmentation} | {key: measures[key] for key in stated}


class SamAnnotations:
    """One image's own file: the list of SAM's automatic masks, or SA-1B's `image` and `annotations`."""

    def __init__(self, content: Any, rle: bool = False) -> None:
        self._content = content
        self._outer = content if isinstance(content, dict) else {}
        entries = [each if isinstance(each, dict) else {} for each in _annotations(content)]
        image = self._outer["image"] if isinstance(self._outer.get("image"), dict) else {}
        self.titles = [_title(entry, position, {}) for position, entry in enumerate(entries)]
        self._own = CocoAnnotations(
            entries, self.titles, (image.get("height"), image.get("width")), rle, True
        )
        self.check_size, self.rough, self.layers = self._own.check_size, self._own.rough, self._own.layers
        self.listed: Sequence[str] = ()

    def revised(self, masks: Mapping[int, CroppedMask], shape: Shape) -> Any:
        entries, changes = list(_annotations(self._content)), self._own.revised(masks, shape)
        for index in masks:
            if self._outer.get("box_format", "xywh") != "xywh":  # Grounded SAM keeps its detector's corners.
                changes[index].pop("bbox", None)
            entries[index] = entries[index] | changes[index]
        return self._outer | {"annotations": entries} if self._outer else entries

    def reread(self, revised: Any) -> "SamAnnotations":
        return SamAnnotations(revised)

    def restored(self, revised: Any, indices: Collection[int]) -> Any:
        entries = put_back(_annotations(self._content), _annotations(revised), indices)
        return self._outer | {"annotations": entries} if self._outer else entries


def _is_set(flag: Any) -> bool:
    return flag not in (None, 0, "0")


def _attributes(entry: dict[str, Any]) -> dict[str, Any]:
    return entry["attributes"] if isinstance(entry.get("attributes"), dict) else {}


def _rotation(entry: dict[str, Any]) -> float:
    """The degrees by which CVAT turns a box about its centre."""
    angle, is_box = _attributes(entry).get("rotation"), entry.get("segmentation") in (None, [], [[]])
    return angle % 180 if is_box and isinstance(angle, int | float) and abs(angle) < 1e6 else 0


def _annotations(content: Any) -> Any:
    return content.get("annotations") if isinstance(content, dict) else content


def _title(entry: Any, position: int, categories: Mapping[str, Any]) -> Title:
    entry = entry if isinstance(entry, dict) else {}
    category = str(entry.get("category_id", ""))
    name = f"annotation {entry['id']}" if "id" in entry else f"entry {position + 1}"
    return Title(name, str(categories.get(category) or category))


def _file_name(image: dict[str, Any], key: str) -> str:
    """LVIS names its images only by their addresses."""
    return str(image.get("file_name") or image.get("coco_url") or key)


def _is_bitmap(segmentation: Any, shape: Shape) -> bool:
    """SAM's default is an array, which `tolist` makes rows of true and false."""
    rows = segmentation if isinstance(segmentation, list) and len(segmentation) == shape[0] else [None]
    return all(isinstance(row, list) and len(row) == shape[1] == row.count(0) + row.count(1) for row in rows)


def _read_polygons(segmentation: Any, shape: Shape) -> CroppedMask:
    if not isinstance(segmentation, list):
        raise InputError("its segmentation is neither polygons nor RLE")
    parts = segmentation if all(isinstance(part, list) for part in segmentation) else [segmentation]
    # Tracing tools leave stray parts of a point or two beside the real ones.
    real = [part for part in parts if len(part) not in (0, 2, 4)] or parts
    return fill_centres([checked_points(part, shape) for part in real], shape)


def _read_rle(rle: dict[str, Any], shape: Shape) -> CroppedMask:
    from pycocotools import mask as coding

    if rle.get("size") != list(shape):
        raise InputError(f"its RLE has the size {rle.get('size')}, but the image is {dimensions(shape)}")
    counts, pixels = rle.get("counts"), shape[0] * shape[1]
    # pycocotools trusts the counts: short ones leave it reading memory that it never set.
    runs = _unpacked(counts) if isinstance(counts, str) else counts
    if (
        not isinstance(runs, list)
        or not all(isinstance(run, int | float) and 0 <= run <= pixels and run % 1 == 0 for run in runs)
        or sum(runs) != pixels
    ):
        raise InputError("its RLE's counts do not add up to the image's pixels")
    return CroppedMask.of(decoded_rle(coding.frPyObjects({"size": shape, "counts": runs}, *shape)))


def _unpacked(text: str) -> list[int]:
    """Each character holds five bits of a signed number; from the fourth on, runs are differences."""
    runs: list[int] = []
    number = shift = 0
    for code in (ord(character) - ord("0") for character in text):
        number, shift = number | (code & 31) << shift, shift + 5
        if shift > 64:
            raise InputError("its RLE's counts are malformed")
        if not code & 32:
            runs.append(number - (bool(code & 16) << shift) + (runs[-2] if len(runs) > 2 else 0))
            number = shift = 0
    return runs


def _encode(mask: CroppedMask, shape: Shape, plain: bool) -> dict[str, Any]:
    from pycocotools import mask as coding

    pixels = np.zeros(shape, np.uint8, order="F")
    pixels[mask.window] = mask.values
    text = coding.encode(pixels)["counts"].decode()
    return {"size": list(shape), "counts": _unpacked(text) if plain else text}
