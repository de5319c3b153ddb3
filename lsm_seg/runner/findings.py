"""What a record keeps for the review: of a mask or of each instance, its figures and a small sketch."""

import base64
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from lsm_seg.data.classes import VOID, Classes, Colour, distinct_colours
from lsm_seg.data.cropped_masks import Box, CroppedMask
from lsm_seg.data.interpret.instances import Title
from lsm_seg.data.interpret.label_maps import present_values
from lsm_seg.data.raster import as_rgb
from lsm_seg.data.windows import Shape, Window, around, extent, nearest_cells, sampled, whole, widened
from lsm_seg.engine.result.instances import RefinedInstance
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.formats.pictures import write_png
from lsm_seg.formats.writing import picture_base64
from lsm_seg.runner.records import Record

_SIDE = 800
_MOST_PIXELS = 1 << 20  # of an instance's window that are looked at, in an image that is not in memory


def findings(
    prediction: Prediction, written: Sequence[CroppedMask | Box | None] | None = None
) -> list[Record]:
    """What they show as "after" is what `apply` writes. Of annotations, that is how they were `written`."""
    figures = [doubt.figures() for doubt in prediction.doubts]
    if prediction.pieces is None:
        return [figures[0] | _of_labels(prediction)]
    given = prediction.instances
    names = zip(prediction.classes.values[1:], prediction.classes.names[1:], strict=True)
    titles = given.titles or [
        Title(f"instance {number}", name * (name != str(number))) for number, name in names
    ]
    written = written or [piece.mask for piece in prediction.pieces]
    if given.kind == "ids":  # A pixel has one id.
        labels = prediction.accepted[()]
        windows = (piece.mask.window for piece in prediction.pieces)
        written = [CroppedMask(window, labels[window] == at) for at, window in enumerate(windows, 1)]
    rows = zip(titles, figures, given.masks, prediction.pieces, written, strict=True)
    return [
        title._asdict() | own | _of_instance(prediction, old, piece, new)
        for title, own, old, piece, new in rows
    ]


def _of_labels(prediction: Prediction) -> Record:
    (image, before, _), background = prediction.preview, prediction.background
    after, classes = prediction.shown(prediction.accepted), prediction.output_classes
    # The review cannot read a large image again.
    pixels = None if prediction.sample.in_memory else image.pixels
    sketch = _sketch(before, after, whole(after.shape), background, pixels)
    objects = [at for at in range(len(classes)) if at != background]
    shown = {*present_values(before).tolist(), *present_values(after).tolist()} if len(objects) > 1 else ()
    legend = {
        code: [classes.names[at], _drawn_colour(classes, at)]
        for code, at in enumerate(objects, 1)
        if at in shown
    }
    differs = bool(prediction.changed or (before != after).any())
    note = "; ".join(map(str, prediction.losses[:3]))
    return {"differs": differs, "note": note, "sketch": sketch | {"legend": legend}}


def _drawn_colour(classes: Classes, position: int) -> str:
    """Its own, unless that is a grey level. It does not depend on which other classes the image has."""
    colour: Colour = classes.colours[position]
    if len(set(colour)) == 1:
        colour = distinct_colours(classes.values[position] % 256 + 1)[-1]
    return f"#{bytes(colour).hex()}"


def _of_instance(
    prediction: Prediction,
    given: CroppedMask | Box,
    piece: RefinedInstance,
    written: CroppedMask | Box | None,
) -> Record:
    image, is_box, pixels = prediction.sample.image, isinstance(given, Box), None
    before = given.filled if isinstance(given, Box) else given.mask.trimmed()
    after = written.trimmed() if isinstance(written, CroppedMask) else before
    window, changed = _surroundings(around(before.window, after.window), image.shape), 1 - before.iou(after)
    old, new = (each.within(window).view(np.uint8) for each in (before, after))
    if not prediction.sample.in_memory:
        step = math.ceil((old.size / _MOST_PIXELS) ** (1 / len(window)))
        index = [np.arange(part.start, part.stop, step) for part in window]
        pixels = as_rgb(sampled(image.pixels, index), image.reading)
        old, new = (each[(slice(None, None, step),) * len(window)] for each in (old, new))
        window = whole(old.shape)
    return {
        **({} if is_box else {"changed": round(changed, 4)}),
        "differs": is_box or changed > 0,
        "pixels": after.area,
        "kept": bool(piece.kept),
        "box": is_box,
        "note": f"it stays as it was: {piece.kept}" if piece.kept else "cut out from its box" * is_box,
        "sketch": _sketch(old, new, window, 0, pixels),
    }


def _sketch(
    before: np.ndarray, after: np.ndarray, window: Window, background: int | None, pixels: np.ndarray | None
) -> dict[str, Any]:
    """Small copies of the labels in a window, and of any `pixels`. Of a volume, its most changed plane."""
    corners = [[part.start, part.stop] for part in window]
    if before.ndim == 2:  # The page's pixels are spent on the objects.
        marked = CroppedMask.of(_is_drawn(before, background) | _is_drawn(after, background)).window
        near = _surroundings(marked, before.shape) if any(extent(marked)) else whole(before.shape)
        before, after = before[near], after[near]
        corners = [[by.start + own.start, by.start + own.stop] for own, by in zip(near, window, strict=True)]
    if before.ndim == 3:
        plane = int(((before != after).sum(axis=(1, 2)) + (after != background).mean(axis=(1, 2))).argmax())
        before, after = before[plane], after[plane]
        corners[0] = [corners[0][0] + plane, corners[0][0] + plane + 1]
    cells = nearest_cells(before.shape, _fitted(before.shape))
    both = np.hstack([sampled(each, cells) for each in (before, after)])
    # 0 is not drawn, and the other labels take turns in a byte.
    labels = np.arange(VOID, int(both.max()) + 1)
    codes = 1 + (labels - (background is not None and labels > background)) % 255
    codes = (codes * _is_drawn(labels, background)).astype(np.uint8).take(both.astype(np.intp) - VOID)
    write_png(picture := io.BytesIO(), codes)
    sketch = {"window": corners, "labels": base64.b64encode(picture.getvalue()).decode()}
    return sketch if pixels is None else sketch | {"photo": photo_of(pixels, corners)}


def photo_of(pixels: np.ndarray, corners: Sequence[Sequence[int]]) -> str:
    """A sketch's window of the image, as a JPEG in base64."""
    photo = as_rgb(pixels[tuple(slice(*part) for part in corners)])
    picture = Image.fromarray(photo.reshape(photo.shape[-3:]))
    small = picture.resize(_fitted(picture.size), Image.Resampling.BILINEAR)
    return picture_base64(small, "JPEG", quality=85)


def _surroundings(window: Window, shape: Shape) -> Window:
    return widened(window, 8 + max(extent(window)) // 8, shape)


def _is_drawn(labels: np.ndarray, background: int | None) -> np.ndarray:
    return (labels != VOID) & (labels != background)


def _fitted(shape: Shape) -> tuple[int, int]:
    first, second = (max(1, round(size * min(1, _SIDE / max(shape)))) for size in shape)
    return first, second
