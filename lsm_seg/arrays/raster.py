"""An image or volume as the rest of the package sees it."""

from dataclasses import dataclass, replace

import numpy as np

from lsm_seg.arrays.decoded import Place, Shape, Window, bounded


@dataclass(frozen=True, eq=False)
class Raster:
    """Clean pixels, and what travels with them.

    Attributes:
        pixels: C-contiguous uint8 or float32 on the 0-255 scale, (H, W, C) or (D, H, W, C). Three channels
            mean RGB. A grey picture gets three, so that it gives the same result however it was saved.
        spacing: the step along each axis, or None for equal steps.
        valid: which pixels hold data, or None for all.
        place: where it lies in the world, if its file says. A window has none.
        turned: whether an orientation tag turned it upright.
    """

    pixels: np.ndarray
    spacing: tuple[float, ...] | None = None
    valid: np.ndarray | None = None
    place: Place | None = None
    turned: bool = False

    @property
    def shape(self) -> Shape:
        """(H, W) or (D, H, W)."""
        return self.pixels.shape[:-1]

    def window(self, window: Window) -> "Raster":
        window = bounded(window, self.shape)
        return replace(
            self,
            pixels=np.ascontiguousarray(self.pixels[window]),
            valid=None if self.valid is None else self.valid[window],
            place=None,
        )


def as_rgb(image: np.ndarray) -> np.ndarray:
    """A clean image as uint8 RGB: the mean of its channels, unless there are three."""
    if image.shape[-1] != 3:
        image = np.repeat(image.mean(axis=-1, keepdims=True, dtype=np.float32), 3, axis=-1)
    return image if image.dtype == np.uint8 else np.rint(image).astype(np.uint8)
