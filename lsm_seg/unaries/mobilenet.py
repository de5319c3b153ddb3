"""The mobilenet model: a small network on the feature maps of a frozen MobileNetV4, which ships with it."""

import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from lsm_seg.refiner.network import OnnxNetwork
from lsm_seg.unaries.maps import resize, resize_to_multiple, softmax
from lsm_seg.unaries.perceptron import Perceptron

TRUNK_FILE = Path(__file__).parent / "weights" / "mobilenet-trunk.onnx"
_ZOOM, _STRIDE = 1.8, 32  # 36 × 24 cells on a picture of 320 × 213


class TrunkNetwork(OnnxNetwork):
    format = "lsm_seg_trunk", "1"

    def __call__(self, picture: np.ndarray) -> list[np.ndarray]:
        """(rows, columns, channels) maps at the strides 8, 16 and 32, and the last layer's at 32."""
        return self._session.run(None, {"rgb": np.ascontiguousarray(picture.transpose(2, 0, 1)[None])})


@lru_cache(maxsize=1)
def _trunk(process: int) -> TrunkNetwork:
    return TrunkNetwork(TRUNK_FILE)


def cell_features(picture: np.ndarray) -> np.ndarray:
    """For each cell of stride 16: the trunk's maps there, their averages around it, and its position."""
    fine, middle, coarse, last = _trunk(os.getpid())(resize_to_multiple(picture, _STRIDE, _ZOOM))
    rows, columns = middle.shape[:2]
    objects = 5 * (np.sqrt(_smooth(last, 0.8)) + np.sqrt(_smooth(last, 3)))
    position = np.dstack(np.meshgrid(*(np.linspace(-1, 1, side, dtype="f") for side in (columns, rows))))
    maps = objects, fine, middle, coarse, position, _smooth(middle, 3), _smooth(coarse, 2)
    return np.dstack([resize(each, middle.shape) for each in maps])


def _smooth(cells: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian averages. On so few cells with so many channels, matrices are quicker than a filter."""
    for _ in range(2):
        places = np.arange(len(cells), dtype=np.float32)
        weights = softmax(-(((places - places[:, None]) / np.float32(sigma)) ** 2) / 2)
        cells = (weights @ cells.reshape(len(cells), -1)).reshape(cells.shape).swapaxes(0, 1)
    return np.ascontiguousarray(cells)


@dataclass(frozen=True)
class MobilenetScorer:
    head: Perceptron

    def logits(self, picture: np.ndarray) -> np.ndarray:
        return self.head(cell_features(picture))

    def arrays(self) -> dict[str, np.ndarray]:
        return self.head.arrays()
