"""Optical flow between two frames, how far it can be trusted, and how far their labels disagree along it."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from lsm_seg.data.classes import VOID
from lsm_seg.data.raster import Raster
from lsm_seg.data.windows import Shape
from lsm_seg.refiner.intensity import picture_scale
from lsm_seg.refiner.outlines import outline

_CELLS = 240 * 427  # of the grid on which flow is found, whatever the frame's size
_LEAST_SIDE = 32  # DIS needs room for its pyramid.
_PATCH = 9  # cells
_COLOUR_CHANGE = 25  # levels, at which the trust has fallen to 1/e
_LEAST_TRUST = 0.05


def cell_side(shape: Shape) -> float:
    """In pixels."""
    return max((shape[0] * shape[1] / _CELLS) ** 0.5, 2)


def grid_size(shape: Shape) -> list[int]:
    """The flow's columns and rows."""
    return [max(round(side / cell_side(shape)), _LEAST_SIDE) for side in shape[::-1]]


def thumbnail(image: Raster) -> np.ndarray:
    """The frame as uint8 RGB on the flow's grid."""
    size = grid_size(image.shape)
    small = Raster(np.atleast_3d(cv2.resize(image.pixels, size, interpolation=cv2.INTER_AREA)))
    return picture_scale(small)(small.pixels)


def cell_labels(labels: np.ndarray) -> np.ndarray:
    """On the flow's grid."""
    return cv2.resize(labels, grid_size(labels.shape), interpolation=cv2.INTER_NEAREST_EXACT)


@lru_cache(maxsize=4)
def cell_places(shape: Shape) -> np.ndarray:
    return np.dstack([*np.indices(shape, np.float32)[::-1]])


def sampled(values: np.ndarray, places: np.ndarray, interpolation: int = cv2.INTER_NEAREST) -> np.ndarray:
    """At (h, w, 2) `places` in x and y."""
    return cv2.remap(values, places, None, interpolation, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def _nearest(values: np.ndarray, shape: Shape) -> np.ndarray:
    return cv2.resize(values, shape[::-1], interpolation=cv2.INTER_NEAREST)


def too_thin(labels: np.ndarray) -> np.ndarray:
    """The pixels whose label is not the median of a patch of the flow around them."""
    own, step = labels.astype(np.uint8), round(cell_side(labels.shape))
    return _nearest(cv2.medianBlur(own[::step, ::step], _PATCH), own.shape) != own


class Motion(NamedTuple):
    """Where each cell of one frame lies in another.

    Attributes:
        flow: (h, w, 2), the steps in x and y, in cells.
        trust: (h, w), near 1 where the flow back returns to its start and the colours agree.
    """

    flow: np.ndarray
    trust: np.ndarray

    @classmethod
    def between(cls, first: np.ndarray, second: np.ndarray) -> tuple["Motion", "Motion"]:
        """From one `thumbnail` to the next, and back, by DIS (Kroeger et al. 2016)."""
        finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        finder.setFinestScale(int(first[..., 0].size > _CELLS / 3))  # A small frame has no detail to spare.
        greys = [cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (first, second)]
        there, back = finder.calc(*greys, None), finder.calc(*greys[::-1], None)  # type: ignore[call-overload]
        return cls._checked(there, back, first, second), cls._checked(back, there, second, first)

    @classmethod
    def none(cls) -> "Motion":
        """One that joins nothing."""
        return cls(np.zeros((1, 1, 2), np.float32), np.zeros((1, 1), np.float32))

    @classmethod
    def _checked(cls, there: np.ndarray, back: np.ndarray, own: np.ndarray, other: np.ndarray) -> "Motion":
        def squared(values: np.ndarray) -> np.ndarray:
            return cv2.transform(np.square(values, dtype=np.float32), np.ones((1, values.shape[-1])))

        motion = cls(there, np.ones(there.shape[:2], np.float32))
        miss = squared(there + motion.pulled(back)) / (0.5 + 0.02 * squared(there))
        trust = np.exp(-miss - squared(cv2.absdiff(own, motion.pulled(other))) / (3 * _COLOUR_CHANGE**2))
        inside = cv2.inRange(motion._targets(trust.shape), (-0.5, -0.5), np.array(trust.shape[::-1]) - 0.5)  # type: ignore[call-overload]
        return cls(there, trust * ((trust > _LEAST_TRUST) & (inside > 0)))

    def pulled(self, values: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
        """The other frame's `values`, on any grid, at the places where this frame's pixels lie in it."""
        return sampled(values, self._targets(values.shape[:2]), interpolation)

    def trusted(self, shape: Shape) -> np.ndarray:
        return _nearest((self.trust > 0).view(np.uint8), shape).view(bool)

    def links(self, pixels: np.ndarray, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        """For pixels by their numbers in row order: the other frame's nearest pixels, and the trust."""
        (height, width), (rows, columns) = self.trust.shape, np.divmod(pixels, shape[1])
        cells = rows * height // shape[0] * width + columns * width // shape[1]
        steps = np.rint(self._in_pixels(shape).reshape(-1, 2)[cells]).astype(np.intp)
        ends = np.ravel_multi_index((rows + steps[:, 1], columns + steps[:, 0]), shape, mode="clip")
        return ends, self.trust.ravel()[cells]

    def followed(self, own: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of both frames' `cell_labels`: each cell's here and there, and the trust; 0 where one has none."""
        other = self.pulled(other, cv2.INTER_NEAREST)
        return own, other, self.trust * ((own != VOID) & (other != VOID))

    def _in_pixels(self, shape: Shape) -> np.ndarray:
        return cv2.transform(self.flow, np.diag(np.divide(shape, self.trust.shape)[::-1]))

    def _targets(self, shape: Shape) -> np.ndarray:
        return _nearest(self._in_pixels(shape), shape) + cell_places(shape)


def disagreement(own: np.ndarray, other: np.ndarray, trust: np.ndarray) -> tuple[float, float]:
    """Of `followed` labels: the area that differs, and the outlines' length. Their ratio is the jitter.

    The flow's own errors must not count, so slivers do not, and only the flow that is well trusted does.
    """
    differs = cv2.morphologyEx((own != other).view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    trust = np.square(np.square(trust))
    length = sum(trust[outline(each)].sum() for each in (own, other)) / 2
    return float(trust[differs > 0].sum()), float(length)


def matches(own: np.ndarray, other: np.ndarray, trust: np.ndarray, background: int) -> tuple[int, int]:
    """Of `followed` ids: how many objects are found again under another id, and how many at all."""
    count, known = int(max(own.max(), other.max())) + 1, trust > 0
    shared = np.bincount(own[known].astype(np.intp) * count + other[known], minlength=count**2)
    shared = shared.reshape(count, count)
    same = 3 * shared > shared.sum(axis=0) + shared.sum(axis=1, keepdims=True)  # An IoU above a half.
    pairs = [pair for pair in np.argwhere(same).tolist() if background not in pair]
    return sum(first != second for first, second in pairs), len(pairs)
