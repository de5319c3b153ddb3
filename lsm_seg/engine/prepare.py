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
from lsm_seg._base.errors import InputError
from lsm_seg.data.decoded import Decoded, Header, Shape
from lsm_seg.data.interpret.image_rules import interpret_image, is_volume
from lsm_seg.data.interpret.layers import clean_layers
from lsm_seg.data.interpret.score_rules import interpret_scores
from lsm_seg.data.known_classes import in_known_colours
from lsm_seg.data.raster import Raster
from lsm_seg.data.scores import ScoreOptions, Scores
from lsm_seg.engine.scene import Scene
from lsm_seg.engine.sources import UnarySource
from lsm_seg.formats.load import read_layers, read_raster
from lsm_seg.formats.pictures import decode_picture


def prepare(
    image: Any,
    scores: Any,
    options: ScoreOptions | None = None,
    *,
    superpixels: Any = None,
    spacing: Sequence[float] | None = None,
    volume: bool | None = None,
    window: Sequence[float] | None = None,
    cache: StageCache = NO_CACHE,
) -> Scene:
    """Decode and interpret an image and what goes with it.

    Args:
        image: an array, tensor, Pillow image or Path.
        scores: an array, tensor or Pillow image, read by `options`; or, for a Path, a UnarySource.
        superpixels: layers of regions, or the Path of a file of them.
        volume: whether the image is one, where the caller knows. `spacing` overrules it.
        window: the image's values for black and white.
    """
    seconds: dict[str, float] = {}
    options = scores.options if isinstance(scores, UnarySource) else options or ScoreOptions()
    with timed(seconds, "image"):
        if volume is None or spacing is not None:
            volume = says_volume(image, scores, options, spacing)
        raster = prepare_image(image, volume, spacing, window)
    with timed(seconds, "unary"):
        if isinstance(scores, UnarySource):
            checked = scores.scores(image, raster, cache)
        else:
            checked = interpret_scores(decoded_values(scores, "the scores"), raster.shape, options)
    if options.classes is None and checked.kind != "labels":
        checked = replace(checked, classes=in_known_colours(checked.classes))
    raster = with_gaps_of(checked, raster)
    if raster.valid is not None and not raster.valid.any():
        raise InputError("every pixel of the image or of its scores is NaN or marked as no data")
    return Scene(raster, checked, given_layers(superpixels, raster.shape), cache, seconds)


def with_gaps_of(scores: Scores, image: Raster) -> Raster:
    """A pixel without scores is as far apart as one without colour."""
    if scores.valid is None:
        return image
    return replace(image, valid=scores.valid if image.valid is None else scores.valid & image.valid)


def prepare_image(
    image: Any,
    volume: bool | None = None,
    spacing: Sequence[float] | None = None,
    window: Sequence[float] | None = None,
) -> Raster:
    """The first half of `prepare`, for work that needs no scores."""
    if isinstance(image, Path):
        return read_raster(image, volume, spacing, window)
    decoded = decoded_values(image, "the image")
    if decoded.array.ndim == 4 and len(decoded.array) == 1 and not volume:  # A batch of one.
        decoded = Decoded.of(image[0])
    return interpret_image(decoded, volume, spacing, window)


@contextmanager
def timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] = round(time.perf_counter() - start, 4)


def decoded_values(values: Any, what: str) -> Decoded:
    return decode_picture(values) if isinstance(values, Image.Image) else Decoded.of(values, what)


def says_volume(
    image: Any, scores: Any, options: ScoreOptions, spacing: Sequence[float] | None
) -> bool | None:
    if isinstance(scores, UnarySource):
        return scores.is_volume(image, spacing)
    stored, own = (Header(tuple(getattr(each, "shape", ()))) for each in (scores, image))
    return is_volume(spacing, stored, options.layout, own)


def given_layers(superpixels: Any, shape: Shape) -> list[np.ndarray] | None:
    if isinstance(superpixels, Path):
        return read_layers(superpixels, shape)
    return None if superpixels is None else clean_layers(superpixels, shape)
