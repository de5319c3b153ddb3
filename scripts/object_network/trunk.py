"""MobileNetV4-Conv-Small (Qin et al. 2024) as a frozen feature extractor, with ImageNet weights."""

import torch
from torch import nn

WEIGHTS = "timm/mobilenetv4_conv_small.e2400_r224_in1k"  # Apache-2.0
WIDTHS = (32, 64, 96, 128)  # channels at strides 4, 8, 16 and 32
_MEAN, _DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_BOTTLENECKS = 6  # in each of the last two stages


class _Residual(nn.Sequential):
    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return super().forward(values).add_(values)


class Trunk(nn.Module):
    """(N, 3, H, W) RGB from 0 to 255 in, a feature map for each of WIDTHS out.

    With `last`, a fifth map follows: 960 channels at stride 32. The weights are downloaded once.
    """

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, last: bool = False) -> None:
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        super().__init__()
        stored = load_file(hf_hub_download(WEIGHTS, "model.safetensors"))

        def layer(conv: str, norm: str, stride: int = 1, relu: bool = True) -> list[nn.Module]:
            """A convolution with its batch normalisation folded in, or nothing if the block has none."""
            if (kernel := stored.get(f"{conv}.weight")) is None:
                return []
            outputs, inputs, side, _ = kernel.shape
            groups = outputs if inputs == 1 else 1
            folded = nn.Conv2d(inputs * groups, outputs, side, stride, side // 2, groups=groups)
            mean, variance, gain, bias = (
                stored[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
            )
            folded.weight, folded.bias = nn.utils.fuse_conv_bn_weights(
                kernel, None, mean, variance, 1e-5, gain, bias
            )
            return [folded, nn.ReLU(inplace=True)] if relu else [folded]

        def plain(block: str, stride: int = 1) -> list[nn.Module]:
            return layer(f"blocks.{block}.conv", f"blocks.{block}.bn1", stride)

        def bottleneck(stage: int, number: int) -> nn.Module:
            parts = ("dw_start", 1, False), ("pw_exp", 1, True), ("dw_mid", 1 if number else 2, True)
            layers = []
            for name, stride, relu in (*parts, ("pw_proj", 1, False)):
                prefix = f"blocks.{stage}.{number}.{name}"
                layers += layer(f"{prefix}.conv", f"{prefix}.bn", stride, relu)
            return (_Residual if number else nn.Sequential)(*layers)

        stages = [
            [*layer("conv_stem", "bn1", 2), *plain("0.0", 2), *plain("0.1")],
            [*plain("1.0", 2), *plain("1.1")],
            *([bottleneck(stage, number) for number in range(_BOTTLENECKS)] for stage in (2, 3)),
            *([plain("4.0")] if last else []),
        ]
        self.stages = nn.ModuleList(nn.Sequential(*layers) for layers in stages)
        self.register_buffer("mean", torch.tensor(_MEAN).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(_DEVIATION).view(3, 1, 1))
        self.requires_grad_(False).eval()

    def forward(self, rgb: torch.Tensor) -> list[torch.Tensor]:
        maps = [(rgb - self.mean) / self.deviation]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]
