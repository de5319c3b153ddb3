"""Samples kept in memory from one run to the next, so that a search corrects each one's scores once."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from lsm_seg.engine.read.sample import Sample
from lsm_seg.evaluation.accumulator import MetricAccumulator
from lsm_seg.evaluation.instances import InstanceAccumulator
from lsm_seg.models import ModelConfig

# For the scores, the potentials, the image and the accumulator's indices.
_BYTES_A_CLASS, _BYTES_A_PIXEL = 12, 56


@dataclass
class LoadedImage:
    """One image, ready to be solved and scored."""

    sample: Sample
    truth: np.ndarray
    accumulator: MetricAccumulator | InstanceAccumulator
    _settings: tuple = ()

    def forget_for(self, config: ModelConfig) -> None:
        """Drop what was derived for other settings, so that the sample does not grow as a search goes on."""
        settings = config.evidence, config.network, config.roughness, config.floor, config.charges
        if config.evidence == "given" or settings != self._settings:
            self.sample, self._settings = replace(self.sample), settings


class KeptSamples:
    """The first images that fit into `room` bytes. A search goes round and round, so none is ever dropped."""

    def __init__(self, room: float) -> None:
        self._room, self._lock = room, threading.Lock()
        self._loaded: dict[str, LoadedImage] = {}

    def get(self, name: str, load: Callable[[], LoadedImage]) -> LoadedImage:
        if name in self._loaded:
            return self._loaded[name]
        loaded = load()
        size = math.prod(loaded.sample.shape) * (_BYTES_A_PIXEL + _BYTES_A_CLASS * len(loaded.sample.classes))
        with self._lock:
            if size <= self._room:
                self._room -= size
                self._loaded[name] = loaded
        return loaded
