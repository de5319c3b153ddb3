"""`segment_batch`: many images in one call, side by side."""

import inspect
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lsm_seg._base.errors import InputError
from lsm_seg._base.threads import map_threads, thread_count, use_threads
from lsm_seg.engine.results import ImageResult
from lsm_seg.engine.segmentation import segment
from lsm_seg.models import DEFAULT_MODEL
from lsm_seg.models.loading import load_model


def segment_batch(
    images: Iterable[Any],
    scores: Iterable[Any],
    kind: str = "auto",
    model: str | Path | Mapping[str, Any] = DEFAULT_MODEL,
    *,
    superpixels: Any = None,
    confidence: Any = None,
    present: Any = None,
    threads: int | None = None,
    **options: Any,
) -> list[ImageResult]:
    """`segment` of each image with its scores, on all cores. The results are those of separate calls.

    Args:
        images: an array or tensor whose first axis counts the images, or a list of images of any sizes.
        scores: the same, such as (N, L, H, W), (N, H, W, L) or (N, H, W).
        superpixels: an entry for each image.
        confidence: one number, or a number or an array for each image.
        present: one list of classes, or a list for each image.
        options: any other keywords of `segment`, for every image.

    Raises:
        InputError: an image, which it numbers, or a setting cannot be used.
    """
    inspect.signature(segment).bind(images, scores, **options)  # A misspelt keyword fails before any work.
    given = {"image": list(images), "scores": list(scores)}
    if superpixels is not None:
        given["superpixels"] = list(superpixels)
    if _is_list(confidence):
        given["confidence"] = list(confidence)
    if _is_list(present) and any(map(_is_list, present)):
        given["present"] = list(present)
    count = len(given["image"])
    for name, entries in given.items():
        if len(entries) != count:
            raise InputError(f"there are {count} images, but `{name}` has {len(entries)} entries")
    shared = {
        "kind": kind,
        "model": load_model(model),
        "confidence": confidence,
        "present": present,
        **options,
    }

    def one(index: int) -> ImageResult:
        try:
            return segment(**shared | {name: each[index] for name, each in given.items()}, threads=each_gets)
        except InputError as error:
            raise InputError(f"image {index}: {error}") from error

    with use_threads(threads):
        each_gets = max(1, thread_count() // max(count, 1))
        return map_threads(one, range(count))


def _is_list(entry: Any) -> bool:
    return isinstance(entry, list | tuple | set | range) or bool(getattr(entry, "ndim", 0))
