"""Checked class scores, and what a user says about them."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.threads import map_threads, spans
from lsm_seg.data.classes import VOID, Classes, Code
from lsm_seg.data.rules import Rule
from lsm_seg.data.windows import (
    LazyArray,
    Placement,
    Shape,
    Window,
    completed,
    extent,
    nearest_cells,
    resample,
    whole,
)

if TYPE_CHECKING:
    from lsm_seg.data.interpret.score_reading import ScoreReading


_BAND_VALUES = 1 << 20
SEPARATE_KINDS = ("instances", "multilabel")  # Their channels are independent masks.
KINDS = ("auto", "probability", "logit", "energy", "labels", *SEPARATE_KINDS)
FITS = ("stretch", "pad", "letterbox")
USUAL_CONFIDENCE = 0.7


@dataclass(frozen=True, eq=False)
class Scores:
    """`values` is (*grid, L), or (*grid) for labels. The grid may be coarser than the image's `shape`.

    Attributes:
        kind: "probability", "logit", "energy", or "labels" for a hard mask, whose unmarked pixels are VOID.
        from_mask: whether they are a mask. A soft one's values are from 0 to 1, without `confidence`.
        confidence: the probability that a mask's label is right: a number, or float32 of `shape`.
        confidence_given: whether the user stated it.
        valid: which pixels of `shape` have scores, or None for all. The others' values favour no class.
        reading: how they were read, by which another part of the same source can be.
    """

    values: np.ndarray
    kind: str
    shape: Shape
    classes: Classes
    description: str
    from_mask: bool = False
    confidence: float | np.ndarray = 1.0
    confidence_given: bool = False
    valid: np.ndarray | None = None
    rules: tuple[Rule, ...] = ()
    reading: "ScoreReading | None" = None

    @property
    def grid(self) -> Shape:
        return self.values.shape[: len(self.shape)]

    @property
    def silence(self) -> float:
        """The value that favours no class."""
        return {"labels": VOID, "probability": 1 / len(self.classes)}.get(self.kind, 0)

    def window(self, window: Window, box: Placement | None = None) -> "Scores":
        """The scores of each pixel in a window. Coarse labels blend, so they become a soft mask.

        `box` is where the image lies on the grid, if `values` are only the cells around the window.
        """
        window = completed(window, self.shape)
        coarse = box is not None or self.grid != self.shape
        values = self._interpolated(self.shape, window, box) if coarse else self.values[window]
        part = replace(
            self,
            values=np.ascontiguousarray(values),
            kind="probability" if self.kind == "labels" and coarse else self.kind,
            shape=extent(window),
            confidence=self.confidence[window]
            if isinstance(self.confidence, np.ndarray)
            else self.confidence,
            valid=None if self.valid is None else self.valid[window],
        )
        if coarse and part.valid is not None:
            part.values[~part.valid] = part.silence
        return part

    def in_classes(self, classes: Classes) -> "Scores":
        """A mask among further `classes`, if they hold all that it shows. Other scores stay as they are."""
        if self.kind != "labels" or len(classes) <= len(self.classes):
            return self
        places = self.classes.positions_in(classes)
        if any(place is None and (self.values == at).any() for at, place in enumerate(places)):
            return self
        table = np.array([*(place or 0 for place in places), VOID], np.int32)
        return replace(self, values=table[self.values], classes=classes)

    def upsampled(self) -> "Scores":
        return self.window(tuple(map(slice, self.shape)))

    def within(self, box: Placement) -> "Scores":
        """The scores where the image covers only `box`, on a grid fine enough that little more is blurred."""
        grid = tuple(
            min(size, int(4 * length) + 1) for size, (_, length) in zip(self.shape, box, strict=True)
        )
        if self.kind == "labels":
            return replace(self, values=self.values[nearest_cells(self.grid, grid, box=box)])
        values = np.ascontiguousarray(self._interpolated(grid, whole(grid), box))
        if self.valid is not None and grid == self.shape:
            values[~self.valid] = self.silence
        return replace(self, values=values)

    def best_labels(self) -> np.ndarray:
        """Each pixel's likeliest class, or VOID where all are alike."""
        if self.kind == "labels" and self.grid == self.shape:
            return self.values
        labels, across = np.empty(self.shape, np.int32), tuple(map(slice, self.shape[1:]))

        def fill(band: slice) -> None:
            labels[band] = _best(self.window((band, *across)).values, lowest=self.kind == "energy")

        map_threads(fill, spans(len(labels), _BAND_VALUES // (labels[0].size * len(self.classes)) + 1))
        return labels

    def _interpolated(self, shape: Shape, window: Window, box: Placement | None = None) -> np.ndarray:
        stretched = partial(resample, self.values, shape, window, box=box)
        if self.kind == "labels":
            return stretched(label_probabilities(len(self.classes)).__getitem__)
        if self.kind == "logit":
            return stretched(lambda logits: np.maximum(logits, -1e4))
        if self.kind == "probability" or not (forbidden := np.isinf(self.values)).any():
            return stretched()
        # Infinity cannot be interpolated, so a pixel takes what its nearest cell forbids.
        energy = stretched(lambda costs: np.minimum(costs, self.values[~forbidden].max()))
        energy[forbidden[nearest_cells(self.grid, shape, window, box)]] = np.inf
        return energy


def lazy_labels(scores: Any) -> LazyArray:
    """The `best_labels` of Scores or LazyScores, found only for the windows that are read."""
    return LazyArray(scores.shape, np.dtype(np.int32), lambda window: scores.window(window).best_labels())


def _best(values: np.ndarray, *, lowest: bool) -> np.ndarray:
    first, last = values[..., 0], values[..., -1]
    if values.shape[-1] == 2:  # argmax is slow along a short axis.
        best = (last < first if lowest else last > first).view(np.int8)
    else:
        best = values.argmin(axis=-1) if lowest else values.argmax(axis=-1)
    if (alike := (first == last) & (best == 0)).any():
        alike[alike] = (values[alike] == first[alike][:, None]).all(axis=1)
        best[alike] = VOID
    return best


def label_probabilities(count: int) -> np.ndarray:
    """Row l is certain of class l. The last row, for unmarked pixels, is uniform."""
    return np.concatenate([np.eye(count), np.full((1, count), 1 / count)], dtype=np.float32)


def with_confidence(soft: np.ndarray, confidence: float | np.ndarray) -> np.ndarray:
    """A soft mask (..., L) as probabilities: 1 becomes `confidence`, and 0 an equal part of the rest."""
    sure = confidence[..., None] if isinstance(confidence, np.ndarray) else confidence
    other = (1 - sure) / (soft.shape[-1] - 1)
    return (soft * sure + (1 - soft) * other).astype(np.float32, copy=False)


@dataclass(frozen=True)
class ScoreOptions:
    """The arguments of `segment` by these names. A Path for `confidence` is for a UnarySource to read."""

    kind: str = "auto"
    layout: str | None = None
    classes: Classes | None = None
    confidence: float | np.ndarray | Path | None = None
    unknown: tuple[Code, ...] = ()
    fit: str | None = None
    background_threshold: float | None = None
    present: tuple[int | str, ...] | None = None

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"`kind` must be one of {', '.join(KINDS)}, not {self.kind!r}")
        if self.fit not in (None, *FITS):
            raise InputError(f"`fit` must be one of {', '.join(FITS)}, not {self.fit!r}")
        if self.background_threshold is not None:
            if not 0 < self.background_threshold < 1:
                raise InputError(
                    f"`background_threshold` must lie between 0 and 1, not {self.background_threshold}"
                )
            if self.kind not in ("auto", "probability", "logit"):
                raise InputError(f'`background_threshold` is for activation maps, not `kind="{self.kind}"`')

    @property
    def class_count(self) -> int | None:
        return len(self.classes) if self.classes else None

    def key(self) -> dict[str, Any]:
        """The options as stored work is keyed."""
        confidence = "per pixel" if isinstance(self.confidence, np.ndarray | Path) else self.confidence
        return asdict(replace(self, confidence=None)) | {"confidence": confidence}
