"""A picture as about 1,200 small patches of like colour, whatever its size, and what they look like."""

from dataclasses import dataclass

import cv2
import numpy as np

from lsm_seg._base.compiled import inner_kernel

COUNT, STEP = 1200, 8  # patches, and the side of one in the working picture
_COMPACTNESS = 9.0  # the difference in colour that counts as much as a step of distance
_WORDS = 64


@dataclass(frozen=True, eq=False)
class Patches:
    """Patches are numbered in the row order of the grid that they started from. A few end up empty.

    Attributes:
        tones: (h, w, 3), the working picture in L*a*b*.
        numbers: (h, w), each working pixel's patch.
        area: in working pixels.
        centre: (N, 2), as (y, x) in working pixels.
        colour, texture: (N, 3) and (N, 5).
        words: (N, words), the share of a patch that has each of the picture's typical colours.
    """

    tones: np.ndarray
    numbers: np.ndarray
    area: np.ndarray
    centre: np.ndarray
    colour: np.ndarray
    texture: np.ndarray
    words: np.ndarray

    @classmethod
    def of(cls, picture: np.ndarray) -> "Patches":
        """From uint8 RGB."""
        tones = _working_tones(picture)
        numbers, sums = _cluster(tones)
        area = np.bincount(numbers.ravel(), minlength=len(sums)).astype(np.float32)
        centre, colour = sums[:, :2], sums[:, 2:]
        texture = np.stack(
            [_means(numbers[::2, ::2], plane[::2, ::2], len(area)) for plane in _textures(tones)]
        )
        return cls(
            tones, numbers, area, centre, colour, np.log(texture.T + 0.4), _words(tones, numbers, colour)
        )

    @property
    def grid(self) -> tuple[int, int]:
        return self.numbers.shape[0] // STEP, self.numbers.shape[1] // STEP

    def means(self, values: np.ndarray) -> np.ndarray:
        """Each patch's mean of float32 `values`, which cover the picture at any size."""
        fitted = cv2.resize(values, self.numbers.shape[::-1], interpolation=cv2.INTER_AREA)
        return _means(self.numbers, fitted, len(self.area))

    def at(self, places: np.ndarray) -> np.ndarray:
        """The patches at (M, 2) places, given as (y, x) in shares of the picture's height and width."""
        size = np.array(self.numbers.shape)
        return self.numbers[tuple(np.clip((places * size).astype(int), 0, size - 1).T)]

    def blurred(self, values: np.ndarray, steps: float) -> np.ndarray:
        return cv2.GaussianBlur(values.reshape(*self.grid, -1), (0, 0), steps).reshape(values.shape)


def _means(numbers: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    flat = numbers.ravel()
    sizes = np.maximum(np.bincount(flat, minlength=count), 1)
    return (np.bincount(flat, values.ravel(), count) / sizes).astype(np.float32)


def _working_tones(picture: np.ndarray) -> np.ndarray:
    height, width, _ = picture.shape
    rows = int(np.clip(round((COUNT * height / width) ** 0.5), 8, COUNT // 8))
    small = cv2.resize(picture, (round(COUNT / rows) * STEP, rows * STEP), interpolation=cv2.INTER_AREA)
    # Dark parts hold more differences than L*a*b* grants them, and hue tells things apart better than shade.
    red, green, blue = cv2.split(cv2.LUT(small, (np.arange(256, dtype=np.float32) / 255) ** 0.75))
    return cv2.merge(
        [30 * red + 55 * green + 15 * blue, 150 * (red - green), 60 * (red + green) - 120 * blue]
    )


def _cluster(tones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """SLIC (Achanta et al. 2012): each pixel's patch, and each patch's mean place and colour."""
    rows, columns = tones.shape[0] // STEP, tones.shape[1] // STEP
    places = np.dstack(list(np.indices((rows, columns), np.float32))) * STEP + (STEP - 1) / 2
    means = np.dstack([places, tones[STEP // 2 :: STEP, STEP // 2 :: STEP]]).reshape(-1, 5)
    smooth, numbers = cv2.GaussianBlur(tones, (3, 3), 0.6), np.empty(tones.shape[:2], np.int32)
    for stride in (2, 2, 2, 1):
        sums = np.zeros((len(means), 6), np.float32)
        _assign(smooth, means, stride, numbers, sums)
        np.divide(sums[:, :5], sums[:, 5:], out=means, where=sums[:, 5:] > 0)
    return numbers, means


@inner_kernel
def _assign(tones: np.ndarray, means: np.ndarray, stride: int, numbers: np.ndarray, sums: np.ndarray) -> None:
    rows, columns = tones.shape[0] // STEP, tones.shape[1] // STEP
    for y in range(0, tones.shape[0], stride):
        for x in range(0, tones.shape[1], stride):
            light, red, yellow = tones[y, x, 0], tones[y, x, 1], tones[y, x, 2]
            least, best = np.float32(1e30), np.uint32(0)
            for row in range(max(y // STEP - 1, 0), min(y // STEP + 2, rows)):
                for column in range(max(x // STEP - 1, 0), min(x // STEP + 2, columns)):
                    patch = np.uint32(row * columns + column)
                    down, across = means[patch, 0] - np.float32(y), means[patch, 1] - np.float32(x)
                    a, b, c = means[patch, 2] - light, means[patch, 3] - red, means[patch, 4] - yellow
                    distance = np.float32((_COMPACTNESS / STEP) ** 2) * (down * down + across * across)
                    distance += a * a + b * b + c * c
                    if distance < least:
                        least, best = distance, patch
            numbers[y, x] = best
            sums[best, 0] += y
            sums[best, 1] += x
            sums[best, 2] += light
            sums[best, 3] += red
            sums[best, 4] += yellow
            sums[best, 5] += 1


def _textures(tones: np.ndarray) -> list[np.ndarray]:
    """How much lightness varies: along each axis, at two scales; and how much hue does."""
    light, hue = tones[..., 0].copy(), tones[..., 1] + tones[..., 2]
    soft = cv2.GaussianBlur(light, (0, 0), 1.0)
    down, across = (cv2.Sobel(light, -1, order, 1 - order, ksize=1, scale=0.5) for order in (0, 1))
    planes = down, across, light - soft, soft - cv2.blur(soft, (7, 7)), hue - cv2.blur(hue, (5, 5))
    return [np.abs(plane) for plane in planes]


def _words(tones: np.ndarray, numbers: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Typical colours are chosen far from each other, so that a rare one gets a word too."""
    nearest, chosen = np.full(len(colour), np.inf, np.float32), [0]
    planes = colour.T.copy()
    for _ in range(_WORDS - 1):
        np.minimum(nearest, ((planes - planes[:, chosen[-1], None]) ** 2).sum(axis=0), out=nearest)
        chosen.append(int(nearest.argmax()))
    typical = colour[chosen]
    fits = tones[::2, ::2].reshape(-1, 3) @ typical.T
    fits -= (typical**2).sum(axis=1) / 2
    slots = numbers[::2, ::2].ravel() * _WORDS + fits.argmax(axis=1)
    counts = np.bincount(slots, minlength=len(colour) * _WORDS).reshape(-1, _WORDS).astype(np.float32)
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
