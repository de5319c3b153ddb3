"""Checked class scores, and what a user may say about theirs."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.arrays.classes import Classes, Code
from lsm_seg.arrays.decoded import Shape, Window, bounded
from lsm_seg.arrays.masks import label_probabilities
from lsm_seg.arrays.resampling import nearest_cells, resample
from lsm_seg.arrays.score_kinds import KINDS
from lsm_seg.arrays.void import VOID

_USUAL_CONFIDENCE = 0.7
_RELEASED_OPTIONS = ("kind", "layout", "classes", "confidence", "unknown")


@dataclass(frozen=True)
class ScoreOptions:
    """What a user says about their scores."""

    kind: str = "auto"
    layout: str | None = None
    classes: Classes | None = None
    confidence: float | None = None
    unknown: tuple[Code, ...] = ()

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"the kind of scores must be one of {', '.join(KINDS)}, not {self.kind!r}")

    @property
    def class_count(self) -> int | None:
        return len(self.classes) if self.classes else None

    @property
    def mask_confidence(self) -> float:
        return _USUAL_CONFIDENCE if self.confidence is None else self.confidence

    def key(self) -> dict[str, Any]:
        """The options as stored work is keyed. One that 0.1.0 lacked counts only away from its default."""
        usual, own = asdict(ScoreOptions()), asdict(self) | {"confidence": self.mask_confidence}
        return {
            name: value for name, value in own.items() if name in _RELEASED_OPTIONS or value != usual[name]
        }


@dataclass(frozen=True, eq=False)
class Scores:
    """`values` is (*grid, L), or (*grid) for labels. The grid may be coarser than the image's `shape`.

    Attributes:
        kind: "probability", "logit", "energy", or "labels" for a hard mask, whose unmarked pixels are VOID.
        from_mask: whether they are a mask, hard or soft. A soft one's values have `confidence` in them.
        confidence: the probability that a mask's label is right.
        confidence_given: whether the user stated it.
    """

    values: np.ndarray
    kind: str
    shape: Shape
    classes: Classes
    description: str
    from_mask: bool = False
    confidence: float = 1.0
    confidence_given: bool = False

    @property
    def grid(self) -> Shape:
        return self.values.shape[: len(self.shape)]

    def window(self, window: Window) -> "Scores":
        """The scores of each pixel in a window. Coarse labels blend, so they become probabilities."""
        window = bounded(window, self.shape)
        shape = tuple(part.stop - part.start for part in window)
        values = self.values[window] if self.grid == self.shape else self._interpolated(window)
        kind = "probability" if self.kind == "labels" and self.grid != self.shape else self.kind
        return replace(self, values=np.ascontiguousarray(values), kind=kind, shape=shape)

    def upsampled(self) -> "Scores":
        return self.window(tuple(map(slice, self.shape)))

    def best_labels(self) -> np.ndarray:
        """Each pixel's likeliest class, or VOID where all are alike."""
        dense = self.upsampled()
        if dense.kind == "labels":
            return dense.values
        lowest, highest = dense.values.argmin(axis=-1), dense.values.argmax(axis=-1)
        return np.where(lowest == highest, VOID, lowest if self.kind == "energy" else highest).astype(
            np.int32
        )

    def _interpolated(self, window: Window) -> np.ndarray:
        stretched = partial(resample, self.values, self.shape, window)
        if self.kind == "labels":
            return stretched(label_probabilities(len(self.classes), self.confidence).__getitem__)
        if self.kind == "logit":
            return stretched(lambda logits: np.maximum(logits, -1e4))
        if self.kind == "probability" or not (forbidden := np.isinf(self.values)).any():
            return stretched()
        # Infinity cannot be interpolated, so a pixel takes what its nearest cell forbids.
        energy = stretched(lambda costs: np.minimum(costs, self.values[~forbidden].max()))
        energy[forbidden[nearest_cells(self.grid, self.shape, window)]] = np.inf
        return energy
