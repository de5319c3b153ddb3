"""What the annotation formats share: one image's annotations, as masks and back."""

import json
import math
from collections.abc import Collection, Container, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from lsm_seg._base.errors import InputError, dimensions, reading
from lsm_seg.data.classes import reserved_label
from lsm_seg.data.cropped_masks import Box, CroppedMask
from lsm_seg.data.interpret.instances import Title
from lsm_seg.data.windows import Shape


class Labelled(NamedTuple):
    """An object to be written, with its category's number, from 1, and name. `depth` is a Layer's."""

    number: int
    name: str
    mask: CroppedMask
    depth: float = 0
    track: int | None = None  # Its id throughout a clip.


class Layer(NamedTuple):
    """What the format's own tools draw of the annotation at `position`. A greater `depth` lies on top."""

    depth: float
    position: int
    category: str
    mask: CroppedMask
    is_object: bool = True


class ImageAnnotations(Protocol):
    """One image's annotations, each known by its position in `titles`."""

    @property
    def titles(self) -> list[Title]: ...

    @property
    def listed(self) -> Sequence[str]:
        """The categories in the order of their numbers, if the file gives one."""

    def check_size(self, shape: Shape) -> None:
        """Raise if they were drawn on an image of another size."""

    def rough(self, index: int, shape: Shape) -> CroppedMask | Box | str:
        """For one that is to be left alone, what it is, such as "crowds". Raises InputError for a bad one."""

    def layers(self, index: int, mask: CroppedMask | None, shape: Shape) -> list[Layer]:
        """With `mask` in place of its own, or else as it came, even if it is not refined."""

    def revised(self, masks: Mapping[int, CroppedMask], shape: Shape) -> Any:
        """The annotations as their format holds them, with these masks in place of the rough ones."""

    def reread(self, revised: Any) -> "ImageAnnotations":
        """What `revised` gave, with each annotation in its position still."""

    def restored(self, revised: Any, indices: Collection[int]) -> Any:
        """What `revised` gave, with these annotations as they came."""


def put_back(given: Sequence[Any], revised: Sequence[Any], positions: Container[int]) -> list[Any]:
    return [given[position] if position in positions else entry for position, entry in enumerate(revised)]


def read_json(path: Path) -> Any:
    with reading(path, "JSON"):
        return json.loads(path.read_bytes())


def check_stated_size(height: Any, width: Any, shape: Shape) -> None:
    """Tools that do not know the size leave it out or write 0."""
    try:
        stated = int(height), int(width)
    except (TypeError, ValueError, OverflowError):
        return
    if min(stated) > 0 and stated != shape:
        hint = "; they may ignore its EXIF rotation" * (stated[::-1] == shape)
        raise InputError(
            f"the annotations are for {dimensions(stated)} pixels but the image is {dimensions(shape)}{hint}"
        )


def marks_on(
    annotations: ImageAnnotations, shape: Shape
) -> tuple[dict[int, CroppedMask | Box], dict[int, str], dict[int, str]]:
    """By position: those that can be refined, the faults of the bad ones, and what the others are."""
    annotations.check_size(shape)
    marks: dict[int, CroppedMask | Box] = {}
    faults, others = {}, {}
    for index in range(len(annotations.titles)):
        try:
            if isinstance(rough := annotations.rough(index, shape), str):
                others[index] = rough
            elif isinstance(rough, CroppedMask) and not rough.area:
                raise InputError("it covers no pixel of the image")
            else:
                marks[index] = rough
        except InputError as error:
            faults[index] = str(error)
    return marks, faults, others


def layers_of(annotations: ImageAnnotations, masks: Mapping[int, CroppedMask], shape: Shape) -> list[Layer]:
    """From the bottom up, less the bad annotations."""
    found = []
    for index in range(len(annotations.titles)):
        with suppress(InputError):
            found += [each for each in annotations.layers(index, masks.get(index), shape) if each.mask.area]
    return sorted(found, key=lambda each: each.depth)


def unordered(index: int, category: str, mask: CroppedMask | Box, is_object: bool = True) -> list[Layer]:
    """In a format that gives no order, the smaller lie on top, and what is no object below them all."""
    mask = mask.filled if isinstance(mask, Box) else mask
    depth = -mask.area if is_object and reserved_label(category) is None else -math.inf
    return [Layer(depth, index, category, mask, is_object)]
