"""What a map of labels means by its void and by an unnamed class 0, when a set is written from it."""

import math
from collections.abc import Iterable

import numpy as np

from lsm_seg.data.classes import VOID, Classes
from lsm_seg.data.interpret.soft_masks import are_strokes
from lsm_seg.data.windows import Large, every, sampled

_LONGEST_SIDE = 2048  # of the pixels that are looked at


def has_lasting_void(labels: Large) -> bool:
    """Whether some pixels are VOID, and are to stay so. Between scribbles they are to be filled."""
    marked = _overview(labels) != VOID
    if marked.all():  # Of a large image, the overview may have missed some.
        return marked.shape != labels.shape
    return bool(marked.mean() > 0.5 or not are_strokes(marked)) and bool(marked.mean() > 0.2)


def zero_is_in_doubt(classes: Classes) -> bool:
    """Whether only its number makes the first of several classes the background."""
    return len(classes) > 2 and classes.background == 0 and classes.names[0] == "0"


def border_shares(labels: Large, classes: Classes) -> dict[int, np.ndarray]:
    """By its value, the share of the image's four sides that each class holds."""
    ends = (slice(0, 1), slice(-1, None))
    windows = [(*[slice(None)] * (labels.ndim - axis), end) for axis in (2, 1) for end in ends]
    sides = [labels[window].ravel() for window in windows]
    shares = [np.bincount(side[side != VOID], minlength=len(classes)) / len(side) for side in sides]
    return dict(zip(classes.values, np.transpose(shares), strict=True))


def zero_is_background(images: Iterable[dict[int, np.ndarray]], are_masks: bool) -> bool:
    """From the `border_shares` of some images. In scores it must surround the rest. In masks it is the
    custom, so it need only hold more of the border than any other class."""
    pooled: dict[int, np.ndarray] = {0: np.zeros(4)}
    for shares in images:
        pooled |= {value: pooled.get(value, 0) + own for value, own in shares.items()}
    if are_masks:
        return pooled[0].sum() >= max(map(np.sum, pooled.values()))
    shares_of_zero = pooled[0] / np.maximum(np.sum([*pooled.values()], axis=0), 1e-9)
    return bool(shares_of_zero.mean() > 0.5 and shares_of_zero.min() > 0.1)


def _overview(labels: Large) -> np.ndarray:
    step = math.ceil(max(labels.shape) / _LONGEST_SIDE)
    return labels[()] if step == 1 else sampled(labels, every(step, labels.shape))
