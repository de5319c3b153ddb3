"""Write the ImageNet trunk that the mobilenet unary model runs. It needs the torch extra and one download."""

import torch
from object_network.trunk import WEIGHTS, Trunk

from lsm_seg.training.loop import as_onnx
from lsm_seg.unaries.mobilenet import TRUNK_FILE, TrunkNetwork


class CoarseMaps(Trunk):
    def forward(self, rgb):
        return [each[0].permute(1, 2, 0) for each in super().forward(rgb)[1:]]


if __name__ == "__main__":
    notes = dict([TrunkNetwork.format], weights=f"{WEIGHTS}, under Apache-2.0")
    example = {"rgb": (torch.zeros(1, 3, 96, 128), (2, 3))}
    TRUNK_FILE.write_bytes(as_onnx(CoarseMaps(), example, notes, half=True))
