"""What metrics.json holds. The tables, the CSV files and the page are all made from it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg import __version__
from lsm_seg._base.errors import portable
from lsm_seg.evaluation.accumulator import MetricSums, band_names
from lsm_seg.evaluation.evaluator import Evaluator
from lsm_seg.evaluation.metrics import METRICS, Pool
from lsm_seg.models import ModelConfig

SUMMARY_FORMAT = 1
# ECE has no sign. Beside the accuracy, the confidence tells which way a model errs.
_REPORTED = (*METRICS, "confidence")
_LEAST_LOSS = 1e-4  # of IoU: the last digit that the tables show
Summary = dict[str, Any]
Pools = dict[str, dict[str, Pool]]  # By model, then by band.


def band_pools(all_sums: Sequence[MetricSums], widths: Sequence[int]) -> dict[str, Pool]:
    return {band: Pool(all_sums, ring + 1) for ring, band in enumerate(band_names(widths))}


def describe_data(evaluator: Evaluator) -> Summary:
    dataset = evaluator.dataset
    return {
        "split": portable(dataset.split),
        "truth": portable(dataset.truth),
        "unary": portable(evaluator.unary.name),
        "scores": evaluator.scores_description,
        "images": len(evaluator.samples),
        "available": dataset.available,
        "seed": dataset.seed,
        "seen_in_training": evaluator.seen_in_training,
        "failures": {
            name: _without_folders(why, evaluator) for name, why in sorted(evaluator.failures.items())
        },
    }


def _without_folders(message: str, evaluator: Evaluator) -> str:
    first = evaluator.dataset.samples[0]
    for path in (Path(evaluator.unary.name), first.truth.parent, first.image.parent):
        message = message.replace(str(path), portable(path))
    return message


def summarise(evaluator: Evaluator, configs: Mapping[str, ModelConfig], pools: Pools) -> Summary:
    names = [sample.name for sample in evaluator.samples]
    return {
        "version": SUMMARY_FORMAT,
        "lsm_seg": __version__,
        "data": describe_data(evaluator),
        "trimap": list(evaluator.widths),
        "solving": evaluator.per_image.options.solving,
        "exclusive": evaluator.per_image.options.exclusive,
        "settings": {model: _portable(config.settings()) for model, config in configs.items()},
        "models": {model: by_band(bands) for model, bands in pools.items()},
        "classes": {
            model: {band: by_class(pool, evaluator.classes.names, band) for band, pool in bands.items()}
            for model, bands in pools.items()
        },
        "worse": {model: _worse(bands["all"], evaluator.classes.names) for model, bands in pools.items()},
        "images": {
            model: {
                name: by_band(band_pools([image_sums], evaluator.widths), ("accuracy", "kl"))
                for name, image_sums in zip(names, bands["all"].all_sums, strict=True)
            }
            for model, bands in pools.items()
        },
    }


def _portable(settings: Summary) -> Summary:
    return {key: portable(value) if isinstance(value, str) else value for key, value in settings.items()}


def by_band(bands: Mapping[str, Pool], in_trimaps: Sequence[str] = _REPORTED) -> Summary:
    whole = bands["all"]
    effort = {
        # The median, since each process's first image also pays for loading the kernels.
        "seconds": float(np.median([image_sums.seconds for image_sums in whole.all_sums])),
        "stopped_short": sum(image_sums.stopped_short for image_sums in whole.all_sums),
    }
    trimaps = {band: pool_figures(pool, in_trimaps) for band, pool in bands.items() if band != "all"}
    objects = whole.instance_figures if whole.has_instances else {}
    return {"all": pool_figures(whole, (*_REPORTED, *whole.shape_metrics)) | objects | effort, **trimaps}


def pool_figures(pool: Pool, metrics: Sequence[str]) -> Summary:
    return {**{metric: pool.metric(metric) for metric in metrics}, "pixels": pool.pixels}


def by_class(pool: Pool, names: Sequence[str], band: str) -> Summary:
    columns = {"accuracy": pool.by_class("class_accuracy"), "iou": pool.by_class("miou")}
    others = ("auc", "boundary_iou", "input_iou") if band == "all" else ("auc",)
    columns |= {key: pool.by_class(key) for key in others}
    return {
        name: {key: None if np.isnan(values[label]) else values[label] for key, values in columns.items()}
        for label, name in enumerate(names)
        if not np.isnan(columns["accuracy"][label])
    }


def _worse(pool: Pool, names: Sequence[str]) -> list[str] | None:
    """The classes whose IoU is below the input's, the greatest loss first."""
    losses = pool.by_class("input_iou") - pool.by_class("miou")
    if np.isnan(losses).all():
        return None
    return [names[label] for label in np.argsort(-losses) if losses[label] >= _LEAST_LOSS]
