"""From arrays or paths to a Sample."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import in_known_colours
from lsm_seg.data.decoded import Decoded, Header, Shape, as_array
from lsm_seg.data.interpret.image_rules import interpret_image, is_volume
from lsm_seg.data.interpret.instances import InstanceSet, interpret_instances
from lsm_seg.data.interpret.layers import clean_layers
from lsm_seg.data.interpret.score_rules import interpret_scores
from lsm_seg.data.raster import Raster
from lsm_seg.data.score_options import SEPARATE_KINDS, ScoreOptions
from lsm_seg.data.scores import Scores
from lsm_seg.engine.config import refuse_unusable
from lsm_seg.engine.read.sample import Sample
from lsm_seg.formats.load import generated_masks, read_layers, read_raster, refuse_misplaced, scan_layout
from lsm_seg.formats.pictures import decode_picture
from lsm_seg.formats.registry import decode, look


def prepare(
    image: Any,
    scores: Any,
    options: ScoreOptions | None = None,
    *,
    superpixels: Any = None,
    spacing: Sequence[float] | None = None,
    window: Sequence[float] | None = None,
) -> Sample:
    """Interpret arrays, tensors, Pillow images or paths. The keywords are those of `segment`."""
    options = options or ScoreOptions()
    separate = options.kind in SEPARATE_KINDS
    if separate and isinstance(scores, list | tuple):
        planes = [decoded_values(mask, "each mask").array for mask in scores]
        if len({plane.shape for plane in planes}) > 1:
            raise InputError("the masks in a list must have one shape")
        scores = as_array(np.stack(planes), "the masks") if planes else np.zeros(0)
    image, scores = (Path(each) if isinstance(each, str | PathLike) else each for each in (image, scores))
    stored, own = _header(scores, "scores or a mask"), _header(image, "an image")
    if isinstance(image, Path) and isinstance(scores, Path):
        refuse_misplaced(scores, stored, image)
        options = (
            options
            if options.layout or options.fit
            else replace(options, layout=scan_layout(scores, None, image))
        )
    empty = separate and stored.shape[:1] == (0,)
    volume = is_volume(spacing, Header(()) if empty else stored, options.layout, own)
    raster = prepare_image(image, volume, spacing, window)
    if empty:
        return Sample(raster, InstanceSet.numbered([], "no masks"))
    target = interpret_target(
        decoded_values(scores, "the masks" if separate else "the scores"), raster.shape, options
    )
    sample = Sample(
        raster,
        target,
        given_layers(superpixels, raster.shape),
        georeference=own.place or (stored.place if stored.shape[:2] == raster.shape else None),
    )
    return sample if separate else sample.require_data()


def _header(source: Any, what: str) -> Header:
    return look(source, what) if isinstance(source, Path) else Header(tuple(getattr(source, "shape", ())))


def interpret_target(decoded: Decoded, shape: Shape, options: ScoreOptions) -> Scores | InstanceSet:
    if options.kind in SEPARATE_KINDS:
        return stated_instances(interpret_instances(decoded, shape, options), options)
    scores = interpret_scores(decoded, shape, options)
    refuse_unread(scores, options)
    if options.classes is None and scores.kind != "labels":
        return replace(scores, classes=in_known_colours(scores.classes))
    return scores


def refuse_unread(scores: Scores, options: ScoreOptions) -> None:
    is_mask = scores.from_mask and options.background_threshold is None
    refuse_unusable("mask" if is_mask else "scores", options)


def stated_instances(instances: InstanceSet, options: ScoreOptions) -> InstanceSet:
    refuse_unusable(instances.kind, options)
    assert not isinstance(options.confidence, Path)
    return replace(instances, confidence=options.confidence)


def prepare_image(
    image: Any,
    volume: bool | None = None,
    spacing: Sequence[float] | None = None,
    window: Sequence[float] | None = None,
) -> Raster:
    """From an array, tensor, Pillow image or Path."""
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
    if isinstance(values, Path):
        return decode(values, what)
    return decode_picture(values) if isinstance(values, Image.Image) else Decoded.of(values, what)


def given_layers(superpixels: Any, shape: Shape) -> list[np.ndarray] | None:
    if isinstance(superpixels, Path):
        return read_layers(superpixels, shape)
    if isinstance(superpixels, dict) or (
        isinstance(superpixels, list) and any(isinstance(each, dict) for each in superpixels)
    ):
        return generated_masks(superpixels, shape)
    return None if superpixels is None else clean_layers(superpixels, shape)
