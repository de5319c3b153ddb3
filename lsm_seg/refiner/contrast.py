"""Neighbours of like colour belong together."""

import numpy as np


def contrast_affinities(pixels: np.ndarray, theta: float) -> list[np.ndarray]:
    """exp(−θ ‖I_i − I_j‖² / 255²) between neighbours along each axis."""
    values = pixels.astype(np.float32, copy=False)
    affinities = []
    for axis in range(pixels.ndim - 1):
        differences = np.diff(values, axis=axis)
        contrast = np.einsum("...c,...c->...", differences, differences).astype(np.float64)
        affinities.append(np.exp(-theta / 255**2 * contrast))
    return affinities
