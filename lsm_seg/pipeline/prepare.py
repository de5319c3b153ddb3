"""From arrays or files to a Scene."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lsm_seg._base.cache import NO_CACHE, StageCache
from lsm_seg.arrays.decoded import Decoded, Header, Shape
from lsm_seg.arrays.image_rules import interpret_image, is_volume
from lsm_seg.arrays.layers import clean_layers
from lsm_seg.arrays.raster import Raster
from lsm_seg.arrays.score_rules import interpret_scores
from lsm_seg.arrays.scores import ScoreOptions
from lsm_seg.datasets.known_classes import in_known_colours
from lsm_seg.io.load import read_layers, read_raster
from lsm_seg.io.pictures import decode_picture
from lsm_seg.pipeline.scene import Scene
from lsm_seg.pipeline.sources import UnarySource


def prepare(
    image: Any,
    scores: Any,
    options: ScoreOptions | None = None,
    *,
    superpixels: Any = None,
    spacing: Sequence[float] | None = None,
    volume: bool | None = None,
    cache: StageCache = NO_CACHE,
) -> Scene:
    """Decode and interpret an image and what goes with it.

    Args:
        image: an array, tensor, Pillow image or Path.
        scores: an array, tensor or Pillow image, read by `options`; or, for a Path, a UnarySource.
        superpixels: layers of regions, or the Path of a file of them.
        volume: whether the image is one, where the caller knows. `spacing` overrules it.
    """
    seconds: dict[str, float] = {}
    options = scores.options if isinstance(scores, UnarySource) else options or ScoreOptions()
    with timed(seconds, "image"):
        if volume is None or spacing is not None:
            volume = _is_volume(image, scores, options, spacing)
        raster = prepare_image(image, volume, spacing)
    with timed(seconds, "unary"):
        if isinstance(scores, UnarySource):
            checked = scores.scores(image, raster, cache)
        else:
            checked = interpret_scores(_decoded(scores, "the scores"), raster.shape, options)
    if options.classes is None and checked.kind != "labels":
        checked = replace(checked, classes=in_known_colours(checked.classes))
    return Scene(raster, checked, _given_layers(superpixels, raster.shape), cache, seconds)


def prepare_image(image: Any, volume: bool | None = None, spacing: Sequence[float] | None = None) -> Raster:
    """The first half of `prepare`, for work that needs no scores."""
    if isinstance(image, Path):
        return read_raster(image, volume, spacing)
    decoded = _decoded(image, "the image")
    if decoded.array.ndim == 4 and len(decoded.array) == 1 and not volume:  # A batch of one.
        decoded = Decoded.of(decoded.array[0])
    return interpret_image(decoded, volume, spacing)


@contextmanager
def timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] = round(time.perf_counter() - start, 4)


def _decoded(values: Any, what: str) -> Decoded:
    return decode_picture(values) if isinstance(values, Image.Image) else Decoded.of(values, what)


def _is_volume(
    image: Any, scores: Any, options: ScoreOptions, spacing: Sequence[float] | None
) -> bool | None:
    if isinstance(scores, UnarySource):
        return scores.is_volume(image, spacing)
    return is_volume(
        spacing, getattr(scores, "shape", None), options.layout, Header(getattr(image, "shape", ()))
    )


def _given_layers(superpixels: Any, shape: Shape) -> list[np.ndarray] | None:
    if isinstance(superpixels, Path):
        return read_layers(superpixels, shape)
    return None if superpixels is None else clean_layers(superpixels, shape)
