"""The object network: a U-Net with attention at stride 16, over features of the picture."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pixel_shuffle, pixel_unshuffle, scaled_dot_product_attention

from lsm_seg.refiner.object_inputs import CHANNELS
from object_network import trunk

_FINE, _MIDDLE, _COARSE = 24, 48, 128  # channels at strides 4, 8 and 16
_PICTURE_BLOCKS, _OBJECT_BLOCKS, _HEADS = 2, 3, 4
_MOST_DEVIATIONS, _MEASURED_BATCHES = 20, 300


def _doubled(values: Tensor) -> Tensor:
    return interpolate(values, scale_factor=2, mode="bilinear")


class _Standardised(nn.BatchNorm2d):
    """By the statistics of the first batches, so that training sees what a single picture will give.

    A channel that seldom fires does so by hundreds of its deviations, which would swamp the others.
    """

    def forward(self, input: Tensor) -> Tensor:
        self.train(self.training and int(self.num_batches_tracked) < _MEASURED_BATCHES)
        return super().forward(input).clamp(max=_MOST_DEVIATIONS)


class _Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.position = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.perceptron = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(True), nn.Linear(2 * width, width)
        )

    def forward(self, values: Tensor) -> Tensor:
        grid = (values + self.position(values)).permute(0, 2, 3, 1)
        heads = self.project(grid).flatten(1, 2).unflatten(2, (3, _HEADS, -1)).unbind(2)
        attended = scaled_dot_product_attention(*(part.transpose(1, 2) for part in heads))
        grid = grid + self.merge(attended.transpose(1, 2).reshape(grid.shape))
        return (grid + self.perceptron(grid)).permute(0, 3, 1, 2)


class _Up(nn.Module):
    def __init__(self, coarse: int, width: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(coarse, width, 1)
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        values = _doubled(self.narrow(coarse)) + skip
        return self.second(self.first(values).relu_()).add_(values).relu_()


class PictureNet(nn.Module):
    """Maps at strides 4, 8 and 16, which all the objects of a crop share."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk, self.colours = trunk.Trunk(), nn.Conv2d(3, _FINE, 4, 4)
        self.features = nn.ModuleList(
            nn.Sequential(_Standardised(given, momentum=None, affine=False), nn.Conv2d(given, width, 1))
            for given, width in zip(trunk.WIDTHS, (_FINE, _MIDDLE, _COARSE, _COARSE, _COARSE), strict=True)
        )
        self.context = nn.Sequential(*(_Attention(_COARSE) for _ in range(_PICTURE_BLOCKS)))

    def forward(self, rgb: Tensor) -> list[Tensor]:
        fine, middle, coarse, *deep = (
            layer(each) for layer, each in zip(self.features, self.trunk(rgb), strict=True)
        )
        return [fine + self.colours(rgb / 64 - 2), middle, self.context(coarse + _doubled(deep[0] + deep[1]))]


class ObjectHead(nn.Module):
    """Gives (K N, 2, H/2, W/2): a gate from 0 to 1 and an offset. The log-odds are gate × input + offset."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Conv2d(CHANNELS, _FINE, 2, 2)
        self.middle, self.coarse = nn.Conv2d(_FINE, _MIDDLE, 3, 2, 1), nn.Conv2d(_MIDDLE, _COARSE, 3, 2, 1)
        self.direct = nn.Conv2d(CHANNELS * 4, _COARSE, 1)
        self.context = nn.Sequential(*(_Attention(_COARSE) for _ in range(_OBJECT_BLOCKS)))
        self.up = nn.ModuleList([_Up(_COARSE, _MIDDLE), _Up(_MIDDLE, _FINE)])
        self.last = nn.Conv2d(_FINE, 8, 1)
        nn.init.zeros_(self.last.weight)

    def forward(self, seen: Sequence[Tensor], inputs: Tensor) -> Tensor:
        """`inputs` is (K N, CHANNELS, H/2, W/2), for the N pictures K times over."""

        def joined(values: Tensor, picture: Tensor) -> Tensor:
            grid = values.movedim(1, -1).unflatten(0, (-1, picture.shape[0])) + picture.movedim(1, -1)
            return grid.flatten(0, 1).movedim(-1, 1)

        fine = joined(self.fine(inputs), seen[0]).relu()
        middle = joined(self.middle(fine), seen[1]).relu()
        pooled = pixel_unshuffle(nn.functional.avg_pool2d(inputs, 4), 2)
        coarse = self.context(joined(self.coarse(middle) + self.direct(pooled), seen[2]))
        outputs = pixel_shuffle(self.last(self.up[1](self.up[0](coarse, middle), fine)).float(), 2)
        return torch.stack([outputs[:, 0].sigmoid(), 4 * outputs[:, 1]], 1)


class ObjectNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.picture, self.head = PictureNet(), ObjectHead()

    def forward(self, rgb: Tensor, inputs: Tensor) -> Tensor:
        return self.head(self.picture(rgb), inputs)
