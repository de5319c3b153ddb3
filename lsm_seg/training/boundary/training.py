"""Training the boundary network: a seeded run that can be stopped and taken up again."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import pad, softplus

from lsm_seg._base.threads import map_threads
from lsm_seg.refiner.features import CHANNELS, LOGIT_UNIT, TRUSTED
from lsm_seg.refiner.network import FORMAT_VERSION, STRIDE_KEY, VERSION_KEY, load_network
from lsm_seg.training.boundary.architecture import WIDTHS, UNet
from lsm_seg.training.boundary.samples import Labelled, TrainingSamples
from lsm_seg.training.loop import Trainer, as_onnx, training_device

_BATCH = 8
_FINE_TUNING_RATE = 0.3
_SOLVING_FROM = 0.8  # of the run
_AFFINITY_WEIGHT = 0.5
_GAMMA, _FLOW_STEPS = 0.15, 8


@dataclass(frozen=True)
class TrainConfig:
    """`start` is a network to fine-tune; with none, the weights start at random."""

    steps: int
    seed: int = 0
    start: Path | None = None
    trained_on: str = ""


def train_network(
    pictures: Sequence[Labelled], config: TrainConfig, checkpoint: Path, report: Callable[[int, float], None]
) -> bytes:
    """The network's file. `report` hears of each step, and of its log loss over the input's."""
    device, samples = training_device(), TrainingSamples(pictures, config.seed)
    torch.manual_seed(config.seed)
    start = load_network(config.start).digest if config.start else None
    network = (UNet.from_onnx(config.start.read_bytes()) if config.start else UNet(WIDTHS)).to(device)

    def loss(step: int) -> torch.Tensor:
        batch = map_threads(samples.__getitem__, range((step - 1) * _BATCH, step * _BATCH))
        tensors = [torch.from_numpy(np.stack(part)).to(device) for part in zip(*batch, strict=True)]
        total, ratio = batch_loss(network, tensors, solving=step > _SOLVING_FROM * config.steps)
        report(step, ratio)
        return total

    run = {"seed": config.seed, "start": start, "data": _digest(pictures)}
    steps = Trainer(network, _FINE_TUNING_RATE if start else 1).fit(loss, config.steps, checkpoint, run)
    notes = {"steps": str(steps), "trained_on": config.trained_on}
    return exported(network, notes)


def exported(network: UNet, notes: Mapping[str, str]) -> bytes:
    notes = {**notes, VERSION_KEY: FORMAT_VERSION, STRIDE_KEY: str(network.stride)}
    return as_onnx(network, {"inputs": (torch.zeros(1, CHANNELS, 64, 96), (2, 3))}, notes)


def batch_loss(network: UNet, batch: Sequence[torch.Tensor], solving: bool) -> tuple[torch.Tensor, float]:
    """The loss, which if `solving` is mostly on the solver's marginals; and the log loss over the input's."""
    inputs, truth, weight = batch
    # Channels stay last, in the gradients too, which is the faster way on a CPU.
    outputs = network(inputs.contiguous(memory_format=torch.channels_last)).permute(0, 2, 3, 1)
    correction, down, right = (output.contiguous() * LOGIT_UNIT for output in outputs.unbind(3))
    down, right, given = down[:, :-1], right[:, :, :-1], inputs[:, TRUSTED] * LOGIT_UNIT
    loss = own = cross_entropy(given + correction, truth, weight)
    if solving:
        solved = potts_logits(given + correction, _GAMMA * softplus(down), _GAMMA * softplus(right))
        loss = 0.25 * own + 0.75 * cross_entropy(solved, truth, weight)
    for alike, axis in ((down, 1), (right, 2)):
        both = torch.minimum(*(weight.narrow(axis, first, alike.shape[axis]) for first in (0, 1)))
        loss = loss + _AFFINITY_WEIGHT * cross_entropy(alike, 1 - truth.diff(dim=axis).abs(), both)
    return loss, float(own.detach() / cross_entropy(given, truth, weight))


def potts_logits(logit: torch.Tensor, down: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """The solver's log-odds for two labels and Potts edges, nearly, by steps that can be differentiated.

    They are the logits' total-variation denoising: each edge carries a flow of at most its weight.
    """
    flows = [torch.zeros_like(down), torch.zeros_like(right)]
    solved = logit
    for _ in range(_FLOW_STEPS):
        flows = [
            torch.clamp(flow + solved.diff(dim=axis) / 4.5, -limit, limit)
            for flow, axis, limit in zip(flows, (1, 2), (down, right), strict=True)
        ]
        solved = logit + pad(flows[0], (0, 0, 1, 1)).diff(dim=1) + pad(flows[1], (1, 1)).diff(dim=2)
    return solved


def _digest(pictures: Sequence[Labelled]) -> str:
    digest = hashlib.sha256()
    for labelled in pictures:
        for array in (labelled.picture, labelled.labels, labelled.scores):
            digest.update(b"" if array is None else array.tobytes())
    return digest.hexdigest()
