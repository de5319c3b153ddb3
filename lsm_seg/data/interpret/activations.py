"""Class activation maps, which lack a background; and the list of the classes that an image holds."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import VOID, Classes, checked_classes, distinct_colours
from lsm_seg.data.interpret.planes import Planes
from lsm_seg.data.interpret.score_reading import ScoreReading, Source
from lsm_seg.data.rules import Rule
from lsm_seg.data.scores import ScoreOptions, Scores


def activation_reading(planes: Planes, source: Source, options: ScoreOptions) -> ScoreReading:
    """There is a map for each class but the background, or for each that is present."""
    maps = Planes(planes.grey()[..., None]) if source == "grey" else planes
    count, classes = maps.channels, options.classes
    listed = [entry for entry in options.present or () if entry not in (0, "0")]
    if classes is None:
        classes = Classes.named(["background", *map(str, range(1, count + 1))])
        numbers = sorted(int(entry) for entry in listed if str(entry).isdecimal())
        if len(set(numbers)) == count and numbers[-1] > count:
            colours = tuple(distinct_colours(numbers[-1] + 1)[value] for value in (0, *numbers))
            classes = Classes(("background", *map(str, numbers)), colours, (0, *numbers))
    elif len(classes) == count and classes.background is None:
        classes = classes.after_background()
    classes = replace(classes, background=classes.background or 0)
    if len(listed) == count < max(classes.values):
        channels = tuple(_positions(listed, classes))
    else:
        channels = tuple(
            at for at in range(len(checked_classes(classes, count + 1))) if at != classes.background
        )
    white: float | tuple[float, ...] = 1
    if options.kind != "logit" and maps.span[1] > 1:
        peaks = maps.known.reshape(-1, count).max(axis=0).tolist()
        white = 255 if maps.values.dtype == np.uint8 else tuple(peak if peak > 0 else 1 for peak in peaks)
    return ScoreReading(
        "logit" if options.kind == "logit" else "probability",
        source,
        classes,
        f"activation maps over a background of {options.background_threshold:g}",
        (Rule.ACTIVATIONS,) * (white != 1),
        white=white,
        background=options.background_threshold,
        channels=channels,
    )


def only_present(scores: Scores, options: ScoreOptions) -> Scores:
    """`scores` with no chance for the classes that are not listed. Their channels stay."""
    if options.present is None:
        return scores
    present = np.zeros(len(scores.classes), bool)
    present[_positions(options.present, scores.classes)] = True
    present[scores.classes.background or 0] |= options.background_threshold is not None
    if not present.any():
        raise InputError("`present` must list a class")
    if scores.kind == "labels":
        return replace(scores, values=np.where(present[scores.values], scores.values, np.int32(VOID)))
    if scores.kind == "probability":
        values = np.maximum(scores.values, 1e-30) * present
        return replace(scores, values=values / values.sum(axis=-1, keepdims=True))
    never = np.inf if scores.kind == "energy" else -np.inf
    values = np.where(present, scores.values, never)
    if (values == never).all(axis=-1).any():
        raise InputError("at some pixels the scores forbid every class in `present`")
    return replace(scores, values=values)


def _positions(listed: Iterable[int | str], classes: Classes) -> list[int]:
    """Of classes that are given by name, or by the value that labels have for them."""
    known = {str(key): at for keys in (classes.values, classes.names) for at, key in enumerate(keys)}
    if odd := [entry for entry in listed if str(entry) not in known]:
        first, last = classes.values[0], classes.values[-1]
        raise InputError(f"`present` lists {odd[0]}, which is no class's name or value ({first} to {last})")
    return [known[str(entry)] for entry in listed]
