"""The metrics, pooled over images, and a search's objective. None is a figure that cannot be given."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.evaluation.accumulator import MetricSums, roc_curve

METRICS = ("accuracy", "class_accuracy", "miou", "auc", "kl", "ece")
SHAPE_METRICS = ("boundary_iou", "objects_lost")  # Of whole images: no trimap has its own.
INSTANCE_METRICS = ("iou", "boundary_iou", "pq", "f1_50", "f1")
_F1_THRESHOLDS = np.arange(10, 20) / 20
LOWER_IS_BETTER = ("kl", "ece", "objects_lost")
NEED_MARGINALS = ("auc", "kl", "ece")


@dataclass(frozen=True)
class Pool:
    """The pixels of several images that lie in the first `rings` trimap rings; in any ring for None."""

    all_sums: Sequence[MetricSums]
    rings: int | None = None

    def metric(self, name: str) -> float | None:
        if name in INSTANCE_METRICS and self.has_instances:
            return self.instance_figures[name]
        if not self.pixels or name in set(INSTANCE_METRICS) - set(SHAPE_METRICS):
            return None
        support, _, right = self._counts
        if name == "accuracy":
            return float(right.sum() / support.sum())
        if name == "objects_lost":
            had, lost = self._whole("objects", 2).sum(axis=1)
            return float(lost / had) if had > 0 else None
        if name in ("class_accuracy", "miou", "auc", "boundary_iou"):
            by_class = self.by_class(name)
            return None if np.isnan(by_class).all() else float(np.nanmean(by_class))
        if self.calibration is None:
            return None
        if name == "kl":
            return float(self._sum("log_loss") / self.pixels)
        if name == "confidence":
            return float(self.calibration[1].sum() / self.pixels)
        return float(np.abs(self.calibration[1] - self.calibration[2]).sum() / self.pixels)

    def by_class(self, name: str) -> np.ndarray:
        """What a metric averages, or the input's IoU for "input_iou". NaN where the truth lacks a class."""
        support, predicted, right = self._whole("input_counts", 3) if name == "input_iou" else self._counts
        if name == "boundary_iou":
            both, either = self._whole("rims", 2)
            return both / np.where(support > 0, either, np.nan)
        if name == "auc":
            return np.array([self._curves.get(label, [np.nan])[0] for label in range(len(support))])
        total = support if name == "class_accuracy" else support + predicted - right
        return right / np.where(support > 0, total, np.nan)

    @property
    def has_instances(self) -> bool:
        return self.all_sums[0].matches is not None

    @cached_property
    def instance_figures(self) -> dict[str, float | None]:
        """With objects pooled over the images."""
        ious, rims = np.hstack([np.asarray(each.matches) for each in self.all_sums])
        masks = sum(each.masks for each in self.all_sums)
        mean_count, found = (len(ious) + masks) / 2, np.count_nonzero(ious[:, None] > _F1_THRESHOLDS, axis=0)
        return {
            "iou": float(ious.mean()) if len(ious) else None,
            "boundary_iou": float(rims.mean()) if len(ious) else None,
            "pq": float(ious[ious > 0.5].sum() / mean_count) if mean_count else None,
            "f1_50": float(found[0] / mean_count) if mean_count else None,
            "f1": float(found.mean() / mean_count) if mean_count else None,
            "objects": len(ious),
            "masks": masks,
        }

    @property
    def pixels(self) -> int:
        return int(self._counts[0].sum())

    @property
    def macro_roc(self) -> np.ndarray | None:
        """The classes' mean true-positive rate at each of FALSE_POSITIVE_RATES."""
        return np.mean([curve for _, curve in self._curves.values()], axis=0) if self._curves else None

    @cached_property
    def calibration(self) -> np.ndarray | None:
        return None if self.all_sums[0].calibration is None else self._sum("calibration")

    @cached_property
    def _counts(self) -> np.ndarray:
        return self._sum("counts")

    def _sum(self, field: str) -> np.ndarray:
        return np.sum(
            [getattr(image_sums, field)[: self.rings].sum(axis=0) for image_sums in self.all_sums], axis=0
        )

    def _whole(self, field: str, rows: int) -> np.ndarray:
        """A field that has no rings, summed. It is NaN unless every image has it."""
        values = [getattr(image_sums, field) for image_sums in self.all_sums]
        if any(value is None for value in values):
            return np.full((rows, self._counts.shape[1]), np.nan)
        return np.sum(values, axis=0)

    @cached_property
    def _curves(self) -> dict[int, tuple[float, np.ndarray]]:
        if any(image_sums.sketches is None for image_sums in self.all_sums):
            return {}
        sizes = np.stack([image_sums.group_sizes for image_sums in self.all_sums])
        sketches = np.concatenate([np.asarray(image_sums.sketches) for image_sums in self.all_sums])
        _, ring, own, label = np.nonzero(sizes)
        counts, inside = sizes[sizes > 0], ring < (self.rings or sizes.shape[1])
        support = self._counts[0]
        return {
            int(scored): roc_curve(sketches[rows], counts[rows], own[rows] == 1)
            for scored in np.flatnonzero((support > 0) & (support < self.pixels))
            for rows in [inside & (label == scored)]
        }


@dataclass(frozen=True)
class Objective:
    """A metric over all pixels, or over the trimap of `width`."""

    metric: str = "accuracy"
    width: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Objective":
        """Like "kl" or "accuracy@5"."""
        match = re.fullmatch(rf"({'|'.join(METRICS)})(?:@(\d+))?", text.strip().lower().replace("-", "_"))
        if not match and text.strip().lower() in INSTANCE_METRICS:
            return cls(text.strip().lower())
        if not match:
            raise InputError(
                f"{text!r} is not one of {', '.join(METRICS)}, with or without a trimap like @5; "
                f"nor, for instances, one of {', '.join(INSTANCE_METRICS)}"
            )
        return cls(match[1], int(match[2]) if match[2] else None)

    def __str__(self) -> str:
        return self.metric if self.width is None else f"{self.metric}@{self.width}"

    def value(self, all_sums: Sequence[MetricSums], widths: Sequence[int]) -> float:
        """NaN where the metric cannot be given."""
        value = Pool(all_sums, None if self.width is None else widths.index(self.width) + 1).metric(
            self.metric
        )
        return np.nan if value is None else value

    def loss(self, all_sums: Sequence[MetricSums], widths: Sequence[int]) -> float:
        """0 at best: KL and ECE as they are, and what the others lack of 1."""
        value = self.value(all_sums, widths)
        return value if self.metric in LOWER_IS_BETTER else 1 - value


def bootstrap_interval(
    statistic: Callable[[np.ndarray], float], images: int, resamples: int = 1000
) -> tuple[float, float]:
    """The central 95 % of `statistic` over seeded resamples of the image indices.

    The interval is paired when the statistic scores both models on the indices that it is given.
    """
    draws = np.random.default_rng(0).integers(images, size=(resamples, images))
    low, high = np.nanpercentile([statistic(draw) for draw in draws], [2.5, 97.5])
    return float(low), float(high)
