"""YOLO's label files: a line for each object, with its class and then a box or a polygon, as fractions of the
image's width and height. A prediction adds its confidence, and a tracker its id.

Oriented boxes and poses have the same form. No line says which it is, so the whole file decides.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path

import cv2
import numpy as np

from lsm_seg._base.errors import InputError, reading
from lsm_seg.data.cropped_masks import Box, CroppedMask
from lsm_seg.data.interpret.instances import Title
from lsm_seg.data.windows import Shape, extent
from lsm_seg.formats.annotations import Labelled, Layer, put_back, unordered
from lsm_seg.formats.polygons import OutlinedMask, Polygon, one_outline, window_of

NO_OUTLINES = 'the lines are {}, not outlines; if they are outlines, give `kind="instances"`'
_OVERSHOOT = 0.5  # An object may reach out of the image; coordinates in pixels go much further.
_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


def class_number(text: str) -> int | None:
    return int(float(text)) if re.fullmatch(r"\d{1,4}(\.0*)?", text) else None


class YoloAnnotations:
    """`other_task` is "poses" or "oriented boxes" if the lines look so, unless they `are_outlines`."""

    def __init__(self, path: Path | None, are_outlines: bool = False) -> None:
        with reading(path or "", "YOLO labels"):
            self._lines = path.read_text(encoding="utf-8-sig").split("\n") if path else []
        self._positions = [at for at, line in enumerate(self._lines) if line.strip()[:1] not in ("", "#")]
        rows = []
        for position in self._positions:
            with suppress(InputError):
                rows.append(_numbers(self._lines[position].split()[1:]))
        self._tracked = _are_tracked(rows)
        self.other_task = (
            "" if are_outlines else _other_task([row[: len(row) - self._tracked] for row in rows])
        )

    @property
    def titles(self) -> list[Title]:
        return [Title(f"line {place + 1}", self._lines[place].split()[0][:40]) for place in self._positions]

    @property
    def listed(self) -> list[str]:
        """Every number up to the largest, so that none moves."""
        found = {class_number(title.category): title.category for title in self.titles}
        return [found.get(number, str(number)) for number in range(max(filter(None, found), default=0) + 1)]

    def check_size(self, shape: Shape) -> None:
        """Fractions fit any size."""

    def rough(self, index: int, shape: Shape) -> CroppedMask | Box | str:
        if self.other_task:
            return NO_OUTLINES.format(self.other_task)
        _, points, _ = self._fields(index)
        if len(points) == 2:
            return Box.around(_corners(points) * shape[::-1], shape)
        return _fill([_in_pixels(points, shape)], shape)

    def layers(self, index: int, mask: CroppedMask | None, shape: Shape) -> list[Layer]:
        rough = mask or self.rough(index, shape)
        if self.other_task == "oriented boxes":
            rough = _fill([_in_pixels(self._fields(index)[1], shape)], shape)
        category = self._lines[self._positions[index]].split()[0][:40]
        return [] if isinstance(rough, str) else unordered(index, category, rough)

    def revised(self, masks: Mapping[int, CroppedMask], shape: Shape) -> str:
        """Ultralytics rejects boxes among polygons, so a box without a mask becomes its four corners."""
        lines = list(self._lines)
        for index, position in enumerate(() if self.other_task else self._positions):
            with suppress(InputError):
                category, points, tail = self._fields(index)
                mask, is_box = masks.get(index), len(points) == 2
                if mask and (is_box or _fill([_in_pixels(points, shape)], shape).iou(mask) < 1):
                    points = _outline(mask, shape)
                elif is_box:
                    points = _corners(points).clip(0, 1)
                else:
                    continue
                lines[position] = " ".join([category, _text(points), *tail])
        return "\n".join(lines)

    def reread(self, revised: str) -> "YoloAnnotations":
        new = copy(self)
        new._lines = revised.split("\n")
        return new

    def restored(self, revised: str, indices: Collection[int]) -> str:
        return "\n".join(
            put_back(self._lines, revised.split("\n"), {self._positions[index] for index in indices})
        )

    def _fields(self, index: int) -> tuple[str, Polygon, list[str]]:
        """The class, the points, and the words for any confidence and id."""
        category, *words = self._lines[self._positions[index]].split()
        count = (len(words) - self._tracked) // 2 * 2
        points = _numbers(words[:count]).reshape(-1, 2)
        if not np.abs(points - 0.5).max() <= 0.5 + _OVERSHOOT:
            raise InputError("its coordinates are not fractions of the image's size, from 0 to 1")
        return category, points, words[count:]


def yolo_lines(objects: Sequence[Labelled], shape: Shape) -> str:
    """Its classes count from 0. A track's id comes last, as Ultralytics writes it."""
    rows = ((each.number - 1, _text(_outline(each.mask, shape)), each.track) for each in objects)
    return "".join(" ".join(str(word) for word in row if word is not None) + "\n" for row in rows)


def _in_pixels(points: Polygon, shape: Shape) -> Polygon:
    """In single precision, as Ultralytics has them."""
    return (points.astype(np.float32) * np.array(shape[::-1], np.float32)).astype(float)


def _fill(polygons: Sequence[Polygon], shape: Shape) -> CroppedMask:
    """As Ultralytics fills them: it truncates the vertices, and OpenCV draws the outline too."""
    window, corner = window_of(polygons, shape)
    canvas = np.zeros(extent(window), np.uint8)
    for points in polygons:
        cv2.fillPoly(canvas, [points.astype(np.int32) - corner.astype(np.int32)], (1,))
    return OutlinedMask.drawn(CroppedMask(window, canvas.view(bool)), polygons)


def _outline(mask: CroppedMask, shape: Shape) -> Polygon:
    return one_outline(mask, shape, fill=_fill, inset=0.5) / shape[::-1]


def _text(points: Polygon) -> str:
    return " ".join(f"{value:.6f}" for value in points.ravel())


def _numbers(words: Sequence[str]) -> np.ndarray:
    if len(words) < 4:
        raise InputError("it needs a class and then a box or three points, with spaces between the numbers")
    try:
        return np.nan_to_num([float(word) for word in words], nan=1e9).clip(-1e9, 1e9)
    except ValueError as error:
        raise InputError(f"{str(error).rpartition(': ')[2][:40]} is not a number like 0.25") from None


def _corners(box: np.ndarray) -> Polygon:
    """Of a box's centre and size."""
    return box[0] + _CORNERS * np.maximum(box[1], 0)


def _is_box(row: np.ndarray) -> bool:
    """Whether the first four numbers could be a box in the image."""
    return bool(row[2:4].min() > 0 and np.abs(_corners(row[:4].reshape(2, 2)) - 0.5).max() < 0.52)


def _are_tracked(rows: Sequence[np.ndarray]) -> bool:
    """Whether each line ends in an id. A lone 1 may instead be a vertex on the image's lower edge."""
    if not rows or any(len(row) < 5 or row[-1] < 1 or row[-1] % 1 for row in rows):
        return False
    if all(len(row) % 3 == 1 and np.isin(row[6::3], (0, 1, 2)).all() for row in rows):
        return False  # The visibility of keypoints.
    row = max(rows, key=lambda row: row[-1])
    if row[-1] > 1 or len(row) % 2:
        return True
    if len(rows) > 1 or len(row) == 6:  # No two tracks have one id.
        return len(rows) == 1 and _is_box(row)
    first, *_, before, last = row.reshape(-1, 2)
    return bool(min(np.hypot(*(last - first)), np.hypot(*(last - before))) > np.hypot(*(first - before)))


def _other_task(rows: Sequence[np.ndarray]) -> str:
    lengths = {len(row) for row in rows}
    if len(lengths) != 1 or min(lengths) < 6:
        return ""
    if 2 * sum(map(_is_pose, rows)) > len(rows):
        return "poses"
    return "oriented boxes" * (min(lengths) in (8, 9) and 2 * sum(map(_is_parallelogram, rows)) >= len(rows))


def _is_parallelogram(row: np.ndarray) -> bool:
    a, b, c, d = row[:8].reshape(4, 2)
    return bool(np.hypot(*(a - b + c - d)) < 0.1 * np.hypot(*(a - c)))


def _is_pose(row: np.ndarray) -> bool:
    """Whether it is a box with keypoints in it, (x, y) or (x, y, visibility), that make no sound outline."""
    centre, size, outline = row[:2], row[2:4], row[: len(row) // 2 * 2].reshape(-1, 2)
    for width in (3, 2) if _is_box(row) else ():
        count, left = divmod(len(row) - 4, width)
        keypoints = row[4 : len(row) - left].reshape(count, width)
        if left > 1 or not count:
            continue
        if width == 3 and np.isin(keypoints[:, 2], (0, 1, 2)).all() and (count > 2 or 2 in keypoints):
            return True
        placed = keypoints[keypoints[:, :2].any(axis=1), :2]
        inside = (np.abs(placed - centre) <= 0.6 * size).all(axis=1)
        # As an outline, the box's size is the second vertex, which would lie near the first.
        step = np.abs(size - centre)
        if inside.sum() >= 0.75 * len(placed) and step.max() > 0.03:
            return bool((step > size / 2).any()) or _crosses_itself(outline[:200])
    return False


def _crosses_itself(points: Polygon) -> bool:
    (x, y), (dx, dy) = points.T, (np.roll(points, -1, axis=0) - points).T
    sides = dx[:, None] * (y - y[:, None]) - dy[:, None] * (x - x[:, None])  # Of each vertex, by each edge.
    straddled = sides * np.roll(sides, -1, axis=1) < -1e-12
    return bool((straddled & straddled.T).any())
