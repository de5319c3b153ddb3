"""Any image as the uint8 RGB that a correction reads, with enough contrast around the objects."""

from dataclasses import dataclass

import numpy as np

from lsm_seg.data.raster import Raster
from lsm_seg.refiner.outlines import outline
from lsm_seg.refiner.windows import CELL, cells_with, grown

_LEAST_SPAN = 64  # levels between the darkest and the brightest class, their spreads included
_LEAST_PICTURE_SPAN = 96
_SAMPLES = 4000
_AROUND = 8  # pixels from an outline


@dataclass(frozen=True, eq=False)
class IntensityScale:
    """Attributes:
    middle: the level that lies between the classes.
    mixing: the matrix and the offset that make three channels of many.
    """

    gain: float = 1
    middle: float = 0
    mixing: tuple[np.ndarray, np.ndarray] | None = None

    @classmethod
    def of(cls, colours: np.ndarray, labels: np.ndarray, stretch: bool = True) -> "IntensityScale":
        """From pixels near the outlines. Medians set it, so neither a hot pixel nor air and bone move it."""
        if not len(colours):
            return cls()
        mixing = None if colours.shape[-1] in (1, 3) else _mixing(colours)
        gain, middle = _contrast(_three_bands(colours, mixing), labels) if stretch else (1, 0)
        return cls(gain, middle, mixing)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        pixels, gain = _three_bands(pixels, self.mixing), self.gain
        if gain == 1 and pixels.dtype == np.uint8:
            return pixels
        # The middle moves towards mid-grey only as far as the gain needs room.
        levels = np.multiply(pixels, np.float32(gain), dtype=np.float32)
        levels += np.float32(0.5 + 128 - (128 - self.middle) / gain - gain * self.middle)
        return np.clip(levels, 0, 255, out=levels).astype(np.uint8)


def to_rgb8(
    pixels: np.ndarray, labels: np.ndarray, valid: np.ndarray | None, stretch: bool = True
) -> np.ndarray:
    places = places_near_outlines(labels, valid)
    return IntensityScale.of(pixels[places], labels[places], stretch)(pixels)


def places_near_outlines(labels: np.ndarray, valid: np.ndarray | None) -> tuple[np.ndarray, ...]:
    cells = np.argwhere(grown(cells_with(outline(labels)), _AROUND))
    random = np.random.default_rng(0)
    chosen = cells[random.integers(len(cells), size=_SAMPLES)] if len(cells) else cells
    chosen[:, -2:] = chosen[:, -2:] * CELL + random.integers(CELL, size=(len(chosen), 2))
    places = tuple(np.minimum(chosen, np.array(labels.shape) - 1).T)
    return places if valid is None else tuple(along[valid[places]] for along in places)


def _contrast(colours: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The gain, and the level that lies between the classes."""
    lows, highs = [], []
    for label in np.unique(labels):
        own = np.sort(colours[labels == label].astype(np.float32), axis=0)
        first, median, third = own[[len(own) // 4, len(own) // 2, 3 * len(own) // 4]]
        # The nearer quartile, since a mask that is off takes in some of its neighbour.
        spread = 2 * np.minimum(median - first, third - median)
        lows.append(median - spread)
        highs.append(median + spread)
    low, high = np.min(lows, axis=0), np.max(highs, axis=0)
    span, all_channels = float((high - low).max()), float(high.max() - low.min())
    if not span:
        return 1, 0
    return max(min(_LEAST_SPAN / span, 200 / all_channels), 1), float(high.max() + low.min()) / 2


def _three_bands(pixels: np.ndarray, mixing: tuple[np.ndarray, np.ndarray] | None) -> np.ndarray:
    if mixing:
        return pixels @ mixing[0] + mixing[1]
    return pixels if pixels.shape[-1] == 3 else np.repeat(pixels[..., :1], 3, axis=-1)


def _mixing(colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The three strongest components of the bands, as brightness and two hues."""
    sample = colours.astype(np.float32)
    centre = np.median(sample, axis=0)
    offsets = np.clip(sample - centre, *np.quantile(sample - centre, [0.02, 0.98], axis=0))
    components = np.linalg.eigh(offsets.T @ offsets)[1][:, :-4:-1]
    rgb = np.array([[1, 1, 1], [1.2, 0, -1.2], [-0.7, 1.4, -0.7]])[: components.shape[1]]
    mixing = (components @ rgb / max(colours.shape[-1] / 3, 1) ** 0.5).astype(np.float32)
    return mixing, 128 - centre @ mixing


def picture_scale(image: Raster) -> IntensityScale:
    """For an image with no outlines yet: its contrast is raised if it is faint throughout."""
    colours = image.pixels[::3, ::3].reshape(-1, image.pixels.shape[-1])
    mixing = None if colours.shape[-1] in (1, 3) else _mixing(colours[:: len(colours) // _SAMPLES + 1])
    low, high = np.quantile(_three_bands(colours, mixing), [0.001, 0.999]).tolist()
    gain = min(max(_LEAST_PICTURE_SPAN / (high - low), 1), 8) if high > low else 1
    return IntensityScale(gain, (low + high) / 2, mixing)
