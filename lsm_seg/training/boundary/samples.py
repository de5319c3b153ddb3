"""What the network learns from: crops of labelled pictures, each with a rough input for one class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import cv2
import numpy as np

from lsm_seg.refiner.features import USUAL_ROUGHNESS, hard_logit, network_inputs
from lsm_seg.refiner.outlines import distance_to_boundary
from lsm_seg.training.perturbations import Random, log_uniform, recoloured, rough_logit
from lsm_seg.training.synthetic_scenes import free_photographs, generate_scene

CROP = 112
_SCENES = 2500
_GENERATED_FRACTION = 0.3
_REAL_ERRORS_FRACTION = 0.45  # of the crops of a picture that has scores
_UNTOLD_FRACTION = 0.25  # These give no roughness, so that the network learns to estimate it.
_FARTHEST_ERROR = 16  # An error further from the outline is a wrong object, not a rough one.


@dataclass(frozen=True, eq=False)
class Labelled:
    """uint8 RGB, its labels (negative where void), and perhaps (h, w, L) rough log-probabilities."""

    picture: np.ndarray
    labels: np.ndarray
    scores: np.ndarray | None = None

    @cached_property
    def border_pixels(self) -> np.ndarray:
        """Some (y, x) on the borders between classes, or anywhere if there is none."""
        known = np.maximum(self.labels, 0).astype(np.uint16)
        borders = cv2.morphologyEx(known, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
        places = np.argwhere(borders & (self.labels >= 0) if borders.any() else self.labels >= 0)
        return places[:: len(places) // 500 + 1].copy()


class TrainingSample(NamedTuple):
    inputs: np.ndarray
    truth: np.ndarray
    weight: np.ndarray


class TrainingSamples:
    """Sample number n depends on the seed and on n alone, so a run can go on from anywhere."""

    def __init__(self, pictures: Sequence[Labelled], seed: int) -> None:
        self._pictures, self._seed = pictures, seed
        self._scene = cache(self._generate)

    def _generate(self, number: int) -> Labelled:
        photographs = [*free_photographs(), *(labelled.picture for labelled in self._pictures)]
        picture, labels = generate_scene(np.random.default_rng([self._seed, 0, number]), photographs)
        return Labelled(picture, labels.view(np.int8))

    def __getitem__(self, number: int) -> TrainingSample:
        random = np.random.default_rng([self._seed, 1, number])
        if not self._pictures or random.random() < _GENERATED_FRACTION:
            source, zoom = self._scene(int(random.integers(_SCENES))), log_uniform(random, 0.8, 1.4)
        else:
            source = self._pictures[int(random.integers(len(self._pictures)))]
            zoom = log_uniform(random, 0.6, 1.7)
        picture, truth, known, logit = _crop(random, source, zoom)
        untold = random.random() < _UNTOLD_FRACTION
        if logit is None:
            logit = (
                hard_logit(truth)
                if untold and random.random() < 0.15
                else rough_logit(random, truth, picture)
            )
        if random.random() < 0.15:
            truth, logit = ~truth, -logit
        distances = distance_to_boundary(logit > 0)
        roughness = None if untold else _guessed_roughness(random, ((logit > 0) != truth) & known, distances)
        # Weights that follow from the input alone leave the best prediction a calibrated one.
        weight = (
            known
            * (1 + 2 * np.exp(-distances / 6))
            / np.float32(np.sqrt(0.5 + (roughness or USUAL_ROUGHNESS)))
        )
        inputs = network_inputs(recoloured(random, picture), logit, roughness)
        return TrainingSample(inputs, truth.astype(np.float32), weight)


def _crop(
    random: Random, source: Labelled, zoom: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
    """The picture, one class's truth, where that is known, and perhaps the class's real rough log-odds."""
    y, x = source.border_pixels[random.integers(len(source.border_pixels))]
    label, size = source.labels[y, x], np.array(source.labels.shape[::-1])
    scores = source.scores if random.random() < _REAL_ERRORS_FRACTION else None
    if scores is not None and random.random() < 0.6:
        # In use the network looks where the scores doubt, whether or not a border is there.
        probabilities = np.exp(scores, dtype=np.float64)
        doubt = np.cumsum(probabilities * (1 - probabilities).clip(0))
        row, column, label = np.unravel_index(doubt.searchsorted(random.random() * doubt[-1]), scores.shape)
        x, y = (np.array([column, row]) + 0.5) * size / scores.shape[1::-1]
    label = 1 if source.labels.max() == 1 else label
    reach = np.minimum(CROP / 2 / zoom, size / 2)
    centre = np.clip(np.array([x, y]) + random.normal(0, CROP / 5, 2), reach, size - reach)
    angle = random.choice([0, random.uniform(-20, 20), random.uniform(0, 360)], p=[0.5, 0.25, 0.25])
    turn = cv2.getRotationMatrix2D((0, 0), angle, zoom) * [random.choice([-1, 1]), 1, 1]
    turn[:, 2] = CROP / 2 - turn[:, :2] @ centre

    def cut(values: np.ndarray, method: int = cv2.INTER_LINEAR) -> np.ndarray:
        return cv2.warpAffine(values, turn, (CROP, CROP), flags=method, borderMode=cv2.BORDER_REFLECT)

    inside, logit = source.labels == label, None
    if scores is not None:
        own = np.minimum(scores[..., label].astype(np.float32), -1e-4)
        logit = cut(cv2.resize(own - np.log(-np.expm1(own)), size.tolist())) * log_uniform(random, 0.7, 1.5)
        logit = hard_logit(logit > 0) if random.random() < 0.2 else logit
    elif source.labels.max() > 1 and random.random() < 0.25:
        inside |= (random.random(source.labels.max() + 1) < 0.3)[source.labels]
    truth, known = (cut(side.view(np.uint8) * np.uint8(255)) > 127 for side in (inside, source.labels >= 0))
    return cut(source.picture, cv2.INTER_CUBIC), truth, known, logit


def _guessed_roughness(random: Random, wrong: np.ndarray, distances: np.ndarray) -> float:
    """How far the outline is off on average, as unreliably as it can be estimated without the truth."""
    if random.random() < 0.04:
        return log_uniform(random, 0.3, 6)
    length = np.count_nonzero(distances < 1) / 2
    true = np.count_nonzero(wrong & (distances < _FARTHEST_ERROR)) / max(length, CROP / 4)
    return float(min(true * np.exp(random.normal(0, 0.5)) + abs(random.normal(0, 0.3)), 10))
