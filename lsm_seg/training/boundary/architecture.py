"""The boundary network: a small U-Net. Its layers' names are part of the network and checkpoint formats."""

from collections.abc import Sequence
from itertools import pairwise

import onnx
import torch
from torch import Tensor, nn

from lsm_seg.refiner.features import CHANNELS

WIDTHS = (16, 32, 48, 64, 96)
_OUTPUTS = 3  # a correction to the logit, and the log-odds that the pixels below and to the right are alike


class UNet(nn.ModuleDict):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self._levels, self.stride = range(1, len(widths)), 2 ** (len(widths) - 1)
        self._add("first", CHANNELS, widths[0], 3, gain=1.3)
        self._add("mix", widths[0], widths[0], 1)
        self._add("last", widths[0], _OUTPUTS, 1, gain=0.02)
        for level, (finer, width) in enumerate(pairwise(widths), 1):
            self._add(f"down{level}", finer, width, 3, stride=2, gain=1.3)
            self._add(f"decode{level}", width, width, 3)
            self._add(f"up{level}", width, finer, 1)
            if level > 1:
                self._add(f"encode{level}", width, width, 3)

    def _add(
        self, name: str, inputs: int, outputs: int, side: int, stride: int = 1, gain: float = 0.5
    ) -> None:
        self[name] = layer = nn.Conv2d(inputs, outputs, side, stride, side // 2)
        nn.init.normal_(layer.weight, std=gain / (side * inputs**0.5))

    def forward(self, inputs: Tensor) -> Tensor:
        def residual(name: str, values: Tensor) -> Tensor:
            return self[name](values).add_(values).relu_()

        skips = [self["first"](inputs).relu_()]
        for level in self._levels:
            values = self[f"down{level}"](skips[-1]).relu_()
            skips.append(residual(f"encode{level}", values) if level > 1 else values)
        values = skips.pop()
        for level in reversed(self._levels):
            values = self[f"up{level}"](residual(f"decode{level}", values))
            values = (
                nn.functional.interpolate(values, scale_factor=2, mode="bilinear").add_(skips.pop()).relu_()
            )
        return self["last"](residual("mix", values))

    @classmethod
    def from_onnx(cls, content: bytes) -> "UNet":
        stored = {
            each.name.removesuffix(".weight"): torch.tensor(onnx.numpy_helper.to_array(each))
            for each in onnx.load_from_string(content).graph.initializer
        }
        names = ("first", *(f"down{level}" for level in range(1, len(WIDTHS))))
        network = cls([len(stored[name]) for name in names if name in stored])
        network.load_state_dict({name: stored[name.removesuffix(".weight")] for name in network.state_dict()})
        return network
