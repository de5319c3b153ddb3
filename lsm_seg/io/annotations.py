"""What the annotation formats share: one image's annotations, as masks and back."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import dimensions
from lsm_seg.arrays.decoded import Shape
from lsm_seg.arrays.patches import Patch
from lsm_seg.io.reading import reading


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, points: np.ndarray, shape: Shape) -> "Box":
        inside = np.clip(points, 0, shape[::-1])
        if np.ptp(inside, axis=0).min() < 1:
            raise InputError("its box holds no pixel of the image")
        return cls(*inside.min(axis=0).tolist(), *inside.max(axis=0).tolist())


class Title(NamedTuple):
    name: str  # Where to find it in its file, such as "line 3".
    category: str


class Sheet(Protocol):
    """One image's annotations, each known by its position in `titles`."""

    @property
    def titles(self) -> list[Title]: ...

    def check_size(self, shape: Shape) -> None:
        """Raise if they were drawn on an image of another size."""

    def rough(self, index: int, shape: Shape) -> Patch | Box | None:
        """None for one that is to be left alone, such as a crowd. Raises InputError for a bad one."""

    def revised(self, masks: Mapping[int, Patch], shape: Shape) -> Any:
        """The annotations as their format holds them, with these masks in place of the rough ones."""


def read_json(path: Path) -> Any:
    with reading(path, "JSON"):
        return json.loads(path.read_bytes())


def check_stated_size(height: Any, width: Any, shape: Shape) -> None:
    """Tools that do not know the size leave it out or write 0."""
    try:
        stated = int(height), int(width)
    except (TypeError, ValueError):
        return
    if min(stated) > 0 and stated != shape:
        hint = "; they may ignore its EXIF rotation" * (stated[::-1] == shape)
        raise InputError(
            f"the annotations are for {dimensions(stated)} pixels but the image is {dimensions(shape)}{hint}"
        )
