"""Rough masks and prompts for one crop, which lasts several steps so that they can follow from answers."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import shift

from lsm_seg.refiner.features import MOST_LOGIT, hard_logit
from lsm_seg.refiner.object_inputs import colour_cells, object_inputs
from lsm_seg.training.perturbations import (
    Random,
    blurred,
    coarse_scores,
    displaced,
    log_uniform,
    miscalibrated,
    rough_logit,
    smooth_noise,
)
from object_network import user
from object_network.crops import Crop

Sample = tuple[np.ndarray, np.ndarray]  # the network's inputs, and the log-odds that they were made from
_NEARLY_ALL = 0.9  # A box over so much of a crop asks for its subject.


class Seen(NamedTuple):
    """What the last step made of a crop.

    Attributes:
        answer, subject: the network's log-odds for the prompts, and for a box around everything.
        features: its standardised (h, w, C) maps of the picture, at strides 4, 8 and 16.
    """

    answer: np.ndarray
    subject: np.ndarray
    features: list[np.ndarray]


class Episode:
    """A crop, and a user's prompts so far."""

    def __init__(self, crop: Crop) -> None:
        self.crop, self._cells = crop, colour_cells(crop.picture)
        self.seen: Seen | None = None
        self._marks = np.zeros((2, *crop.truth.shape), bool)
        self._box: np.ndarray | None = None
        self._runs = 0  # of these prompts

    def everything(self) -> np.ndarray:
        """The inputs for a box around the whole crop."""
        whole = np.ones_like(self.crop.truth)
        return object_inputs(self._cells, np.zeros(whole.shape, np.float32), box=whole)

    def mask(self, random: Random) -> Sample:
        logit = self._rough(random)
        return object_inputs(self._cells, logit), logit

    def _rough(self, random: Random) -> np.ndarray:
        crop, truth, seen = self.crop, self.crop.truth, self.seen
        size, kind = log_uniform(random, 0.004, 0.03) * len(truth), random.random()
        if random.random() < (0.12 if crop.visible else 0.75):
            return hard_logit(truth)
        # It looks just like a zone that is meant. In a plain picture, that is seldom so.
        if crop.visible and random.random() < (0.4 if crop.plain else 0.08):
            return hard_logit(_slipped(random, truth))
        if not crop.visible or (seen is None and kind < 0.7):
            return rough_logit(random, truth, crop.picture, largest=0.05 * len(truth))
        if seen is None or kind < 0.17:
            inside = self._with_wrong_parts(random)
            if random.random() < 0.6:
                return hard_logit(displaced(random, inside, size))
            logit = coarse_scores(random, inside, crop.picture)
        else:
            logit = self._probed(random, seen) if kind < 0.55 else self._misled(random, seen)
        if np.count_nonzero((logit > 0) & truth) < 0.25 * np.count_nonzero((logit > 0) | truth):
            return self._rough(random)
        return hard_logit(logit > 0) if random.random() < 0.48 else logit

    def _probed(self, random: Random, seen: Seen) -> np.ndarray:
        """A coarse network's kind of error: a poorly fitted linear probe, beside the truth."""
        truth = self._with_wrong_parts(random) if random.random() < 0.25 else self.crop.truth
        levels = [seen.features[2:], seen.features[1:], seen.features][random.choice(3, p=[0.55, 0.3, 0.15])]
        cells = int(len(levels[0]) * random.uniform(1, 1.8))
        inside = cv2.resize(truth.astype(np.float32), (cells, cells), interpolation=cv2.INTER_AREA)
        score = _probe(random, levels, inside, random.uniform(0, 1.5))
        score -= np.quantile(score, np.clip(1 - inside.mean() * log_uniform(random, 0.6, 1.6), 0.02, 0.998))
        prior = blurred(2 * inside - 1, log_uniform(random, 0.3, 0.3 + cells / 16))
        logit = 2 * score + log_uniform(random, 0.15, 2.5) * prior
        logit = cv2.resize(
            logit, truth.shape, interpolation=random.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC])
        )
        if random.random() < 0.3:  # Networks with skip connections are sharp where they are right.
            logit += random.uniform(0.5, 2) * blurred(
                2 * truth.astype(np.float32) - 1, random.uniform(0.7, 2)
            )
        return miscalibrated(random, logit * log_uniform(random, 0.7, 2.5))

    def _misled(self, random: Random, seen: Seen) -> np.ndarray:
        """A sharp network's kind of error: our own answer, which look-alikes sway."""
        truth, side = self.crop.truth, len(self.crop.truth)
        logit = seen.subject if self.crop.subject is not None and random.random() < 0.4 else seen.answer
        if random.random() < 0.45:
            logit = logit + 9 * (self._with_wrong_parts(random).astype(np.float32) - truth)
        logit = blurred(np.clip(logit, -4, 4), log_uniform(random, 0.4, 3)) + np.float32(
            random.normal(0.2, 0.6)
        )
        if random.random() < 0.8:
            inside = cv2.resize(truth.astype(np.float32), (side // 4,) * 2, interpolation=cv2.INTER_AREA)
            sway = _probe(random, seen.features[random.integers(3) :], inside, log_uniform(random, 0.7, 6))
            sway = sway * (0.5 + 0.5 * blurred(inside, side / 40).clip(max=0.4) / 0.4)
            sway += 0.35 * smooth_noise(random, side // 4, log_uniform(random, 3, 16))
            logit += random.uniform(2, 8) * cv2.resize(sway, truth.shape, interpolation=cv2.INTER_CUBIC)
        return miscalibrated(random, 1.3 * logit)

    def _with_wrong_parts(self, random: Random) -> np.ndarray:
        """Thin parts lost or gaps filled, a neighbour taken in, or a patch of like features flipped."""
        truth = inside = self.crop.truth
        for kind in random.random(random.integers(1, 3)):
            if kind < 0.3:
                disc = cv2.getStructuringElement(
                    cv2.MORPH_ELLIPSE, (int(len(truth) * random.uniform(0.03, 0.12)) | 1,) * 2
                )
                operation = cv2.MORPH_OPEN if kind < 0.2 else cv2.MORPH_CLOSE
                changed = cv2.morphologyEx(inside.view(np.uint8), operation, disc) > 0
            else:
                patch = self._patch(random, self.seen) if self.seen and kind > 0.55 else self._spill(random)
                changed = inside & ~patch if (patch & truth).sum() > patch.sum() / 2 else inside | patch
            inside = changed if (changed ^ truth).sum() < 0.6 * truth.sum() else inside
        return inside

    def _spill(self, random: Random) -> np.ndarray:
        """A ragged part of the neighbour. A whole one with a good outline is more often meant than not."""
        side = len(self.crop.truth)
        return self.crop.neighbour & (smooth_noise(random, side, side / 8) > random.uniform(-0.7, 0.5))

    def _patch(self, random: Random, seen: Seen) -> np.ndarray:
        features, side = seen.features[random.integers(1, 3)], len(self.crop.truth)
        place = user.drawn_place(self.crop.truth[::4, ::4] + 0.25, random)
        y, x = np.array(place) * 4 * len(features) // side
        unlike = np.square(features - features[y, x]).sum(axis=-1)
        rows, columns = np.indices(unlike.shape, np.float32)
        apart = np.hypot(rows - y, columns - x) / len(features)
        cost = np.float32(unlike / (unlike.mean() + 1e-6) + apart * random.uniform(1, 6))
        cost = cv2.resize(cost, (side, side), interpolation=cv2.INTER_CUBIC)
        cost += 0.08 * smooth_noise(random, side, log_uniform(random, 4, 20))
        return cost < np.quantile(cost[::4, ::4], log_uniform(random, 0.006, 0.16))

    def prompts(self, random: Random) -> Sample:
        """The first prompts, or the last answer with perhaps a click on its largest error."""
        if self.seen is None or random.random() < 0.2:
            self._marks[:], self._box, self._runs = False, None, 0
            logit = self._first(random)
        elif self._runs == 1 and random.random() < 0.5:  # The second run is on a closer crop.
            logit = blurred(self.seen.answer, log_uniform(random, 0.3, 2))
        else:
            logit = self.seen.answer
            self._click(random, logit > 0, 1 + (random.random() < 0.2))
        logit, self._runs = np.clip(logit, -MOST_LOGIT, MOST_LOGIT), self._runs + 1
        return object_inputs(self._cells, logit, self._marks, self._box), logit

    def _first(self, random: Random) -> np.ndarray:
        crop, truth, kind = self.crop, self.crop.truth, random.random()
        if random.random() < (0.08 if crop.visible else 0.7) and 0 < crop.neighbour.sum() < 2 * truth.sum():
            # A good mask or an earlier cut, to which a click adds a whole thing, or from which it takes one.
            found = truth & ~crop.neighbour if truth[crop.neighbour].mean() > 0.5 else truth | crop.neighbour
            self._click(random, found, 1)
            return blurred(hard_logit(found), log_uniform(random, 0.3, 2)) * np.float32(
                random.uniform(0.4, 1)
            )
        if kind < 0.13 or not crop.visible:  # As after many clicks, which no short episode reaches.
            self._marks[1][user.drawn_place(user.inner_distance(truth) ** 2, random)] = True
            self._click(random, self._with_wrong_parts(random), random.integers(1, 5))
            logit = rough_logit(random, self._with_wrong_parts(random), crop.picture, 0.02 * len(truth))
            logit = blurred(logit, 1) * np.float32(0.7)
            self._click(random, logit > 0, random.integers(1, 6))
            return logit
        is_subject = crop.subject is not None and np.array_equal(crop.subject, truth)
        box = np.ones_like(truth) if is_subject and kind < 0.2 else user.drawn_box(truth, random)
        if kind < 0.6 and (is_subject or box.mean() < _NEARLY_ALL):
            self._box = box
        elif kind < 0.8:
            self._click(random, np.zeros_like(truth), 1)
        else:
            self._marks |= user.strokes(
                truth, (int(random.integers(0, 5)), int(random.integers(1, 4))), random
            )
        return np.zeros(truth.shape, np.float32)

    def _click(self, random: Random, found: np.ndarray, count: int | np.integer) -> None:
        truth = self.crop.truth
        wrong = (found ^ truth) & self.crop.known
        for _ in range(count):
            if not wrong.any():
                return
            distances = np.maximum(user.inner_distance(wrong & truth), user.inner_distance(wrong & ~truth))
            deep = distances >= distances.max() * random.choice([0.4, 0.7, 0.95, 1])
            y, x = divmod(int(random.choice(np.flatnonzero(deep))), len(truth))
            self._marks[int(truth[y, x]), y, x] = True
            cv2.circle(wrong.view(np.uint8), (x, y), int(3 * distances[y, x]) + 4, 0, -1)


def _slipped(random: Random, truth: np.ndarray) -> np.ndarray:
    """A person's slip: the whole out of place, a part left out along a line, or a round patch taken in."""
    turn, places = random.uniform(0, 2 * np.pi), np.indices(truth.shape, np.float32)
    if random.random() < 0.25:
        step = log_uniform(random, 0.015, 0.15) * truth.sum() ** 0.5 * np.array([np.sin(turn), np.cos(turn)])
        return shift(truth, step, order=0, mode="nearest")
    along = np.sin(turn) * places[0] + np.cos(turn) * places[1]
    if random.random() < 0.55:
        return truth & (along <= np.quantile(along[truth], random.uniform(0.6, 0.95)))
    tip = places[:, truth][:, along[truth].argmax()]
    return truth | (np.hypot(*(places - tip[:, None, None])) < random.uniform(0.1, 0.45) * truth.sum() ** 0.5)


def _probe(random: Random, levels: list[np.ndarray], inside: np.ndarray, noise: float) -> np.ndarray:
    """Standardised likeness to the features `inside`, along a direction that is off by `noise`."""
    score = np.zeros(inside.shape, np.float32)
    for features in levels:
        rows = features.reshape(-1, features.shape[-1])
        direction = cv2.resize(inside, features.shape[:2], interpolation=cv2.INTER_AREA).ravel() @ rows
        direction += noise * direction.std() * random.standard_normal(len(direction), np.float32)
        found = (rows @ direction).reshape(features.shape[:2])
        score += cv2.resize(found / (found.std() + 1e-6), inside.shape, interpolation=cv2.INTER_CUBIC)
    return score / (score.std() + 1e-6)
