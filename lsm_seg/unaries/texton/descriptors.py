"""What the texton model sees in each cell of 4 × 4 pixels: filter responses, colour, HOG and location."""

from typing import NamedTuple

import cv2
import numpy as np

CELL = 4
DESCRIPTORS = ("filters", "colour", "fine_hog", "coarse_hog", "patterns")
_ORIENTATIONS = 8
_RING = ((0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1))


class Description(NamedTuple):
    """Arrays of (rows, columns, features), one row and column a cell, in the order of DESCRIPTORS."""

    local: np.ndarray
    descriptors: list[np.ndarray]


def describe(picture: np.ndarray) -> Description:
    """Describe an RGB picture on the 0-255 scale whose sides are multiples of two cells."""
    grid = (picture.shape[1] // CELL, picture.shape[0] // CELL)
    lab = cv2.cvtColor(picture / np.float32(255), cv2.COLOR_RGB2Lab)
    lightness = np.ascontiguousarray(lab[..., 0])
    half = cv2.resize(lightness, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

    smooth, edges = filter_bank(lab)
    colour = _shrink(lab, grid)
    spread = np.sqrt(np.maximum(_shrink(lab * lab, grid) - colour * colour, 0))
    colour = np.dstack([_compress_colour(colour), np.arcsinh(spread)])
    fine, coarse = _shrink(oriented_gradients(lightness), grid), _shrink(oriented_gradients(half), grid)
    coarse = _blur(coarse, 1.0)
    patterns = [_blur(_shrink(binary_patterns(plane), grid), 1.0) for plane in (lightness, half)]
    contrasts = np.dstack([_shrink(edges, grid), _shrink(np.abs(edges), grid), fine.sum(axis=2)])
    filters = np.dstack([_compress_colour(_shrink(smooth, grid)), np.arcsinh(contrasts), colour])

    descriptors = [
        filters,
        _neighbourhood(colour, 3, 2),
        _hog(_blur(fine, 0.5), 1),
        _hog(coarse, 2),
        np.sqrt(np.dstack(patterns)),
    ]
    return Description(
        np.dstack([filters, np.arcsinh(fine), np.arcsinh(coarse), _location(grid)]), descriptors
    )


def filter_bank(lab: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 17 filters of Winn, Criminisi and Minka: 9 Gaussians; then 4 Laplacians and 4 derivatives of L*."""
    smooth = [_blur(lab, sigma) for sigma in (1, 2, 4)]
    lightness = {
        sigma: np.ascontiguousarray(image[..., 0]) for sigma, image in zip((1, 2, 4), smooth, strict=True)
    }
    lightness[8] = _blur(lightness[4], 48**0.5)
    edges = [cv2.Laplacian(plane, -1, scale=sigma**2) for sigma, plane in lightness.items()]
    for sigma in (2, 4):
        edges += [cv2.Sobel(lightness[sigma], -1, dx, 1 - dx, ksize=1, scale=sigma) for dx in (1, 0)]
    return np.dstack(smooth), np.dstack(edges)


def oriented_gradients(plane: np.ndarray) -> np.ndarray:
    """Each pixel's gradient magnitude, shared between the two nearest of 8 directions."""
    plane = _blur(plane, 0.6)
    dx, dy = cv2.Sobel(plane, -1, 1, 0, ksize=1), cv2.Sobel(plane, -1, 0, 1, ksize=1)
    position = np.arctan2(dy, dx) * np.float32(_ORIENTATIONS / (2 * np.pi))
    distance = np.abs(position[..., None] - np.arange(-4, 4, dtype=np.float32))
    return np.hypot(dx, dy)[..., None] * np.maximum(1 - np.minimum(distance, _ORIENTATIONS - distance), 0)


def binary_patterns(plane: np.ndarray) -> np.ndarray:
    """One-hot local binary patterns: how many of the 8 neighbours are brighter, and on which side."""
    height, width = plane.shape
    padded = np.pad(plane, 1, mode="reflect")
    code = np.zeros(plane.shape, np.uint8)
    # The margin keeps rounding from deciding the pattern in flat areas.
    level = plane + np.float32(0.2)
    for bit, (dy, dx) in enumerate(_RING):
        code |= (padded[1 + dy : 1 + dy + height, 1 + dx : 1 + dx + width] > level).astype(np.uint8) << bit
    return _PATTERN_BINS[code]


def _pattern_bins() -> np.ndarray:
    """A bin for each unbroken arc of brighter neighbours; the other patterns share one by their count."""
    arcs = {(((1 << size) - 1) * 257 << turn >> 8) & 255 for size in range(9) for turn in range(8)}
    keys = [code if code in arcs else -code.bit_count() for code in range(256)]
    bins = np.unique(keys, return_inverse=True)[1]
    return np.eye(bins.max() + 1, dtype=np.float32)[bins]


_PATTERN_BINS = _pattern_bins()


def _hog(gradients: np.ndarray, step: int) -> np.ndarray:
    """Histograms of 4 × 4 cells, `step` apart. The constant keeps the noise in flat areas small."""
    block = _neighbourhood(gradients, 4, step)
    return np.sqrt(block / (block.sum(axis=2, keepdims=True) + np.float32(4)))


def _neighbourhood(cells: np.ndarray, side: int, step: int) -> np.ndarray:
    """Each cell's features replaced by those of `side` × `side` cells around it, `step` apart."""
    rows, columns = cells.shape[:2]
    reach = (side - 1) * step
    padded = np.pad(cells, ((reach // 2, reach - reach // 2),) * 2 + ((0, 0),), mode="edge")
    offsets = range(0, reach + 1, step)
    return np.dstack([padded[y : y + rows, x : x + columns] for y in offsets for x in offsets])


def _location(grid: tuple[int, int]) -> np.ndarray:
    x, y = np.meshgrid(*((np.arange(size, dtype=np.float32) + 0.5) / size - 0.5 for size in grid))
    return np.dstack([y, np.abs(y), np.abs(x)])


def _compress_colour(lab: np.ndarray) -> np.ndarray:
    """L*a*b* triples on a scale that gives the many near-grey colours more room."""
    is_lightness = np.arange(lab.shape[2]) % 3 == 0
    return np.where(is_lightness, lab / np.float32(20), np.arcsinh(lab / np.float32(6)))


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _shrink(image: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    return cv2.resize(image, grid, interpolation=cv2.INTER_AREA)
