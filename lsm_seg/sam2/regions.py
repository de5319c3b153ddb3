"""A picture's mask proposals: the views that hold them, and the regions that they make."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from lsm_seg._base.cache import StageCache
from lsm_seg.data.cropped_masks import Box, CroppedMask, OverlappingMasks
from lsm_seg.data.raster import Raster, require_flat
from lsm_seg.data.scores import Scores
from lsm_seg.data.windows import extent
from lsm_seg.refiner.intensity import picture_scale
from lsm_seg.refiner.probabilities import ClassProbabilities, likeliest
from lsm_seg.sam2.fusion import chief_parts
from lsm_seg.sam2.proposals import encoded, with_proposals
from lsm_seg.sam2.views import View, windows_for

_MOST_OBJECTS = 10
_SPECK = 0.1  # of the largest object, beside which it is not worth a closer view
_DOUBT = 0.9  # the surrounding class's probability
_LEAST_CONFIDENCE, _DUPLICATE_IOU = 0.7, 0.8
_PURITY = 0.5, 0.8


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
