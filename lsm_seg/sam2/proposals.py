"""SAM 2's mask proposals around rough objects, from their boxes, points and masks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from lsm_seg._base.cache import StageCache
from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.data.decoded import Window
from lsm_seg.data.windows import common, extent
from lsm_seg.sam2.network import (
    BOTTOM_RIGHT,
    GRID,
    POSITIVE,
    SIDE,
    TOP_LEFT,
    Masks,
    Sam2,
    backbone_key,
    load_sam2,
    record,
)
from lsm_seg.sam2.views import LOGIT_STEP, View, on_grid

_LEAST_CELLS = 12  # of an object that is prompted for
_LEAST_GAP = 3  # cells between points
_POINTS_A_PROMPT, _POINTS_OUTSIDE, _MOST_POINTS_INSIDE = 4, 9, 24


def encoded(picture: np.ndarray, window: Window, backbone: str, cache: StageCache) -> View:
    """A view with no proposals yet."""
    key = [picture[window], backbone_key(backbone), SIDE]
    embedding = cache.fetch("embeddings", key, lambda: load_sam2(backbone).encode(picture[window]))
    return View(window, embedding, features=embedding["coarse"][0])


def with_proposals(
    view: View, objects: Sequence[CroppedMask], doubt: np.ndarray | None, backbone: str, cache: StageCache
) -> View:
    """`doubt` marks further pixels that may belong to the `objects`."""
    assert view.embedding is not None
    met = (each.within(view.window) for each in objects if all(extent(common(each.window, view.window))))
    shown = [cells for each in met if (cells := on_grid(each, (GRID, GRID)) > 0.5).sum() >= _LEAST_CELLS]
    if not shown:
        return view
    unsure = np.zeros_like(shown[0]) if doubt is None else on_grid(doubt[view.window], (GRID, GRID)) > 0.5
    key = [view.features, backbone_key(backbone), shown, unsure]
    kept = cache.fetch("proposals", key, partial(_proposals, backbone, view.embedding, shown, unsure))[0]
    return replace(view, logits=kept["logits"], confidence=kept["confidence"], prompted=np.any(shown, axis=0))


def _proposals(
    backbone: str, embedding: np.ndarray, objects: list[np.ndarray], doubt: np.ndarray
) -> np.ndarray:
    network, found = load_sam2(backbone), []
    given, matched = np.any(objects, axis=0), np.zeros((GRID, GRID), bool)
    for inside in objects:
        found.append(own := _of_object(network, embedding, inside))
        masks = own.logits > 0
        matched |= masks[((masks & inside).sum(axis=(1, 2)) / (masks | inside).sum(axis=(1, 2))).argmax()]
    near = cv2.distanceTransform((~given).view(np.uint8), cv2.DIST_L2, 5) < max(0.3 * given.sum() ** 0.5, 8)
    gaps = np.full((GRID, GRID), np.inf)
    # Single points find parts: first where the objects' own masks dispute the input, then in and around it.
    points = [
        *spread(depth(matched & ~given), 3, gaps),
        *spread(depth(given & ~matched), 4, gaps),
        *spread(
            np.max([depth(each) for each in objects], axis=0),
            min(5 + 2 * len(objects), _MOST_POINTS_INSIDE),
            gaps,
        ),
        *spread(depth(~given & (near | doubt)), _POINTS_OUTSIDE, gaps),
    ]
    found.append(network.decode(embedding, [[point] for point in points]))
    logits, confidence = map(np.concatenate, zip(*found, strict=True))
    return record(
        logits=np.clip(np.rint(logits / LOGIT_STEP), -127, 127).astype(np.int8), confidence=confidence
    )


def _of_object(network: Sam2, embedding: np.ndarray, inside: np.ndarray) -> Masks:
    left, top, width, height = np.divide(cv2.boundingRect(inside.view(np.uint8)), GRID)
    box = [(left, top, TOP_LEFT), (left + width, top + height, BOTTOM_RIGHT)]
    points = spread(depth(inside), _POINTS_A_PROMPT, np.full(inside.shape, np.inf))
    answers = (
        network.decode(embedding, [box]),
        network.decode(embedding, [points]),  # With no box, which would cut off a lost part.
        network.decode(embedding, [[*box, points[0]]], inside * 2.0 - 1),  # It would copy a surer mask.
    )
    return Masks(*map(np.concatenate, zip(*answers, strict=True)))


def depth(inside: np.ndarray) -> np.ndarray:
    """Each cell's distance from the nearest one outside, or from the grid's border."""
    return cv2.distanceTransform(np.pad(inside, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]


def spread(depths: np.ndarray, count: int, gaps: np.ndarray) -> list[tuple[float, float, int]]:
    """Up to `count` deep points, far apart. `gaps` is the distance from the points so far, and is updated."""
    points: list[tuple[float, float, int]] = []
    rows, columns = np.indices(depths.shape)
    while len(points) < count:
        room = np.minimum(2 * depths, gaps)
        y, x = np.unravel_index(room.argmax(), room.shape)
        if room[y, x] < (_LEAST_GAP if points else 1):
            break
        points.append(((x + 0.5) / room.shape[1], (y + 0.5) / room.shape[0], POSITIVE))
        np.minimum(gaps, np.hypot(rows - y, columns - x), out=gaps)
    return points
