"""Whether a mask is a trimap or a true matte. `corner` is any part of its scores, which tells their kind."""

from collections.abc import Callable, Iterable

import cv2
import numpy as np

from lsm_seg.data.scores import Scores

_TRUE_MATTE = 0.35  # The picture explains more than this of a true matte's finest detail.
_GREYS = range(96, 161)  # of a trimap


def as_alpha(scores: Scores, background: int) -> np.ndarray:
    """A trimap's grey, or what is unmarked, is ½."""
    if scores.kind != "labels":
        return scores.values[..., 1 - background].astype(np.float32).clip(0, 1)
    values = scores.classes.values
    if values[-1] in _GREYS:  # Its white was taken for void.
        return np.array([0, 0.5, 1], np.float32)[scores.values]
    return np.array([*np.linspace(0, 1, len(values)), 0.5], np.float32)[scores.values]


def is_trimap(corner: Scores, alpha: Callable[[], np.ndarray]) -> bool:
    """Whether grey or unmarked pixels lie between black and white, as a band and not as a ground."""
    values = corner.classes.values
    shaded = len(values) == 2 or (values[1] in _GREYS and values[2] == 255)
    if corner.kind != "labels" or corner.classes.background or not shaded:
        return False
    given = alpha()
    steps = np.concatenate([np.abs(np.diff(given, axis=axis)).ravel() for axis in (0, 1)])
    between = np.count_nonzero(steps == 0.5) > 2 * np.count_nonzero(steps == 1)
    return bool(between and given.max() == 1 and (len(values) == 3 or np.mean(given == 0.5) < 0.5))


def is_matte(corner: Scores, parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> bool:
    """From parts of the picture and of alpha. A blur or a network's output lacks the finest detail."""
    if corner.kind != "probability" or len(corner.classes) != 2:
        return False
    if corner.confidence_given and np.min(corner.confidence) >= 0.99:
        return True
    sums = np.zeros(2)
    for picture, alpha in parts:
        sums += _detail(picture, alpha)
        if sums[1] > 500:  # Enough of an outline has been seen.
            break
    return bool(sums[0] > _TRUE_MATTE * sums[1])


def _detail(picture: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """The energy of alpha's finest detail: what a colour channel's explains in 9×9 windows, and all."""
    own, colours = (cv2.Laplacian(each.astype(np.float32), -1) for each in (alpha, picture))
    shared, energy = cv2.blur(colours * own[..., None], (9, 9)), cv2.blur(colours**2, (9, 9))
    return np.array([(shared**2 / (energy + 1)).max(axis=-1).sum(), np.square(own).sum()])
