"""SAM 2 (Ravi et al. 2024; Apache 2.0): a picture is encoded once, and then each prompt gives masks."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from importlib.metadata import version
from typing import NamedTuple

import cv2
import numpy as np

from lsm_seg._base.pretrained import choose_device, has_torch, normalised
from lsm_seg._base.threads import map_threads, thread_count
from lsm_seg.data.windows import Shape
from lsm_seg.sam2.runtimes import MAPS, OnnxRuntime, TorchRuntime
from lsm_seg.sam2.weights import Weights

NEGATIVE, POSITIVE, TOP_LEFT, BOTTOM_RIGHT = range(4)  # the kinds of point
STRIDE = 4  # of its masks
_loading = threading.Lock()


class Prompt(NamedTuple):
    """Points (x, y, kind), with x and y from 0 to 1 across the picture; and log-odds on the masks' grid."""

    points: Sequence[Sequence[float]]
    mask: np.ndarray | None = None


class Masks(NamedTuple):
    """Four for each prompt: the answer to one that is clear, and three readings of one that is not."""

    logits: np.ndarray  # (prompts, 4, *grid)
    confidence: np.ndarray  # (prompts, 4): the IoU that SAM expects of each


class Sam2:
    def __init__(self, runtime: OnnxRuntime | TorchRuntime) -> None:
        self._runtime = runtime

    def encode(self, picture: np.ndarray, shape: Shape) -> np.ndarray:
        """A record of the maps of a uint8 RGB picture, stretched to `shape`, in multiples of 32."""
        # Only INTER_AREA antialiases, and only if neither side grows.
        height, width = map(min, shape, picture.shape)
        smaller = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
        maps = self._runtime.encode(normalised(cv2.resize(smaller, shape[::-1])))
        return record(**dict(zip(MAPS, maps, strict=True)))

    def decode(self, embedding: np.ndarray, prompts: Sequence[Prompt]) -> Masks:
        maps = [embedding[name][0] for name in MAPS]

        def answer(prompt: Prompt) -> Sequence[np.ndarray]:
            mask = None if prompt.mask is None else prompt.mask.astype(np.float32)
            return self._runtime.decode(maps, np.array(prompt.points, np.float32), mask)

        return Masks(*map(np.array, zip(*map_threads(answer, prompts), strict=True)))


def box_points(corners: np.ndarray, margin: float = 0) -> list[tuple[float, float, int]]:
    """((top, left), (bottom, right)) from 0 to 1, with each side moved out by `margin` times the box."""
    (top, left), (bottom, right) = np.clip(
        corners + np.outer([-margin, margin], corners[1] - corners[0]), 0, 1
    )
    return [(left, top, TOP_LEFT), (right, bottom, BOTTOM_RIGHT)]


def record(**arrays: np.ndarray) -> np.ndarray:
    """Named arrays as one array of length 1, which the stage cache can keep."""
    return np.array(
        [tuple(arrays.values())], [(name, each.dtype, each.shape) for name, each in arrays.items()]
    )


def load_sam2(weights: Weights) -> Sam2:
    with _loading:
        return _loader(os.getpid())(weights, thread_count())


@cache
def _loader(process: int) -> Callable[[Weights, int], Sam2]:
    """A forked child has none of the threads of its parent's networks, so it neither runs nor frees those."""
    return lru_cache(maxsize=2)(_load)


def _load(weights: Weights, threads: int) -> Sam2:
    if has_torch() and not version("torch").endswith("+cpu"):  # Importing torch takes seconds.
        import torch

        if (device := choose_device(torch)[0]) != "cpu":
            return Sam2(TorchRuntime(weights, device))
    return Sam2(OnnxRuntime(weights, threads))
