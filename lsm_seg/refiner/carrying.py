"""Carrying labelled objects from a keyframe through the frames after it, or before it."""

from collections.abc import Callable
from typing import Protocol

import cv2
import numpy as np

from lsm_seg.refiner.features import sigmoid
from lsm_seg.refiner.motion import Motion, grid_size
from lsm_seg.refiner.object_pass import Caution, object_updates, updated

_LEAST = 0.02  # probability, as the network is told
# Where the flow fails within a few cells of the object, so much of its probability gives way to a guess.
_NEAR, _FORGOTTEN, _GUESS = np.ones((7, 7), np.uint8), 0.8, 0.4
_FULL_TRUST, _ANCHOR_ODDS = 0.8, 8  # The network alone would creep into a neighbour that looks alike.
_STEP = 0.6  # of the way to the network's answer, since its errors add up from frame to frame


class Tracker(Protocol):
    def __call__(self, picture: np.ndarray, motion: Motion) -> np.ndarray:
        """The object's probabilities in the next uint8 RGB picture, from which `motion` leads to the last."""


# From the keyframe's picture and one object's mask in it.
StartTracker = Callable[[np.ndarray, np.ndarray], Tracker]


class FlowTracker:
    """It moves the probabilities along the flow. The object network, if it is `learned`, mends them."""

    def __init__(self, _picture: np.ndarray, mask: np.ndarray, learned: bool) -> None:
        self._last, self._learned = mask.astype(np.float32), learned
        # From −1 to 1, what the keyframe says of each cell, as far as the flow is trusted all the way to it.
        self._anchor = cv2.GaussianBlur(cv2.resize(2 * self._last - 1, grid_size(mask.shape)), (0, 0), 2) ** 3

    def __call__(self, picture: np.ndarray, motion: Motion) -> np.ndarray:
        self._anchor = motion.pulled(self._anchor) * np.minimum(motion.trust / _FULL_TRUST, 1)
        moved = self._last = motion.pulled(self._last)
        if not (self._learned and (moved > 0.5).any()):
            return moved
        size = moved.shape[::-1]
        lost = _FORGOTTEN * cv2.GaussianBlur((motion.trust == 0).astype(np.float32), (0, 0), 1)
        guess = _GUESS * cv2.dilate(cv2.resize(moved, grid_size(moved.shape)), _NEAR).astype(np.float32)
        moved = moved * cv2.resize(1 - lost, size) + cv2.resize(lost * guess, size)
        given = moved.clip(_LEAST, 1 - _LEAST)
        logit = np.log(given / (1 - given))
        if updates := object_updates(picture, {1: logit}, False, Caution(), again=False).get(1):
            window = tuple(map(slice, *updates[0].corners))
            answer = updated(logit, updates)[0] + cv2.resize(_ANCHOR_ODDS * self._anchor, size)
            moved[window] += _STEP * (sigmoid(answer[window]) - moved[window])
        if updates or logit.max() <= 0:  # What is too thin for the network is only moved.
            self._last = moved
        return self._last
