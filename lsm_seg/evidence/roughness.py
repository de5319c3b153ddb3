"""How far a rough outline is off on average, in pixels, judged from the input alone."""

from functools import partial

import numpy as np

from lsm_seg._base.threads import map_threads
from lsm_seg.evidence.corrections import Corrector
from lsm_seg.evidence.outlines import depth, outline, specks
from lsm_seg.evidence.scales import largest_scale, shrunk, shrunk_logit
from lsm_seg.evidence.shares import Shares

_SIDE, _CROPS = 64, 8
_FARTHEST_ERROR = 16  # An error further from the outline is a wrong object, not a rough one.
_SPECK = 6  # A lone pixel adds more to the outline than to the errors, yet is the surest sign of them.
_SEEN_AT_ALL, _SEEN_WELL = 0.7, 2.5  # pixels
_LARGE_OBJECT = 6  # times that it could shrink
_ERRORS_A_SEEN_ONE, _ERRORS_A_SEEN_ONE_IN_SCORES = 1.6, 1.2


def judged_roughness(corrector: Corrector, picture: np.ndarray, shares: Shares) -> float:
    """From crops along the outline: the pixels that seem to be on the wrong side, for each of its length."""
    labels = shares.labels
    places = np.flatnonzero(outline(labels))
    if not len(places):
        return 0.0
    count = min(_CROPS, 2 + len(places) // (4 * _SIDE))
    places = places[((np.arange(count) + 0.5) * len(places) / count).astype(int)]
    sizes = shares.areas
    most = largest_scale(labels.size - sizes.max(), labels.shape)

    def errors(scale: int, place: int) -> tuple[float, float]:
        *plane, y, x = np.unravel_index(place, labels.shape)
        side = _SIDE * scale
        top, left = np.clip(
            np.array([y, x]) - side // 2, 0, np.maximum(np.array(labels.shape[-2:]) - side, 0)
        )
        box = (*plane, slice(top, top + side), slice(left, left + side))
        meeting = labels[(*plane, slice(y, y + 2), slice(x, x + 2))].ravel()
        logit = shrunk_logit(shares.logit(int(meeting[sizes[meeting].argmin()]), box), scale)
        depths = depth(logit > 0)
        wrong = corrector.wrong(shrunk(picture[box], scale), logit)
        seen = np.count_nonzero(wrong[depths < _FARTHEST_ERROR]) + _SPECK * specks(logit > 0)
        return seen, np.count_nonzero(depths < 1) / 2

    def seen(scale: int) -> float:
        wrong, lengths = np.array(map_threads(partial(errors, scale), places.tolist())).T
        return float(wrong.sum() / max(lengths.sum(), 1))

    scale, found = 1, seen(1)
    # Large errors look smaller than they are, so a large object is looked at from further away too.
    while 2 * scale <= most and (found > _SEEN_WELL or (found > _SEEN_AT_ALL and most >= _LARGE_OBJECT)):
        if (coarser := seen(2 * scale)) < _SEEN_AT_ALL:
            break
        scale, found = 2 * scale, coarser
    return found * scale * (_ERRORS_A_SEEN_ONE if shares.hard else _ERRORS_A_SEEN_ONE_IN_SCORES)
