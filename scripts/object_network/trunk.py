"""MobileNetV4-Conv-Small (Qin et al. 2024) as a feature extractor, with ImageNet weights."""

import torch
from torch import nn

WEIGHTS = "timm/mobilenetv4_conv_small.e2400_r224_in1k"  # Apache-2.0
WIDTHS = (32, 64, 96, 128, 960)  # channels at strides 4, 8, 16, 32 and 32
_MEAN, _DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_BOTTLENECKS = 6  # in each of the last two stages


class _Residual(nn.Sequential):
    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return super().forward(values) + values


class Trunk(nn.Module):
    """(N, 3, H, W) RGB from 0 to 255 in, a feature map for each of WIDTHS out. It downloads its weights."""

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self) -> None:
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        super().__init__()
        stored = load_file(hf_hub_download(WEIGHTS, "model.safetensors"))

        def layer(conv: str, norm: str, stride: int = 1, relu: bool = True) -> list[nn.Module]:
            """A convolution and its batch normalisation, or nothing if the block has none."""
            if (kernel := stored.get(f"{conv}.weight")) is None:
                return []
            outputs, inputs, side, _ = kernel.shape
            groups = outputs if inputs == 1 else 1
            convolution = nn.Conv2d(
                inputs * groups, outputs, side, stride, side // 2, groups=groups, bias=False
            )
            convolution.load_state_dict({"weight": kernel})
            normalisation = nn.BatchNorm2d(outputs)
            normalisation.load_state_dict(
                {key: stored[f"{norm}.{key}"] for key in normalisation.state_dict()}
            )
            return [convolution, normalisation, *([nn.ReLU(inplace=True)] if relu else [])]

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
            plain("4.0"),
        ]
        self.stages = nn.ModuleList(nn.Sequential(*layers) for layers in stages)
        self.register_buffer("mean", torch.tensor(_MEAN).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(_DEVIATION).view(3, 1, 1))
        self.eval()  # A small batch's statistics would be worse than ImageNet's.

    def forward(self, rgb: torch.Tensor) -> list[torch.Tensor]:
        maps = [(rgb - self.mean) / self.deviation]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]
