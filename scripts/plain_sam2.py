"""SAM 2 alone, at its own size of 1024 pixels, as people prompt it and as SAMRefiner does."""

import cv2
import numpy as np

from lsm_seg._base.cache import NO_CACHE
from lsm_seg.core.solvers.result import Result
from lsm_seg.refiner.features import sigmoid
from lsm_seg.sam2.network import BOTTOM_RIGHT, NEGATIVE, POSITIVE, STRIDE, TOP_LEFT, Prompt, load_sam2
from lsm_seg.sam2.proposals import depth
from lsm_seg.sam2.views import chief_parts, on_grid
from lsm_seg.sam2.weights import DEFAULT_BACKBONE, Weights

SIDE, MASK_LOGIT = 1024, 1
GRID = (SIDE // STRIDE,) * 2
STABLE = 0.05, 0.98  # SAM 2 keeps its single mask if so much of it survives such a shift of the log-odds.
# SAMRefiner (Lin et al., ICLR 2025): the Gaussian's height and span, the share of like features beyond a side
# of the box that moves it, and the rounds.
AMPLITUDE, SPAN, ELASTIC, ROUNDS = 15, 4, 0.1, 5


class Predictor:
    def __init__(self, picture, stages=NO_CACHE, network=None):
        weights = Weights.of(DEFAULT_BACKBONE)
        self.size, self.network = picture.shape[1::-1], network or load_sam2(weights)
        key = [picture, weights.digest, SIDE]
        self.embedding = stages.fetch("embeddings", key, lambda: self.network.encode(picture, (SIDE, SIDE)))
        self.clicks, self.last = [], None

    def ask(self, points, mask=None):
        """For points (x, y, kind) in pixels: four masks, and the likeliest of the last three."""
        prompt = Prompt(np.divide(points, (*self.size, 1)), mask)
        (logits,), (confidence,) = self.network.decode(self.embedding, [prompt])
        return logits, logits[1 + confidence[1:].argmax()]

    def single(self, points, mask=None):
        (first, *_), likeliest = self.ask(points, mask)
        return first if (first > STABLE[0]).sum() >= STABLE[1] * (first > -STABLE[0]).sum() else likeliest

    def box(self, box):
        return cv2.resize(self.single(corners(*box)), self.size) > 0

    def click(self, x, y, inside):
        """The best of three masks at first; then one, from all the clicks and the last mask."""
        self.clicks.append((x + 0.5, y + 0.5, int(inside)))
        self.last = self.ask(self.clicks)[1] if self.last is None else self.single(self.clicks, self.last)
        return cv2.resize(self.last, self.size) > 0

    def refined(self, inside):
        """Log-odds from an object's box, deepest point and mask. The candidate most like the object wins."""
        cells, points = (
            on_grid(inside, GRID) > 0.5,
            [*corners(*box_of(inside)), peak(depth(inside), POSITIVE)],
        )
        logits = self.ask(points, np.where(cells, MASK_LOGIT, -MASK_LOGIT))[0][1:]
        ious = ((logits > 0) & cells).sum(axis=(1, 2)) / ((logits > 0) | cells).sum(axis=(1, 2)).clip(1)
        return cv2.resize(logits[ious.argmax()], self.size)

    def excavated(self, inside):
        """Log-odds from SAMRefiner's distance-guided points, elastic box and Gaussian mask."""
        for _ in range(ROUNDS):
            depths, (left, top, right, bottom) = depth(inside), box_of(inside)
            outside = np.zeros_like(depths)
            distances = cv2.distanceTransform((~inside).view(np.uint8), cv2.DIST_L2, 5)
            outside[top:bottom, left:right] = distances[top:bottom, left:right]
            points = [peak(depths, POSITIVE), *[peak(outside, NEGATIVE)] * int(outside.any())]
            box = self.stretched(inside)
            bell = np.exp(-np.square(depths - depths.max()) * SPAN / inside.sum())
            # The authors weaken the mask where the box has grown, since it would hold the object back.
            height = AMPLITUDE if box == (left, top, right, bottom) else 1
            mask = height * on_grid(np.where(inside, bell, -1), GRID)
            logit = cv2.resize(self.ask([*corners(*box), *points], mask)[1], self.size)
            if not (inside := logit > 0).any():
                break
        return logit

    def stretched(self, inside):
        """Its box, with each side moved out a step if enough of the step looks like the object."""
        features = self.embedding["coarse"][0].astype(np.float32)
        mean = np.tensordot(on_grid(inside, features.shape[:2]), features)
        cosines = features @ mean / (np.linalg.norm(features, axis=-1) * np.linalg.norm(mean))
        alike, (left, top, right, bottom) = cv2.resize(cosines, self.size) > 0.5, box_of(inside)
        across, down = (min(length // 10, 10) for length in (right - left, bottom - top))

        def step(strip, axis):
            return strip.shape[axis] * bool(strip.size and strip.mean() > ELASTIC)

        return (
            left - step(alike[top:bottom, max(left - across, 0) : left], 1),
            top - step(alike[max(top - down, 0) : top, left:right], 0),
            right + step(alike[top:bottom, right : right + across], 1),
            bottom + step(alike[bottom : bottom + down, left:right], 0),
        )


def corners(left, top, right, bottom):
    return [(left, top, TOP_LEFT), (right, bottom, BOTTOM_RIGHT)]


def box_of(inside):
    left, top, width, height = cv2.boundingRect(inside.view(np.uint8))
    return left, top, left + width, top + height


def peak(values, kind):
    y, x = np.unravel_index(values.argmax(), values.shape)
    return x + 0.5, y + 0.5, kind


def prompted(scene, refine):
    """Each large connected part of a binary input is prompted for."""
    predictor = Predictor(scene.image.pixels, scene.cache)
    parts, chief = chief_parts(scene.scores.best_labels() > 0)
    logits = (refine(predictor, parts == each) for each in chief)
    logit = np.max([np.full(scene.shape, -9, np.float32), *logits], axis=0)
    probability = sigmoid(logit).clip(1e-4, 1 - 1e-4)
    return Result(np.int32(logit > 0), np.dstack([1 - probability, probability]))
