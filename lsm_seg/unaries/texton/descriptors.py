"""What the texton model sees in each cell of 4 × 4 pixels: filter responses, colour, HOG and location.

Each becomes the nearest word of a vocabulary.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

CELL = 4
DESCRIPTORS = ("filters", "colour", "fine_hog", "coarse_hog", "patterns")
_ORIENTATIONS = 8
_RING = ((0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1))
BLOCK = 4  # cells along a side of the blocks in which statistics are gathered
_DIMENSIONS = 32  # no descriptor has fewer
_TEXTONS = 32
FISHER_SIZE = _TEXTONS * (2 * _DIMENSIONS + 1)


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
    colour = np.dstack([compress_colour(colour), np.arcsinh(spread)])
    fine, coarse = _shrink(oriented_gradients(lightness), grid), _shrink(oriented_gradients(half), grid)
    coarse = _blur(coarse, 1.0)
    patterns = [_blur(_shrink(binary_patterns(plane), grid), 1.0) for plane in (lightness, half)]
    contrasts = np.dstack([_shrink(edges, grid), _shrink(np.abs(edges), grid), fine.sum(axis=2)])
    filters = np.dstack([compress_colour(_shrink(smooth, grid)), np.arcsinh(contrasts), colour])

    descriptors = [
        filters,
        neighbourhood(colour, 3, 2),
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
    block = neighbourhood(gradients, 4, step)
    return np.sqrt(block / (block.sum(axis=2, keepdims=True) + np.float32(4)))


def neighbourhood(cells: np.ndarray, side: int, step: int) -> np.ndarray:
    """Each cell's features replaced by those of `side` × `side` cells around it, `step` apart."""
    rows, columns = cells.shape[:2]
    reach = (side - 1) * step
    padded = np.pad(cells, ((reach // 2, reach - reach // 2),) * 2 + ((0, 0),), mode="edge")
    offsets = range(0, reach + 1, step)
    return np.dstack([padded[y : y + rows, x : x + columns] for y in offsets for x in offsets])


def _location(grid: tuple[int, int]) -> np.ndarray:
    x, y = np.meshgrid(*((np.arange(size, dtype=np.float32) + 0.5) / size - 0.5 for size in grid))
    return np.dstack([y, np.abs(y), np.abs(x)])


def compress_colour(lab: np.ndarray) -> np.ndarray:
    """L*a*b* triples on a scale that gives the many near-grey colours more room."""
    is_lightness = np.arange(lab.shape[2]) % 3 == 0
    return np.where(is_lightness, lab / np.float32(20), np.arcsinh(lab / np.float32(6)))


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _shrink(image: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    return cv2.resize(image, grid, interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class Vocabulary:
    """A whitening projection of one descriptor, and a mixture with diagonal covariances in that space."""

    centre: np.ndarray
    projection: np.ndarray
    weights: np.ndarray
    means: np.ndarray
    deviations: np.ndarray

    def project(self, descriptor: np.ndarray) -> np.ndarray:
        flat = (descriptor.reshape(-1, descriptor.shape[-1]) - self.centre) @ self.projection
        return flat.reshape(*descriptor.shape[:-1], -1)

    def memberships(self, points: np.ndarray) -> np.ndarray:
        """How far each of the (N, D) projected points belongs to each texton."""
        precision = self.deviations**-2
        offset = np.log(self.weights) - (np.log(self.deviations) + self.means**2 * precision / 2).sum(axis=1)
        scores = points @ (self.means * precision).T - (points * points) @ (precision.T / 2) + offset
        # The limit keeps subnormal numbers, which are slow, out of the products that follow.
        memberships = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -20))
        return memberships / memberships.sum(axis=1, keepdims=True)

    def block_statistics(self, points: np.ndarray) -> np.ndarray:
        """The unnormalised Fisher vector of each block of a (rows, columns, D) map of projected points."""
        rows, columns, size = points.shape[0] // BLOCK, points.shape[1] // BLOCK, points.shape[2]
        blocks = points.reshape(rows, BLOCK, columns, BLOCK, size).swapaxes(1, 2).reshape(-1, BLOCK**2, size)
        memberships = (
            self.memberships(blocks.reshape(-1, size)).reshape(len(blocks), BLOCK**2, -1).swapaxes(1, 2)
        )
        count = memberships.sum(axis=2, keepdims=True)
        total = memberships @ blocks
        squares = memberships @ (blocks * blocks)
        first = (total - count * self.means) / self.deviations
        second = (squares - self.means * (2 * total - count * self.means)) / self.deviations**2 - count
        vectors = np.dstack([first, second * np.float32(0.5**0.5), count]) / np.sqrt(self.weights)[:, None]
        return vectors.reshape(rows, columns, -1)


def normalise(vectors: np.ndarray) -> np.ndarray:
    """Signed roots at unit length, so that a texton that fills the window does not drown the others."""
    sizes = np.abs(vectors)
    return np.copysign(np.sqrt(sizes / (sizes.sum(axis=-1, keepdims=True) + np.float32(1e-12))), vectors)


def learn_vocabulary(samples: np.ndarray, rng: np.random.Generator) -> Vocabulary:
    """Fit the projection and the mixture to (N, features) samples of a descriptor."""
    from sklearn.mixture import GaussianMixture

    centre = samples.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(samples, rowvar=False))
    variances, axes = variances[-_DIMENSIONS:], axes[:, -_DIMENSIONS:]
    projection = axes / np.sqrt(variances + 1e-3 * variances[-1] + 1e-6)
    mixture = GaussianMixture(
        _TEXTONS,
        covariance_type="diag",
        reg_covar=0.01,
        tol=0.02,
        init_params="k-means++",
        random_state=int(rng.integers(2**31)),
    ).fit((samples - centre) @ projection)
    arrays = centre, projection, mixture.weights_ + 1e-4, mixture.means_, np.sqrt(mixture.covariances_)
    return Vocabulary(*(array.astype(np.float32) for array in arrays))
