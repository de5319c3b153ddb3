"""What 255 means in a label map.

It is a class where the classes are given and have it, and the white of a binary mask where no 1 stands
beside it. Otherwise it is void in truth, and in a rough mask where masks.py finds evidence of that.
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
