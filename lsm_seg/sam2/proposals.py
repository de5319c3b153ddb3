"""SAM 2's mask proposals around rough objects, from their boxes, points and masks; and as regions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from lsm_seg._base.cache import StageCache
from lsm_seg.data.cropped_masks import Box, CroppedMask, OverlappingMasks
from lsm_seg.data.raster import Raster, require_flat
from lsm_seg.data.scores import Scores
from lsm_seg.data.windows import Window, common, extent
from lsm_seg.refiner.intensity import picture_scale
from lsm_seg.refiner.probabilities import ClassProbabilities, likeliest
from lsm_seg.sam2.fusion import chief_parts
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
from lsm_seg.sam2.views import LOGIT_STEP, View, on_grid, windows_for

_LEAST_CELLS = 12  # of an object that is prompted for
_LEAST_GAP = 3  # cells between points
_POINTS_A_PROMPT, _POINTS_OUTSIDE, _MOST_POINTS_INSIDE = 4, 9, 24
_MOST_OBJECTS = 10
_SPECK = 0.1  # of the largest object, beside which it is not worth a closer view
_DOUBT = 0.9  # the surrounding class's probability
_LEAST_CONFIDENCE, _DUPLICATE_IOU = 0.7, 0.8
_PURITY = 0.5, 0.8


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


def views_of_scores(image: Raster, scores: Scores, backbone: str, cache: StageCache) -> list[View]:
    """For the largest connected parts of the classes. Nothing here depends on a model's other settings."""
    require_flat(image.shape, "SAM 2")
    given, objects, unions = ClassProbabilities(scores), [], []
    surrounding, *others = given.stats.ranked
    for label in filter(given.stats.areas.__getitem__, others):
        parts, chief = chief_parts(given.labels == label)
        objects += [CroppedMask.of(parts == part) for part in chief]
        if 1 < len(chief) <= _MOST_OBJECTS and given.count == 2:  # They may be pieces of one object.
            unions.append(CroppedMask.of(np.isin(parts, chief)))
    objects = sorted(objects, key=lambda each: -each.area)[:_MOST_OBJECTS]
    views, doubt = _encoded_around(image, objects, backbone, cache, _SPECK), given.plane(surrounding) < _DOUBT
    return [with_proposals(view, objects + unions, doubt, backbone, cache) for view in views]


def views_of_instances(
    image: Raster, rough: Sequence[CroppedMask | Box], backbone: str, cache: StageCache
) -> list[View]:
    require_flat(image.shape, "SAM 2")
    masks = [each.mask.trimmed() for each in rough if not isinstance(each, Box) and each.area]
    views = _encoded_around(
        image, masks + [each.filled for each in rough if isinstance(each, Box)], backbone, cache
    )
    return [with_proposals(each, masks, None, backbone, cache) for each in views]


def _encoded_around(
    image: Raster, objects: Sequence[CroppedMask], backbone: str, cache: StageCache, speck: float = 0
) -> list[View]:
    picture = picture_scale(image)(image.pixels)
    return [encoded(picture, window, backbone, cache) for window in windows_for(objects, image.shape, speck)]


def regions_of(
    views: Sequence[View], image: Raster, planes: np.ndarray, pixels: np.ndarray | slice = slice(None)
) -> OverlappingMasks:
    """The regions of these `pixels`, in row order. `planes` are (L, H, W) scores, the highest winning."""
    labels = likeliest(planes)
    chosen = [(view, *each) for view in views for each in _distinct(view, labels[view.window])]
    masks = (
        CroppedMask(
            view.window, cv2.resize(view.logits[number].astype(np.int16), extent(view.window)[::-1]) > 0
        ).trimmed()
        for view, number, _ in chosen
    )
    regions = OverlappingMasks.of(masks, [weight for *_, weight in chosen], image.shape)
    layers = (image.without_gaps(layer).ravel()[pixels] for layer in regions)
    return OverlappingMasks([layer for layer in layers if (layer >= 0).any()], regions.confidence)


def _distinct(view: View, labels: np.ndarray) -> Iterator[tuple[int, float]]:
    """The confident proposals, less duplicates. One that holds two classes may be two objects, so is weak."""
    order = np.argsort(-view.confidence)[: np.count_nonzero(view.confidence > _LEAST_CONFIDENCE)]
    masks = view.logits[order] > 0
    cells = cv2.resize(labels.astype(np.int32), masks.shape[:0:-1], interpolation=cv2.INTER_NEAREST_EXACT)
    rows = masks[:, ::2, ::2].reshape(len(masks), cells[::2, ::2].size).astype(np.float32)
    shared, areas, taken = rows @ rows.T, rows.sum(axis=1), list[int]()
    for index in np.flatnonzero(areas).tolist():
        either = areas[index] + areas[taken] - shared[index, taken]
        if (shared[index, taken] < _DUPLICATE_IOU * either).all():
            taken.append(index)
            counts = np.bincount(cells[masks[index]])
            if purity := np.interp(counts.max() / counts.sum(), _PURITY, (0, 1)):
                yield order[index], view.confidence[order[index]] * purity
