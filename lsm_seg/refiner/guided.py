"""The correction without weights: the outline is trusted as far as it deserves, and the colours add to it."""

from collections.abc import Sequence

import cv2
import numpy as np

from lsm_seg.refiner.colours import CELL, colour_evidence
from lsm_seg.refiner.corrections import FULL_AFFINITY, Correction
from lsm_seg.refiner.features import sigmoid
from lsm_seg.refiner.outlines import SURE, distance_to_boundary, outline, specks, trusted_logit

_COLOUR_WEIGHT = 0.6
_SPECKLED = 0.02  # lone pixels for each pixel of the outline
_SPECK_ODDS = 2.0
_SURE_COLOUR, _PURE_COLOUR = 1.0, 3.0  # log-odds
_MOST_CUT_COST, _HALVINGS = 1.25, 4  # times the input's
_NEAR = 8  # pixels
_ERRORS_A_CONTRARY_PIXEL = 1.3


class GuidedCorrector:
    """`spacing` is the step along each axis, the shortest being 1."""

    learned = False

    def __init__(self, spacing: Sequence[float]) -> None:
        self._spacing = spacing

    def correct(self, picture: np.ndarray, logit: np.ndarray, roughness: float) -> Correction:
        if specks(logit > 0) > _SPECKLED * np.count_nonzero(outline(logit > 0)):
            # Specks would pass for thin parts, which are trusted.
            rows = np.clip(logit, -_SPECK_ODDS, _SPECK_ODDS).reshape(-1, logit.shape[-1])
            logit = 3 * cv2.GaussianBlur(rows, (0, 0), 1.5).reshape(logit.shape)
        trusted = trusted_logit(logit, roughness, self._spacing)
        # Colours count where the outline's place is open, and not for an exact one.
        weight = _COLOUR_WEIGHT * min(roughness, 1) * (1 - (trusted / SURE) ** 2)
        colours, affinities = weight * self._colour_odds(picture, logit), _affinities(picture)
        # Like colours would draw the outline on and on. It moves only as far as the image shows one as good.
        allowed = _MOST_CUT_COST * _cut_cost(affinities, logit > 0)
        for _ in range(_HALVINGS):
            if _cut_cost(affinities, trusted + colours > 0) <= allowed:
                break
            colours /= 2
        return Correction(trusted + colours, affinities)

    def wrong(self, picture: np.ndarray, logit: np.ndarray) -> np.ndarray:
        """Patches of contrary colour, beyond those that an object has anyway, far from its outline."""
        odds = cv2.medianBlur(self._colour_odds(picture, logit), 3)
        distances = distance_to_boundary(logit > 0)
        against = np.where(logit > 0, -odds, odds)
        contrary = against > _SURE_COLOUR
        anyway = contrary[(distances >= _NEAR) & (distances < 2 * _NEAR)]
        # Beside even an exact outline, colours are blends.
        blended = (distances < 1) & (against < _PURE_COLOUR)
        counted = _ERRORS_A_CONTRARY_PIXEL * np.where(blended, 0.2, distances < _NEAR)
        return (contrary - anyway.sum() / max(anyway.size, 1)) * counted

    def _colour_odds(self, picture: np.ndarray, logit: np.ndarray) -> np.ndarray:
        rows = np.ascontiguousarray(picture).reshape(-1, *picture.shape[-2:])
        ycc = cv2.cvtColor(rows, cv2.COLOR_RGB2YCrCb).reshape(picture.shape)
        planes = max(round(CELL * self._spacing[-1] / self._spacing[0]), 1)
        colours = colour_evidence(ycc, sigmoid(logit), planes)
        return colours.near + colours.far


def _cut_cost(affinities: np.ndarray, inside: np.ndarray) -> float:
    """The Potts energy of an outline, which is low where it follows the image's edges."""
    cuts = [np.diff(inside, axis=axis, append=inside.take([-1], axis)) for axis in range(inside.ndim)]
    return float(affinities[np.array(cuts)].sum())


def _affinities(picture: np.ndarray) -> np.ndarray:
    """A step in colour is measured against the usual one in the window, as in GrabCut."""
    values = picture.astype(np.float32)
    steps = np.zeros((picture.ndim - 1, *picture.shape[:-1]), np.float32)
    for axis, along in enumerate(steps):
        differences = np.diff(values, axis=axis, append=values.take([-1], axis))
        np.einsum("...c,...c->...", differences, differences, out=along)
    return FULL_AFFINITY * np.exp(steps / -(2 * steps.mean() + 1))


def contrast_affinities(pixels: np.ndarray, theta: float) -> list[np.ndarray]:
    """exp(−θ ‖I_i − I_j‖² / 255²) between neighbours along each axis."""
    values = pixels.astype(np.float32, copy=False)
    affinities = []
    for axis in range(pixels.ndim - 1):
        differences = np.diff(values, axis=axis)
        contrast = np.einsum("...c,...c->...", differences, differences).astype(np.float64)
        affinities.append(np.exp(-theta / 255**2 * contrast))
    return affinities
