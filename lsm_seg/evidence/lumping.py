"""Classes that are likely nowhere, counted as one.

No term tells them apart, so the sum over labellings is the same: the certificate holds for all the classes.
"""

from dataclasses import dataclass, replace

import numpy as np

from lsm_seg.arrays.classes import Classes
from lsm_seg.arrays.resampling import nearest_cells
from lsm_seg.arrays.scores import Scores
from lsm_seg.arrays.void import VOID
from lsm_seg.evidence.given import given_probabilities

_LIKELY = (0.1, 0.03, 0.01)  # tried in turn, until the lump is small everywhere
_LARGEST_LUMP = 0.4


@dataclass(frozen=True, eq=False)
class Lumping:
    """Attributes:
    scores: of the kept classes, and then of the lump.
    within: (*grid, L), how the lump divides among its classes. It is 0 for the kept ones.
    """

    scores: Scores
    kept: np.ndarray
    within: np.ndarray

    def divided(self, marginals: np.ndarray) -> np.ndarray:
        """Every class's marginals."""
        shape, grid = marginals.shape[:-1], self.within.shape[:-1]
        if grid == shape or self.within.size == self.within.shape[-1]:
            divided = self.within * marginals[..., -1:]
        else:
            divided = self.within[nearest_cells(grid, shape)]
            divided *= marginals[..., -1:]
        for position, label in enumerate(self.kept):
            divided[..., label] = marginals[..., position]
        return divided

    def classes_of(self, labels: np.ndarray) -> tuple[np.ndarray, float]:
        """Where the lump won, its likeliest class does; and what those choices add to the energy."""
        classes = np.append(self.kept, 0).astype(labels.dtype)[labels]
        if not (lumped := labels == len(self.kept)).any():
            return classes, 0
        cells = nearest_cells(self.within.shape[:-1], labels.shape)
        rows = self.within[tuple(np.broadcast_to(along, labels.shape)[lumped] for along in cells)]
        classes[lumped] = rows.argmax(axis=1)
        return classes, -float(np.log(rows.max(axis=1), dtype=np.float64).sum())


def lumping_of(scores: Scores, floor: float) -> Lumping | None:
    """None where fewer than two classes are unlikely."""
    count = len(scores.classes)
    if count < 4 or (scores.from_mask and scores.confidence_given):
        return None
    if scores.census and scores.from_mask and scores.kind != "labels":  # A tile of a coarse mask.
        return None
    lumping = _of_mask(scores) if scores.kind == "labels" else _of_scores(scores, floor)
    if lumping and scores.census:
        return replace(lumping, scores=replace(lumping.scores, census=scores.census.lumped(lumping.kept)))
    return lumping


def _of_mask(scores: Scores) -> Lumping | None:
    absent = np.bincount(scores.values[scores.values != VOID], minlength=len(scores.classes)) == 0
    absent = scores.census.areas == 0 if scores.census else absent
    if absent.sum() < 2 or absent.all():
        return None
    kept = np.flatnonzero(~absent)
    positions = np.append(np.cumsum(~absent) - 1, VOID).astype(scores.values.dtype)
    within = (absent / absent.sum()).astype(np.float32).reshape(*[1] * len(scores.shape), -1)
    return Lumping(
        replace(scores, values=positions[scores.values], classes=Classes.numbered(len(kept) + 1)),
        kept,
        within,
    )


def _of_scores(scores: Scores, floor: float) -> Lumping | None:
    if scores.kind == "energy" and not np.isfinite(scores.values.max()):
        return None
    shares = given_probabilities(replace(scores, shape=scores.grid))
    rows = shares.reshape(-1, shares.shape[-1])
    peaks = scores.census.peaks if scores.census else rows.max(axis=0)
    for likely in _LIKELY:
        if not 2 <= np.count_nonzero(rare := peaks < likely) < len(peaks):
            continue
        if (lump := np.einsum("pl,l->p", rows, rare.astype(np.float32))).max() < _LARGEST_LUMP:
            break
    else:
        return None
    kept = np.flatnonzero(~rare)
    values = np.column_stack([rows[:, kept], lump]).reshape(*scores.grid, -1)
    # Logits are interpolated as logits.
    kind = "probability" if scores.kind == "probability" or scores.grid == scores.shape else "logit"
    values = values if kind == "probability" else np.log(values)
    np.maximum(rows, floor / np.count_nonzero(rare), out=rows)
    rows *= rare
    rows /= np.einsum("pl->p", rows)[:, None]
    lumped = replace(
        scores, values=values, kind=kind, classes=Classes.numbered(len(kept) + 1), from_mask=False
    )
    return Lumping(lumped, kept, shares)
