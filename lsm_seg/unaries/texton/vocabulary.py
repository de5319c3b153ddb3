"""Textons as the components of a Gaussian mixture, and the Fisher vectors of windows over them."""

from dataclasses import dataclass

import numpy as np

BLOCK = 4  # cells along a side of the blocks in which statistics are gathered
_DIMENSIONS = 32  # no descriptor has fewer
_TEXTONS = 32
FISHER_SIZE = _TEXTONS * (2 * _DIMENSIONS + 1)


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
