"""Scenes kept in memory from one run to the next, so that a search judges each one's evidence once."""

import math
import threading
from dataclasses import dataclass, replace

from lsm_seg.engine.scene import Scene
from lsm_seg.evaluation.accumulator import MetricAccumulator
from lsm_seg.models import ModelConfig

# For the scores, the evidence and its affinities, the image and the scorer's indices.
_BYTES_A_CLASS, _BYTES_A_PIXEL = 12, 48


@dataclass
class Held:
    """One image, ready to be solved and tallied."""

    scene: Scene
    scorer: MetricAccumulator
    _settings: tuple = ()

    def scene_for(self, config: ModelConfig) -> Scene:
        """It has derived only what the last such recipe needed, so it does not grow as a search goes on."""
        if config.evidence == "given":
            return replace(self.scene)
        settings = config.evidence, config.network, config.roughness, config.floor, config.charges
        if settings != self._settings:
            self.scene, self._settings = replace(self.scene), settings
        return self.scene


class KeptScenes:
    """The first images that fit into `room` bytes. A search goes round and round, so none is ever dropped."""

    def __init__(self, room: float) -> None:
        self._room, self._lock = room, threading.Lock()
        self._held: dict[str, Held] = {}

    def get(self, name: str) -> Held | None:
        return self._held.get(name)

    def offer(self, name: str, held: Held) -> Held:
        size = math.prod(held.scene.shape) * (_BYTES_A_PIXEL + _BYTES_A_CLASS * len(held.scene.classes))
        with self._lock:
            if size <= self._room:
                self._room -= size
                self._held[name] = held
        return held
