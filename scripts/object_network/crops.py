"""Square crops around a target: an object, a region, stuff, or a shape that has no visible outline."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from lsm_seg.training.perturbations import Random, blurred, log_uniform, recoloured, smooth_noise
from lsm_seg.training.synthetic_scenes import free_photographs, generate_scene, random_shape

_GENERATED, _FREEHAND, _PLAIN = 0.06, 0.07, 0.05  # of the crops
_VOID = 255


class TrainingSet(NamedTuple):
    """Pairs of an image and its truth: a soft mask of its subject if `salient`, and else a label map."""

    files: Sequence[tuple[Path, Path]]
    weight: float
    salient: bool = False


class Crop(NamedTuple):
    """Attributes:
    neighbour: a region that a rough mask might take in, or lose.
    subject: what a box around the whole crop means, if that is known.
    visible: whether the picture shows the truth's outline.
    plain: whether the picture is little but two colours.
    """

    picture: np.ndarray
    truth: np.ndarray
    known: np.ndarray
    neighbour: np.ndarray
    subject: np.ndarray | None = None
    visible: bool = True
    plain: bool = False


def _read(files: tuple[Path, Path], salient: bool) -> tuple[np.ndarray, np.ndarray]:
    image, truth = files
    labels = cv2.imread(str(truth), cv2.IMREAD_GRAYSCALE)
    labels = (labels > labels.max() // 2).view(np.uint8) if salient else labels
    return cv2.imread(str(image), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION), labels


class Crops:
    """It holds all the pictures in memory, for the processes that are forked from it to share."""

    def __init__(self, sets: Sequence[TrainingSet]) -> None:
        sources = [[_read(pair, each.salient) for pair in each.files] for each in sets]
        self._sources = [[own for own in each if own[0].shape[:2] == own[1].shape] for each in sources]
        self._salient = [each.salient for each in sets]
        self._odds = np.array([each.weight for each in sets]) / sum(each.weight for each in sets)

    def draw(self, random: Random, side: int) -> Crop:
        while True:
            crop = self._attempt(random, side)
            if crop and 0.002 < crop.truth.mean() < 0.95:
                picture = recoloured(random, crop.picture) if random.random() < 0.5 else crop.picture
                crop = crop._replace(picture=picture)
                if crop.visible and random.random() < _PLAIN:
                    return _plain(random, crop)
                return _freehand(random, crop) if random.random() < _FREEHAND else crop

    def _attempt(self, random: Random, side: int) -> Crop | None:
        number, kind = random.choice(len(self._sources), p=self._odds), random.random()
        first, second = (
            self._sources[number][at] for at in random.integers(len(self._sources[number]), size=2)
        )
        if random.random() < _GENERATED:
            return _of_labels(random, side, *generate_scene(random, free_photographs()))
        if not self._salient[number]:
            return _of_labels(random, side, *first)
        if kind < 0.02:
            return _without_subject(random, side, *first)
        if kind < 0.125:
            return _of_zone(random, side, *first)
        if (crop := _of_subject(random, side, *first)) is None or kind > 0.405:
            return crop
        if kind < 0.145:
            return crop._replace(truth=~crop.truth, subject=None)
        other = _of_subject(random, side, *second)
        return other and _pasted(random, crop._replace(subject=None), other)


def _of_labels(random: Random, side: int, picture: np.ndarray, labels: np.ndarray) -> Crop | None:
    areas = np.bincount(labels[::2, ::2].ravel(), minlength=256)[:_VOID]
    if not (odds := areas**0.5 * (areas > 15)).any():
        return None
    target, known = labels == random.choice(_VOID, p=odds / odds.sum()), labels != _VOID
    around = labels[_rim(target) & known]
    neighbour = labels == (random.choice(around) if len(around) else -1)
    if random.random() < 0.3:  # Touching regions make one target, as the parts of an object do.
        target, neighbour = target | neighbour, np.zeros_like(target)
    elif random.random() < 0.5:
        target = _one_part(random, target)
    return _cut(random, side, Crop(picture, target, known, neighbour), whole=0.3)


def _of_subject(random: Random, side: int, picture: np.ndarray, labels: np.ndarray) -> Crop | None:
    subject = labels.view(bool)
    target = _one_part(random, subject) if random.random() < 0.5 else subject
    return _cut(
        random, side, Crop(picture, target, np.ones_like(target), subject ^ target, subject), whole=0.35
    )


def _of_zone(random: Random, side: int, picture: np.ndarray, labels: np.ndarray) -> Crop | None:
    """A shape that is drawn anywhere, or that cuts the subject or adds to it."""
    shape, size, kind = np.zeros_like(labels), np.array(labels.shape[::-1]), random.random()
    place = tuple(size * random.uniform(0.15, 0.85, 2)), tuple(size * random.uniform(0.1, 0.9, 2))
    angle = random.choice([0, random.uniform(0, 180)])
    if kind < 0.25:
        cv2.ellipse(shape, (*place, angle), 1, cv2.FILLED)
    elif kind < 0.6:
        corners = cv2.boxPoints((*place, angle)) + random.choice([0, 25]) * random.normal(size=(4, 2))
        cv2.fillPoly(shape, [corners.astype(np.int32)], 1)
    else:
        shape = cv2.resize(random_shape(random, side).view(np.uint8), tuple(size))
    truth = (shape, shape, shape, labels & shape, labels & ~shape, labels | shape)[random.integers(6)] > 0
    crop = _cut(random, side, Crop(picture, truth, np.ones_like(truth), np.zeros_like(truth)), whole=0.1)
    return crop and crop._replace(visible=False)


def _without_subject(random: Random, side: int, picture: np.ndarray, labels: np.ndarray) -> Crop | None:
    """A piece of the background, with a zone drawn on it."""
    size = int(min(labels.shape) * random.uniform(0.25, 0.6))
    top, left = random.integers(np.array(labels.shape) - size)
    if labels[top : top + size, left : left + size].any():
        return None
    picture, nothing = picture[top : top + size, left : left + size], np.zeros((side, side), bool)
    return Crop(
        cv2.resize(picture, (side, side)), random_shape(random, side), ~nothing, nothing, nothing, False
    )


def _freehand(random: Random, crop: Crop) -> Crop:
    """The truth as a person might draw it and mean it: smooth, near the edges, perhaps with a neighbour."""
    side = len(crop.truth)
    truth = crop.truth ^ crop.neighbour if random.random() < 0.3 else crop.truth
    smooth = blurred(truth.astype(np.float32), side * log_uniform(random, 0.006, 0.016))
    truth = smooth > random.uniform(0.4, 0.52) + 0.1 * smooth_noise(random, side, side / 16).clip(-3, 3)
    return crop._replace(truth=truth, visible=False) if 0.002 < truth.mean() < 0.95 else crop


def _plain(random: Random, crop: Crop) -> Crop:
    """As in a drawing or under a microscope: the target, or a round one, in one colour on another."""
    side, truth = len(crop.truth), crop.truth
    if random.random() < 0.5:
        place = tuple(side * random.uniform(0.4, 0.6, 2)), tuple(side * random.uniform(0.55, 0.85, 2))
        truth = cv2.ellipse(np.zeros(truth.shape, np.uint8), (*place, random.uniform(0, 180)), 1, -1) > 0
    colours = blurred(random.uniform(0, 255, (2, 3)).astype(np.float32)[truth.view(np.uint8)], 0.5)
    grain = random.uniform(0, 0.2) ** 2 * 5 * (crop.picture - 128.0) + random.normal(size=colours.shape) * 3
    picture = np.clip(colours + grain, 0, 255).astype(np.uint8)
    return Crop(picture, truth, np.ones_like(truth), np.zeros_like(truth), plain=True)


def _rim(target: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(target.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((5, 5))).view(bool) & ~target


def _one_part(random: Random, target: np.ndarray) -> np.ndarray:
    count, parts = cv2.connectedComponents(target.view(np.uint8), ltype=cv2.CV_16U)
    chosen = parts == random.choice(parts[target]) if count > 2 else target
    return chosen if np.count_nonzero(chosen) > 150 else target


def _cut(random: Random, side: int, source: Crop, whole: float) -> Crop | None:
    """The target's box with a margin or, as often as `whole`, the picture; at times a close-up. Stretched."""
    corner, size = np.reshape(cv2.boundingRect(source.truth.view(np.uint8)), (2, 2))
    if not size.all():
        return None
    kind, frame, subject = random.random(), np.array(source.truth.shape[::-1]), source.subject
    margins = ((size + size.max()) / 2 * log_uniform(random, 0.1, 0.5) + 4) * random.uniform(0.4, 1.6, (2, 2))
    if kind < whole:
        room = np.array([corner, frame - corner - size])
        margins = room - np.minimum(room, frame / 4) * random.random((2, 2)) ** 3
    elif kind > 0.94:
        margins, subject = -size * random.uniform(-0.1, 0.4, (2, 2)), None
    low, high = np.clip([corner - margins[0], corner + size + margins[1]], 0, frame)
    zoom = side / np.maximum(high - low, 8) * [random.choice([-1, 1]), 1]
    angle = random.choice([0, random.normal(0, 12), 90], p=[0.67, 0.3, 0.03])
    turn = cv2.getRotationMatrix2D((0, 0), angle, 1)
    turn[:, :2] *= zoom
    turn[:, 2] = (side - 1) / 2 - turn[:, :2] @ ((low + high - 1) / 2)

    def cut(values: np.ndarray) -> np.ndarray:
        return cv2.warpAffine(values, turn, (side, side), borderMode=cv2.BORDER_REFLECT)

    def cut_mask(mask: np.ndarray) -> np.ndarray:
        return cut(mask.view(np.uint8) * np.uint8(255)) > 127

    picture = source.picture
    if (shrinking := 1 / np.abs(zoom).min()) > 1.5:
        picture = cv2.GaussianBlur(picture, (3, 3), shrinking / 3)
    subject = subject if subject is None else cut_mask(subject)
    return Crop(cut(picture), *map(cut_mask, source[1:4]), subject)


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
    if random.random() < 0.22:  # Both are meant.
        return Crop(picture, crop.truth | (cover >= 0.5), crop.known, cover >= 0.5, visible=False)
    return Crop(picture, crop.truth & (cover < 0.5), crop.known, cover >= 0.5)
