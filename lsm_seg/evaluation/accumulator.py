"""All that the metrics need to know of one result, in a few kilobytes."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from isal import isal_zlib
from scipy.ndimage import distance_transform_cdt, maximum_filter, minimum_filter
from skimage.measure import label as connected_parts
from skimage.segmentation import find_boundaries

from lsm_seg.core.terms.layouts import gather
from lsm_seg.data.classes import VOID
from lsm_seg.engine.result.prediction import Prediction

CALIBRATION_BINS = 15
KL_FLOOR = 1e-8
# A sketch stands for n sorted scores by so many of them, each weighted by the run of ranks around it. The
# values are exact, so ties and saturated probabilities rank as they do in full, which no histogram manages.
# Runs shorten towards both ends, where a good classifier's area is decided.
SKETCH_SIZE = 128
FALSE_POSITIVE_RATES = np.r_[0, np.geomspace(1e-4, 1, 120)]
_RUN_EDGES = (1 - np.cos(np.linspace(0, np.pi, SKETCH_SIZE + 1))) / 2
_RIM_SHARE = 0.02  # of the image's diagonal


@dataclass(frozen=True, eq=False)
class MetricSums:
    """Sums over the pixels of each trimap ring, and over the truth's shapes.

    A method without marginals has no `log_loss`, `calibration` or `sketches`. Where the input's labels were
    not given, there are no `rims`, `objects` or `input_counts`.

    Attributes:
        counts: (rings, 3, L): for each class its true pixels, its predicted pixels, and those that are both.
        seconds: what inference took.
        stopped_short: whether the solver stopped before its tolerance.
        log_loss: (rings,) the sum of -log w[truth].
        calibration: (rings, 3, bins): by top probability: pixels, top probabilities, right labels.
        sketches: a row of order statistics for each entry of `group_sizes` that is not zero.
        rims, objects: (2, L), as `Shapes` counts them.
        lost: (lost objects, 4): each one's number, class and area, and the label that took most of it.
        input_counts: (3, L): the input's own `counts`, over all rings.
        matches: for instances, (2, true objects): each one's IoU and Boundary IoU with the mask paired to it.
        masks: for instances, how many were predicted.
        flicker: of a clip's frame, as `Flicker` counts it.
    """

    counts: np.ndarray
    seconds: float = 0.0
    stopped_short: bool = False
    log_loss: np.ndarray | None = None
    calibration: np.ndarray | None = None
    sketches: np.ndarray | None = None
    rims: np.ndarray | None = None
    objects: np.ndarray | None = None
    lost: np.ndarray | None = None
    input_counts: np.ndarray | None = None
    matches: np.ndarray | None = None
    masks: int = 0
    flicker: np.ndarray | None = None

    def pack(self) -> bytes:
        content = io.BytesIO()
        np.savez(content, **{name: value for name, value in vars(self).items() if value is not None})
        return isal_zlib.compress(content.getvalue())

    @classmethod
    def unpack(cls, packed: bytes) -> "MetricSums":
        with np.load(io.BytesIO(isal_zlib.decompress(packed)), allow_pickle=False) as arrays:
            return cls(**{name: value if value.ndim else value.item() for name, value in arrays.items()})

    @property
    def group_sizes(self) -> np.ndarray:
        """(rings, 2, L): how many pixels are not of each class, and how many are."""
        support = self.counts[:, 0]
        return np.stack([support.sum(axis=1, keepdims=True) - support, support], axis=1)


class MetricAccumulator:
    """Measures any number of results against one truth, in the trimaps of the rising `widths`.

    `given` holds the input's labels, or VOID where it had none. Without it, shapes are not scored.
    `rings` are those of a truth that is not one grid.
    """

    def __init__(
        self,
        truth: np.ndarray,
        widths: Sequence[int],
        label_count: int,
        given: np.ndarray | None = None,
        rings: np.ndarray | None = None,
    ) -> None:
        self._shape = (len(widths) + 1, label_count)
        rings = (trimap_rings(truth, widths) if rings is None else rings).ravel().astype(np.int64)
        scored = np.flatnonzero(rings >= 0)
        groups = (rings * label_count + truth.ravel())[scored]
        # Narrow integers sort in linear time.
        groups = groups.astype(np.min_scalar_type(self._shape[0] * label_count))
        self._pixels = scored[np.argsort(groups, kind="stable")].astype(np.int32)
        self._truth = truth.ravel()[self._pixels].astype(np.int64)
        self._rings = rings[self._pixels]
        self._true_entries = self._truth * len(self._truth) + np.arange(len(self._truth))
        self._support = self._count(self._truth)
        self._shapes = self._input_counts = None
        if given is not None:
            self._shapes = Shapes(truth, given, label_count)
            # The first class wins a tie, as it does for the model `unary`.
            self._input_counts = self._counts(np.maximum(given.ravel()[self._pixels], 0)).sum(axis=0)

    def score(self, prediction: Prediction, *, for_report: bool) -> MetricSums:
        return self.measure(prediction.labels, prediction.marginals, for_report=for_report)

    def measure(
        self, labels: np.ndarray, marginals: np.ndarray | None, *, for_report: bool = True
    ) -> MetricSums:
        """Without `for_report` there are no sketches, hence no AUC, and the work is a third."""
        predicted = labels.ravel()[self._pixels].astype(np.int64)
        image_sums = MetricSums(self._counts(predicted), input_counts=self._input_counts)
        if self._shapes:
            objects, lost = self._shapes.objects(labels)
            image_sums = replace(image_sums, rims=self._shapes.rims(labels), objects=objects, lost=lost)
        if marginals is None:
            return image_sums
        ring_count, label_count = self._shape
        by_class = np.empty((label_count, len(self._pixels)), np.float32)
        gather(
            np.ascontiguousarray(marginals, np.float32).reshape(-1, label_count), self._pixels, 1, by_class
        )
        true, top = by_class.take(self._true_entries), by_class.max(axis=0)
        log_loss = np.bincount(self._rings, -np.log(np.maximum(true, KL_FLOOR)), ring_count)
        bins = self._rings * CALIBRATION_BINS + np.minimum(
            top * CALIBRATION_BINS, CALIBRATION_BINS - 1
        ).astype(int)
        sums = (
            np.bincount(bins, each, ring_count * CALIBRATION_BINS)
            for each in (None, top, predicted == self._truth)
        )
        calibration = np.stack([each.reshape(ring_count, -1) for each in sums], axis=1, dtype=float)
        sketches = self._sketch(by_class) if for_report else None
        return replace(image_sums, log_loss=log_loss, calibration=calibration, sketches=sketches)

    def _counts(self, predicted: np.ndarray) -> np.ndarray:
        right = self._count(predicted, predicted == self._truth)
        return np.stack([self._support, self._count(predicted), right], axis=1)

    def _count(self, labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        ring_count, label_count = self._shape
        counts = np.bincount(self._rings * label_count + labels, weights, ring_count * label_count)
        return counts.astype(np.int64).reshape(self._shape)

    def _sketch(self, by_class: np.ndarray) -> np.ndarray:
        sketches = [np.empty((0, SKETCH_SIZE), np.float32)]
        ring_ends = self._support.sum(axis=1).cumsum()
        for scores, support in zip(np.split(by_class, ring_ends[:-1], axis=1), self._support, strict=True):
            own_sketches = []
            for label in np.flatnonzero(support):
                own = scores[label, support[:label].sum() :][: support[label]]
                own_sketches.append(np.sort(own)[sketch_ranks(support[[label]])])
                own[:] = np.inf  # so that the sort below leaves the other classes' pixels in front
            scores.sort(axis=1)
            others = support.sum() - support
            rows = np.flatnonzero(others)
            sketches += [scores[rows[:, None], sketch_ranks(others[rows])], *own_sketches]
        return np.concatenate(sketches)


def band_names(widths: Sequence[int]) -> list[str]:
    """Band b holds rings 0 to b, so the last is the whole image."""
    return [*map(str, widths), "all"]


def trimap_rings(truth: np.ndarray, widths: Sequence[int]) -> np.ndarray:
    """For each pixel, the index of the first of the rising `widths` whose trimap holds it.

    A pixel outside them all gets len(widths), and a void one -1. A boundary pixel has a 4-neighbour of
    another value, void included; the trimap of width h is the (2h + 1)² squares around boundary pixels.
    """
    boundary = find_boundaries(truth, connectivity=1, mode="thick")
    rings = np.full(truth.shape, len(widths), np.int16)
    if boundary.any():
        rings[...] = np.searchsorted(widths, distance_transform_cdt(~boundary, metric="chessboard"))
    rings[truth == VOID] = -1
    return rings


def _run_edges(counts: np.ndarray) -> np.ndarray:
    return np.rint(counts[:, None] * _RUN_EDGES).astype(np.int64)


def sketch_ranks(counts: np.ndarray) -> np.ndarray:
    """Which ranks to keep of each of several sorted lists, none empty: (lists, SKETCH_SIZE)."""
    edges = _run_edges(counts)
    return np.minimum((edges[:, :-1] + edges[:, 1:]) // 2, counts[:, None] - 1)


def roc_curve(
    sketches: np.ndarray, counts: np.ndarray, positive: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The true-positive rate at each of FALSE_POSITIVE_RATES, and (sketches, 4) sums that give the area.

    Sketch k stands for counts[k] scores, of the class's own pixels if positive[k] and of others if not. For
    each side, a pixel adds the fraction of the other side that it is ranked rightly against, and 1.
    """
    level = np.unique(-sketches.ravel(), return_inverse=True)[1].reshape(sketches.shape)
    weights = np.diff(_run_edges(counts))
    hits, false_alarms = (
        np.r_[0, np.bincount(level.ravel(), (weights * side[:, None]).ravel()).cumsum()]
        for side in (positive, ~positive)
    )
    hits, false_alarms = hits / hits[-1], false_alarms / false_alarms[-1]
    sums = np.zeros((len(counts), 2, 2))
    for column, (side, beaten) in enumerate(((positive, 1 - false_alarms), (~positive, hits))):
        halves = (beaten[:-1] + beaten[1:]) / 2  # A tie counts half.
        sums[side, column] = np.column_stack(
            [(weights[side] * halves[level[side]]).sum(axis=1), counts[side]]
        )
    return np.interp(FALSE_POSITIVE_RATES, false_alarms, hits), sums.reshape(-1, 4)


class Flicker:
    """It is told of a clip's frames in order."""

    def __init__(self, label_count: int) -> None:
        self._is_binary = label_count == 2
        self._last: tuple[int, Any, Any] = (-2, None, None)

    def of(self, at: int, labels: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The pixels that are right in this frame and wrong in the last or the reverse, and the area that
        they are measured against: the object's, or with more classes all that is scored."""
        (before, was_wrong, was_scored), wrong, scored = self._last, labels != truth, truth != VOID
        self._last = at, wrong, scored
        if at != before + 1:
            return np.zeros(2, int)
        scored = scored & was_scored
        area = scored & (truth == 1) if self._is_binary else scored
        return np.array([np.count_nonzero((wrong != was_wrong) & scored), np.count_nonzero(area)])


class Shapes:
    """One truth's rims and objects. `given` holds the input's labels, or VOID where it had none."""

    def __init__(self, truth: np.ndarray, given: np.ndarray, label_count: int) -> None:
        self._truth, self._label_count = truth, label_count
        self._rim = _rim(truth)
        self._objects = true_objects(truth)
        self._areas = np.bincount(self._objects.ravel())
        self._classes = np.zeros(len(self._areas), np.intp)
        self._classes[self._objects] = truth
        self._had = 2 * self._covered(given) > self._areas
        self._had[0] = False

    def rims(self, labels: np.ndarray) -> np.ndarray:
        """(2, L): the intersection and the union of each class's two rims (Cheng et al. 2021)."""
        rim = _rim(np.where(self._truth == VOID, VOID, labels))
        both = self._count(labels[rim & self._rim & (labels == self._truth)])
        return np.stack([both, self._count(labels[rim]) + self._count(self._truth[self._rim]) - both])

    def objects(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(2, L): the objects that the input had over half of, and those of them left under a quarter.

        The lost ones follow, as in MetricSums.
        """
        lost = self._had & (4 * self._covered(labels) < self._areas)
        numbers, taken = np.flatnonzero(lost), lost[self._objects] & (labels != self._truth)
        votes = np.zeros((len(numbers), self._label_count), int)
        np.add.at(votes, (numbers.searchsorted(self._objects[taken]), labels[taken]), 1)
        rows = np.column_stack([numbers, self._classes[lost], self._areas[lost], votes.argmax(axis=1)])
        return np.stack([self._count(self._classes[chosen]) for chosen in (self._had, lost)]), rows

    def _covered(self, labels: np.ndarray) -> np.ndarray:
        return self._areas - np.bincount(self._objects[labels != self._truth], minlength=len(self._areas))

    def _count(self, labels: np.ndarray) -> np.ndarray:
        return np.bincount(labels, minlength=self._label_count)


def true_objects(truth: np.ndarray) -> np.ndarray:
    """A number for each connected part of a class, and 0 for void. Corners connect."""
    return connected_parts(truth, background=VOID)


def rim_width(shape: tuple[int, ...]) -> int:
    return max(1, round(_RIM_SHARE * math.hypot(*shape)))


def _rim(labels: np.ndarray) -> np.ndarray:
    """The pixels that lie near another class, void or the image's edge."""
    side = 2 * rim_width(labels.shape) + 1
    lowest = minimum_filter(labels, side, mode="constant", cval=VOID)
    return (lowest != maximum_filter(labels, side)) & (labels != VOID)
