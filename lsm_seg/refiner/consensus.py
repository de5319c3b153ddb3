"""What the masks of a clip's other frames say of one frame, along the flow."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from lsm_seg.data.classes import VOID
from lsm_seg.refiner.motion import Motion, cell_places, sampled

_FADE = 0.9  # of a vote, with each frame
_BLUR = 1.5  # points. The object network takes a sharp rim for an exact one.
_LEAST_SHARE = 1e-4


class Consensus(NamedTuple):
    """Votes on a grid of points, which are every other cell of the flow.

    Attributes:
        labels, weights: (K, h, w), each vote, as a position among the clip's classes, and its share.
        channels: that position for each of the frame's own classes.
    """

    labels: np.ndarray
    weights: np.ndarray
    channels: np.ndarray

    @classmethod
    def of(
        cls, own: np.ndarray, channels: np.ndarray, *ways: Iterable[tuple[Motion, np.ndarray]]
    ) -> "Consensus":
        """Each of the `ways` leads on from this frame: the motion to the next, and its `cell_labels`."""
        start = np.ascontiguousarray(cell_places(own.shape)[::2, ::2])
        votes = [(own[::2, ::2], np.ones(start.shape[:2], np.float32))]
        for way in ways:
            places, weight = start, votes[0][1]
            for motion, labels in way:
                weight = _FADE * weight * sampled(motion.trust, places)
                places = places + sampled(motion.flow, places)
                votes.append((sampled(labels, places), weight))
        labels, weights = map(np.array, zip(*votes, strict=True))
        weights *= labels != VOID
        return cls(labels, weights / np.maximum(weights.sum(axis=0), _LEAST_SHARE), channels)

    def merged(self, kept: np.ndarray) -> "Consensus":
        return self._replace(channels=self.channels[kept])

    def logit(self, label: int) -> np.ndarray:
        share = (self.weights * (self.labels == self.channels[label])).sum(axis=0)
        share = cv2.GaussianBlur(share, (0, 0), _BLUR).clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
        return np.log(share / (1 - share))
