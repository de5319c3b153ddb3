"""The metrics of the command `evaluate`, for results in memory."""

from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from lsm_seg._base.errors import InputError
from lsm_seg._base.threads import map_threads, use_threads
from lsm_seg.api.results import ImageInstances, ImageResult
from lsm_seg.api.video import VideoResult, by_frame
from lsm_seg.data.classes import Code
from lsm_seg.evaluation.accumulator import Flicker, MetricAccumulator, MetricSums
from lsm_seg.evaluation.datasets.labelled import (
    label_maps,
    read_truth,
    require_size,
    shared_classes,
)
from lsm_seg.evaluation.instances import INSTANCE_CLASSES, InstanceAccumulator
from lsm_seg.evaluation.summary import band_pools, by_band, by_class
from lsm_seg.formats.load import as_source


def evaluate(
    results: Any,
    truth: Any,
    trimap: int | Iterable[int] = (),
    *,
    ignore: int | Iterable[Code] = (),
    threads: int | None = None,
) -> dict[str, Any]:
    """Score results against their truth as the command `evaluate` does, with pixels pooled over the images.

    Args:
        results: one result of an image, a list of them, or that of a clip.
        truth: for each, a label map as a path, array or Pillow image; for instances, a map of ids or a stack.
            Or a folder of such files, named like the images. A clip's is given as its masks may be, and may
            leave frames out.
        trimap: the widths of further bands around the truth's boundaries.
        ignore: values or colours of the truth that are not scored, besides 255.
        threads: how many cores to use; all by default.

    Returns:
        The figures by name, such as "accuracy", "miou", "boundary_iou", "kl" and "ece", and for instances
        "iou", "pq" and "f1", and for a clip "flicker". One that cannot be given is None. "classes" has
        those of each class, and "trimap" those of each width.
    """
    if isinstance(results, VideoResult):
        results, truth = _frames_with_truth(results, truth)
    alone = not isinstance(results, Iterable)
    results = [results] if alone else list(results)
    if not results or not all(isinstance(each, ImageResult | ImageInstances) for each in results):
        raise InputError("`results` must be what `segment` or its like returned, or a list of them")
    if isinstance(truth, str | PathLike) and not (alone and Path(truth).is_file()):
        truth = _in_folder(Path(truth), [each._path for each in results])
    else:
        truth = [truth] if alone else list(truth)
    if len(results) != len(truth):
        raise InputError(f"there must be a result of an image for each of the {len(truth)} truths")
    predictions = [each._prediction for each in results]
    sources = [as_source(each, "the truth") for each in truth]
    widths = sorted(set(trimap if isinstance(trimap, Iterable) else [trimap]))
    ignore = tuple(ignore) if isinstance(ignore, Iterable) else (ignore,)
    if any(width < 0 or width % 1 for width in widths):
        raise InputError("the widths in `trimap` must be whole numbers from 0")
    if len({each.pieces is None for each in predictions}) > 1:
        raise InputError("results of classes and of instances cannot be scored together")
    dense = predictions[0].pieces is None
    classes = (
        shared_classes([each.classes for each in predictions], sources, ignore, predictions[0].is_frame)
        if dense
        else INSTANCE_CLASSES
    )

    is_clip, scored = all(each.is_frame for each in predictions), dict[int, Any]()

    def sums_of(index: int) -> MetricSums:
        found, source = predictions[index], sources[index]
        if not dense:
            multilabel = found.instances.kind == "multilabel"
            return InstanceAccumulator(source, ignore, found.sample.shape, widths, multilabel).score(
                found, for_report=True
            )
        labels = require_size(read_truth(source, classes, ignore), source, found.sample.shape)
        found = found if len(found.classes) == len(classes) else found.in_classes(classes)
        if len(found.classes) != len(classes):
            raise InputError("the results have different classes")
        scored[index] = (found.labels[()], labels) if is_clip else None
        marginals = found.marginals if found.marginals is None else found.marginals[()]
        return MetricAccumulator(labels, widths, len(classes), found.given).measure(found.labels, marginals)

    with use_threads(threads):
        all_sums, flicker = map_threads(sums_of, range(len(results))), Flicker(len(classes))
    for index, each in enumerate(predictions * is_clip):
        all_sums[index] = replace(all_sums[index], flicker=flicker.of(each.details["frame"], *scored[index]))
    bands = by_band(pools := band_pools(all_sums, widths))
    whole = {
        name: value for name, value in bands.pop("all").items() if name not in ("seconds", "stopped_short")
    }
    return whole | {
        "classes": by_class(pools["all"], classes.names, "all"),
        "trimap": dict(zip(widths, bands.values(), strict=True)),
    }


def _frames_with_truth(clip: VideoResult, truth: Any) -> tuple[list[ImageResult], list[Any]]:
    images: list[Any] = [each._path for each in clip.frames]
    is_folder = isinstance(truth, str | PathLike) and Path(truth).is_dir()
    if is_folder and None not in images:
        named = label_maps(Path(truth), dict.fromkeys(images, Path()))
        found = {at: named[image] for at, image in enumerate(images) if image in named}
    else:
        found = by_frame(truth, images, is_folder)
    if not found:
        raise InputError("there is no truth for any frame")
    return [clip.frames[at] for at in sorted(found)], [found[at] for at in sorted(found)]


def _in_folder(folder: Path, images: list[Any]) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"the truth {folder} is neither one result's file nor a folder")
    if None in images:
        raise InputError(f"{folder} is for several images, which it tells by name; give the images' paths")
    found = label_maps(folder, dict.fromkeys(images, Path()))
    if missing := [image.name for image in images if image not in found]:
        raise InputError(f"{folder} has no truth for {missing[0]}")
    return [found[image] for image in images]
