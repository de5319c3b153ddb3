"""Mask proposals for a crop's objects: SAM 2's answers to their boxes and points, or a user's own masks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from lsm_seg._base.cache import StageCache
from lsm_seg.data.cropped_masks import CroppedMask, OverlappingMasks
from lsm_seg.data.raster import Raster
from lsm_seg.data.windows import Shape, Window, common, extent, whole
from lsm_seg.refiner.features import sigmoid
from lsm_seg.refiner.object_pass import bounds, corners_of
from lsm_seg.refiner.outlines import widened
from lsm_seg.refiner.probabilities import likeliest
from lsm_seg.sam2.network import POSITIVE, Prompt, box_points, record
from lsm_seg.sam2.views import View, on_grid

_LOGIT_STEP = 1 / 8  # Logits are kept as int8.
_PROBABILITY = sigmoid(np.arange(256, dtype=np.uint8).view(np.int8) * np.float32(_LOGIT_STEP))
_GRID_OF_MASKS = 168, 168
_LEAST_CELLS = 12  # of an object that is prompted for
_OBJECTS_A_CLASS, _MOST_OBJECTS = 8, 20
_SINGLE_POINTS, _POINTS_A_PROMPT = 7, 4
_LEAST_GAP = 3  # cells between points
_WIDER = 0.1  # of a box, on each side: it would cut off a lost part
_THIN = 2  # cells: the radius of a part that the grid can show
_LEAST_CONFIDENCE, _DUPLICATE_IOU = 0.7, 0.8
_PURITY = 0.5, 0.8


class Piece(NamedTuple):
    """A connected part of a class, on a grid."""

    label: int
    inside: np.ndarray


@dataclass(frozen=True, eq=False)
class Proposals:
    """Masks on a grid that is stretched over `window`, which may reach a little beyond the crop.

    Attributes:
        planes: (L, H, W), the crop's probabilities.
        labels: the classes that were looked for. Any other is only what these leave.
        cells: (L, *grid), the probabilities.
        objects: the largest pieces of the classes, for which there are proposals.
        logits: (K, *grid) int8, in units of _LOGIT_STEP.
        confidence: (K,), the IoU that their model expects of each.
        areas: (K,) in cells, with whatever lies beyond the window.
        features: (*a coarser grid, channels), if they are SAM 2's.
        copies: how many of SAM 2's answers, which repeat themselves, each stands for.
    """

    window: Window
    planes: np.ndarray
    labels: Sequence[int]
    cells: np.ndarray
    objects: Sequence[Piece]
    logits: np.ndarray
    confidence: np.ndarray
    areas: np.ndarray
    features: np.ndarray | None = None
    copies: int = 1

    @classmethod
    def in_view(
        cls, view: View, planes: np.ndarray, labels: Sequence[int], cache: StageCache
    ) -> "Proposals | None":
        """For these `labels` of a crop's (L, H, W) probabilities; None if they are all too small."""
        start, size = corners_of(view.window)[0], np.array(extent(view.window))
        coarse = view.features.shape[:2]
        low, high = (corners_of(common(view.window, whole(planes.shape[1:]))) - start) * coarse
        met = np.array([low // size, -(-high // size)])  # the features' cells that meet the crop
        corners = met * view.grid // coarse
        window, part = _window(start + np.rint(met * size / coarse).astype(int)), _window(corners)
        cells = _gridded(planes, window, extent(part))
        if not (objects := _largest(cells, labels)):
            return None
        (down, across), (top, left) = np.divide(extent(part), view.grid), corners[0] / view.grid
        prompts = [
            np.multiply(each, (across, down, 1)) + np.array([left, top, 0]) for each in _prompts(objects)
        ]

        def ask() -> np.ndarray:
            masks = view.ask(list(map(Prompt, prompts)))
            logits = np.clip(np.rint(masks.logits[:, 1:] / _LOGIT_STEP), -127, 127).astype(np.int8)
            logits = logits.reshape(-1, *view.grid)
            areas = np.count_nonzero(logits > 0, axis=(1, 2))
            return record(
                logits=logits[:, part[0], part[1]], confidence=masks.confidence[:, 1:].ravel(), areas=areas
            )

        kept = cache.fetch("proposals", [view.features, view.weights.digest, prompts, corners], ask)
        found = {name: kept[name][0] for name in ("logits", "confidence", "areas")}
        return cls(window, planes, labels, cells, objects, **found, features=view.features[_window(met)])

    @classmethod
    def of_masks(cls, masks: OverlappingMasks, planes: np.ndarray, labels: Sequence[int]) -> "Proposals":
        grid, window = _GRID_OF_MASKS, whole(planes.shape[1:])
        logits = np.full((len(masks.confidence), *grid), -32, np.int8)
        for layer in masks:
            fine = cv2.resize(layer, (4 * grid[1], 4 * grid[0]), interpolation=cv2.INTER_NEAREST_EXACT)
            for number in np.flatnonzero(np.bincount(fine[fine >= 0])).tolist():
                logits[number] = np.rint(64 * on_grid(fine == number, grid) - 32)
        cells, areas = _gridded(planes, window, grid), np.count_nonzero(logits > 0, axis=(1, 2))
        objects = _largest(cells, labels)
        return cls(window, planes, labels, cells, objects, logits, masks.confidence, areas, copies=4)

    @property
    def part(self) -> Window:
        """That of the crop which they cover."""
        return common(self.window, whole(self.planes.shape[1:]))

    @property
    def cell(self) -> float:
        """The side of one, in pixels."""
        return float(np.prod(extent(self.window)) / self.cells[0].size) ** 0.5

    @cached_property
    def winners(self) -> np.ndarray:
        """Each cell's likeliest class."""
        return likeliest(self.cells)

    @cached_property
    def masks(self) -> np.ndarray:
        """(K, cells) probabilities."""
        return cv2.LUT(self.logits.reshape(len(self.logits), -1).view(np.uint8), _PROBABILITY)

    @cached_property
    def fills(self) -> np.ndarray:
        """(L, K): the part of each proposal that each class fills."""
        beyond = self.areas - np.count_nonzero(self.logits > 0, axis=(1, 2))
        sizes = self.masks.sum(axis=1) + beyond.astype(np.float32) + 1e-3
        return self.cells.reshape(len(self.cells), -1) @ self.masks.T / sizes

    @cached_property
    def matches(self) -> np.ndarray:
        """For each object, how surely it is itself a proposal: the highest IoU times the confidence."""
        masks = self.logits > 0
        shared = np.array([np.count_nonzero(masks[:, each.inside], axis=1) for each in self.objects])
        sizes = np.array([[each.inside.sum()] for each in self.objects])
        return (self.confidence * shared / (self.areas + sizes - shared)).max(axis=1)

    def asked(self, label: int) -> np.ndarray:
        """The cells of a class's objects."""
        return np.any([each.inside for each in self.objects if each.label == label], axis=0)

    def judged(self, thin: bool = False) -> np.ndarray:
        """The pixels of `part` that they can speak against.

        Not those of an object that they were not asked about, nor, without `thin`, too thin for their grid.
        """
        winners = likeliest(self.planes[(slice(None), *self.part)])
        reach = 0 if thin else round(_THIN * self.cell)
        judged = ~np.isin(winners, self.labels)
        for label in {each.label for each in self.objects}:
            inside = winners == label
            core = (widened((~inside).view(np.uint8), reach) == 0) & (self.enlarged(self.asked(label)) > 0)
            judged |= inside & (widened(core.view(np.uint8), reach) > 0)
        return judged

    def enlarged(self, values: np.ndarray) -> np.ndarray:
        """Values on the grid, for the pixels of `part`."""
        full = cv2.resize(values.reshape(self.cells.shape[1:]).astype(np.float32), extent(self.window)[::-1])
        return full if self.part == self.window else CroppedMask(self.window, full).within(self.part)

    def regions(self, image: Raster, planes: np.ndarray, pixels: np.ndarray | slice) -> OverlappingMasks:
        """The regions of these `pixels`, in row order. `planes` are (L, H, W) scores, the highest winning."""
        winners = likeliest(_gridded(planes, self.window, self.cells.shape[1:]))
        chosen, judged = list(self._distinct(winners)), self.judged()

        def region(own: int, label: int, weight: float) -> CroppedMask:
            """Less the smaller ones that are clearly of other classes, like a sign on a wall."""
            others = (k for k, other, strength in chosen if other != label and 2 * strength > weight)
            holes = [k for k in others if self.areas[k] < self.areas[own]]
            logits = np.min([self.logits[own], *-self.logits[holes]], axis=0)
            return CroppedMask(self.part, (self.enlarged(logits) > 0) & judged).trimmed()

        masks = (region(*each) for each in chosen)
        regions = OverlappingMasks.of(masks, [weight for *_, weight in chosen], image.shape)
        layers = (image.without_gaps(layer).ravel()[pixels] for layer in regions)
        return OverlappingMasks([layer for layer in layers if (layer >= 0).any()], regions.confidence)

    def _distinct(self, labels: np.ndarray) -> Iterator[tuple[int, int, float]]:
        """The confident proposals, less duplicates: the number, commonest class and weight of each.

        One that holds two classes may be two objects, so is weak.
        """
        order = np.argsort(-self.confidence)[: np.count_nonzero(self.confidence > _LEAST_CONFIDENCE)]
        masks = self.logits[order] > 0
        rows = masks[:, ::2, ::2].reshape(len(masks), labels[::2, ::2].size).astype(np.float32)
        shared, areas, taken = rows @ rows.T, rows.sum(axis=1), list[int]()
        for index in np.flatnonzero(areas).tolist():
            either = areas[index] + areas[taken] - shared[index, taken]
            if (shared[index, taken] < _DUPLICATE_IOU * either).all():
                taken.append(index)
                counts = np.bincount(labels[masks[index]])
                if purity := np.interp(counts.max() / counts.sum(), _PURITY, (0, 1)):
                    yield order[index], int(counts.argmax()), self.confidence[order[index]] * purity


def _window(corners: np.ndarray) -> Window:
    return tuple(map(slice, *corners.tolist()))


def _gridded(planes: np.ndarray, window: Window, grid: Shape) -> np.ndarray:
    return np.array([on_grid(CroppedMask(whole(each.shape), each).within(window), grid) for each in planes])


def _largest(cells: np.ndarray, labels: Sequence[int]) -> list[Piece]:
    winners, found = np.where(cells.sum(axis=0) > 0.5, likeliest(cells), np.int32(-1)), []
    for label in labels:
        _, parts, stats, _ = cv2.connectedComponentsWithStats((winners == label).view(np.uint8))
        areas = enumerate(stats[1:, cv2.CC_STAT_AREA].tolist(), 1)
        found += [(area, label, parts, number) for number, area in areas if area >= _LEAST_CELLS]
    most = min(_OBJECTS_A_CLASS * len({label for _, label, _, _ in found}), _MOST_OBJECTS)
    found.sort(key=lambda each: -each[0])
    return [Piece(label, parts == number) for _, label, parts, number in found[:most]]


def _prompts(objects: Sequence[Piece]) -> Iterator[Sequence[Sequence[float]]]:
    """None holds the rough mask, which SAM 2 would copy, errors and all."""
    masks, classes = [each.inside for each in objects], len({each.label for each in objects})
    depths = list(map(depth, masks))
    # Single points find parts.
    yield from ([point] for point in _spread(np.max(depths, axis=0), _SINGLE_POINTS))
    if classes == 1 < len(objects):  # They may be pieces of one object.
        masks, depths = [*masks, np.any(masks, axis=0)], [*depths, np.max(depths, axis=0)]
    for inside, own in zip(masks, depths, strict=True):
        box, points = bounds(inside) / inside.shape, _spread(own, _POINTS_A_PROMPT)
        yield from (box_points(box), points, [*box_points(box, _WIDER), *points])


def depth(inside: np.ndarray) -> np.ndarray:
    """Each cell's distance from the nearest one outside, or from the grid's border."""
    return cv2.distanceTransform(np.pad(inside, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]


def _spread(depths: np.ndarray, count: int) -> list[tuple[float, float, int]]:
    """Up to `count` deep points, far apart."""
    points: list[tuple[float, float, int]] = []
    rows, columns = np.nonzero(depths)
    room = 2 * depths[rows, columns]
    while len(points) < count and (room.max() >= _LEAST_GAP or not points):
        y, x = rows[room.argmax()], columns[room.argmax()]
        points.append(((x + 0.5) / depths.shape[1], (y + 0.5) / depths.shape[0], POSITIVE))
        room = np.minimum(room, np.hypot(rows - y, columns - x))
    return points
