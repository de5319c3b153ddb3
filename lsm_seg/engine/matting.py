"""A result as a cut-out: a soft edge, in the object's own colours and none of the old background's."""

import math

import cv2
import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.cropped_masks import CroppedMask, common, whole, widened
from lsm_seg.data.decoded import Window
from lsm_seg.data.prompts import Prompts
from lsm_seg.data.raster import as_rgb
from lsm_seg.data.void import VOID
from lsm_seg.data.windows import Large, LazyArray, blocks, extent, within
from lsm_seg.engine.prediction import Prediction
from lsm_seg.refiner.outlines import distance_to_boundary

_REACH, _LEAST_REACH = 0.016, 3.0  # how far hair may stray from the outline, in the picture's mean side
_BLOCK = 512  # pixels along a side of what is matted at once in a tiled image
_NOISE = 4.0  # the variance of a colour on even the plainest ground
_MIXED, _STRAY = 0.3, 0.12  # the variance of opacity at the outline, and further off


def cutout_pixels(prediction: Prediction) -> Large:
    """RGBA of all but the class called background, or else all but the first."""
    shape = prediction.sample.shape
    if len(shape) != 2:
        raise InputError("a cut-out is made of a flat picture, not of a volume")
    reach = max(_REACH * math.prod(shape) ** 0.5, _LEAST_REACH)
    if isinstance(prediction.labels, np.ndarray):
        return _cutout(prediction, whole(shape), reach)
    reach = min(reach, _BLOCK / 16)

    def read(window: Window) -> np.ndarray:
        rgba = np.empty((*extent(window[:2]), 4), np.uint8)
        for block in blocks(shape, (_BLOCK, _BLOCK), window[:2]):
            part = common(block, window[:2])
            outer = widened(part, int(4 * reach), shape)
            rgba[within(part, window[:2])] = _cutout(prediction, outer, reach)[within(part, outer)]
        return rgba[..., window[2]]

    return LazyArray((*shape, 4), np.dtype(np.uint8), read)


def _cutout(prediction: Prediction, window: Window, reach: float) -> np.ndarray:
    names, target = [name.lower() for name in prediction.classes.names], prediction.sample.target
    inside = prediction.labels[window] != (names.index("background") if "background" in names else 0)
    if prediction.valid is not None:
        inside &= prediction.valid[window]
    rgba = np.zeros((*inside.shape, 4), np.uint8)
    if inside.any():
        near = widened(CroppedMask.of(inside).window, int(4 * reach), inside.shape)
        # What a prompt has settled is not for the colours to change.
        free = target.marks(window)[near] == VOID if isinstance(target, Prompts) else True
        image = prediction.sample.image
        rgba[near] = matted(as_rgb(image.pixels[window][near], image.reading), inside[near], reach, free)
    return rgba


def matted(
    picture: np.ndarray, inside: np.ndarray, reach: float, free: np.ndarray | bool = True
) -> np.ndarray:
    """Near the outline a pixel is a mix of the colours on its two sides, as far as they explain it."""
    rgba = np.dstack([picture, np.full(inside.shape, 255, np.uint8)]) * inside[..., None]
    depths = distance_to_boundary(inside)
    band = (depths < np.where(inside, reach / 2, reach)) & free
    if not band.any():
        return rgba
    front, front_variance = _surroundings(picture, inside * depths, reach / 2, band)
    back, back_variance = _surroundings(picture, ~inside * depths, reach, band)
    seen, away = picture[band].astype(np.float32), depths[band]
    blur = max(0.6, reach / 30)
    expected = cv2.GaussianBlur(inside.astype(np.float32), (0, 0), blur)[band]

    span = front - back
    contrast = np.einsum("pc,pc->p", span, span) + 1e-3
    mix = np.clip(np.einsum("pc,pc->p", seen - back, span) / contrast, 0, 1)
    unexplained = ((seen - back - mix[:, None] * span) ** 2).sum(axis=1)
    noise = (expected * front_variance + (1 - expected) * back_variance + _NOISE) / contrast
    fading = 1 - away / np.where(inside[band], reach / 2, reach)
    at_outline = np.exp(-((away / (2.5 * blur)) ** 2))
    leeway = _MIXED * at_outline + _STRAY * fading * np.where(inside[band], fading**2 / 4, 1)
    change = mix - expected
    # Further off, a change that the ground's own texture could have made is no sign of hair.
    change *= change**2 / (change**2 + (2 * (1 - at_outline) * noise) + 1e-6)
    alpha = expected + change * leeway / (leeway + noise + unexplained / contrast)
    alpha = np.clip((alpha - 0.03) / 0.94, 0, 1)[:, None]

    # What the mix leaves unexplained goes to the object as far as it is opaque (Forte and Pitié 2021).
    own = front + alpha**2 * (seen - alpha * front - (1 - alpha) * back)
    rgba[band] = np.rint(np.hstack([own.clip(0, 255), 255 * alpha]))
    return rgba


def _surroundings(
    picture: np.ndarray, depths: np.ndarray, reach: float, band: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of one side's colours near the band. Deeper ones are purer, and weigh more."""
    step = max(int(reach / 4), 1)
    colours, depths = picture[::step, ::step].astype(np.float32), depths[::step, ::step]
    weight = np.minimum(depths / np.float32(min(reach, 2 + reach / 2)), 1) ** 4
    planes = np.dstack([colours, (colours**2).sum(axis=-1), np.ones_like(weight)]) * weight[..., None]
    rows, columns = np.nonzero(band)
    sums = cv2.GaussianBlur(planes, (0, 0), 0.7 * reach / step)[rows // step, columns // step]
    sums += 1e-6 * planes.mean(axis=(0, 1))
    means = sums[:, :4] / (sums[:, 4:] + 1e-20)
    return means[:, :3], np.maximum(means[:, 3] - (means[:, :3] ** 2).sum(axis=1), 0)
