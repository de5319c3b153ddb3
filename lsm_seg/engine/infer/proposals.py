"""A scene's mask proposals: SAM 2's or the user's, as a correction and as regions."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from lsm_seg._base.cache import StageCache
from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import dimensions
from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.data.overlapping_masks import OverlappingMasks
from lsm_seg.data.raster import Raster
from lsm_seg.data.windows import extent
from lsm_seg.engine.infer.prompted import picture_of
from lsm_seg.engine.read.scene import Scene
from lsm_seg.models import ModelConfig
from lsm_seg.refiner.corrections import Corrector
from lsm_seg.refiner.probabilities import ClassProbabilities, likeliest
from lsm_seg.refiner.refine import BINDING_CONFIDENCE, Refinement
from lsm_seg.sam2.fusion import background_of, chief_parts, fused
from lsm_seg.sam2.proposals import encoded, with_proposals
from lsm_seg.sam2.views import View, windows_for

_MOST_OBJECTS = 10
_SPECK = 0.1  # of the largest object, beside which it is not worth a closer view
_DOUBT = 0.9  # the background's probability
_LEAST_CONFIDENCE, _DUPLICATE_IOU = 0.7, 0.8
_PURITY = 0.5, 0.8


def require_picture(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(
            f"SAM 2 reads a flat picture, not a volume of {dimensions(shape)}: use the model auto"
        )


def encoded_around(
    image: Raster, objects: Sequence[CroppedMask], backbone: str, cache: StageCache, speck: float = 0
) -> list[View]:
    require_picture(image.shape)
    picture = picture_of(image)
    return [encoded(picture, window, backbone, cache) for window in windows_for(objects, image.shape, speck)]


def views_of(scene: Scene, config: ModelConfig) -> list[View]:
    """Those that hold proposals, the widest first. The user's regions replace SAM 2's."""
    given = scene.given_layers
    if isinstance(given, OverlappingMasks) and given and len(scene.shape) == 2:
        return [View.of_masks(given)]
    if given is not None or not config.sam2:
        return []
    backbone = config.sam2.backbone

    def find() -> list[View]:
        views = _proposed(scene, backbone) if scene.views is None else scene.views
        return [part for view in views if (part := view.clipped(scene.shape))]

    return scene.derived(("views", backbone), find)


def _proposed(scene: Scene, backbone: str) -> list[View]:
    """For the largest connected parts of the classes. Nothing here depends on a model's other settings."""
    require_picture(scene.shape)
    given = ClassProbabilities(scene.scores)
    background, objects, unions = background_of(given.labels, given.count), [], []
    for label in sorted(set(np.flatnonzero(np.bincount(given.labels.ravel())).tolist()) - {background}):
        parts, chief = chief_parts(given.labels == label)
        objects += [CroppedMask.of(parts == part) for part in chief]
        if 1 < len(chief) <= _MOST_OBJECTS and given.count == 2:  # They may be pieces of one object.
            unions.append(CroppedMask.of(np.isin(parts, chief)))
    objects = sorted(objects, key=lambda each: -each.area)[:_MOST_OBJECTS]
    views = encoded_around(scene.image, objects, backbone, scene.cache, _SPECK)
    doubt = given.plane(background) < _DOUBT
    return [with_proposals(view, objects + unions, doubt, backbone, scene.cache) for view in views]


def with_fusion(
    scene: Scene, config: ModelConfig, refined: Refinement, corrector: Corrector
) -> tuple[Refinement, float | None]:
    """The probabilities as any proposals correct them, and the highest weight that these were given."""
    most, scores = config.sam2.fusion if config.sam2 else 1, scene.scores
    if refined.picture is None or not (views := views_of(scene, config)):
        return refined, None
    background = background_of(likeliest(refined.probabilities), len(refined.probabilities))
    found, weight = fused(refined, views, background, corrector, most)
    if scores.from_mask and scores.confidence_given:
        binding = np.greater_equal(scores.confidence, BINDING_CONFIDENCE)
        np.copyto(found.probabilities, refined.probabilities, where=binding)
    return found, weight


def sam2_regions(
    scene: Scene, config: ModelConfig, planes: np.ndarray, pixels: np.ndarray | slice = slice(None)
) -> OverlappingMasks | None:
    """The regions of these `pixels`, in row order. `planes` are (L, H, W) scores, the highest winning."""
    if not config.sam2 or not config.beta * config.sam2.weight or scene.given_layers is not None:
        return None
    views, labels = views_of(scene, config), likeliest(planes)
    chosen = [(view, *each) for view in views for each in _distinct(view, labels[view.window])]
    masks = (
        CroppedMask(
            view.window, cv2.resize(view.logits[number].astype(np.int16), extent(view.window)[::-1]) > 0
        ).trimmed()
        for view, number, _ in chosen
    )
    regions = OverlappingMasks.of(masks, [weight for *_, weight in chosen], scene.shape)
    layers = (scene.image.without_gaps(layer).ravel()[pixels] for layer in regions)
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
