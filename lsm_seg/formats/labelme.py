"""labelme's JSON: the shapes of one image. Those with one label and one group id are one object."""

import base64
import io
import json
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw

from lsm_seg._base.errors import InputError
from lsm_seg.data.cropped_masks import Box, CroppedMask
from lsm_seg.data.interpret.instances import Title
from lsm_seg.data.windows import Shape, around, extent, whole
from lsm_seg.formats.annotations import Labelled, Layer, check_stated_size, put_back
from lsm_seg.formats.polygons import (
    OutlinedMask,
    Polygon,
    checked_points,
    joined,
    one_outline,
    outlines,
    window_of,
)
from lsm_seg.formats.writing import picture_base64

_AREAS = ("polygon", "circle", "mask")
_INSET = 0.4  # labelme draws a polygon with its outline, which adds about this much all round.
_NO_OBJECTS = ("__ignore__", "_background_")  # labelme's own labels for regions that mask out other shapes.
_TURNED = ("oriented_rectangle", "rotation")  # The second is X-AnyLabeling's.
_LINE_WIDTH, _POINT_RADIUS = 10, 5


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and isinstance(content.get("shapes"), list)


class LabelmeAnnotations:
    listed: Sequence[str] = ()

    def __init__(self, content: dict[str, Any]) -> None:
        self._content = content
        self._shapes = [shape if isinstance(shape, dict) else {} for shape in content["shapes"]]
        groups: dict[object, list[int]] = {}
        for position, shape in enumerate(self._shapes):
            group = shape.get("group_id")
            key = position if group is None else (str(shape.get("label")), str(group))
            groups.setdefault(key, []).append(position)
        self._objects: list[list[int]] = []
        for members in groups.values():
            # Beside an outline, a rectangle is the object's box, and stays one.
            areas = [position for position in members if _type(self._shapes[position]) in _AREAS]
            self._objects += [areas] if areas else [[position] for position in members]
        names = ("+".join(str(position + 1) for position in members) for members in self._objects)
        labels = (str(self._shapes[members[0]].get("label", "")) for members in self._objects)
        self.titles = [Title(f"shape {name}", label) for name, label in zip(names, labels, strict=True)]

    def check_size(self, shape: Shape) -> None:
        check_stated_size(self._content.get("imageHeight"), self._content.get("imageWidth"), shape)

    def rough(self, index: int, shape: Shape) -> CroppedMask | Box | str:
        members = [self._shapes[position] for position in self._objects[index]]
        if members[0].get("label") in _NO_OBJECTS:
            return f"{members[0]['label']} regions"
        if _type(members[0]) not in (*_AREAS, "rectangle"):
            return f"shapes of the type {_type(members[0])}"
        if _type(members[0]) == "rectangle":
            return Box.around(checked_points(members[0].get("points"), shape, least=2), shape)
        return OutlinedMask.union([_drawn(member, shape) for member in members])

    def layers(self, index: int, mask: CroppedMask | None, shape: Shape) -> list[Layer]:
        """labelme draws each shape over those before it."""
        members, first = self._objects[index], self._shapes[self._objects[index][0]]
        parts = [_drawn(self._shapes[position], shape) for position in members]
        label, is_object = str(first.get("label", "")), _type(first) in (*_AREAS, "rectangle", *_TURNED)
        parts = _split(mask, parts) if mask else parts
        return [Layer(at, index, label, part, is_object) for at, part in zip(members, parts, strict=True)]

    def revised(self, masks: Mapping[int, CroppedMask], shape: Shape) -> dict[str, Any]:
        shapes = list(self._content["shapes"])
        for index, mask in masks.items():
            members = self._objects[index]
            if _type(shapes[members[0]]) == "rectangle":
                shapes[members[0]] = _redrawn(shapes[members[0]], mask, shape)
                continue
            parts = [_drawn(shapes[position], shape) for position in members]
            for position, part, own in zip(members, parts, _split(mask, parts), strict=True):
                if own.area and own.iou(part) < 1:
                    shapes[position] = _redrawn(shapes[position], own, shape)
        return self._content | {"shapes": shapes}

    def reread(self, revised: Any) -> "LabelmeAnnotations":
        new = LabelmeAnnotations(revised)
        # Boxes of one group, once they are polygons, would be one object.
        new._objects, new.titles = self._objects, self.titles
        return new

    def restored(self, revised: Any, indices: Collection[int]) -> dict[str, Any]:
        positions = {position for index in indices for position in self._objects[index]}
        return self._content | {"shapes": put_back(self._content["shapes"], revised["shapes"], positions)}


def labelme_content(
    objects: Sequence[Labelled], shape: Shape, picture: np.ndarray | None = None
) -> dict[str, Any]:
    """A new file, which holds the `picture` if there is one. The parts of an object share a group id."""
    shapes: list[dict[str, Any]] = []
    for group, (_, name, mask, _, track) in enumerate(objects, 1):
        parts = outlines(mask, shape, _fill, _INSET)
        entry = {
            "label": name,
            "group_id": track or (group if len(parts) > 1 else None),
            "shape_type": "polygon",
        }
        shapes += [entry | {"flags": {}, "points": joined(rings).tolist()} for rings in parts]
    return {
        "version": "5.0.0",
        "flags": {},
        "shapes": shapes,
        "imagePath": "image.png",
        "imageData": None if picture is None else picture_base64(Image.fromarray(picture)),
        "imageHeight": shape[0],
        "imageWidth": shape[1],
    }


def labelme_bytes(content: dict[str, Any], image: Path, folder: Path) -> bytes:
    """A file that labelme can open in `folder`: unless it holds the image, it looks for it from there."""
    stated = folder / str(content.get("imagePath")).replace("\\", "/")
    if not content.get("imageData") and os.path.abspath(stated) != str(image):  # noqa: PTH100
        content = content | {"imagePath": image.name}
        with suppress(ValueError):  # On another drive.
            content["imagePath"] = Path(os.path.relpath(image, folder)).as_posix()
    return json.dumps(content, indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def _type(shape: dict[str, Any]) -> Any:
    return shape.get("shape_type") or "polygon"


def _fill(polygons: Sequence[Polygon], shape: Shape) -> CroppedMask:
    """As labelme fills them: with their outlines."""
    window, corner = window_of(polygons, shape)
    canvas = Image.new("1", list(extent(window)[::-1]))
    for points in polygons:
        ImageDraw.Draw(canvas).polygon((points - corner).ravel().tolist(), outline=1, fill=1)
    return OutlinedMask.drawn(CroppedMask(window, np.asarray(canvas.convert("L")) > 0), polygons)


def _drawn(entry: dict[str, Any], shape: Shape) -> CroppedMask:
    kind = _type(entry)
    points = checked_points(entry.get("points"), shape, least={"point": 1, "polygon": 3}.get(str(kind), 2))
    if kind in ("polygon", *_TURNED):
        return _fill([points], shape)
    if kind in ("circle", "point"):
        radius = _POINT_RADIUS if kind == "point" else np.linalg.norm(points[1] - points[0])
        return _stroked("ellipse", points[0] + radius * np.array([[-1], [1]]), shape, outline=1)
    if kind == "rectangle":
        return _stroked("rectangle", np.array([points.min(axis=0), points.max(axis=0)]), shape, outline=1)
    if kind in ("line", "linestrip"):
        return _stroked("line", points, shape, width=_LINE_WIDTH)
    try:
        picture = Image.open(io.BytesIO(base64.b64decode(entry["mask"])), formats=["PNG"]).convert("L")
    except Exception:  # Decoders raise a dozen unrelated types.
        raise InputError("its mask is not a PNG in base64") from None
    values, (left, top) = np.asarray(picture), points.min(axis=0).astype(int).tolist()
    placed = CroppedMask((slice(top, top + len(values)), slice(left, left + values.shape[1])), values > 0)
    return CroppedMask.of(placed.within(whole(shape)))


def _stroked(figure: str, points: Polygon, shape: Shape, **style: int) -> CroppedMask:
    window, corner = window_of([points - _LINE_WIDTH, points + _LINE_WIDTH], shape)
    canvas = Image.new("L", list(extent(window)[::-1]))
    getattr(ImageDraw.Draw(canvas), figure)((points - corner).ravel().tolist(), fill=1, **style)
    return CroppedMask(window, np.asarray(canvas) > 0).trimmed()


def _redrawn(entry: dict[str, Any], mask: CroppedMask, shape: Shape) -> dict[str, Any]:
    if _type(entry) != "mask":
        polygon = one_outline(mask, shape, fill=_fill, inset=_INSET)
        return entry | {"points": polygon.tolist(), "shape_type": "polygon"}
    mask = mask.trimmed()
    rows, columns = mask.window
    corners = [[float(columns.start), float(rows.start)], [columns.stop - 1.0, rows.stop - 1.0]]
    return entry | {"points": corners, "mask": picture_base64(Image.fromarray(mask.values.astype(np.uint8)))}


def _split(mask: CroppedMask, parts: Sequence[CroppedMask]) -> list[CroppedMask]:
    """Each pixel of an object's mask goes to the nearest of its shapes."""
    if len(parts) == 1:
        return [mask]
    window = around(mask.window, *(part.window for part in parts))
    distances = np.array(
        [cv2.distanceTransform((~part.within(window)).view(np.uint8), cv2.DIST_L2, 5) for part in parts]
    )
    nearest = (distances == distances.min(axis=0)) & mask.within(window)
    return [replace(mask, window=window, values=own) for own in nearest]
