"""What a record keeps of each mask or annotation for the review."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lsm_seg.data.cropped_masks import Box, CroppedMask, around, whole, widened
from lsm_seg.data.decoded import Window
from lsm_seg.data.raster import Raster, as_rgb
from lsm_seg.data.windows import extent, sampled
from lsm_seg.engine.instance_prediction import InstancePrediction
from lsm_seg.engine.instance_results import RefinedInstance
from lsm_seg.engine.prediction import Prediction
from lsm_seg.formats.annotations import Title
from lsm_seg.refiner.gross_errors import misplaced
from lsm_seg.runner.doubt import doubt_of
from lsm_seg.runner.review_page import thumbnail_of

_MOST_PIXELS = 1 << 20  # of an instance's window that are looked at, in an image that is not in memory
_GROSS_WEIGHT = 10  # A wrong part matters more than as many pixels along an outline.
Finding = dict[str, Any]


def findings(prediction: Prediction, titles: Sequence[Title] = ()) -> list[Finding]:
    """One for a mask, whose commonest class is taken for its background, or one for each instance."""
    if not isinstance(prediction, InstancePrediction):
        shown = prediction.preview
        background = int(np.bincount(shown.labels.ravel()[::7]).argmax())
        window = whole(shown.labels.shape)
        return [
            _finding(prediction, shown.image, window, shown.given, shown.labels, shown.marginals, background)
        ]
    names = zip(prediction.instances.ids, prediction.classes.names[1:], strict=True)
    titles = titles or [Title(f"instance {number}", name * (name != str(number))) for number, name in names]
    rows = zip(titles, prediction.target.masks, prediction.instances.pieces, strict=True)
    return [title._asdict() | _of_instance(prediction, given, piece) for title, given, piece in rows]


def _of_instance(prediction: Prediction, given: CroppedMask | Box, piece: RefinedInstance) -> Finding:
    image, before = prediction.sample.image, given.filled if isinstance(given, Box) else given.mask.trimmed()
    window = around(before.window, piece.mask.trimmed().window)
    window = widened(window, 8 + max(extent(window)) // 8, image.shape)
    # Of one that was kept, the page shows what the model made of it.
    arrays = [
        each.within(window)
        for each in (before, piece.marginals.mask if piece.kept else piece.mask, piece.marginals)
    ]
    if not isinstance(image, Raster):
        step = math.ceil((arrays[0].size / _MOST_PIXELS) ** (1 / len(window)))
        pixels = sampled(image.pixels, [np.arange(part.start, part.stop, step) for part in window])
        image = Raster(as_rgb(pixels, image.reading))
        arrays, window = (
            [each[(slice(None, None, step),) * len(window)] for each in arrays],
            whole(image.shape),
        )
    old, new, own = arrays[0].astype(np.uint8), arrays[1].astype(np.uint8), arrays[2].astype(np.float32)
    found = _finding(
        prediction, image, window, old, new, np.stack([1 - own, own], axis=-1), 0, isinstance(given, Box)
    )
    note = (
        f"it stays as it was: {piece.kept}" if piece.kept else "cut out from its box" * isinstance(given, Box)
    )
    return {
        "pixels": piece.mask.area,
        "kept": bool(piece.kept),
        "box": isinstance(given, Box),
        "note": note,
        **found,
    }


def _finding(
    prediction: Prediction,
    image: Raster,
    window: Window,
    before: np.ndarray,
    after: np.ndarray,
    marginals: np.ndarray | None,
    background: int,
    was_box: bool = False,
) -> Finding:
    """From the labels in a window of `image`. A box claims no outline, so only the uncertainty counts."""
    doubt, model = (
        doubt_of(after if was_box else before, after, marginals, background),
        prediction.config.model,
    )
    if not was_box and model.evidence == "learned":
        corner = tuple(part.start for part in window)
        gross = misplaced(image, before, corner, background)
        doubt = doubt._replace(doubt=-math.expm1(-doubt.doubt - _GROSS_WEIGHT * gross))
    # The review cannot read a large image again.
    pixels = None if isinstance(prediction.sample.image, Raster) else image.pixels
    figures = {name: round(value, 4) for name, value in doubt._asdict().items()}
    return figures | {"sketch": thumbnail_of(before, after, window, background, pixels)}
