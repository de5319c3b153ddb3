"""How far a rough outline is off on average, in pixels, estimated from the input alone."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from lsm_seg._base.threads import map_threads
from lsm_seg.refiner.corrections import Corrector, largest_scale, shrunk, shrunk_logit
from lsm_seg.refiner.noise import outline_of_noise
from lsm_seg.refiner.outlines import distance_to_boundary, outline, specks
from lsm_seg.refiner.probabilities import ClassProbabilities
from lsm_seg.refiner.windows import Index

_SIDE, _CROPS = 64, 8
_FARTHEST_ERROR = 16  # An error further from the outline is a wrong object, not a rough one.
_SPECK = 6  # A lone pixel adds more to the outline than to the errors, yet is the surest sign of them.
_NOISE = 3.0  # likewise, for each pixel around a blot of noise
_SEEN_AT_ALL, _SEEN_WELL = 0.7, 2.5  # pixels
_BELIEVED, _BELIEVED_BEYOND = 3.0, 0.3  # pixels of roughness, and the fraction of the rest
_LARGE_OBJECT = 6  # times that it could shrink
_ERRORS_A_SEEN_ONE, _ERRORS_A_SEEN_ONE_IN_SCORES = 1.6, 1.2


def estimate_roughness(corrector: Corrector, picture: np.ndarray, probabilities: ClassProbabilities) -> float:
    places = np.flatnonzero(outline(probabilities.labels))
    chosen = places[spread_ranks(len(places))].tolist()
    return roughness_around(
        corrector,
        chosen,
        probabilities.stats.areas,
        probabilities.labels.shape,
        lambda box: (picture[box], probabilities, box),
        probabilities.hard,
    )


def spread_ranks(length: int) -> np.ndarray:
    """Which pixels of an outline to look at, counted in row order."""
    count = min(_CROPS, 2 + length // (4 * _SIDE)) if length else 0
    return ((np.arange(count) + 0.5) * length / max(count, 1)).astype(int)


def roughness_around(
    corrector: Corrector,
    places: Sequence[int],
    sizes: np.ndarray,
    shape: tuple[int, ...],
    view: Callable[[Index], tuple[np.ndarray, ClassProbabilities, Index]],
    hard: bool,
    largest_side: float = np.inf,
) -> float:
    """From crops along the outline: the pixels that seem to be on the wrong side, for each of its length.

    `view` gives a box's picture, probabilities that hold the box, and its index into those.
    """
    if not places:
        return 0.0
    most = min(largest_scale(sizes.sum() - sizes.max(), shape), largest_side / _SIDE)

    def errors(scale: int, place: int) -> tuple[float, float]:
        *plane, y, x = np.unravel_index(place, shape)
        side = _SIDE * scale
        top, left = np.clip(np.array([y, x]) - side // 2, 0, np.maximum(np.array(shape[-2:]) - side, 0))
        picture, probabilities, box = view((*plane, slice(top, top + side), slice(left, left + side)))
        meeting = probabilities.labels[box][y - top : y - top + 2, x - left : x - left + 2].ravel()
        logit = shrunk_logit(probabilities.logit(int(meeting[sizes[meeting].argmin()]), box), scale)
        distances = distance_to_boundary(logit > 0)
        wrong = corrector.wrong(shrunk(picture, scale), logit)
        seen = wrong[distances < _FARTHEST_ERROR].sum() + _SPECK * specks(logit > 0)
        if not hard and scale == 1:
            seen += _NOISE * outline_of_noise(picture, logit > 0)
        return float(seen), float(np.count_nonzero(distances < 1) / 2)

    def seen(scale: int) -> float:
        wrong, lengths = np.array(map_threads(partial(errors, scale), places)).T
        return max(float(wrong.sum() / max(lengths.sum(), 1)), 0)

    scale, found = 1, seen(1)
    # Large errors look smaller than they are, so a large object is looked at from further away too.
    while 2 * scale <= most and (found > _SEEN_WELL or (found > _SEEN_AT_ALL and most >= _LARGE_OBJECT)):
        if (coarser := seen(2 * scale)) < _SEEN_AT_ALL:
            break
        scale, found = 2 * scale, coarser
    roughness = found * scale * (_ERRORS_A_SEEN_ONE if hard else _ERRORS_A_SEEN_ONE_IN_SCORES)
    if corrector.learned and not hard:
        return roughness
    # Far from the outline, shadows and like colours pass for errors, and too wide a search follows them.
    return min(roughness, _BELIEVED + _BELIEVED_BEYOND * (roughness - _BELIEVED))
