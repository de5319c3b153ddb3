"""One class's log-odds as the image corrects them: coarse to fine, and only where they are in doubt."""

import threading
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from lsm_seg._base.threads import map_threads
from lsm_seg.data.windows import Shape
from lsm_seg.refiner.features import MOST_LOGIT, hard_logit
from lsm_seg.refiner.outlines import outline
from lsm_seg.refiner.windows import PaddedWindow, cell_means, cells_with, cover, grown

FULL_AFFINITY = 8.0
_COARSER_FROM = 3.5  # pixels of roughness
_LEFT_BY_COARSER = 1.2  # the roughness of a correction that was made at half the size
# A cell is in doubt if such a fraction of it is within these log-odds.
_UNSURE_ODDS, _UNSURE_FRACTION = 2.2, 0.2
_ON_A_GRID_FROM = 1024  # pixels along a side, from which an image may come to be tiled
# How many times the roughness an outline may move, and a window's margin. Colours alone need more context.
_LEARNED_CONTEXT, _COLOURS_CONTEXT = (1.5, 1), (2.5, 2)
_LEAST_OBJECT_SIDE, _LEAST_PICTURE_SIDE = 48, 48


class Correction(NamedTuple):
    logit: np.ndarray
    affinities: np.ndarray  # (axes, *shape), between each pixel and the next along each axis


class Corrector(Protocol):
    """What reads a window of a uint8 RGB picture, or of a volume. It is the same for every class.

    Attributes:
        learned: whether it is a network, before which the object pass runs.
    """

    learned: bool

    def correct(self, picture: np.ndarray, logit: np.ndarray, roughness: float) -> Correction: ...

    def wrong(self, picture: np.ndarray, logit: np.ndarray) -> np.ndarray:
        """How far each pixel of a picture counts as being on the wrong side, with the roughness unknown."""


class Corrections:
    """The corrections of one picture's classes, which may be made side by side.

    Attributes:
        affinities: the least that any class has found so far.
    """

    def __init__(
        self,
        corrector: Corrector,
        picture: np.ndarray,
        whole: Shape = (),
        origin: tuple[int, ...] = (),
        off_outline: bool = True,
    ) -> None:
        """The picture may be the part of a `whole` image that starts at `origin`.

        With `off_outline`, uncertain areas away from the outline are corrected too.
        """
        self._corrector, self._pictures, self._lock = corrector, [picture], threading.Lock()
        self._place = whole or picture.shape[:-1], origin or (0,) * (picture.ndim - 1)
        self._off_outline = off_outline
        self.affinities = np.full((picture.ndim - 1, *picture.shape[:-1]), FULL_AFFINITY, np.float32)

    def of(
        self, logit: np.ndarray, roughness: float, level: int = 0, area: float | None = None
    ) -> np.ndarray:
        """`area` is the class's in the whole image."""
        whole, origin = (tuple(-(-each >> level) for each in along) for along in self._place)
        with self._lock:
            if level == len(self._pictures):
                self._pictures.append(shrunk(self._pictures[-1], 2))
        area = area or int(np.count_nonzero(logit > 0))
        unsure: np.ndarray | bool = False
        if roughness > _COARSER_FROM and largest_scale(area, whole) >= 2:
            # Doubt away from the outline needs no finer look than it has had.
            logit, roughness = self._from_coarser(logit, roughness, level, area), _LEFT_BY_COARSER
        elif self._off_outline:
            unsure = cell_means((np.abs(logit) < _UNSURE_ODDS) * np.uint8(255)) > 255 * _UNSURE_FRACTION
        picture, corrected = self._pictures[level], logit.copy()

        def correct(window: PaddedWindow) -> None:
            found = self._corrector.correct(picture[window.outer], logit[window.outer], roughness)
            corrected[window.kept] = found.logit[window.inner]
            if not level:
                with self._lock:
                    for least, own in zip(self.affinities, found.affinities, strict=True):
                        np.minimum(least[window.kept], own[window.inner], out=least[window.kept])

        reach, margin = _LEARNED_CONTEXT if self._corrector.learned else _COLOURS_CONTEXT
        doubtful = unsure | grown(cells_with(outline(logit > 0)), reach * roughness)
        on_grid = origin if max(whole) > _ON_A_GRID_FROM >> level else None
        map_threads(correct, cover(doubtful, logit.shape, on_grid, margin))
        return corrected

    def _from_coarser(self, logit: np.ndarray, roughness: float, level: int, area: float) -> np.ndarray:
        size = logit.shape[::-1]
        small = shrunk_logit(logit, 2)
        corrected = cv2.resize(self.of(small, roughness / 2, level + 1, area / 4), size)
        # Parts that are too thin to survive the shrinking were never corrected.
        unseen = np.zeros(logit.shape, bool)
        for side, small_side in ((logit > 0, small > 0), (logit <= 0, small <= 0)):
            near = cv2.dilate(small_side.view(np.uint8), np.ones((3, 3), np.uint8))
            unseen |= side & (cv2.resize(near, size, interpolation=cv2.INTER_NEAREST_EXACT) == 0)
        np.copyto(corrected, logit, where=unseen)
        return corrected


def largest_scale(area: float, shape: tuple[int, ...]) -> float:
    """How far a picture may shrink before an object of `area` loses its shape. A volume may not."""
    return min(area**0.5 / _LEAST_OBJECT_SIDE, min(shape) / _LEAST_PICTURE_SIDE) if len(shape) == 2 else 1


def shrunk(picture: np.ndarray, scale: int) -> np.ndarray:
    height, width = (-(-size // scale) for size in picture.shape[:2])
    return picture if scale == 1 else cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)


def shrunk_logit(logit: np.ndarray, scale: int) -> np.ndarray:
    """A hard mask stays hard: a soft rim would claim to know where the edge is."""
    small = shrunk(logit, scale)
    if scale > 1 and np.abs(logit[::3, ::3]).min() >= MOST_LOGIT:
        return hard_logit(small > 0)
    return small
