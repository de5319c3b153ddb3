"""SAM 2 alone, at its own size of 1024 pixels, as people prompt it."""

from functools import cache

import cv2
import numpy as np

from lsm_seg._base.cache import NO_CACHE
from lsm_seg.core.solvers.result import Result
from lsm_seg.refiner.features import sigmoid
from lsm_seg.sam2 import network as sam2
from lsm_seg.sam2.fusion import chief_parts
from lsm_seg.sam2.proposals import depth, spread
from lsm_seg.sam2.views import on_grid

SIDE, MASK_LOGIT = 1024, 1


@cache
def network():
    return sam2.Sam2(sam2.DEFAULT_BACKBONE, SIDE)


class Predictor:
    def __init__(self, picture, stages=NO_CACHE):
        self.size, key = picture.shape[1::-1], [picture, sam2.DEFAULT_BACKBONE, SIDE]
        self.embedding = stages.fetch("embeddings", key, lambda: network().encode(picture))
        self.clicks, self.last = [], None

    def corners(self, box):
        (left, top), (right, bottom) = np.reshape(box, (2, 2)) / self.size
        return [(left, top, sam2.TOP_LEFT), (right, bottom, sam2.BOTTOM_RIGHT)]

    def box(self, box):
        masks = network().decode(self.embedding, [self.corners(box)], several=False)
        return cv2.resize(masks.logits[0], self.size) > 0

    def click(self, x, y, inside):
        """The best of three masks at first; then one, from all the clicks and the last mask."""
        self.clicks.append(((x + 0.5) / self.size[0], (y + 0.5) / self.size[1], int(inside)))
        masks = network().decode(self.embedding, [self.clicks], self.last, several=self.last is None)
        self.last = masks.logits[masks.confidence.argmax()]
        return cv2.resize(self.last, self.size) > 0

    def refined(self, inside):
        """Log-odds from an object's box, deepest point and mask. The candidate most like the object wins."""
        left, top, width, height = cv2.boundingRect(inside.view(np.uint8))
        points = self.corners([left, top, left + width, top + height])
        points += spread(depth(inside), 1, np.full(inside.shape, np.inf))
        cells = on_grid(inside, (SIDE // 4,) * 2) > 0.5
        logits = network().decode(self.embedding, [points], np.where(cells, MASK_LOGIT, -MASK_LOGIT)).logits
        ious = ((logits > 0) & cells).sum(axis=(1, 2)) / ((logits > 0) | cells).sum(axis=(1, 2)).clip(1)
        return cv2.resize(logits[ious.argmax()], self.size)


def prompted(scene):
    """Each large connected part of a binary input is prompted for."""
    predictor = Predictor(scene.image.pixels, scene.cache)
    parts, chief = chief_parts(scene.scores.best_labels() > 0)
    logit = np.max(
        [np.full(scene.shape, -9, np.float32), *(predictor.refined(parts == each) for each in chief)], axis=0
    )
    probability = sigmoid(logit).clip(1e-4, 1 - 1e-4)
    return Result(np.int32(logit > 0), np.dstack([1 - probability, probability]))
