"""Scoring a picture with a head on DINOv2's tokens."""

from dataclasses import dataclass

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.unaries.dinov2.backbone import load_backbone
from lsm_seg.unaries.perceptron import Perceptron

PARTS = 2  # The head scores 2 × 2 parts of each patch.


@dataclass(frozen=True)
class Dinov2Scorer:
    """`backbone` is a name or a folder, read at the first picture. `digest` is that of the one trained on."""

    head: Perceptron
    backbone: str
    digest: str

    def logits(self, picture: np.ndarray) -> np.ndarray:
        return (self._one_way(picture) + self._one_way(picture[:, ::-1])[:, ::-1]) / 2

    def _one_way(self, picture: np.ndarray) -> np.ndarray:
        backbone = load_backbone(self.backbone)
        if backbone.digest != self.digest:
            raise InputError(f"{self.backbone} is not the DINOv2 network that this model was trained on")
        scores = self.head(backbone.tokens(picture))
        rows, columns = scores.shape[:2]
        return (
            scores.reshape(rows, columns, PARTS, PARTS, -1)
            .swapaxes(1, 2)
            .reshape(rows * PARTS, columns * PARTS, -1)
        )

    def arrays(self) -> dict[str, np.ndarray]:
        return {**self.head.arrays(), "backbone": np.array(self.backbone), "digest": np.array(self.digest)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], backbone: str | None) -> "Dinov2Scorer":
        return cls(Perceptron.from_arrays(arrays), backbone or str(arrays["backbone"]), str(arrays["digest"]))
