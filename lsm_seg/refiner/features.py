"""What the boundary network sees. Weights mean nothing once this changes, so their version covers it."""

import cv2
import numpy as np

from lsm_seg.refiner.colours import colour_evidence
from lsm_seg.refiner.outlines import trusted_logit

CHANNELS = 12
TRUSTED = 4  # the channel to which the network adds its correction
LOGIT_UNIT = 4.0
MOST_LOGIT = 9.0  # what a hard mask says
USUAL_ROUGHNESS = 1.5


def sigmoid(logit: np.ndarray) -> np.ndarray:
    probability = np.tanh(0.5 * logit)
    probability += 1
    probability *= 0.5
    return probability


def hard_logit(inside: np.ndarray) -> np.ndarray:
    return np.where(inside, np.float32(MOST_LOGIT), np.float32(-MOST_LOGIT))


def network_inputs(picture: np.ndarray, logit: np.ndarray, roughness: float | None) -> np.ndarray:
    """(CHANNELS, H, W), from uint8 RGB, one class's rough log-odds, and their roughness if that is known."""
    inputs = np.empty((CHANNELS, *logit.shape), np.float32)
    ycc = cv2.cvtColor(picture, cv2.COLOR_RGB2YCrCb)
    for plane, channel, unit in zip(inputs, cv2.split(ycc), (64, 24, 24), strict=False):
        np.subtract(channel, 128, out=plane, dtype=np.float32)
        plane *= 1 / unit
    # Faint edges count as much as strong ones where there are no others.
    detail = inputs[0] - cv2.blur(inputs[0], (9, 9))
    inputs[3] = detail / (cv2.blur(np.abs(detail), (17, 17)) * 1.5 + 0.04)

    inputs[11] = roughness is None
    roughness = USUAL_ROUGHNESS if roughness is None else roughness
    logit = np.clip(logit, -MOST_LOGIT, MOST_LOGIT)
    probability = sigmoid(logit)
    inputs[TRUSTED] = trusted_logit(logit, roughness) / LOGIT_UNIT
    inputs[5], inputs[6] = logit / (2 * LOGIT_UNIT), 2 * probability - 1
    colours = colour_evidence(ycc, probability)
    for plane, odds, unit in zip(inputs[7:], colours, (2, 2, 4), strict=False):
        np.multiply(odds, 1 / unit, out=plane)
    inputs[10] = np.log(roughness + 0.25)
    return inputs
