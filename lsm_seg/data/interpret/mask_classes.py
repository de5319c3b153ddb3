"""Which of a rough mask's values are classes, and which are void."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import WHITE, Classes, Code, binary_classes, distinct_colours, void_values
from lsm_seg.data.interpret.label_maps import Codes, classes_in
from lsm_seg.data.interpret.soft_masks import inside_areas

BINARY_CLASSES = Classes(("0", "255"), ((0, 0, 0), (255, 255, 255)), (0, WHITE))


def mask_classes(
    codes: Codes, classes: Classes | None, unknown: Collection[Code]
) -> tuple[Classes, list[int]]:
    """Two classes at least, in the mask's colours if `classes` has none; and the values taken for void."""
    if classes is not None:
        return (classes, []) if codes.coloured else _given_classes(codes, classes, unknown)
    void = [] if codes.coloured or unknown else _guessed_void(codes)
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


def _given_classes(codes: Codes, classes: Classes, unknown: Collection[Code]) -> tuple[Classes, list[int]]:
    strays = [value for value in _strays(codes) if value not in unknown and WHITE not in unknown]
    marked = [value for value in codes.present.tolist() if value not in (*strays, *unknown)]
    if classes.values == (0, 1):
        classes = binary_classes(classes, [np.array(marked)], unknown)
    if codes.palette is not None and classes.colours == distinct_colours(len(classes)):
        own = codes.palette.take(classes.values, axis=0, mode="clip").tolist()
        classes = replace(classes, colours=tuple(map(tuple, own)))
    painted = all(codes.colour_of(int(code)) in classes.colours for code in codes.present)
    if painted and len(set(classes.colours)) == len(classes):
        return classes, []
    void = [value for value in void_values(classes) if value in marked]
    left = set(marked) - set(void)
    if void and len(left) == 1 and (left == {0} or 2 * sum(map(codes.area, void)) > codes.size):
        raise InputError(
            f"the mask holds only {left.pop():g} and {void[0]}, and no class has the value {void[0]}; "
            "list it in the class file, or give it to `unknown` if those pixels are unlabelled"
        )
    return classes, [*void, *(value for value in strays if value not in classes.values)]


def _guessed_void(codes: Codes) -> list[int]:
    """255 is void beside class numbers, if they cover more than it does or it surrounds them."""
    found = codes.present.astype(np.int64)
    if len(found) < 2 or found[-1] != WHITE or not 0 < found[-2] < 224:
        return []
    # Greys that were chosen to be told apart by eye lie far from each other.
    if found[-2] >= 64 and not (np.diff(found[:-1]) < 16).any():
        return []
    if strays := _strays(codes):
        return strays
    if 2 * codes.area(WHITE) <= codes.size - codes.area(0):
        return [WHITE]
    white = codes.pixels == WHITE
    labelled = ~white & (codes.pixels != 0)
    axes = range(white.ndim)
    at_white = np.concatenate([np.diff(white, axis=axis)[np.diff(labelled, axis=axis)] for axis in axes])
    return [WHITE] * bool(at_white.mean() > 0.75 and not _are_negligible(codes))


def _strays(codes: Codes) -> list[int]:
    """The values of a few pixels that fill no area, in a mask that is otherwise 0 and 255."""
    if len(codes.present) < 3 or codes.present[0] != 0 or codes.present[-1] != WHITE:
        return []
    stray = _are_negligible(codes) and np.isin(codes.pixels[inside_areas(codes.pixels)], (0, WHITE)).all()
    return [int(value) for value in codes.present[1:-1]] * bool(stray)


def _are_negligible(codes: Codes) -> bool:
    """Whether the values other than 0 and 255 are."""
    blacks, whites = codes.area(0), codes.area(WHITE)
    return 100 * (codes.size - blacks - whites) <= min(blacks, whites)
