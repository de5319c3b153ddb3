"""How far a correction counts against the input that it corrects.

The network learned on inputs that are wrong only about outlines. Real ones may be exact, or wrong about whole
objects, so its answer is weighed against them. The numbers were chosen on the benchmark's validation parts.
"""

from dataclasses import dataclass

import numpy as np

from lsm_seg.refiner.features import MOST_LOGIT

_EXACT_ODDS, _ROUGH_FROM = 2.6, 3.0  # log-odds for a mask that seems exact; pixels at which none are left
_WIDER_SEARCH = 1.3
_FULL_WEIGHT_FROM, _SEVERAL_FULL_FROM = 1.5, 3.0  # pixels
# Where several classes meet, their borders follow the image's edges less than an object's outline does.
_WEIGHT_OF_TWO, _WEIGHT_OF_SEVERAL = 0.9, 0.45
_KEPT_OF_SCORES = 0.25
_SUREST_OF_TWO = 3.0  # log-odds
# Rough scores of one object often miss a whole part of it, and give that no doubt.
_GROSS_ERRORS, _GROSS_ERRORS_IF_ROUGH, _GROSS_ERRORS_OF_SEVERAL = 0.002, 0.015, 0.003


@dataclass(frozen=True)
class Trust:
    """Attributes:
    search: the roughness that the corrector is told of.
    weight: the correction's part in the log-odds.
    gross: the probability of an error that nothing here can see.
    edges: the part of γ that applies.
    lead: log-odds in favour of a hard mask's own label.
    kept: the input's part in the probabilities.
    surest: the log-odds beyond which no correction makes a pixel surer than it was.
    """

    search: float
    weight: float
    gross: float
    edges: float
    lead: float = 0
    kept: float = 0
    surest: float | None = None

    @classmethod
    def of(cls, roughness: float, hard: bool, classes: int) -> "Trust":
        need = min(roughness / _FULL_WEIGHT_FROM, 1)
        if hard:
            # A wide search that must overcome a lead gains as much as a narrow one, and spares exact masks.
            lead = _EXACT_ODDS * max(1 - roughness / _ROUGH_FROM, 0) * (1 if classes <= 2 else 1.5)
            return cls(_WIDER_SEARCH * roughness, weight=1, gross=_GROSS_ERRORS, edges=need, lead=lead)
        if classes > 2:
            weight = _WEIGHT_OF_SEVERAL * min(roughness / _SEVERAL_FULL_FROM, 1)
            return cls(roughness, weight, gross=_GROSS_ERRORS_OF_SEVERAL, edges=need, kept=_KEPT_OF_SCORES)
        return cls(
            _WIDER_SEARCH * roughness,
            weight=_WEIGHT_OF_TWO * need,
            gross=_GROSS_ERRORS + _GROSS_ERRORS_IF_ROUGH * need,
            edges=need,
            kept=_KEPT_OF_SCORES,
            surest=_SUREST_OF_TWO,
        )

    def weighed(self, given: np.ndarray, corrected: np.ndarray) -> np.ndarray:
        """Both log-odds as one, in `corrected`."""
        corrected *= np.float32(self.weight)
        corrected += np.float32(1 - self.weight + self.lead / MOST_LOGIT) * given
        if self.surest:
            np.clip(corrected, np.minimum(given, -self.surest), np.maximum(given, self.surest), out=corrected)
        return corrected
