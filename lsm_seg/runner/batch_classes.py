"""One list of classes and one void for a set of masks, so that a channel or a label means the same in each.

Each mask is still solved with its own classes, so its result does not depend on the others'.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from lsm_seg._base.errors import InputError
from lsm_seg._base.threads import map_threads
from lsm_seg.data.classes import WHITE, Classes, distinct_colours
from lsm_seg.data.interpret.mask_rules import BINARY_CLASSES
from lsm_seg.data.interpret.unlabelled import border_shares, zero_is_background, zero_is_in_doubt
from lsm_seg.data.scores import lazy_labels
from lsm_seg.engine.read.source import SampleSource

Sources = Mapping[Path, SampleSource]
_MOST_CLASSES = 256  # More are the ids of objects, which mean nothing from one file to the next.
_MOST_IDS = 2**15 - 1  # In a clip they do.
_MOST_SAMPLED = 9  # images, whose borders tell the background


def surveyed(batch: Sources, limit: float) -> dict[Path, SampleSource]:
    """Each with its `survey`: the categories of annotations, or how a map of labels is read on its own."""

    def survey(files: SampleSource) -> dict[str, Any]:
        with suppress(InputError, OSError):  # Its own job reports that.
            if files.annotation_format:
                annotations = files.annotations()
                found = sorted({title.category for title in annotations.titles})
                return {"categories": found, "numbers": getattr(annotations, "numbers", ())}
            if files.could_be_mask:
                with files.scores_alone(files.extent().shape, limit) as (scores, _):
                    own = scores.reading
                if own and own.source in ("values", "colours") and own.kind == "labels":
                    return {"classes": own.classes.entries, "held": own.held, "void": WHITE in own.void}
        return {}

    found = zip(batch.items(), map_threads(survey, list(batch.values())), strict=True)
    return {image: files.told(survey=json.dumps(own)) for (image, files), own in found}


def agreed(batch: Sources) -> dict[Path, SampleSource]:
    """The sources of those `surveyed` masks that would be read or written otherwise than the batch."""
    masks = {image: each for image, files in batch.items() if "classes" in (each := files.surveyed)}
    own = {image: Classes.from_entries(each["classes"]) for image, each in masks.items()}
    void = [image for image, each in masks.items() if each["void"]]
    white = [image for image, each in masks.items() if void and WHITE in each["held"]]
    binary = [image for image in white if {*masks[image]["held"]} <= {0, WHITE}]
    if white and (len(void) < len(white) or len(void) <= len(binary)):
        raise InputError(
            f"255 looks like void in the mask of {void[0].name}, but a class in that of {white[0].name}; "
            "give --unknown 255 if it is void, or list it with --classes"
        )
    named = any(files.inputs.unary.options.classes for files in batch.values())
    of_clips = any(files.inputs.of_clips for files in batch.values())
    classes = (
        max(own.values(), key=len, default=None) if named else united([*own.values()], bool(void), of_clips)
    )
    others = (image for image, each in own.items() if classes and each.names != classes.names)
    told = {image: batch[image].told(classes=classes) for image in others}
    for image in white:
        stated = batch[image].inputs.unary.options.classes
        told[image] = told.get(image, batch[image]).with_options(
            unknown=(WHITE,), classes=stated or (classes if image in binary else None)
        )
    return told


def keeps_zero(batch: Sources, limit: float) -> bool:
    """Whether an unnamed class 0 is a class like the others, by the borders of a few of the images."""
    shares, are_masks, images = [], True, sorted(batch)
    for files in (batch[image] for image in images[:: len(images) // _MOST_SAMPLED + 1]):
        if not files.scores or files.has_instances or files.inputs.unary.options.classes:
            return False
        with suppress(InputError, OSError), files.scores_alone(files.extent().shape, limit) as (scores, _):
            if not zero_is_in_doubt(files.classes or scores.classes):
                return False
            shares.append(border_shares(lazy_labels(scores), scores.classes))
            are_masks = bool(scores.reading and scores.reading.from_mask)
    return bool(shares) and not zero_is_background(shares, are_masks)


def united(found: list[Classes], white_is_void: bool = False, of_clips: bool = False) -> Classes | None:
    """All that the masks hold. An empty mask is 0/255 too, but says nothing of the others' values."""
    found = sorted({each for each in found if each.names != BINARY_CLASSES.names}, key=repr)
    coloured = any(each.is_coloured for each in found)
    colours: dict[Any, Any] = {
        key: colour
        for each in found
        for key, colour in zip(each.colours if coloured else each.values, each.colours, strict=True)
        if not (white_is_void and key == WHITE)
    }
    if not 2 <= len(keys := sorted(colours)) <= (_MOST_IDS if of_clips else _MOST_CLASSES):
        return None
    if coloured:
        return Classes.named((f"#{bytes(key).hex()}" for key in keys), keys)
    own = tuple(map(colours.__getitem__, keys))  # Masks that lack different values deal them out differently.
    return Classes(
        tuple(map(str, keys)), own if len({*own}) == len(own) else distinct_colours(len(own)), tuple(keys)
    )
