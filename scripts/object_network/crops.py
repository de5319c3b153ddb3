"""Square crops around a target: an object, a part of one, stuff, or a shape that has no visible outline."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from lsm_seg.training.perturbations import Random, log_uniform, recoloured
from lsm_seg.training.synthetic_scenes import free_photographs, generate_scene, random_shape

_SCENES, _GENERATED = 1200, 0.07  # how many there are, and their part of the crops
_VOID = 255


class TrainingSet(NamedTuple):
    """Pairs of an image and its truth, which is a soft mask of one object if `salient`, else a label map."""

    files: Sequence[tuple[Path, Path]]
    salient: bool
    weight: float


class Crop(NamedTuple):
    """`neighbour` is a region that a rough mask might take in, or lose."""

    picture: np.ndarray
    truth: np.ndarray
    known: np.ndarray
    neighbour: np.ndarray
    visible: bool = True


class Crops:
    def __init__(self, sets: Sequence[TrainingSet], seed: int) -> None:
        self._sets, self._weights = sets, np.array([each.weight for each in sets])
        self._scene = cache(lambda n: generate_scene(np.random.default_rng([seed, n]), free_photographs()))

    def draw(self, random: Random, side: int) -> Crop:
        while True:
            crop = self._attempt(random, side)
            if crop and 0.002 < crop.truth.mean() < 0.95:
                picture = recoloured(random, crop.picture) if random.random() < 0.6 else crop.picture
                return crop._replace(picture=picture)

    def _read(self, random: Random, source: TrainingSet) -> tuple[np.ndarray, np.ndarray]:
        image, truth = source.files[int(random.integers(len(source.files)))]
        labels = np.asarray(Image.open(truth).convert("L"))
        labels = (labels > labels.max() // 2).view(np.uint8) if source.salient else labels
        return np.asarray(Image.open(image).convert("RGB")), labels

    def _attempt(self, random: Random, side: int) -> Crop | None:
        source = self._sets[random.choice(len(self._sets), p=self._weights / self._weights.sum())]
        if random.random() < _GENERATED:
            picture, labels = self._scene(int(random.integers(_SCENES)))
        else:
            picture, labels = self._read(random, source)
            if picture.shape[:2] != labels.shape:
                return None
            if source.salient:
                return self._salient(random, source, _cut(random, picture, labels, labels > 0, side))
        areas = np.bincount(labels.ravel(), minlength=256)[:_VOID]
        odds = areas**0.5 * (areas > 60)
        if not odds.any():
            return None
        target = labels == random.choice(_VOID, p=odds / odds.sum())
        if random.random() < 0.3:  # Touching regions make one target, as the parts of an object do.
            around = np.unique(labels[cv2.dilate(target.view(np.uint8), np.ones((3, 3))) > 0])
            target |= np.isin(labels, random.choice(around, 2)) & (labels != _VOID)
        return _cut(random, picture, labels, target, side)

    def _salient(self, random: Random, source: TrainingSet, crop: Crop | None) -> Crop | None:
        if crop is None:
            return None
        kind, side = random.random(), len(crop.truth)
        if kind < 0.23:
            picture, labels = self._read(random, source)
            other = _cut(random, picture, labels, labels > 0, side)
            return other and _pasted(random, crop, other)
        if kind < 0.28:
            return crop._replace(truth=crop.truth & _basins(random, crop), neighbour=crop.truth)
        if kind < 0.34:
            shape = random_shape(random, side)
            truth = (shape, crop.truth & ~shape, crop.truth | shape)[random.integers(3)]
            return crop._replace(truth=truth, visible=False)
        if kind < 0.36:
            return crop._replace(truth=~crop.truth)
        return crop._replace(neighbour=crop.neighbour if crop.neighbour.any() else _basins(random, crop))


def _cut(
    random: Random, picture: np.ndarray, labels: np.ndarray, target: np.ndarray, side: int
) -> Crop | None:
    """Mostly the target's box with a margin, else the whole picture or a close-up, stretched to a square."""
    others = np.zeros_like(target)
    if target.any() and random.random() < 0.7:
        parts = cv2.connectedComponents(target.view(np.uint8))[1]
        chosen = parts == random.choice(parts[target])
        target, others = (chosen, target & ~chosen) if chosen.sum() > 150 else (target, others)
    if not target.any():
        return None
    if not others.any() and labels.max() > 1:
        around = labels[(cv2.dilate(target.view(np.uint8), np.ones((5, 5))) > 0) & ~target]
        others = (labels == random.choice(around)) & ~target if len(around) else others
    corner, size = np.reshape(cv2.boundingRect(target.view(np.uint8)), (2, 2))
    kind, whole = random.random(), np.array(target.shape[::-1])
    margins = ((size + size.max()) / 2 * log_uniform(random, 0.1, 0.4) + 4) * random.uniform(0.4, 1.6, (2, 2))
    if kind < 0.15:
        margins *= 8
    elif kind < 0.23:
        margins = -size * random.uniform(-0.1, 0.4, (2, 2))
    low, high = np.clip([corner - margins[0], corner + size + margins[1]], 0, whole)
    zoom = side / np.maximum(high - low, 8) * [random.choice([-1, 1]), 1]
    turn = cv2.getRotationMatrix2D(
        (0, 0), random.choice([0, random.normal(0, 12), 90], p=[0.75, 0.2, 0.05]), 1
    )
    turn[:, :2] *= zoom
    turn[:, 2] = (side - 1) / 2 - turn[:, :2] @ ((low + high - 1) / 2)

    def cut(values: np.ndarray) -> np.ndarray:
        return cv2.warpAffine(values, turn, (side, side), borderMode=cv2.BORDER_REFLECT)

    if (shrinking := 1 / np.abs(zoom).min()) > 1.5:
        picture = cv2.GaussianBlur(picture, (3, 3), shrinking / 3)
    masks = (cut(mask.view(np.uint8) * np.uint8(255)) > 127 for mask in (target, labels != _VOID, others))
    truth, known, neighbour = masks
    return Crop(cut(picture), truth, known, neighbour)


def _pasted(random: Random, crop: Crop, other: Crop) -> Crop:
    """Another picture's object, in front of the target or behind it."""
    side, zoom = len(crop.truth), random.uniform(0.5, 1.1)
    place = np.c_[np.eye(2) * zoom, side * ((1 - zoom) / 2 + random.uniform(-0.45, 0.45, 2))]
    cover = cv2.warpAffine(other.truth.astype(np.float32), place, (side, side))
    if random.random() < 0.5 or (cover * crop.truth).sum() > 0.5 * crop.truth.sum():
        cover *= ~crop.truth
    cover = cv2.GaussianBlur(cover, (3, 3), 0.6)
    picture = cv2.blendLinear(
        cv2.warpAffine(other.picture, place, (side, side)), crop.picture, cover, 1 - cover
    )
    if random.random() < 0.12:  # The truth goes on behind the occluder.
        return crop._replace(picture=picture, visible=False)
    return Crop(picture, crop.truth & (cover < 0.5), crop.known, cover >= 0.5)


def _basins(random: Random, crop: Crop) -> np.ndarray:
    """A watershed basin that starts in the target: a region whose outline follows the picture's edges."""
    side = len(crop.truth)
    seeds = np.zeros((side + 2, side + 2), np.int32)
    for number, (y, x) in enumerate(random.integers(1, side - 4, (random.integers(8, 24), 2)), 1):
        seeds[y : y + 4, x : x + 4] = number
    smooth = cv2.copyMakeBorder(cv2.blur(crop.picture, (3, 3)), 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    basins = cv2.dilate(cv2.watershed(smooth, seeds).astype(np.int16), np.ones((2, 2)))[1:-1, 1:-1]
    return basins == (random.choice(basins[crop.truth]) if crop.truth.any() else 0)
