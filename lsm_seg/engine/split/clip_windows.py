"""The windows of a clip, as long as the memory allows."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lsm_seg.engine.config import PROCESS_BYTES
from lsm_seg.engine.infer.pipeline import Pipeline
from lsm_seg.engine.memory import checked_bytes
from lsm_seg.engine.read.clip import Clip

_CORE, _LEAST_CORE, OVERLAP = 24, 4, 4  # frames that a window gives, and that it has on either side of them
REACH = 8  # frames on either side, that give the jitter and the consensus
_PIXEL_BYTES, _CLASS_BYTES = 32, 20  # for each frame of a window
_MANY_IDS, _USUALLY_SHARED = 16, 8  # from which they share classes, and how many those are


class WindowPlan(NamedTuple):
    """The frames that each window gives, the bytes that one needs, and how many may be refined at once."""

    cores: list[range]
    need: float
    at_once: int


def shares_classes(clip: Clip, pipeline: Pipeline) -> bool:
    return clip.extent.classes > _MANY_IDS and clip.has_ids and not pipeline.config.model.names_classes


def _needs(clip: Clip, pipeline: Pipeline, shared: int | None) -> tuple[float, float]:
    """The bytes to refine one frame, and to hold each of a window, if its ids have `shared` classes."""
    pixels, solved = math.prod(clip.shape), clip.extent._replace(classes=shared or clip.extent.classes)
    # Results have a marginal for each id, and between keyframes each has a tracker too.
    of_ids = 4 * (1 + 2 * clip.by_keyframes) * pixels * clip.extent.classes if shared else 0
    return pipeline.peak_bytes(solved) + of_ids, pixels * (_PIXEL_BYTES + _CLASS_BYTES * solved.classes)


def plan_windows(clip: Clip, pipeline: Pipeline, limit: float) -> WindowPlan:
    """Raises if the clip cannot be done."""
    if clip.keyframes:
        pipeline.tracker()  # It may lack its extra.
    count = len(clip.frames)
    alone, held = _needs(clip, pipeline, _USUALLY_SHARED if shares_classes(clip, pipeline) else None)
    around = 2 * OVERLAP + REACH // 2  # The frames that are only read ahead take less.
    checked_bytes(alone + held * min(_LEAST_CORE + around, count), limit, clip.extent)
    fitting = min((limit - alone) / held, _CORE + around)
    core = count if count <= fitting - REACH // 2 else max(int(fitting) - around, _LEAST_CORE)
    need = alone + held * min(fitting, count)
    at_once = 1 + int(min((limit - need) / (alone - PROCESS_BYTES), count))
    ends = np.linspace(0, count, math.ceil(count / core) + 1).round().astype(int).tolist()
    return WindowPlan([range(*each) for each in pairwise(ends)], need, at_once)


def check_window(clip: Clip, pipeline: Pipeline, limit: float, frames: int, shared: int) -> None:
    """Raises if its ids need so many more `shared` classes than was planned that it does not fit."""
    alone, held = _needs(clip, pipeline, shared)
    checked_bytes(alone + held * frames * (shared > _USUALLY_SHARED), limit, clip.extent)
