"""A trained unary model: a scorer of pictures at one scale, its classes and its temperature."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lsm_seg.data.classes import Classes
from lsm_seg.unaries.maps import resize, softmax, working_picture


class Scorer(Protocol):
    def logits(self, picture: np.ndarray) -> np.ndarray:
        """(rows, columns, L) scores on a grid of any fineness that covers the float32 RGB picture."""

    def arrays(self) -> dict[str, np.ndarray]:
        """What a model file keeps of it."""


@dataclass(frozen=True)
class UnaryModel:
    """`size` is the longer side at which pictures are scored; `fingerprint` changes with the weights."""

    kind: str
    scorer: Scorer
    classes: Classes
    size: int
    temperature: float
    trained_on: tuple[str, ...]
    calibrated_on: tuple[str, ...]
    licence: str
    fingerprint: str = ""

    def probabilities(self, image: np.ndarray) -> np.ndarray:
        """float32 (H, W, L) class probabilities of a grey or RGB (H, W, C) image on the 0-255 scale."""
        return resize(self.coarse_probabilities(image), image.shape)

    def coarse_probabilities(self, image: np.ndarray) -> np.ndarray:
        """The same at the model's scale, or at the image's if that is the smaller."""
        shares = softmax(self.logits(image) / np.float32(self.temperature))
        return shares if max(image.shape[:2]) > self.size else resize(shares, image.shape)

    def logits(self, image: np.ndarray) -> np.ndarray:
        """Scores before the temperature, one for each pixel at the model's scale."""
        picture = working_picture(image, self.size)
        return resize(self.scorer.logits(picture), picture.shape)

    @property
    def notice(self) -> str:
        """What a user should know before trusting the scores."""
        names = self.classes.names
        known = f"This {self.kind} model knows only {len(names)} classes: {', '.join(names)}."
        return f"{known} {self.licence}".strip()
