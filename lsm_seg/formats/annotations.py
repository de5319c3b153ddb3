"""What the annotation formats share: one image's annotations, as masks and back."""

import json
from collections.abc import Collection, Container, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from lsm_seg._base.errors import InputError, dimensions, reading
from lsm_seg.data.cropped_masks import Box, CroppedMask
from lsm_seg.data.interpret.instances import Title
from lsm_seg.data.windows import Shape


class Labelled(NamedTuple):
    """An object that is to be written, with its category's number, from 1, and name."""

    number: int
    name: str
    mask: CroppedMask


class ImageAnnotations(Protocol):
    """One image's annotations, each known by its position in `titles`."""

    @property
    def titles(self) -> list[Title]: ...

    def check_size(self, shape: Shape) -> None:
        """Raise if they were drawn on an image of another size."""

    def rough(self, index: int, shape: Shape) -> CroppedMask | Box | str:
        """For one that is to be left alone, what it is, such as "crowds". Raises InputError for a bad one."""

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
) -> tuple[dict[int, CroppedMask | Box], dict[int, str]]:
    """The annotations that can be refined, and the faults of the bad ones, by position."""
    annotations.check_size(shape)
    marks: dict[int, CroppedMask | Box] = {}
    faults = {}
    for index in range(len(annotations.titles)):
        try:
            rough = annotations.rough(index, shape)
            if isinstance(rough, CroppedMask) and not rough.area:
                raise InputError("it covers no pixel of the image")
        except InputError as error:
            faults[index] = str(error)
        else:
            marks |= {} if isinstance(rough, str) else {index: rough}
    return marks, faults


def left_alone(annotations: ImageAnnotations, shape: Shape, dealt_with: Container[int]) -> list[str]:
    """What the annotations are that `marks_on` gave neither as a mark nor as a fault."""
    others = (index for index in range(len(annotations.titles)) if index not in dealt_with)
    return sorted({str(annotations.rough(index, shape)) for index in others})
