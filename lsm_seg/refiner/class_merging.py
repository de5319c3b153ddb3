"""Classes that are likely nowhere, counted as one.

No term tells them apart, and their sum is small everywhere, so the other classes come out the same.
"""

from dataclasses import dataclass, replace

import numpy as np

from lsm_seg._base.threads import map_threads, spans
from lsm_seg.core.solvers.rows import column_extremes
from lsm_seg.data.classes import VOID, Classes
from lsm_seg.data.energies import given_probabilities
from lsm_seg.data.interpret.label_maps import present_values
from lsm_seg.data.scores import Scores
from lsm_seg.data.windows import nearest_cells
from lsm_seg.refiner.probabilities import LIKELY, MOST_SMOOTHING, ClassStats

_RARE = (0.1, 0.03, 0.01)  # tried in turn, until the merged class is small everywhere
_BLOCK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class ClassMerging:
    """Attributes:
    scores: of the kept classes, and then of the merged class.
    rare: the classes in the merged class.
    probabilities: (*grid, rare), in proportion to which the merged class divides among them.
    floor: the least probability of each of them.
    lows: as in ClassStats, summed like the scores.
    """

    scores: Scores
    kept: np.ndarray
    rare: np.ndarray
    probabilities: np.ndarray
    floor: float
    lows: np.ndarray | None = None

    @property
    def positions(self) -> np.ndarray:
        """Of each class among the merged ones."""
        positions = np.full(len(self.kept) + len(self.rare), len(self.kept), np.int32)
        positions[self.kept] = range(len(self.kept))
        return positions

    def divided(self, marginals: np.ndarray) -> np.ndarray:
        """Every class's marginals."""
        shape, grid = marginals.shape[:-1], self.probabilities.shape[:-1]
        within = np.maximum(self.probabilities, self.floor)
        within /= np.einsum("...l->...", within)[..., None]
        within = within if grid == shape else within[nearest_cells(grid, shape)]
        within *= marginals[..., -1:]
        both = np.concatenate([marginals[..., :-1], within], axis=-1)
        order = np.argsort(np.concatenate([self.kept, self.rare]))
        rows = both.reshape(-1, len(order))
        for span in spans(len(rows), _BLOCK_ROWS):
            rows[span] = rows[span].take(order, axis=1)
        return both


def merging_of(scores: Scores, floor: float, whole: ClassStats | None = None) -> ClassMerging | None:
    """None where fewer than two classes are unlikely in the `whole` image, by default the scores'."""
    if len(scores.classes) < 4 or (scores.from_mask and scores.confidence_given):
        return None
    if scores.kind == "labels":
        held = np.flatnonzero(whole.peaks) if whole else present_values(scores.values)
        return _of_mask(scores, ~np.isin(range(len(scores.classes)), held))
    # A part of a coarse mask comes as probabilities, but is still a mask.
    return None if whole and scores.from_mask else _of_scores(scores, floor, whole)


def _of_mask(scores: Scores, absent: np.ndarray) -> ClassMerging | None:
    if absent.sum() < 2 or absent.all():
        return None
    kept = np.flatnonzero(~absent)
    positions = np.append(np.cumsum(~absent) - 1, VOID).astype(scores.values.dtype)
    within = np.ones((*[1] * len(scores.shape), absent.sum()), np.float32)
    return ClassMerging(
        replace(scores, values=positions[scores.values], classes=Classes.numbered(len(kept) + 1)),
        kept,
        np.flatnonzero(absent),
        within,
        0,
    )


def _of_scores(scores: Scores, floor: float, whole: ClassStats | None) -> ClassMerging | None:
    if scores.kind == "energy" and not np.isfinite(scores.values.max()):
        return None
    probabilities = given_probabilities(replace(scores, shape=scores.grid))
    rows = probabilities.reshape(-1, probabilities.shape[-1])
    peaks = whole.peaks if whole else column_extremes(rows, np.max)
    for most in _RARE:
        if not 2 <= np.count_nonzero(rare := peaks < most) < len(peaks):
            continue
        rest = np.einsum("pl,l->p", rows, rare.astype(np.float32))
        # Below an equal part, it cannot be the largest.
        large = rest * (np.count_nonzero(~rare) + 1) > 1
        if rest.max() < LIKELY and (rest[large] < rows[large].max(axis=1)).all():
            break
    else:
        return None
    kept, others = np.flatnonzero(~rare), np.flatnonzero(rare)
    values, within = (np.empty((len(rows), width), np.float32) for width in (len(kept) + 1, len(others)))

    def split(span: slice) -> None:
        values[span, :-1], values[span, -1] = rows[span].take(kept, axis=1), rest[span]
        rows[span].take(others, axis=1, out=within[span], mode="clip")

    map_threads(split, spans(len(rows), _BLOCK_ROWS))
    values = values.reshape(*scores.grid, -1)
    # Logits are interpolated as logits.
    kind = "probability" if scores.kind == "probability" or scores.grid == scores.shape else "logit"
    values = values if kind == "probability" else np.log(values)
    merged = replace(
        scores, values=values, kind=kind, classes=Classes.numbered(len(kept) + 1), from_mask=False
    )
    lows = np.minimum(column_extremes(rows, np.min), MOST_SMOOTHING)
    return ClassMerging(
        merged,
        kept,
        others,
        within.reshape(*scores.grid, -1),
        floor,
        np.append(lows[kept], lows[others].sum()),
    )
