"""What a search minimises, and how sure we are that one model beats another."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.evaluation.accumulator import MetricSums
from lsm_seg.evaluation.metrics import INSTANCE_METRICS, LOWER_IS_BETTER, METRICS, Pool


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
