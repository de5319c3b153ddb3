"""A result as a cut-out: alpha from a given matte, a trimap or the outline, and the object's own colours.

The solver is closed-form matting (Levin, Lischinski and Weiss 2008): in each 3×3 window, alpha is linear in
colour.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import cv2
import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import VOID
from lsm_seg.data.interpret.mattes import as_alpha, is_matte, is_trimap
from lsm_seg.data.raster import as_rgb, require_flat
from lsm_seg.data.windows import (
    Large,
    LazyArray,
    Window,
    blocks,
    common,
    extent,
    nearest_cells,
    resample,
    sampled,
    whole,
    widened,
    within,
)
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.refiner.outlines import distance_to_boundary

_MOST_PIXELS = 640_000  # A larger picture is solved at this size first.
_BLOCK, _MARGIN = (512, 512), 48
_REACH = 0.024  # of the root of the object's area; the band reaches twice as far in hair
_CRISP = 0.4  # An edge is crisp where three pixels span more than this of the contrast within reach.
_UNSURE = 0.2  # nats: a probability of 5 %
_PULL = 1e-3  # towards the labels, which decide where the colours do not
_HAZE = 0.05  # The quadratic cost never quite reaches 0 or 1.
_RIDGE = 1e-3  # the root of the paper's ε, for colours from 0 to 1
_CHUNK = 4096  # windows whose bases fit in the cache


class Cutout:
    """Of all classes but the background.

    Attributes:
        method: "given" for a true matte, which is kept; "trimap"; or "outline".
        profile: the image's ICC profile.
    """

    def __init__(self, prediction: Prediction) -> None:
        self._prediction, self._sample, self._shape = prediction, prediction.sample, prediction.sample.shape
        require_flat(self._shape, "a cut-out")
        self.profile = reading.profile if (reading := self._sample.image.reading) else None
        if (background := prediction.classes.background) is None:
            raise InputError(
                "no class is the background, so there is nothing to cut away; name one so in `classes`. "
                "For a photograph's main subject, use lsm-seg cut --auto, or cut_out(image)"
            )
        self._background, classes = background, prediction.classes
        self._objects = classes.objects if prediction.pieces is None else range(1, len(classes))
        scale = min(1, math.sqrt(_MOST_PIXELS / math.prod(self._shape)))
        self._small = tuple(max(1, round(size * scale)) for size in self._shape)
        self.method = "outline"
        if len(prediction.classes) <= 3 and prediction.pieces is None and not self._sample.prompts:
            parts = ((self._picture(each), self._given(each)) for each in blocks(self._shape, (256, 256)))
            if is_trimap(self._sample.corner, partial(self._sampled, self._given)):
                self.method = "trimap"
            elif is_matte(self._sample.corner, parts):
                self.method = "given"

    @property
    def pixels(self) -> Large:
        """RGBA, made a block at a time."""

        def read(window: Window) -> np.ndarray:
            rgba = np.empty((*extent(window[:2]), 4), np.uint8)
            for block in blocks(self._shape, _BLOCK, window[:2]):
                outer, part = widened(block, _MARGIN, self._shape), common(block, window[:2])
                rgba[within(part, window[:2])] = self._rgba(outer)[within(part, outer)]
            return rgba[..., window[2]]

        lazy = LazyArray((*self._shape, 4), np.dtype(np.uint8), read)
        return lazy[()] if self._sample.in_memory else lazy

    def _rgba(self, window: Window) -> np.ndarray:
        alpha, picture = self._alpha(window), self._picture(window)
        if self._prediction.valid is not None:
            alpha = alpha * self._prediction.valid[window]
        if ((alpha > 0) & (alpha < 1)).any():
            picture = np.rint(foreground(picture, alpha, (2 * _MARGIN - 7, 7)))
        levels = np.rint(255 * alpha)
        return np.dstack([picture * (levels > 0)[..., None], levels]).astype(np.uint8)

    def _alpha(self, window: Window) -> np.ndarray:
        if self.method == "given":
            return self._given(window)
        if self._small == self._shape:
            return self._coarse[window]
        inside, free = self._inside(window), self._free(window)
        coarse = resample(self._coarse, self._shape, window)
        if self.method == "trimap":
            return solve_alpha(self._picture(window), np.where(free, coarse, inside), free, 10 * _PULL, 40)
        # The small copy may have missed a thin part, so the labels stand wherever it solved nothing.
        prior = np.where(free & (resample(self._band, self._shape, window) > 0), coarse, inside)
        mixed = ((prior > 0) & (prior < 1)) | (distance_to_boundary(prior > 0.5) < 1.6)
        return _cleared(solve_alpha(self._picture(window), prior, mixed & free, 10 * _PULL, 40), _HAZE / 3)

    @cached_property
    def _coarse(self) -> np.ndarray:
        inside, unknown = self._sampled(self._inside), self._band > 0
        picture = self._sampled(self._picture)
        if self.method == "trimap":
            alpha = solve_alpha(picture, np.where(unknown, 0.5, inside), unknown, 1e-6, 600)
        else:
            alpha = solve_alpha(picture, inside, unknown, _PULL)
        return _cleared(alpha, _HAZE)

    @cached_property
    def _band(self) -> np.ndarray:
        """1 where alpha is solved for, in the small copy."""
        free, entropy = self._sampled(self._free), self._prediction.entropy
        if self.method == "outline":
            unsure = False if entropy is None else self._sampled(entropy.__getitem__) > _UNSURE
            free = free & band(self._sampled(self._picture), self._sampled(self._inside), unsure)
        return free.astype(np.float32)

    def _picture(self, window: Window) -> np.ndarray:
        return np.ascontiguousarray(as_rgb(self._sample.image.pixels[window], self._sample.image.reading))

    def _inside(self, window: Window) -> np.ndarray:
        if self.method == "trimap":
            return self._given(window) == 1
        return np.isin(self._prediction.labels[window], self._objects)

    def _free(self, window: Window) -> np.ndarray:
        """What a trimap or a prompt has settled is not for the colours to change."""
        if self._sample.prompts:
            return self._sample.prompts.marks(window) == VOID
        return self._given(window) == 0.5 if self.method == "trimap" else np.ones(extent(window), bool)

    def _given(self, window: Window) -> np.ndarray:
        return as_alpha(self._sample.scores_in(window), self._background)

    def _sampled(self, read: Callable[[Window], np.ndarray]) -> np.ndarray:
        if self._small == self._shape:
            return read(whole(self._shape))
        corner, cells = read(whole((1, 1))), nearest_cells(self._shape, self._small)
        array = LazyArray(self._shape + corner.shape[2:], corner.dtype, lambda window: read(window[:2]))
        return sampled(array, list(map(np.ravel, cells)))


def band(picture: np.ndarray, inside: np.ndarray, unsure: np.ndarray | bool) -> np.ndarray:
    """The pixels that may be mixed: few at a crisp edge, and many in hair or where the labels are unsure."""
    reach, depths = max(_REACH * math.sqrt(inside.sum()), 3), distance_to_boundary(inside)

    def square(radius: float) -> np.ndarray:
        return np.ones((2 * int(radius) + 1,) * 2, np.uint8)

    def along_outline(radius: float) -> np.ndarray:
        ranges = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, square(radius)).sum(axis=-1, dtype=np.float32)
        return cv2.GaussianBlur(ranges * (depths < 1), (0, 0), reach) + np.float32(1e-9)

    crispness = along_outline(1) / along_outline(reach)
    width = 2 * reach * np.maximum(1 / (1 + (crispness / _CRISP) ** 6), unsure)
    # A thin part keeps its spine, or it would fade away.
    thickness = np.where(inside, cv2.dilate(depths * inside, square(2 * reach)), np.inf)
    return depths < np.minimum(np.maximum(width, 1.6), 0.8 * thickness)


def _cleared(alpha: np.ndarray, haze: float) -> np.ndarray:
    return np.where(alpha > 1 - haze, 1, (alpha - haze) / (1 - 2 * haze)).clip(0, 1)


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
