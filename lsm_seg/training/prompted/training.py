"""The patch perceptron learns from the cuts that it makes itself, as a simulated user corrects them."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from sklearn.neural_network import MLPClassifier

from lsm_seg.refiner.features import sigmoid
from lsm_seg.refiner.prompted.cues import Seeds, Witness
from lsm_seg.refiner.prompted.graph import Graph, find_borders
from lsm_seg.refiner.prompted.patches import Patches
from lsm_seg.refiner.prompted.perceptron import Judges, Perceptron
from lsm_seg.refiner.prompted.refit import refitted
from lsm_seg.refiner.prompted.views import around
from lsm_seg.training.prompted import user

Labelled = tuple[np.ndarray, np.ndarray]  # uint8 RGB, and its regions: 0 and 1 for an object, or any number
_KEPT_A_CUT, _MEMORY, _BATCH = 128, 2_000_000, 256


class _Learner:
    """A perceptron that goes on learning from what it remembers."""

    def __init__(self, hidden: tuple[int, ...], random: np.random.Generator) -> None:
        self._model = MLPClassifier(hidden, alpha=0.02, batch_size=_BATCH, shuffle=False, random_state=0)
        self._random, self._seen = random, 0
        self._rows = np.empty((0, 0), np.float16)
        self.perceptron: Perceptron | None = None

    def remember(self, cues: np.ndarray, shares: np.ndarray) -> None:
        if not self._seen:
            self._rows = np.empty((_MEMORY, len(cues) + 1), np.float16)
        self._rows[(self._seen + np.arange(len(shares))) % _MEMORY] = np.vstack([cues, shares]).T
        self._seen += len(shares)

    def learn(self, batches: int, rate: float) -> None:
        # The first lessons came from a perceptron that knew nothing.
        drawn = self._random.integers(
            max(self._seen // 8, self._seen - _MEMORY), self._seen, batches * _BATCH
        )
        rows = self._rows[drawn % _MEMORY].astype(np.float32)
        if self.perceptron:
            self._model._optimizer.learning_rate_init = rate
        self._model.partial_fit(
            rows[:, :-1], rows[:, -1] > self._random.random(len(rows)), classes=[False, True]
        )
        layers = zip(self._model.coefs_, self._model.intercepts_, strict=True)
        self.perceptron = Perceptron([np.vstack(layer) for layer in layers])


def train_border(pictures: Sequence[Labelled], random: np.random.Generator) -> Perceptron:
    learner = _Learner((32, 16), random)
    for index in random.permutation(len(pictures)):
        picture, regions = pictures[index]
        patches = Patches.of(picture)
        borders = find_borders(patches)
        shares = np.array(
            [patches.means((regions == each).astype(np.float32)) for each in np.unique(regions)]
        )
        parted = np.abs(shares[:, borders.first] - shares[:, borders.second]).sum(axis=0) / 2
        learner.remember(borders.cues, parted)
    for rate in (2e-3, 2e-3, 1e-3, 3e-4, 1e-4):
        learner.learn(500, rate)
    assert learner.perceptron
    return learner.perceptron


def train_judges(
    pictures: Sequence[Labelled], border: Perceptron, views: int, seed: int, say: Callable[[str], None]
) -> Judges:
    random = np.random.default_rng(seed)
    learner, losses = _Learner((96, 48), random), list[float]()
    for view in range(views):
        picture, truth = _drawn_object(pictures, random)
        _Lesson(learner, border, random, losses).give(picture, truth)
        if view % 4 == 3:
            learner.learn(40, 1.5e-3)
        if view % 20 == 19:
            say(f"{view + 1} views: loss {np.mean(losses):.4f}")
            losses.clear()
    for rate in np.geomspace(1e-3, 3e-5, 10):
        learner.learn(view + 1, rate)
    assert learner.perceptron
    return Judges(border, learner.perceptron)


def _drawn_object(pictures: Sequence[Labelled], random: np.random.Generator) -> Labelled:
    """A picture and an object in it: as labelled, or laid on another picture, smaller and less plain."""
    while True:
        picture, regions = (
            pictures[int(random.integers(len(pictures)))] if random.random() > 0.06 else _shapes(random)
        )
        if regions.max() > 1:
            sizes = np.sqrt(np.bincount(regions.ravel()))
            truth = regions == random.choice(len(sizes), p=sizes / sizes.sum())
        else:
            truth = regions == 1
            if random.random() < 0.2:
                picture, truth = _pasted(
                    picture, truth, pictures[int(random.integers(len(pictures)))][0], random
                )
        if random.random() < 0.5:
            cut = (random.random(4) ** 2 * 0.3 * np.tile(truth.shape, 2)).astype(int)
            picture, truth = (each[cut[0] : -cut[2] - 1, cut[1] : -cut[3] - 1] for each in (picture, truth))
        if random.random() < 0.08:
            picture = picture[..., [1, 1, 1]]
        if 0.008 < truth.mean() < 0.8:
            way = random.choice([1, -1])
            return np.ascontiguousarray(picture[:, ::way]), np.ascontiguousarray(truth[:, ::way])


def _pasted(
    picture: np.ndarray, truth: np.ndarray, ground: np.ndarray, random: np.random.Generator
) -> Labelled:
    scale = random.uniform(0.35, 0.9)
    shift = random.random(2) * (np.array(ground.shape[1::-1]) - scale * np.array(truth.shape[::-1]))
    move = np.column_stack([scale * np.eye(2), shift])
    moved, cover = (
        cv2.warpAffine(each, move, ground.shape[1::-1]) for each in (picture, truth.astype(np.float32))
    )
    return cv2.blendLinear(moved, ground, cover, 1 - cover), cover > 0.5


def _shapes(random: np.random.Generator) -> Labelled:
    """Flat shapes with noise, as in drawings, scans and micrographs. The last one drawn is the object."""
    side = int(random.choice([48, 96, 256]))
    regions, count = np.zeros((side, side), np.uint8), int(random.integers(1, 5))
    for region in range(1, count + 1):
        centre, size = random.uniform(0.1, 0.9, 2) * side, np.exp(random.uniform(-1.8, 0.4, 2)) * side
        outline = (tuple(centre), tuple(size), random.choice([0, random.uniform(0, 180)]))
        if random.random() < 0.5:
            cv2.ellipse(regions, outline, (region,), -1)
        else:
            cv2.fillConvexPoly(regions, cv2.boxPoints(outline).astype(np.int32), (region,))
    colours = random.uniform(20, 235, (count + 1, 3))
    colours[1] = colours[count if random.random() < 0.3 else 1]
    noise = random.normal(0, random.choice([0, 3, 10, 25]), (side, side, 3))
    return (colours[regions] + noise).clip(0, 255).astype(np.uint8), (regions == count).view(np.uint8)


class _Lesson:
    """One view of one object, cut out in a few ways."""

    def __init__(
        self, learner: _Learner, border: Perceptron, random: np.random.Generator, losses: list[float]
    ) -> None:
        self._learner, self._border, self._random, self._losses = learner, border, random, losses

    def give(self, picture: np.ndarray, truth: np.ndarray) -> None:
        random, box = self._random, None
        if random.random() < 0.4:
            size = np.diff(user.box_around(truth, 0), axis=0)
            box = user.box_around(
                truth, size * random.choice([0, 0.03, 0.05, 0.08, 0.25]) * random.random((2, 2))
            )
            view = around(box, truth.shape)
            picture, truth = picture[view], truth[view]
            box = (box - [view[0].start, view[1].start]) / truth.shape
        patches = Patches.of(picture)
        self._witness = Witness(Graph(patches, self._border))
        self._shares = patches.means(truth.astype(np.float32))
        self._numbers = patches.numbers[::2, ::2]
        self._truth = cv2.resize(truth.astype(np.float32), self._numbers.shape[::-1]) > 0.5
        if self._truth.all() or not self._truth.any():
            return
        marks = np.zeros((2, *self._truth.shape), bool)
        if box is not None:
            self._correct(marks, box, random.integers(3))
            return
        depths = user.depth_in(self._truth)
        marks[1][user.drawn_place(depths == depths.max() if random.random() < 0.6 else depths, random)] = True
        self._correct(marks, None, random.integers(2, 9))
        for _ in range(2):
            counts = random.choice([0, 1, 2, 2, 3, 3, 4, 6]), random.choice([1, 1, 1, 2, 2, 3, 5])
            self._correct(user.strokes(self._truth, counts, random), None, random.random() < 0.3)

    def _correct(self, marks: np.ndarray, box: np.ndarray | None, clicks: int | np.integer) -> None:
        random, truth, logit = self._random, self._truth, None
        for _ in range(clicks + 1):
            outside, inside = (
                np.bincount(self._numbers[side], minlength=len(self._shares)) > 0 for side in marks
            )
            logit = refitted(self._witness, self._refine, Seeds(inside, outside, box), logit)
            found = logit[self._numbers] > 0
            if np.count_nonzero((logit > 0) != (self._shares > 0.5)) < 0.02 * self._shares.sum():
                return
            way = random.random()
            if way < 0.7:
                place = user.correcting_click(truth, found, ~marks.max(axis=0))
            else:
                place = user.drawn_place(
                    (found != truth) if way < 0.85 else _doubt(logit)[self._numbers], random
                )
            marks[int(truth[place])][place] = True

    def _refine(self, cues: np.ndarray) -> np.ndarray:
        perceptron, area = self._learner.perceptron, self._witness.patches.area
        logit = perceptron(cues) if perceptron else np.zeros(len(area), np.float32)
        # TrainingSamples are chosen by what is believed and never by the truth, so the odds stay calibrated.
        weights = np.cumsum(_doubt(logit) * area)
        kept = np.searchsorted(weights, self._random.random(_KEPT_A_CUT) * weights[-1])
        self._learner.remember(cues[:, kept], self._shares[kept])
        self._losses.append(np.average(np.logaddexp(0, logit) - self._shares * logit, weights=area))
        return logit


def _doubt(logit: np.ndarray) -> np.ndarray:
    share = sigmoid(logit)
    return 0.02 + np.sqrt(share * (1 - share)) + 0.05 * share
