"""Make the boundary network that `auto` runs from the one that was trained: smaller, and in 8-bit arithmetic.

    python scripts/export_refiner.py MASKS

It needs the torch extra.
"""

import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import onnx
import torch
from onnxruntime.quantization import CalibrationMethod, QuantType, quantize_static
from train_refiner import SETS, read_part

from lsm_seg.refiner.network import AS_TRAINED, SHIPPED, load_network
from lsm_seg.training.boundary.architecture import WIDTHS, UNet
from lsm_seg.training.boundary.samples import Labelled, TrainingSamples
from lsm_seg.training.boundary.training import exported

CROPS, SIDE = 128, 64  # All their activations are in memory at once.
MOST_WEIGHT = 64  # Processors without VNNI would overflow on all 8 bits.


def without_dead_levels(network, crops):
    """In training, the ReLU before `decode3` died, so the two coarsest levels add only a constant."""
    seen = []
    network["up3"].register_forward_hook(lambda _layer, _inputs, output: seen.append(output))
    network(crops)
    constant = seen[0][0, :, 0, 0]
    if not (seen[0] == constant[:, None, None]).all():
        return network
    smaller = UNet(WIDTHS[:3])
    smaller.load_state_dict(network.state_dict(), strict=False)
    # The constant was added between two ReLUs. Its negative part can go before the first, the rest after.
    later = constant.relu()
    smaller["encode2"].bias += constant - later
    smaller["decode2"].bias += smaller["decode2"].weight.sum(dim=(2, 3)) @ later + later
    return smaller


def round_weights(network):
    """Each tap's error passes to the next, which keeps a kernel's answer to a smooth picture."""
    for layer in network.values():
        taps = layer.weight.flatten(2)
        step = taps.abs().amax(dim=(1, 2), keepdim=True) / MOST_WEIGHT
        sums = (taps / step).cumsum(2).round()
        whole = sums.diff(dim=2, prepend=0 * sums[..., :1]).clamp(-MOST_WEIGHT, MOST_WEIGHT)
        # The largest stays, so that onnxruntime finds the same step.
        taps.copy_(torch.where(taps.abs() > step * (MOST_WEIGHT - 1e-3), taps, whole * step))


@torch.no_grad()
def main(masks):
    samples = TrainingSamples(
        [Labelled(*pair) for name in SETS for pair in read_part(masks / name / "train")], 0
    )
    crops = torch.stack([torch.from_numpy(samples[at].inputs[:, :SIDE, :SIDE]) for at in range(CROPS)])
    network = without_dead_levels(UNet.from_onnx(AS_TRAINED.read_bytes()), crops)
    round_weights(network)
    feeds = ({"inputs": crop[None].numpy()} for crop in crops)
    quantize_static(
        onnx.load_from_string(exported(network, load_network(AS_TRAINED).notes)),
        SHIPPED,
        SimpleNamespace(get_next=partial(next, feeds, None)),
        per_channel=True,
        reduce_range=True,
        activation_type=QuantType.QUInt8,
        calibrate_method=CalibrationMethod.Percentile,
        extra_options={"CalibPercentile": 99.97},
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
