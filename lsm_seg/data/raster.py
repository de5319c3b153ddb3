"""An image or volume as the rest of the package sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lsm_seg._base.errors import InputError, dimensions
from lsm_seg.data.interpret.image_reading import ImageReading
from lsm_seg.data.rules import Rule
from lsm_seg.data.windows import Shape, Window, completed


class Tile(NamedTuple):
    """The shape of a whole image and where a part starts in it, by which layers of regions are laid out."""

    whole: Shape
    origin: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Raster:
    """Clean pixels, and what travels with them.

    Attributes:
        pixels: C-contiguous uint8 or float32 on the 0-255 scale, (H, W, C) or (D, H, W, C). Three channels
            mean RGB. A grey picture gets three, so that it gives the same result however it was saved.
        spacing: the step along each axis, or None for equal steps.
        valid: which pixels hold data, or None for all.
        turned: whether an orientation tag turned it upright.
        windowed: whether the user chose black and white, so that the contrast is to be left alone.
        reading: how it was read, by which another part of the same source can be.
    """

    pixels: np.ndarray
    spacing: tuple[float, ...] | None = None
    valid: np.ndarray | None = None
    turned: bool = False
    windowed: bool = False
    rules: tuple[Rule, ...] = ()
    reading: ImageReading | None = None
    tile: Tile | None = None

    @property
    def shape(self) -> Shape:
        """(H, W) or (D, H, W)."""
        return self.pixels.shape[:-1]

    def without_gaps(self, layer: np.ndarray) -> np.ndarray:
        """A layer of regions in which the pixels without data are in none."""
        return layer if self.valid is None else np.where(self.valid, layer, np.int32(-1))

    def cut_at_gaps(self, weights: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        """The weights between neighbours along each axis, with 0 beside each pixel without data."""
        if self.valid is None:
            return weights
        return [
            along * (np.delete(self.valid, 0, axis) & np.delete(self.valid, -1, axis))
            for axis, along in enumerate(weights)
        ]

    def window(self, window: Window) -> "Raster":
        return self._part(completed(window, self.shape))

    def sampled(self, index: Sequence[np.ndarray]) -> "Raster":
        """At the outer product of these positions."""
        return self._part(np.ix_(*index))

    def _part(self, index: tuple) -> "Raster":
        valid = None if self.valid is None else self.valid[index]
        return replace(self, pixels=np.ascontiguousarray(self.pixels[index]), valid=valid)


def as_rgb(image: np.ndarray, reading: ImageReading | None = None) -> np.ndarray:
    """Clean pixels as uint8 RGB: the mean of their channels, unless there are three.

    With the image's `reading`, a dim one is stretched to be looked at.
    """
    if reading and reading.shown != (0, 255):
        black, white = reading.shown
        image = np.clip((image - np.float32(black)) * (255 / (white - black)), 0, 255)
    if image.shape[-1] != 3:
        image = np.repeat(image.mean(axis=-1, keepdims=True, dtype=np.float32), 3, axis=-1)
    return image if image.dtype == np.uint8 else np.rint(image).astype(np.uint8)


def require_flat(shape: Shape, what: str) -> None:
    if len(shape) != 2:
        raise InputError(f"{what} needs a flat picture, not a volume of {dimensions(shape)}")
