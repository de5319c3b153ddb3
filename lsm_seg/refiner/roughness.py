"""How far a rough outline is off on average, in pixels, estimated from the input alone."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from lsm_seg._base.threads import map_threads
from lsm_seg.data.windows import Shape
from lsm_seg.refiner.corrections import Corrector, largest_scale, shrunk, shrunk_logit
from lsm_seg.refiner.outlines import distance_to_boundary, outline, specks
from lsm_seg.refiner.probabilities import ClassProbabilities
from lsm_seg.refiner.windows import Index

_SIDE, _CROPS_A_CLASS, _MOST_CROPS = 64, 2, 8
_MOST_CROP_VALUES = 1 << 22  # probabilities in a crop, for memory's sake
_FARTHEST_ERROR = 16  # An error further from the outline is a wrong object, not a rough one.
_SPECK = 6  # A lone pixel adds more to the outline than to the errors, yet is the surest sign of them.
_NOISE = 3.0  # likewise, for each pixel around a blot of noise
_SEEN_AT_ALL, _SEEN_WELL = 0.7, 2.5  # pixels
_BELIEVED, _BELIEVED_BEYOND = 3.0, 0.3  # pixels of roughness, and the fraction of the rest
_LARGE_OBJECT = 6  # times that it could shrink
_ERRORS_A_SEEN_ONE, _ERRORS_A_SEEN_ONE_IN_SCORES = 1.6, 1.2
Crop = Callable[[Index, int], tuple[np.ndarray, np.ndarray]]  # A box's picture, and a class's lead in it.
_LARGEST_BLOT, _MANY_BLOTS = 150, 5  # pixels; in one crop
_SHOWN = 1.0  # the squared step to its surroundings, in their variance and its own


def estimate_roughness(
    corrector: Corrector, overview: ClassProbabilities, step: int, shape: Shape, crop: Crop
) -> float:
    """From crops along the outline: the pixels that seem to be on the wrong side, for each of its length.

    The outline is that of the `overview`, which has every `step`th pixel of an image of `shape`.
    """
    cells, sizes, hard = np.argwhere(outline(overview.labels)), overview.stats.areas, overview.hard
    if not len(cells):
        return 0.0
    # The network's judgement is steadier than that of colours, and dearer.
    enough = _CROPS_A_CLASS * int((sizes > 0).sum()) if corrector.learned else _MOST_CROPS
    count = min(enough, _MOST_CROPS, 2 + len(cells) * step // (4 * _SIDE))
    places = cells[((np.arange(count) + 0.5) * len(cells) / count).astype(int)]
    # The network sees far enough into scores that it needs only each object's uneven share of the area.
    sees_far = corrector.learned and not hard
    objects = max(len(overview.stats.corrected), 1) if sees_far else 1
    most = largest_scale((sizes.sum() - sizes.max()) * step**2 / objects**0.5, shape)
    most = min(most, (_MOST_CROP_VALUES / overview.count) ** 0.5 / _SIDE)

    def box_at(scale: int, cell: np.ndarray) -> tuple[int, ...]:
        """The lesser of the classes that meet there, and the corner of its crop."""
        meeting = overview.labels[(*cell[:-2], *(slice(at, at + 2) for at in cell[-2:]))].ravel()
        *plane, y, x = np.minimum(cell * step + step // 2, np.array(shape) - 1)
        side = _SIDE * scale
        corner = np.clip(np.array([y, x]) - side // 2, 0, np.maximum(np.array(shape[-2:]) - side, 0))
        return meeting[sizes[meeting].argmin()], *plane, *corner

    def errors(scale: int, box: tuple[int, ...]) -> tuple[float, float]:
        label, *plane, top, left = box
        rows, columns = (slice(start, start + _SIDE * scale) for start in (top, left))
        picture, logit = crop((*plane, rows, columns), label)
        logit = shrunk_logit(logit, scale)
        distances = distance_to_boundary(logit > 0)
        wrong = corrector.wrong(shrunk(picture, scale), logit)
        seen = wrong[distances < _FARTHEST_ERROR].sum() + _SPECK * specks(logit > 0)
        if not hard and scale == 1:
            seen += _NOISE * outline_of_noise(picture, logit > 0)
        return float(seen), float(np.count_nonzero(distances < 1) / 2)

    def seen(scale: int) -> float:
        boxes = Counter(box_at(scale, cell) for cell in places)  # In a small image they are all one.
        wrong, lengths = np.array(map_threads(partial(errors, scale), list(boxes))).T * list(boxes.values())
        return max(float(wrong.sum() / max(lengths.sum(), 1)), 0)

    scale, found = 1, seen(1)
    # Large errors look smaller than they are, so a large object is looked at from further away too.
    while 2 * scale <= most and (found > _SEEN_WELL or (found > _SEEN_AT_ALL and most >= _LARGE_OBJECT)):
        if (coarser := seen(2 * scale)) < _SEEN_AT_ALL:
            break
        scale, found = 2 * scale, coarser
    roughness = found * scale * (_ERRORS_A_SEEN_ONE if hard else _ERRORS_A_SEEN_ONE_IN_SCORES)
    if sees_far:
        return roughness
    # Far from the outline, shadows and like colours pass for errors, and too wide a search follows them.
    return min(roughness, _BELIEVED + _BELIEVED_BEYOND * (roughness - _BELIEVED))


def outline_of_noise(picture: np.ndarray, inside: np.ndarray) -> int:
    """The length of outline around such blots, on either side, in a crop of an RGB picture."""
    noise = np.zeros(inside.shape, bool)
    for side in (inside, ~inside):
        count, numbered = cv2.connectedComponents(side.view(np.uint8))
        if count <= _MANY_BLOTS:
            continue
        parts = np.asarray(numbered, np.uint16)
        around = np.asarray(cv2.dilate(parts, np.ones((5, 5), np.uint8)), np.uint16)
        (area, own, own_variance), (_, other, other_variance) = (
            _moments(numbers[where], picture[where], count)
            for numbers, where in ((parts, side), (around, ~side))
        )
        unseen = (area < _LARGEST_BLOT) & (
            ((own - other) ** 2).sum(axis=0) < _SHOWN * (own_variance + other_variance + 1)
        )
        if np.count_nonzero(unseen[1:]) >= _MANY_BLOTS:
            noise |= side & unseen[parts]
    return int(np.count_nonzero(outline(noise)))


def _moments(
    numbers: np.ndarray, colours: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each part's area, mean colour and variance."""
    areas, values = np.bincount(numbers, None, count), colours.T.astype(float)
    sums = np.array([np.bincount(numbers, each, count) for each in (*values, (values**2).sum(axis=0))])
    means = sums / np.maximum(areas, 1)
    return areas, means[:3], means[3] - (means[:3] ** 2).sum(axis=0)
