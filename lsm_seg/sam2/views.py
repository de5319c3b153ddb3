"""A window of a picture with the mask proposals in it, and which windows SAM 2 is shown."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from lsm_seg.data.cropped_masks import CroppedMask, OverlappingMasks
from lsm_seg.data.windows import Shape, Window, around, common, extent, whole, widened, within
from lsm_seg.sam2.network import GRID

LOGIT_STEP = 1 / 8  # Logits are kept as int8.
_MARGIN, _LEAST_MARGIN = 0.35, 48  # around the objects: of their longer side, and in pixels
_SMALL = 1 / 8  # An object under this part of a view's side gets a closer view.
_CLOSER_VIEWS, _OBJECTS_A_FURTHER_VIEW = 2, 11


@dataclass(frozen=True, eq=False)
class View:
    """Mask proposals on a grid that is stretched over `window`.

    Attributes:
        embedding: SAM 2's, of the window.
        logits: (K, *grid) int8, in units of LOGIT_STEP.
        confidence: (K,), the IoU that their model expects of each.
        prompted: (*grid), the rough objects for which there are proposals; None for all.
        features: (channels, *a coarser grid), the encoder's last map.
        shown: (K,), the fraction of each proposal that lies in the window.
    """

    window: Window
    embedding: np.ndarray | None = None
    logits: np.ndarray = field(default_factory=lambda: np.empty((0, GRID, GRID), np.int8))
    confidence: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))
    prompted: np.ndarray | None = None
    features: np.ndarray | None = None
    shown: np.ndarray | float = 1

    @classmethod
    def of_masks(cls, masks: OverlappingMasks) -> "View":
        """A user's masks, of the whole picture."""
        logits = np.full((len(masks.confidence), GRID, GRID), -32, np.int8)
        for layer in masks:
            fine = cv2.resize(layer, (4 * GRID,) * 2, interpolation=cv2.INTER_NEAREST_EXACT)
            for number in np.flatnonzero(np.bincount(fine[fine >= 0])).tolist():
                logits[number] = np.rint(64 * on_grid(fine == number, (GRID, GRID)) - 32)
        return cls(whole(masks[0].shape), None, logits, masks.confidence)

    def seen_from(self, crop: Window) -> "View":
        """With its window counted from the corner of `crop`, beyond which it may reach."""
        return replace(self, window=within(self.window, crop))

    def clipped(self, shape: Shape) -> "View | None":
        """The part that lies in a picture of `shape`, on as many cells as it covers; None for no part."""
        window = common(self.window, whole(shape))
        if not all(extent(window)) or not len(self.logits):
            return None
        if window == self.window:
            return self
        part, size = within(window, self.window), extent(self.window)
        cells = _cells(part, size, GRID)
        visible = np.count_nonzero(self.logits[(slice(None), *cells)] > 0, axis=(1, 2))
        if not len(kept := np.flatnonzero(visible)):
            return None
        steps = np.divide(extent(part), extent(cells))
        corner = np.array([along.start for along in part]) + steps / 2
        (down, across), (top, left) = steps * GRID / size, corner * GRID / size - 0.5
        place, flags = np.array([[across, 0, left], [0, down, top]]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        logits = [
            cv2.warpAffine(each, place, extent(cells)[::-1], None, flags, cv2.BORDER_REPLICATE)
            for each in self.logits[kept].astype(np.int16)
        ]
        assert self.prompted is not None and self.features is not None
        return View(
            window,
            None,
            np.array(logits, np.int8),
            self.confidence[kept],
            self.prompted[cells],
            self.features[(slice(None), *_cells(part, size, self.features.shape[-1]))],
            visible[kept] / np.count_nonzero(self.logits[kept] > 0, axis=(1, 2)),
        )


def _cells(part: Window, size: Shape, side: int) -> Window:
    """Those of a square grid over `size` pixels that `part` touches."""
    return tuple(
        slice(along.start * side // length, -(-along.stop * side // length))
        for along, length in zip(part, size, strict=True)
    )


def on_grid(values: np.ndarray, grid: Shape) -> np.ndarray:
    """The mean of `values` in each cell."""
    return cv2.resize(values.astype(np.float32, copy=False), grid[::-1], interpolation=cv2.INTER_AREA)


def window_around(box: Window, shape: Shape) -> Window:
    """With a margin for lost parts; the whole picture where a crop would be little closer."""
    window = widened(box, max(int(_MARGIN * max(extent(box))), _LEAST_MARGIN), shape)
    return window if 2 * np.prod(extent(window)) < np.prod(shape) else whole(shape)


def windows_for(objects: Sequence[CroppedMask], shape: Shape, speck: float = 0) -> list[Window]:
    """One around all the objects, then a few around small ones that are above `speck` times the largest."""
    if not objects:
        return []
    windows = [window_around(around(*(each.window for each in objects)), shape)]
    side, least = max(extent(windows[0])), speck * max(each.area for each in objects)
    small = [each for each in objects if max(extent(each.window)) < _SMALL * side and each.area > least]
    while small and len(windows) <= _CLOSER_VIEWS + len(objects) // _OBJECTS_A_FURTHER_VIEW:
        box, left = max(small, key=lambda each: each.area).window, []
        for each in small:
            if max(extent(joined := around(box, each.window))) < side / 3:
                box = joined
            else:
                left.append(each)
        if max(extent(window := window_around(box, shape))) > 0.6 * side:
            break
        windows, small = [*windows, window], left
    return windows
