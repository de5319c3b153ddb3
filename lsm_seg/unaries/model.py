"""A trained unary model: a scorer of pictures at one scale, its classes and its temperature."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lsm_seg._base.threads import use_threads
from lsm_seg.data.classes import Classes
from lsm_seg.unaries.maps import blur, resize, softmax_of_shifted, working_picture

_TOP_LOGIT_BLUR = 1 / 24  # of the picture's longer side
_LEAST_UNKNOWN_AREA = 0.02  # of the picture; less is more often a corner between known classes


class Scorer(Protocol):
    def logits(self, picture: np.ndarray) -> np.ndarray:
        """(rows, columns, L) scores on a grid of any fineness that covers the float32 RGB picture."""

    def arrays(self) -> dict[str, np.ndarray]:
        """What a model file keeps of it."""


@dataclass(frozen=True)
class UnaryModel:
    """`size` is the longer side at which pictures are scored; `fingerprint` changes with the weights.

    A pixel is unknown where the top logit around it is below `least_logit` (Hendrycks et al. 2022).
    """

    kind: str
    scorer: Scorer
    classes: Classes
    size: int
    temperature: float
    trained_on: tuple[str, ...]
    calibrated_on: tuple[str, ...]
    licence: str
    fingerprint: str = ""
    least_logit: float | None = None

    def probabilities(self, image: np.ndarray, *, threads: int | None = None) -> np.ndarray:
        """float32 (H, W, L) class probabilities of a grey or RGB (H, W, C) image on the 0-255 scale."""
        with use_threads(threads):
            return np.ascontiguousarray(resize(self.coarse_scores(image)[..., :-1], image.shape))

    def unknown(self, image: np.ndarray, *, threads: int | None = None) -> np.ndarray:
        """bool (H, W): the pixels that are unlike any that the model learned from."""
        with use_threads(threads):
            return resize(self.coarse_scores(image)[..., -1:], image.shape)[..., 0] > 0

    def coarse_scores(self, image: np.ndarray) -> np.ndarray:
        """The probabilities, and a last channel that is above 0 where the pixel is unknown.

        They are at the model's scale, or at the image's if that is the smaller.
        """
        picture = working_picture(image, self.size)
        grid = self.scorer.logits(picture)
        shortfall = 0 * grid[..., :1] if self.least_logit is None else self.least_logit - top_logits(grid)
        shortfall *= (shortfall > 0).mean() >= _LEAST_UNKNOWN_AREA
        # The maxima are taken on the grid, where that is cheap.
        logits = (grid - grid.max(axis=-1, keepdims=True)) / np.float32(self.temperature)
        probabilities = softmax_of_shifted(resize(logits, picture.shape))
        scores = np.dstack([probabilities, resize(shortfall, picture.shape)])
        return scores if max(image.shape[:2]) > self.size else resize(scores, image.shape)

    @property
    def notice(self) -> str:
        """What a user should know before trusting the scores."""
        names = self.classes.names
        known = f"This {self.kind} model knows only {len(names)} classes: {', '.join(names)}."
        return f"{known} {self.licence}".strip()


def top_logits(grid: np.ndarray) -> np.ndarray:
    """(rows, columns, 1): the largest logit, averaged around each cell of a scorer's grid."""
    return blur(grid.max(axis=-1, keepdims=True), _TOP_LOGIT_BLUR * max(grid.shape[:2]))
