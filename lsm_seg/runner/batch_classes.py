"""One list of classes and one void for a batch of masks, so that a channel or a label means the same in each.

Each mask is still solved with its own classes, so its result does not depend on the others'.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lsm_seg._base.errors import InputError
from lsm_seg._base.threads import map_threads
from lsm_seg.data.classes import WHITE, Classes
from lsm_seg.data.interpret.mask_rules import BINARY_CLASSES
from lsm_seg.data.interpret.score_reading import ScoreReading
from lsm_seg.engine.read.source import SampleSource

_MOST_CLASSES = 256  # More are the ids of objects, which mean nothing from one file to the next.


def agreed(batch: Mapping[Path, SampleSource], limit: float) -> dict[Path, SampleSource]:
    """The sources of those masks that would be read or written otherwise than the batch."""

    def reading_of(files: SampleSource) -> ScoreReading | None:
        with suppress(InputError, OSError):  # Its own job reports that.
            return files.mask_reading(limit)
        return None

    found = map_threads(reading_of, list(batch.values())) if len(batch) > 1 else []
    readings = {image: reading for image, reading in zip(batch, found, strict=False) if reading}
    void = [image for image, each in readings.items() if WHITE in each.void]
    white = [image for image, each in readings.items() if void and WHITE in each.held]
    binary = [image for image in white if {*readings[image].held} <= {0, WHITE}]
    if white and (len(void) < len(white) or len(void) <= len(binary)):
        raise InputError(
            f"255 looks like void in the mask of {void[0].name}, but a class in that of {white[0].name}; "
            "give --unknown 255 if it is void, or list it with --classes"
        )
    named = any(files.inputs.unary.options.classes for files in batch.values())
    classes = None if named else united([each.classes for each in readings.values()], bool(void))
    others = (image for image, each in readings.items() if classes and each.classes.names != classes.names)
    told = {image: replace(batch[image], classes=classes) for image in others}
    for image in white:
        stated = batch[image].inputs.unary.options.classes
        told[image] = told.get(image, batch[image]).with_options(
            unknown=(WHITE,), classes=stated or (classes if image in binary else None)
        )
    return told


def united(found: list[Classes], white_is_void: bool = False) -> Classes | None:
    """All that the masks hold. An empty mask is 0/255 too, but says nothing of the others' values."""
    found = sorted({each for each in found if each.names != BINARY_CLASSES.names}, key=repr)
    coloured = any(each.is_coloured for each in found)
    colours: dict[Any, Any] = {
        key: colour
        for each in found
        for key, colour in zip(each.colours if coloured else each.values, each.colours, strict=True)
        if not (white_is_void and key == WHITE)
    }
    if not 2 <= len(keys := sorted(colours)) <= _MOST_CLASSES:
        return None
    if coloured:
        return Classes.named((f"#{bytes(key).hex()}" for key in keys), keys)
    return Classes(tuple(map(str, keys)), tuple(map(colours.__getitem__, keys)), tuple(keys))
