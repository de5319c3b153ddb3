"""The metrics, pooled over images, and a search's objective. None is a figure that cannot be given."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.evaluation.accumulator import MetricSums, roc_curve

METRICS = ("accuracy", "class_accuracy", "miou", "auc", "kl", "ece")
SHAPE_METRICS = ("boundary_iou", "objects_lost")  # Of whole images: no trimap has its own.
INSTANCE_METRICS = ("iou", "boundary_iou", "pq", "f1_50", "f1")
_F1_THRESHOLDS = np.arange(10, 20) / 20
LOWER_IS_BETTER = ("kl", "ece", "objects_lost", "flicker")
_RESAMPLES = 1000
NEED_MARGINALS = ("auc", "kl", "ece")


@dataclass(frozen=True)
class Pool:
    """The pixels of several images that lie in the first `rings` trimap rings; in any ring for None.

    With `draws`, the (resamples, images) times that each image counts, there is a value for each resample.
    """

    all_sums: Sequence[MetricSums]
    rings: int | None = None
    draws: np.ndarray | None = None

    def resampled(self) -> "Pool":
        """For the bootstrap. Pools of as many images get the same draws, so their differences are paired."""
        pool = replace(self, draws=bootstrap_draws(len(self.all_sums)))
        vars(pool)["_curves"] = self._curves  # They are the costly part, and no draw changes them.
        return pool

    def metric(self, name: str) -> float | None:
        value = float(self.values(name))
        return None if np.isnan(value) else value

    def values(self, name: str) -> np.ndarray:
        """NaN where the metric cannot be given."""
        if name in INSTANCE_METRICS and self.has_instances:
            return self._of_instances(name)
        support, _, right = self._counts.sum(axis=-1)
        if name == "accuracy":
            return _ratio(right, support)
        if name == "flicker":
            return _ratio(*self._pooled([image_sums.flicker for image_sums in self.all_sums]))
        if name == "objects_lost":
            had, lost = self._whole("objects", 2).sum(axis=-1)
            return _ratio(lost, had)
        if name in ("class_accuracy", "miou", "auc", "boundary_iou"):
            by_class = self.by_class(name)
            return _ratio(np.nansum(by_class, axis=-1), (~np.isnan(by_class)).sum(axis=-1))
        if self.calibration is None or name in INSTANCE_METRICS:
            return np.nan * support
        _, confidence, right = self.calibration
        errors = {"confidence": confidence, "ece": np.abs(confidence - right)}
        return _ratio(self._sum("log_loss") if name == "kl" else errors[name].sum(axis=-1), support)

    def by_class(self, name: str) -> np.ndarray:
        """What a metric averages, or the input's IoU for "input_iou". NaN where the truth lacks a class."""
        support, predicted, right = self._whole("input_counts", 3) if name == "input_iou" else self._counts
        if name == "boundary_iou":
            both, either = self._whole("rims", 2)
            return _ratio(both, either * (support > 0))
        if name == "auc":
            areas = np.full(support.shape, np.nan)
            for label, (_, placements) in self._curves.items():
                hits, positives, rejections, negatives = self._pooled(placements)
                # To first order in the draws, as DeLong et al. (1988) have it; and without them, exactly.
                whole = placements[:, 0].sum() / placements[:, 1].sum()
                areas[..., label] = _ratio(hits, positives) + _ratio(rejections, negatives) - whole
            return areas
        total = support if name == "class_accuracy" else support + predicted - right
        return _ratio(right, total * (support > 0))

    @property
    def shape_metrics(self) -> tuple[str, ...]:
        return SHAPE_METRICS if self.all_sums[0].flicker is None else (*SHAPE_METRICS, "flicker")

    @property
    def has_instances(self) -> bool:
        return self.all_sums[0].matches is not None

    @property
    def instance_figures(self) -> dict[str, float | None]:
        objects, masks, *_ = self._matches
        return {name: self.metric(name) for name in INSTANCE_METRICS} | {
            "objects": int(objects),
            "masks": int(masks),
        }

    def _of_instances(self, name: str) -> np.ndarray:
        objects, masks, *totals = self._matches
        count = objects if name in ("iou", "boundary_iou") else (objects + masks) / 2
        return _ratio(totals[INSTANCE_METRICS.index(name)], count)

    @cached_property
    def _matches(self) -> np.ndarray:
        """The true objects, the masks, and what each of INSTANCE_METRICS sums over the objects."""

        def totals(image_sums: MetricSums) -> list[float]:
            ious, rims = np.asarray(image_sums.matches)
            found = np.count_nonzero(ious[:, None] > _F1_THRESHOLDS, axis=0)
            summed = ious.sum(), rims.sum(), ious[ious > 0.5].sum(), found[0], found.mean()
            return [len(ious), image_sums.masks, *summed]

        return self._pooled(list(map(totals, self.all_sums)))

    @property
    def pixels(self) -> int:
        return int(self._counts[0].sum())

    @property
    def macro_roc(self) -> np.ndarray | None:
        """The classes' mean true-positive rate at each of FALSE_POSITIVE_RATES."""
        return np.mean([curve for curve, _ in self._curves.values()], axis=0) if self._curves else None

    @cached_property
    def calibration(self) -> np.ndarray | None:
        return None if self.all_sums[0].calibration is None else self._sum("calibration")

    @cached_property
    def _counts(self) -> np.ndarray:
        return self._sum("counts")

    def _sum(self, field: str) -> np.ndarray:
        return self._pooled([getattr(each, field)[: self.rings].sum(axis=0) for each in self.all_sums])

    def _whole(self, field: str, rows: int) -> np.ndarray:
        """A field that has no rings, summed. It is NaN unless every image has it."""
        values = [getattr(image_sums, field) for image_sums in self.all_sums]
        if any(value is None for value in values):
            return np.full((rows, *self._counts.shape[1:]), np.nan)
        return self._pooled(values)

    def _pooled(self, by_image: Any) -> np.ndarray:
        """The draws' axis comes after the fields' first, by which they are unpacked."""
        if self.draws is None:
            return np.sum(by_image, axis=0)
        sums = np.tensordot(self.draws, by_image, 1)
        return sums if sums.ndim == 1 else sums.swapaxes(0, 1)

    @cached_property
    def _curves(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """For each class its ROC curve, and for each image the four sums of `roc_curve`."""
        if any(image_sums.sketches is None for image_sums in self.all_sums):
            return {}
        sizes = np.stack([image_sums.group_sizes for image_sums in self.all_sums])
        sketches = np.concatenate([np.asarray(image_sums.sketches) for image_sums in self.all_sums])
        image, ring, own, label = np.nonzero(sizes)
        counts, inside = sizes[sizes > 0], ring < (self.rings or sizes.shape[1])
        curves = {}
        for scored in np.flatnonzero(sizes[:, : self.rings].sum(axis=(0, 1)).all(axis=0)).tolist():
            rows, by_image = inside & (label == scored), np.zeros((len(sizes), 4))
            curve, placements = roc_curve(sketches[rows], counts[rows], own[rows] == 1)
            np.add.at(by_image, image[rows], placements)
            curves[scored] = curve, by_image
        return curves


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)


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

    def pool(self, all_sums: Sequence[MetricSums], widths: Sequence[int]) -> Pool:
        return Pool(all_sums, None if self.width is None else widths.index(self.width) + 1)

    def value(self, all_sums: Sequence[MetricSums], widths: Sequence[int]) -> float:
        """NaN where the metric cannot be given."""
        return float(self.pool(all_sums, widths).values(self.metric))

    def loss(self, all_sums: Sequence[MetricSums], widths: Sequence[int]) -> float:
        """0 at best: KL and ECE as they are, and what the others lack of 1."""
        value = self.value(all_sums, widths)
        return value if self.metric in LOWER_IS_BETTER else 1 - value


@lru_cache(maxsize=1)
def bootstrap_draws(images: int) -> np.ndarray:
    """(resamples, images): how often each image is drawn. They are seeded."""
    draws = np.random.default_rng(0).integers(images, size=(_RESAMPLES, images))
    return np.array([np.bincount(draw, minlength=images) for draw in draws], float)


def central_interval(resampled: np.ndarray) -> tuple[float, float] | None:
    """Of 95 %."""
    if np.isnan(resampled).all():
        return None
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    return float(low), float(high)
