"""The dinov2 model: a small network on the patch tokens of a frozen DINOv2."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.pretrained import (
    choose_device,
    fetch_weights,
    has_torch,
    normalised,
    read_network,
    torch_inference,
)
from lsm_seg.unaries.maps import resize_to_multiple
from lsm_seg.unaries.perceptron import Perceptron

DEFAULT_BACKBONE = "facebook/dinov2-small"
_ZOOM = 1.575  # 36 × 24 patches on a picture of 320 × 213
# Which blocks are read, in twelfths of the depth. Late ones know the class, early ones the outline.
_DEPTHS = (12, 10, 7, 4)
PARTS = 2  # The head scores 2 × 2 parts of each patch.


class Backbone:
    """Attributes:
    digest: tells these weights from any others, wherever they were loaded from.
    """

    def __init__(self, source: str) -> None:
        if not has_torch():
            raise InputError("the dinov2 model needs the dinov2 extra: pip install torch transformers")
        import torch
        from transformers import Dinov2Model

        network = read_network(Dinov2Model, fetch_weights(source), "DINOv2")
        last_norm = network.layernorm.weight.detach().numpy()
        self.digest = hashlib.sha256(last_norm.astype("<f4").tobytes()).hexdigest()
        self._device, self._precision = choose_device(torch)
        self._network = network.to(self._device, self._precision)

    def tokens(self, picture: np.ndarray) -> np.ndarray:
        """float32 (rows, columns, features) for the patches of an RGB picture on the 0-255 scale."""
        import torch

        patch = self._network.config.patch_size
        zoomed = resize_to_multiple(picture, patch, _ZOOM)
        with torch_inference():
            pixels = torch.from_numpy(normalised(zoomed)).to(self._device, self._precision)
            states = self._network(pixels, output_hidden_states=True).hidden_states
            read = [self._network.layernorm(states[(len(states) - 1) * depth // 12]) for depth in _DEPTHS]
            patches = torch.cat(read, dim=2)[0, 1:].float().cpu().numpy()
        return patches.reshape(zoomed.shape[0] // patch, zoomed.shape[1] // patch, -1)


@lru_cache(maxsize=1)
def load_backbone(source: str) -> Backbone:
    """`source` is a folder, or a name on the Hugging Face hub. It is read once in a process."""
    return Backbone(source)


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
