"""What 255 means in a label map.

It is a class where the classes are given and have it, and the white of a binary mask where no 1 stands
beside it. Otherwise it is void in truth, and in a rough mask whose other values are class numbers.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from lsm_seg.data.classes import Classes, Code

VOID = -1  # The label of a pixel that has none.
WHITE = 255


def void_values(classes: Classes) -> list[int]:
    """The values of unlabelled pixels in truth of these classes."""
    return [value for value in (WHITE, VOID) if value not in classes.values]


def void_in_mask(found: np.ndarray, classes: Classes | None, unknown: Collection[Code]) -> list[int]:
    """Which of the sorted values `found` in a rough mask are void, though the user did not say so."""
    if classes is not None:
        return [value for value in void_values(classes) if value in found and value not in unknown]
    if unknown or len(found) < 2 or found[-1] != WHITE or not 0 < found[-2] < 224:
        return []
    # Greys that were chosen to be told apart by eye lie far from each other.
    others = found[:-1].astype(np.int64)
    return [WHITE] if others[-1] < 64 or (np.diff(others) < 16).any() else []


def class_values(found: Collection[int]) -> tuple[int, ...]:
    """Which of the values found in truth are classes."""
    return tuple(sorted(value for value in found if value != WHITE or 1 not in found))


def binary_classes(classes: Classes, masks: Iterable[np.ndarray], void: Collection[Code]) -> Classes:
    """Two classes, the second with the value that `masks` give it: 1 or 255. Others stay as they are.

    No single mask can tell: where others hold a 1, its 255 is void.
    """
    if classes.values not in ((0, 1), (0, WHITE)) or WHITE in void:
        return classes
    found: set[int] = set()
    for mask in masks:
        found |= {value for value in (1, WHITE) if value not in void and (mask == value).any()}
        if 1 in found:
            break
    return replace(classes, values=(0, *class_values(found))) if found else classes
