"""Models against their input and against each other, with paired bootstrap intervals over the images."""

from collections.abc import Mapping, Sequence

import numpy as np

from lsm_seg.evaluation.metrics import (
    INSTANCE_METRICS,
    LOWER_IS_BETTER,
    METRICS,
    Pool,
    central_interval,
)
from lsm_seg.evaluation.summary import Pools, Summary

LOST_COLUMNS = ("model", "image", "object", "class", "pixels", "became")
# With fewer, one of two equal models is ahead on every image in over 5 % of all sets.
_LEAST_FOR_A_LEAD = 6


def compare(pools: Pools, given: Mapping[str, Pool], names: Sequence[str], classes: Sequence[str]) -> Summary:
    """What metrics.json holds of this. `given` are the input's own pools, which may be a model's too."""
    refining = [model for model, bands in pools.items() if bands is not given]
    changes: Summary = {model: {band: {} for band in given} for model in refining}
    leaders: Summary = {band: {} for band in given}
    for band, plain in given.items():
        start = plain.resampled()
        resampled = {model: pools[model][band].resampled() if model in refining else start for model in pools}
        of_whole = (*plain.shape_metrics, *INSTANCE_METRICS * plain.has_instances) if band == "all" else ()
        for metric in (*METRICS, *of_whole):
            values = {model: float(bands[band].values(metric)) for model, bands in pools.items()}
            draws = {model: resampled[model].values(metric) for model in pools if not np.isnan(values[model])}
            leaders[band][metric] = _leader(metric, draws) if len(names) >= _LEAST_FOR_A_LEAD else None
            before = plain.metric(metric)
            for model in refining:
                changes[model][band][metric] = None
                if model in draws and before is not None:
                    interval = central_interval(draws[model] - start.values(metric)) if names[1:] else None
                    changes[model][band][metric] = {"change": values[model] - before, "interval": interval}
    ranked_by = "iou" if given["all"].has_instances else "accuracy"
    whole = {model: pools[model]["all"] for model in refining}
    return {
        "changes": changes,
        "leaders": leaders,
        "ranked_by": ranked_by,
        "by_image": {model: _by_image(pool, given["all"], ranked_by, names) for model, pool in whole.items()},
        "lost": _lost(whole, names, classes),
    }


def _leader(metric: str, draws: Mapping[str, np.ndarray]) -> str | None:
    """The model whose interval against each of the others lies wholly on the good side."""
    sign = -1 if metric in LOWER_IS_BETTER else 1
    for model, own in draws.items():
        intervals = [central_interval(sign * (own - each)) for other, each in draws.items() if other != model]
        if intervals and all(interval and interval[0] > 0 for interval in intervals):
            return model
    return None


def _by_image(own: Pool, plain: Pool, metric: str, names: Sequence[str]) -> Summary:
    """The images that can be scored, from the greatest gain to the greatest loss."""
    pairs = zip(own.all_sums, plain.all_sums, strict=True)
    changes = np.array([Pool([new]).values(metric) - Pool([old]).values(metric) for new, old in pairs])
    order = [index for index in np.argsort(-changes, kind="stable") if not np.isnan(changes[index])]
    return {
        "helped": int((changes > 0).sum()),
        "harmed": int((changes < 0).sum()),
        "unchanged": int((changes == 0).sum()),
        "changes": {names[index]: float(changes[index]) for index in order},
    }


def _lost(pools: Mapping[str, Pool], names: Sequence[str], classes: Sequence[str]) -> list[Summary]:
    """The largest first."""
    rows = [
        dict(zip(LOST_COLUMNS, (model, name, number, classes[own], area, classes[other]), strict=True))
        for model, pool in pools.items()
        for name, image_sums in zip(names, pool.all_sums, strict=True)
        if image_sums.lost is not None
        for number, own, area, other in image_sums.lost.tolist()
    ]
    return sorted(rows, key=lambda row: -row["pixels"])
