"""YOLO's label files: a line for each object, with its class and then a polygon or a box, as shares of the
image's width and height. A prediction ends in its confidence."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.cropped_masks import Box, CroppedMask
from lsm_seg.data.decoded import Shape
from lsm_seg.formats.annotations import Title
from lsm_seg.formats.polygons import fill_centres, joined, outlines
from lsm_seg.formats.reading import reading

_OVERSHOOT = 0.5  # An object may reach out of the image; coordinates in pixels go much further.


class YoloAnnotations:
    def __init__(self, path: Path) -> None:
        with reading(path, "YOLO labels"):
            self._lines = path.read_text(encoding="utf-8-sig").split("\n")
        self._positions = [
            position for position, line in enumerate(self._lines) if line.strip()[:1] not in ("", "#")
        ]

    @property
    def titles(self) -> list[Title]:
        return [Title(f"line {place + 1}", self._lines[place].split()[0][:40]) for place in self._positions]

    def check_size(self, shape: Shape) -> None:
        """ClassProbabilities fit any size."""

    def rough(self, index: int, shape: Shape) -> CroppedMask | Box:
        _, words, _ = self._fields(index)
        if len(words) < 4:
            raise InputError(
                "it needs a class and then a box or three points, with spaces between the numbers"
            )
        try:
            shares = np.array([float(word) for word in words]).reshape(-1, 2)
        except ValueError as error:
            raise InputError(f"{str(error).rpartition(': ')[2]} is not a number like 0.25") from None
        if not np.abs(shares - 0.5).max() <= 0.5 + _OVERSHOOT:
            raise InputError("its coordinates are not shares of the image's size, from 0 to 1")
        points = shares * shape[::-1]
        if len(points) == 2:
            return Box.around(points[0] + np.maximum(points[1], 0) * [[-0.5], [0.5]], shape)
        return fill_centres([points], shape)

    def revised(self, masks: Mapping[int, CroppedMask], shape: Shape) -> str:
        lines = list(self._lines)
        for index, mask in masks.items():
            rough = self.rough(index, shape)
            if isinstance(rough, Box) or rough.iou(mask) < 1:
                category, _, confidence = self._fields(index)
                shares = joined(outlines(mask, shape)) / shape[::-1]
                words = [category, *(f"{share:.6f}" for share in shares.ravel()), *confidence]
                lines[self._positions[index]] = " ".join(words)
        return "\n".join(lines)

    def _fields(self, index: int) -> tuple[str, list[str], list[str]]:
        """The class, the coordinates, and the confidence if there is one."""
        category, *words = self._lines[self._positions[index]].split()
        count = len(words) // 2 * 2
        return category, words[:count], words[count:]
