"""A rough mask's classes, and what its labels say."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import Classes, Code, distinct_colours
from lsm_seg.data.interpret.label_maps import Codes, classes_in, present_values
from lsm_seg.data.void import WHITE, binary_classes, void_in_mask

BINARY_CLASSES = Classes(("0", "255"), ((0, 0, 0), (255, 255, 255)), (0, WHITE))


def mask_classes(
    codes: Codes, classes: Classes | None, unknown: Collection[Code]
) -> tuple[Classes, list[int]]:
    """Two classes at least, in the mask's colours if `classes` has none; and the values taken for void."""
    if classes is not None and not codes.coloured:
        if classes.values == (0, 1):
            classes = binary_classes(classes, [codes.present], unknown)
        if codes.palette is not None and classes.colours == distinct_colours(len(classes)):
            own = codes.palette.take(classes.values, axis=0, mode="clip").tolist()
            classes = replace(classes, colours=tuple(map(tuple, own)))
    void = [] if codes.coloured else void_in_mask(codes.present, classes, unknown)
    if classes is not None:
        painted = all(codes.colour_of(int(code)) in classes.colours for code in codes.present)
        return classes, [] if painted and len(set(classes.colours)) == len(classes) else void
    found = classes_in(codes, [*unknown, *void])
    if len(found) > 1:
        return found, void
    unmarked = len(codes.present) > len(found) + len(void) or codes.transparent is not None
    if unmarked or not found:
        raise InputError("the mask marks fewer than two classes; mark the background too")
    # An empty or a full binary mask, as any batch has some.
    value, colour = found.values[0], found.colours[0]
    if value:
        return Classes(("0", str(value)), ((0, 0, 0), colour), (0, value)), void
    return replace(BINARY_CLASSES, colours=(colour, (255, 255, 255))), void


def is_binary_on(pixels: np.ndarray, ground: np.ndarray) -> bool:
    """Whether `ground` is where the pixels are 0, and all others have one value."""
    return np.array_equal(ground, pixels == 0) and len(present_values(pixels)) <= 2


def label_probabilities(count: int) -> np.ndarray:
    """Row l is certain of class l. The last row, for unmarked pixels, is uniform."""
    return np.concatenate([np.eye(count), np.full((1, count), 1 / count)], dtype=np.float32)


def with_confidence(shares: np.ndarray, confidence: float | np.ndarray) -> np.ndarray:
    """A mask's shares (..., L) as probabilities: a whole share gets `confidence`, the others the rest."""
    sure = confidence[..., None] if isinstance(confidence, np.ndarray) else confidence
    other = (1 - sure) / (shares.shape[-1] - 1)
    return (shares * sure + (1 - shares) * other).astype(np.float32, copy=False)
