"""What was decided about an image, and its use on any part of that image with no further guess."""

from dataclasses import dataclass

import numpy as np

from lsm_seg.data.decoded import Decoded
from lsm_seg.data.rules import Rule


@dataclass(frozen=True)
class ImageReading:
    """Attributes:
    channels: how many are kept, from the first.
    levels: the stored values of black and white.
    whole: whether the pixels are rounded to bytes.
    windowed: whether the user chose the levels.
    shown: the clean values that pictures draw as black and white.
    profile: the ICC profile of its colours, if they are RGB.
    """

    channel_axis: int | None
    channels: int
    levels: tuple[float, float] = (0, 255)
    whole: bool = True
    windowed: bool = False
    rules: tuple[Rule, ...] = ()
    shown: tuple[float, float] = (0, 255)
    profile: bytes | None = None

    def samples(self, decoded: Decoded) -> tuple[np.ndarray, np.ndarray | None]:
        """The stored values with their channels last, and the pixels without data."""
        array = self._arranged(decoded.array)
        masked = None if decoded.masked is None else self._arranged(decoded.masked)
        if decoded.header.is_map and (alpha := self._alpha(decoded)) is not None:
            masked = (alpha == 0)[..., None] | (False if masked is None else masked)
        if decoded.palette is None:
            return array, decoded.header.missing(array, masked, infinite=True)
        return decoded.palette[decoded.array], decoded.header.missing(array[..., :1], masked)

    def pixels(self, samples: np.ndarray, missing: np.ndarray | None) -> np.ndarray:
        """As a Raster holds them."""
        if missing is not None:
            samples = filled(samples, missing)
        if samples.dtype != np.uint8 or self.windowed:
            samples = self.scaled(samples)
            samples = np.rint(samples).astype(np.uint8) if self.whole else samples
        if samples.shape[2:] == (1,):
            samples = np.repeat(samples, 3, axis=-1)
        return np.require(samples, requirements=["C", "W"])

    def scaled(self, samples: np.ndarray) -> np.ndarray:
        black, white = self.levels
        return np.clip((samples.astype(np.float32) - black) * (255 / (white - black or 1)), 0, 255)

    def _alpha(self, decoded: Decoded) -> np.ndarray | None:
        return decoded.array.take(-1, self.channel_axis) if decoded.header.has_alpha else decoded.alpha

    def _arranged(self, array: np.ndarray) -> np.ndarray:
        array = array[..., None] if self.channel_axis is None else np.moveaxis(array, self.channel_axis, -1)
        return array[..., : self.channels]


def filled(samples: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Each pixel without data copies the nearest with some, so that the gap makes no edge."""
    from scipy.ndimage import distance_transform_edt

    if missing.all():
        return np.zeros_like(samples)
    return samples[tuple(distance_transform_edt(missing, return_distances=False, return_indices=True))]
