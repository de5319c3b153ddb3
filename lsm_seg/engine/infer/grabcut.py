"""Scores from prompts with no trained weights: GrabCut (Rother, Kolmogorov and Blake 2004), from OpenCV."""

import cv2
import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import VOID
from lsm_seg.data.prompts import Prompts
from lsm_seg.data.score_options import USUAL_CONFIDENCE
from lsm_seg.data.scores import Scores
from lsm_seg.data.windows import whole
from lsm_seg.engine.infer.prompted import constrained

_LONGEST_SIDE, _ITERATIONS = 320, 3
_LEAST_PIXELS = 5  # on each side, for the five components of its colour model


def grabcut_scores(picture: np.ndarray, prompts: Prompts) -> Scores:
    """GrabCut's mask at the usual confidence, with the prompts as hard constraints."""
    if len(prompts.classes) > 2 or (prompts.box is None and prompts.mask is None):
        raise InputError(
            'without trained weights, a cut needs one object and its box or mask; use `model="auto"`'
        )
    marks = prompts.marks(whole(prompts.shape))
    inside = marks != 0 if prompts.mask is None else (prompts.mask > 0) & (marks != 0)
    states = np.where(marks == VOID, np.where(inside, cv2.GC_PR_FGD, cv2.GC_PR_BGD), marks).astype(np.uint8)
    step = -(-max(prompts.shape) // _LONGEST_SIDE)
    small = np.ascontiguousarray(states[::step, ::step])
    if min(np.count_nonzero(small & 1), np.count_nonzero(~small & 1)) >= _LEAST_PIXELS:
        cv2.setRNGSeed(0)
        colours = cv2.resize(picture, small.shape[::-1], interpolation=cv2.INTER_AREA)
        cv2.grabCut(colours, small, None, None, None, _ITERATIONS, cv2.GC_INIT_WITH_MASK)  # type: ignore
        inside = (small & 1).repeat(step, axis=0).repeat(step, axis=1)[: len(inside), : inside.shape[1]] > 0
    own = np.where(inside, np.float32(USUAL_CONFIDENCE), np.float32(1 - USUAL_CONFIDENCE))
    words = "GrabCut's mask from the prompts"
    return constrained(
        Scores(np.dstack([1 - own, own]), "probability", prompts.shape, prompts.classes, words), marks
    )
