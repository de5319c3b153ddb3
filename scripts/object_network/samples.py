"""Rough masks and prompts for one crop. A crop lasts several steps, so that its features are reused."""

import cv2
import numpy as np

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


class Episode:
    """A crop, the trunk's (h, w, C) features of it, and a user's prompts so far.

    Attributes:
        answer: the network's log-odds for the last prompts.
    """

    def __init__(self, crop: Crop, features: list[np.ndarray]) -> None:
        self.crop, self.features, self._cells = crop, features, colour_cells(crop.picture)
        self.answer: np.ndarray | None = None
        self._marks = np.zeros((2, *crop.truth.shape), bool)
        self._box: np.ndarray | None = None

    def mask(self, random: Random) -> Sample:
        logit = self._rough(random)
        return object_inputs(self._cells, logit), logit

    def _rough(self, random: Random) -> np.ndarray:
        truth, kind = self.crop.truth, random.random()
        size = log_uniform(random, 0.004, 0.03) * len(truth)
        if kind < (0.1 if self.crop.visible else 0.65):
            return hard_logit(truth)
        if kind < 0.36 or not self.crop.visible:
            return rough_logit(random, truth, self.crop.picture, largest=0.05 * len(truth))
        if kind < 0.68:
            logit = self._probed(random)
        elif kind < 0.78 and self.answer is not None:
            logit = miscalibrated(random, blurred(self.answer, size) * 1.5)
        else:
            inside = self._with_wrong_parts(random)
            if random.random() < 0.55:
                return hard_logit(inside if random.random() < 0.06 else displaced(random, inside, size))
            logit = coarse_scores(random, inside, self.crop.picture)
        if ((logit > 0) & truth).sum() < 0.25 * ((logit > 0) | truth).sum():
            return self._rough(random)
        return hard_logit(logit > 0) if random.random() < 0.45 else logit

    def _probed(self, random: Random) -> np.ndarray:
        """A real network's kind of error: a poorly fitted linear probe on the trunk, beside the truth."""
        truth = self._with_wrong_parts(random) if random.random() < 0.25 else self.crop.truth
        levels = [(2, 3), (1, 2, 3), (1, 2), (0, 1, 2)][random.choice(4, p=[0.35, 0.35, 0.2, 0.1])]
        grid = self.features[levels[0]].shape[:2]
        inside = cv2.resize(truth.astype(np.float32), grid, interpolation=cv2.INTER_AREA)
        score = np.zeros(grid, np.float32)
        for level in levels:
            rows = self.features[level].reshape(-1, self.features[level].shape[-1])
            rows = (rows - rows.mean(axis=0)) / (rows.std(axis=0) + 0.1)
            target = cv2.resize(inside, self.features[level].shape[:2], interpolation=cv2.INTER_AREA)
            direction = target.ravel() @ rows
            noise = random.standard_normal(len(direction), np.float32) * direction.std()
            found = (rows @ (direction + random.uniform(0, 2) * noise)).reshape(target.shape)
            score += cv2.resize(found / (found.std() + 1e-6), grid, interpolation=cv2.INTER_CUBIC)
        score -= np.quantile(score, np.clip(1 - inside.mean() * log_uniform(random, 0.6, 1.6), 0.02, 0.998))
        prior = blurred(2 * inside - 1, log_uniform(random, 0.3, 0.3 + len(inside) / 16))
        logit = 2 * score / (score.std() + 1e-6) + log_uniform(random, 0.7, 4) * prior
        logit = cv2.resize(
            logit, truth.shape, interpolation=random.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC])
        )
        if random.random() < 0.4:  # Networks with skip connections are sharp where they are right.
            logit += random.uniform(0.5, 2) * blurred(
                2 * truth.astype(np.float32) - 1, random.uniform(0.7, 2)
            )
        return miscalibrated(random, logit * log_uniform(random, 0.7, 2.5))

    def _with_wrong_parts(self, random: Random) -> np.ndarray:
        """Thin parts lost or gaps filled, a neighbour taken in, or a patch of like features flipped."""
        truth = inside = self.crop.truth
        side = len(truth)
        for kind in random.random(random.integers(1, 3)):
            if kind < 0.35:
                disc = cv2.getStructuringElement(
                    cv2.MORPH_ELLIPSE, (int(side * random.uniform(0.03, 0.12)) | 1,) * 2
                )
                operation = cv2.MORPH_OPEN if kind < 0.23 else cv2.MORPH_CLOSE
                changed = cv2.morphologyEx(inside.view(np.uint8), operation, disc) > 0
            else:
                patch = self.crop.neighbour if kind < 0.5 else self._patch(random)
                changed = inside & ~patch if (patch & truth).sum() > patch.sum() / 2 else inside | patch
            inside = changed if (changed ^ truth).sum() < 0.5 * truth.sum() else inside
        return inside

    def _patch(self, random: Random) -> np.ndarray:
        features, side = self.features[random.integers(1, 3)], len(self.crop.truth)
        place = user.drawn_place(self.crop.truth[::4, ::4] + 0.25, random)
        y, x = np.array(place) * 4 * len(features) // side
        unlike = np.square(features - features[y, x]).sum(axis=-1)
        rows, columns = np.indices(unlike.shape, np.float32)
        cost = unlike / (unlike.mean() + 1e-6) + np.hypot(rows - y, columns - x) / len(
            features
        ) * random.uniform(1, 6)
        cost = cv2.resize(cost.astype(np.float32), (side, side), interpolation=cv2.INTER_CUBIC)
        cost += 0.08 * smooth_noise(random, side, log_uniform(random, 4, 20))
        return cost < np.quantile(cost[::4, ::4], log_uniform(random, 0.004, 0.1))

    def prompts(self, random: Random) -> Sample:
        """The first prompts, or the last answer with perhaps a click on its largest error."""
        truth, kind, logit = self.crop.truth, random.random(), self.answer
        if logit is not None:
            self._click(random, logit > 0, (kind > 0.15) + (kind > 0.8))
        elif kind < 0.2 or not self.crop.visible:  # As after many clicks, which no short episode reaches.
            self._marks[1][user.drawn_place(user.inner_distance(truth) ** 2, random)] = True
            self._click(random, self._with_wrong_parts(random), random.integers(1, 5))
            logit = rough_logit(random, self._with_wrong_parts(random), self.crop.picture, 0.02 * len(truth))
            logit = blurred(logit, 1) * np.float32(0.7)
            self._click(random, logit > 0, random.integers(1, 6))
        else:
            logit = np.zeros(truth.shape, np.float32)
            if kind < 0.57:
                loose = random.choice([0, 0.02, 0.07], p=[0.4, 0.35, 0.25]) * len(truth)
                (top, left), (bottom, right) = user.box_around(
                    truth, loose * random.uniform(-0.2, 1.5, (2, 2))
                )
                self._box = np.zeros(truth.shape, bool)
                self._box[top:bottom, left:right] = True
            elif kind < 0.82:
                self._click(random, logit > 0, 1)
            else:
                counts = int(random.integers(0, 5)), int(random.integers(1, 4))
                self._marks |= user.strokes(truth, counts, random)
        logit = np.clip(logit, -MOST_LOGIT, MOST_LOGIT)
        return object_inputs(self._cells, logit, self._marks, self._box), logit

    def _click(self, random: Random, found: np.ndarray, count: int | np.integer) -> None:
        truth = self.crop.truth
        wrong = (found ^ truth) & self.crop.known
        for _ in range(count):
            if not wrong.any():
                return
            distances = np.maximum(user.inner_distance(wrong & truth), user.inner_distance(wrong & ~truth))
            y, x = user.drawn_place((distances / distances.max()) ** random.choice([3, 30]), random)
            self._marks[int(truth[y, x]), y, x] = True
            cv2.circle(wrong.view(np.uint8), (x, y), int(3 * distances[y, x]) + 4, 0, -1)
