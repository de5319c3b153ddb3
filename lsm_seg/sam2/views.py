"""A window of a picture as SAM 2 has encoded it, and which windows it is shown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from lsm_seg._base.cache import StageCache
from lsm_seg.data.cropped_masks import Box, CroppedMask
from lsm_seg.data.raster import Raster, require_flat
from lsm_seg.data.scores import Scores
from lsm_seg.data.windows import Shape, Window, around, common, extent, widened, within
from lsm_seg.refiner.intensity import picture_scale
from lsm_seg.refiner.probabilities import ClassProbabilities
from lsm_seg.sam2.network import Masks, Prompt, load_sam2
from lsm_seg.sam2.weights import Weights

# The sides that a window is stretched to. Multiples of 224 fill the encoder's attention windows exactly. An
# input says where the outline is, so it needs under a third of the 1024² pixels that SAM 2 was trained on.
FOR_SCORES, FOR_PROMPTS = (448, 672), (672, 896)
_MARGIN, _LEAST_MARGIN = 0.35, 48  # around the objects: of their longer side, and in pixels
_LEAST_PART = 0.03  # of its class, for a connected part to be more than a speck
_SMALL = 1 / 8  # An instance under this part of a view's side gets a closer view.
_CLOSER_VIEWS, _OBJECTS_A_FURTHER_VIEW = 2, 11


@dataclass(frozen=True, eq=False)
class View:
    window: Window
    embedding: np.ndarray
    weights: Weights

    @classmethod
    def of(
        cls, picture: np.ndarray, window: Window, sides: Shape, backbone: str, cache: StageCache
    ) -> "View":
        weights, part = Weights.of(backbone), picture[window]
        shape = sides if part.shape[0] <= part.shape[1] else sides[::-1]
        key = [part, weights.digest, shape]
        return cls(
            window, cache.fetch("embeddings", key, lambda: load_sam2(weights).encode(part, shape)), weights
        )

    @property
    def grid(self) -> Shape:
        """That of its masks."""
        return self.embedding["fine"].shape[1:3]

    @property
    def features(self) -> np.ndarray:
        """(rows, columns, channels): the encoder's last map."""
        return self.embedding["coarse"][0]

    def ask(self, prompts: Sequence[Prompt]) -> Masks:
        return load_sam2(self.weights).decode(self.embedding, prompts)

    def seen_from(self, crop: Window) -> "View":
        """With its window counted from the corner of `crop`, beyond which it may reach."""
        return replace(self, window=within(self.window, crop))


def closest(views: Sequence[View], box: Window) -> View | None:
    """The smallest that holds the box."""
    holding = (view for view in views if common(view.window, box) == box)
    return min(holding, key=lambda view: np.prod(extent(view.window)), default=None)


def views_of_scores(image: Raster, scores: Scores, backbone: str, cache: StageCache) -> list[View]:
    """One around all but the surrounding class, if there is more. It depends on no setting of a model."""
    require_flat(image.shape, "SAM 2")
    given = ClassProbabilities(scores)
    parts, chief = chief_parts(given.labels != given.stats.ranked[0])
    if not parts.any():
        return []
    window = window_around(
        CroppedMask.of(np.isin(parts, chief) if len(chief) else parts > 0).window, image.shape
    )
    return [View.of(picture_scale(image)(image.pixels), window, FOR_SCORES, backbone, cache)]


def views_of_instances(
    image: Raster, rough: Sequence[CroppedMask | Box], backbone: str, cache: StageCache
) -> list[View]:
    require_flat(image.shape, "SAM 2")
    objects = [each.filled if isinstance(each, Box) else each.mask.trimmed() for each in rough]
    sides = FOR_PROMPTS if any(isinstance(each, Box) for each in rough) else FOR_SCORES
    picture, windows = (
        picture_scale(image)(image.pixels),
        _windows([each for each in objects if each.area], image.shape),
    )
    return [View.of(picture, window, sides, backbone, cache) for window in windows]


def _windows(objects: Sequence[CroppedMask], shape: Shape) -> list[Window]:
    """One around all the objects, then a few around small ones."""
    if not objects:
        return []
    windows = [window_around(around(*(each.window for each in objects)), shape)]
    side = max(extent(windows[0]))
    small = [each for each in objects if max(extent(each.window)) < _SMALL * side]
    while small and len(windows) <= _CLOSER_VIEWS + len(objects) // _OBJECTS_A_FURTHER_VIEW:
        box, left = max(small, key=lambda each: each.area).window, []
        for each in small:
            if max(extent(joined := around(box, each.window))) < side / 3:
                box = joined
            else:
                left.append(each)
        if max(extent(window := window_around(box, shape))) > 0.6 * side:
            break
        windows, small = [*windows, window], left
    return windows


def window_around(box: Window, shape: Shape) -> Window:
    """With a margin for lost parts."""
    return widened(box, max(int(_MARGIN * max(extent(box))), _LEAST_MARGIN), shape)


def chief_parts(inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The connected parts, numbered from 1, and the numbers of those that are more than specks."""
    _, parts, stats, _ = cv2.connectedComponentsWithStats(inside.view(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    return parts, 1 + np.flatnonzero(areas >= _LEAST_PART * areas.sum())


def on_grid(values: np.ndarray, grid: Shape) -> np.ndarray:
    """The mean of `values` in each cell."""
    return cv2.resize(values.astype(np.float32, copy=False), grid[::-1], interpolation=cv2.INTER_AREA)
