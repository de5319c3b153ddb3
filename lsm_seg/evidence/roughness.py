"""How far a rough outline is off on average, in pixels, judged from the input alone."""

import numpy as np

from lsm_seg._base.threads import map_threads
from lsm_seg.evidence.corrections import Corrector
from lsm_seg.evidence.outlines import depth, outline
from lsm_seg.evidence.scales import largest_scale, shrunk, shrunk_logit
from lsm_seg.evidence.shares import Shares

_SIDE, _CROPS = 64, 8
_FARTHEST_ERROR = 16  # An error further from the outline is a wrong object, not a rough one.
_SEEN_WELL = 2.5  # Beyond this many pixels, a smaller picture gives the better view.


def judged_roughness(corrector: Corrector, picture: np.ndarray, shares: Shares) -> float:
    """From crops along the outline: the pixels that seem to be on the wrong side, for each of its length."""
    labels = shares.labels
    places = np.flatnonzero(outline(labels))
    if not len(places):
        return 0.0
    count = min(_CROPS, 2 + len(places) // (4 * _SIDE))
    places = places[((np.arange(count) + 0.5) * len(places) / count).astype(int)]
    sizes = shares.areas
    scale, most = 1, largest_scale(labels.size - sizes.max(), labels.shape)

    def errors(place: int) -> tuple[float, float]:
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
        return float(wrong[depths < _FARTHEST_ERROR].sum()), np.count_nonzero(depths < 1) / 2

    while True:
        wrong, lengths = np.array(map_threads(errors, places.tolist())).T
        roughness = float(wrong.sum() / max(lengths.sum(), 1))
        if roughness < _SEEN_WELL or 2 * scale > most:
            return roughness * scale
        scale *= 2
