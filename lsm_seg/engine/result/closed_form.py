"""Closed-form matting (Levin, Lischinski and Weiss 2008): in each 3×3 window, alpha is linear in colour."""

from typing import Any

import cv2
import numpy as np

_RIDGE = 1e-3  # the root of the paper's ε, for colours from 0 to 1
_CHUNK = 4096  # windows whose bases fit in the cache


def solve_alpha(
    picture: np.ndarray, prior: np.ndarray, unknown: np.ndarray, pull: float, iterations: int = 150
) -> np.ndarray:
    """Minimise αᵀLα + pull × |α − prior|² over the `unknown` pixels. The others keep `prior`."""
    from scipy import sparse
    from scipy.sparse.linalg import cg

    alpha, free = prior.astype(np.float32).ravel(), np.flatnonzero(unknown)
    if len(free) and min(unknown.shape) > 2:
        counts, basis = _laplacian(picture, unknown)
        own, diagonal = basis[:, free], counts[free] + np.float32(pull)
        system = (sparse.diags_array(diagonal) - own.T @ own).tocsr()
        known = own.T @ (basis @ (alpha * ~unknown.ravel())) + np.float32(pull) * alpha[free]
        jacobi = sparse.diags_array(1 / system.diagonal())
        alpha[free] = cg(system, known, alpha[free], rtol=1e-4, maxiter=iterations, M=jacobi)[0]
    return alpha.clip(0, 1).reshape(unknown.shape)


def foreground(picture: np.ndarray, alpha: np.ndarray, sides: tuple[int, ...]) -> np.ndarray:
    """The object's own colours, by blur fusion over boxes of these `sides` (Forte and Pitié 2021)."""
    seen = front = back = picture.astype(np.float32)
    opaque, clear = alpha[..., None], 1 - alpha[..., None]
    for side in sides:
        cover = cv2.blur(alpha, (side, side))[..., None]
        front = cv2.blur(front * opaque, (side, side)) / (cover + 1e-5)
        back = cv2.blur(back * clear, (side, side)) / (1 - cover + 1e-5)
        front = (front + opaque * (seen - opaque * front - clear * back)).clip(0, 255)
    return front


def _laplacian(picture: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, Any]:
    """L = diag(counts) − basisᵀ basis, of the windows that hold any of `pixels`.

    Each window has four rows: a constant, and its three colour channels made orthonormal under the ridge.
    """
    from scipy import sparse

    centres = np.pad(cv2.dilate(pixels.view(np.uint8), np.ones((3, 3), np.uint8))[1:-1, 1:-1], 1)
    steps = np.arange(-1, 2)
    windows = (np.flatnonzero(centres)[:, None] + (steps[:, None] * pixels.shape[1] + steps).ravel()).astype(
        np.int32
    )
    rows = np.full((len(windows), 4, 9), 1 / 3, np.float32)
    for start in range(0, len(windows), _CHUNK):
        colours = picture.reshape(-1, 3)[windows[start : start + _CHUNK]].T / 255
        ridge = np.broadcast_to(_RIDGE * np.eye(3)[..., None], (3, 3, colours.shape[-1]))
        channels = np.concatenate([colours - colours.mean(axis=1, keepdims=True), ridge], axis=1)
        for index, channel in enumerate(channels):
            for earlier in channels[:index]:
                channel -= earlier * (earlier * channel).sum(axis=0)
            channel /= np.linalg.norm(channel, axis=0)
        rows[start : start + _CHUNK, 1:] = channels[:, :9].transpose(2, 0, 1)
    entries = rows.ravel(), np.tile(windows, 4).ravel(), np.arange(0, rows.size + 1, 9, dtype=np.int32)
    counts = np.bincount(windows.ravel(), minlength=pixels.size).astype(np.float32)
    return counts, sparse.csr_array(entries, (4 * len(windows), pixels.size))
