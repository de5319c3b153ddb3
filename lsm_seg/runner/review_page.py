"""The review page: the annotations most in doubt first, before beside after."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lsm_seg.data.classes import distinct_colours
from lsm_seg.data.decoded import Window
from lsm_seg.data.raster import as_rgb
from lsm_seg.data.resampling import nearest_cells

_SIDE = 280
_TINT = 0.22
_ONE_OBJECT = (255, 0, 200)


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


def sketch_of(
    before: np.ndarray, after: np.ndarray, window: Window, background: int, pixels: np.ndarray | None = None
) -> dict[str, Any]:
    """Small copies of the labels in a window, for a record. Of a volume, its most changed plane.

    It keeps a copy of the image's `pixels` too, if they are given.
    """
    corners = [[part.start, part.stop] for part in window]
    if before.ndim == 3:
        plane = int(((before != after).sum(axis=(1, 2)) + (after != background).mean(axis=(1, 2))).argmax())
        before, after, corners[0] = (
            before[plane],
            after[plane],
            [corners[0][0] + plane, corners[0][0] + plane + 1],
        )
    cells = nearest_cells(before.shape, _fitted(before.shape, min(_SIDE, max(before.shape))))
    # 0 is not drawn, and the other labels take turns in a byte.
    drawn = [
        np.where((labels < 0) | (labels == background), 0, 1 + (labels - (labels > background)) % 255)
        for labels in (before[cells], after[cells])
    ]
    labels = _encoded(Image.fromarray(np.hstack(drawn).astype(np.uint8)), "PNG")
    photo = {} if pixels is None else {"photo": _encoded(_photo(pixels, corners), "JPEG", quality=85)}
    return {"window": corners, "labels": labels, **photo}


def _photo(pixels: np.ndarray, corners: Sequence[Sequence[int]]) -> Image.Image:
    photo = as_rgb(pixels[tuple(slice(*part) for part in corners)])
    height, width = _fitted(photo.shape[-3:-1], _SIDE)
    return Image.fromarray(photo.reshape(photo.shape[-3:])).resize((width, height), Image.Resampling.BILINEAR)


def _decoded(text: str) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG", "JPEG"]))


def draw_sketch(pixels: np.ndarray | None, sketch: dict[str, Any]) -> list[str]:
    """Before and after on the image, or on the sketch's own copy of it, as JPEG files in base64."""
    photo = _decoded(sketch["photo"]) if pixels is None else np.asarray(_photo(pixels, sketch["window"]))
    size, both = photo.shape[:2], _decoded(sketch["labels"])
    colours = np.array([(0, 0, 0), _ONE_OBJECT, *distinct_colours(int(both.max()))], np.uint8)
    pictures = []
    for small in np.hsplit(both, 2):
        labels = small[nearest_cells(small.shape, size)]
        padded = np.pad(labels, 1, "edge")
        beside = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
        edge = np.any([labels != other for other in beside], axis=0)
        tint = np.where(labels > 0, np.where(edge, 1, _TINT), 0)[..., None]
        drawn = Image.fromarray((photo * (1 - tint) + colours[labels] * tint).astype(np.uint8))
        pictures.append(_encoded(drawn, "JPEG", quality=80, subsampling=0))
    return pictures


def render_review(
    shown: Sequence[tuple[Row, list[str]]], count: int, faulty: Sequence[Row], faults: int
) -> str:
    """`shown` are the first of `count` rows, with their pictures; `faulty` are the first of `faults`."""
    from lsm_seg.formats.html import render_template  # A single image needs no page.

    return render_template(
        Path(__file__).with_suffix(".html"), shown=shown, count=count, faulty=faulty, faults=faults
    )


def _fitted(shape: Sequence[int], side: int) -> tuple[int, ...]:
    return tuple(max(1, round(size * side / max(shape))) for size in shape)


def _encoded(picture: Image.Image, kind: str, **settings: int) -> str:
    content = io.BytesIO()
    picture.save(content, kind, **settings)
    return base64.b64encode(content.getvalue()).decode()
