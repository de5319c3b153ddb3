"""The review page: what refining changed in each annotation, to be accepted or rejected."""

import base64
import hashlib
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lsm_seg.data.classes import distinct_colours
from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.data.raster import as_rgb
from lsm_seg.data.windows import Window, extent, nearest_cells, whole, widened
from lsm_seg.formats.writing import picture_base64, render_template

DECISIONS_FORMAT = 1
_SIDE = 800
_TINT = 50  # of 255
_ONE_OBJECT = (255, 0, 200)
# Added, removed and given another class, as the page's key has them; then the rest of the object.
_CHANGES = np.array(
    [(0, 0, 0, 0), (0, 180, 255, 210), (255, 90, 0, 210), (255, 238, 0, 210), (255, 255, 255, _TINT)],
    np.uint8,
)


@dataclass(frozen=True)
class Row:
    """An annotation, or the whole mask of an image. One that could not be refined has only a note."""

    image: str
    name: str = ""
    category: str = ""
    doubt: float | None = None
    changed: float | None = None
    uncertain: float | None = None
    note: str = ""
    sketch: dict[str, Any] | None = None
    id: str = ""


def thumbnail_of(
    before: np.ndarray,
    after: np.ndarray,
    window: Window,
    background: int | None,
    pixels: np.ndarray | None = None,
) -> dict[str, Any]:
    """Small copies of the labels in a window, for a record. Of a volume, its most changed plane.

    It keeps a copy of the image's `pixels` too, if they are given.
    """
    if before.ndim == 2:  # The page's pixels are spent on the objects.
        marked = CroppedMask.of(((before >= 0) & (before != background)) | (after != background)).window
        near = (
            widened(marked, 8 + max(extent(marked)) // 8, before.shape)
            if any(extent(marked))
            else whole(before.shape)
        )
        before, after = before[near], after[near]
        window = tuple(
            slice(by.start + own.start, by.start + own.stop) for own, by in zip(near, window, strict=True)
        )
    corners = [[part.start, part.stop] for part in window]
    if before.ndim == 3:
        plane = int(((before != after).sum(axis=(1, 2)) + (after != background).mean(axis=(1, 2))).argmax())
        before = before[plane]
        after = after[plane]
        corners[0] = [corners[0][0] + plane, corners[0][0] + plane + 1]
    cells = nearest_cells(before.shape, _fitted(before.shape))
    # 0 is not drawn, and the other labels take turns in a byte.
    drawn = [
        np.where(
            (labels < 0) | (labels == background),
            0,
            1 + (labels - (background is not None and labels > background)) % 255,
        )
        for labels in (before[cells].astype(np.int32), after[cells].astype(np.int32))
    ]
    labels = picture_base64(Image.fromarray(np.hstack(drawn).astype(np.uint8)), "PNG")
    photo = {} if pixels is None else {"photo": picture_base64(_photo(pixels, corners), "JPEG", quality=85)}
    return {"window": corners, "labels": labels, **photo}


def _photo(pixels: np.ndarray, corners: Sequence[Sequence[int]]) -> Image.Image:
    photo = as_rgb(pixels[tuple(slice(*part) for part in corners)])
    height, width = _fitted(photo.shape[-3:-1])
    return Image.fromarray(photo.reshape(photo.shape[-3:])).resize((width, height), Image.Resampling.BILINEAR)


def _decoded(text: str) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG", "JPEG"]))


def draw_views(pixels: np.ndarray | None, thumbnail: dict[str, Any]) -> dict[str, str]:
    """The image, or the thumbnail's own copy of it, and the overlays that go on it, as data addresses."""
    photo = (
        thumbnail["photo"]
        if pixels is None
        else picture_base64(_photo(pixels, thumbnail["window"]), "JPEG", quality=85)
    )
    before, after = np.hsplit(both := _decoded(thumbnail["labels"]), 2)
    changes = np.select([before == after, before == 0, after == 0], [4 * (after > 0), 1, 2], 3)
    overlays = {"changes": _CHANGES[changes]}
    colours = np.array([(0, 0, 0), _ONE_OBJECT, *distinct_colours(int(both.max()))], np.uint8)
    for name, labels in (("before", before), ("after", after)):
        padded = np.pad(labels, 1, "edge")
        beside = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
        edge = np.any([labels != other for other in beside], axis=0)
        overlays[name] = np.dstack([colours[labels], np.uint8((labels > 0) * np.where(edge, 230, _TINT))])
    drawn = {
        name: picture_base64(Image.fromarray(each), "PNG", compress_level=4)
        for name, each in overlays.items()
    }
    return {"image": f"data:image/jpeg;base64,{photo}"} | {
        name: f"data:image/png;base64,{text}" for name, text in drawn.items()
    }


def render_review(
    shown: Sequence[tuple[Row, Mapping[str, str]]], count: int, faulty: Sequence[Row], faults: int
) -> str:
    """`shown` are the first of `count` rows, with their views; `faulty` are the first of `faults`."""

    code = {kind: Path(__file__).with_suffix(f".{kind}").read_text("utf-8") for kind in ("css", "js")}
    digests = {kind: hashlib.sha256(text.encode()).digest() for kind, text in code.items()}
    content = {
        "shown": shown,
        "count": count,
        "faulty": faulty,
        "faults": faults,
        "version": DECISIONS_FORMAT,
    }
    return render_template(Path(__file__).with_suffix(".html"), code=code, digests=digests, **content)


def _fitted(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(max(1, round(size * min(1, _SIDE / max(shape)))) for size in shape)
