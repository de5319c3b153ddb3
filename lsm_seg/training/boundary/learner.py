"""One step of learning: the loss on the network's and the solver's marginals, and the optimiser."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, pad, softplus

from lsm_seg.refiner.features import LOGIT_UNIT, TRUSTED
from lsm_seg.training.boundary.architecture import Weights, forward
from lsm_seg.training.boundary.samples import TrainingSample

_RATE, _DECAY, _MOMENTUM = 2.5e-3, 0.03, 0.95
_WARMING_STEPS = 100
_COOLING_FROM, _SOLVING_FROM = 0.4, 0.8  # shares of the run
_AVERAGED_STEPS = 300
_AFFINITY_WEIGHT = 0.5
_GAMMA, _FLOW_STEPS = 0.15, 8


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


def _orthogonal(gradient: torch.Tensor) -> torch.Tensor:
    """The gradient with singular values near 1, by Newton-Schulz steps (Muon; Jordan et al. 2024)."""
    rows = gradient.reshape(len(gradient), -1)
    rows = rows / (rows.norm() + 1e-12)
    for _ in range(5):
        square = rows @ rows.T
        rows = 3.4445 * rows + (2.0315 * square @ square - 4.775 * square) @ rows
    return rows.reshape(gradient.shape) * 0.2 * rows.shape[1] ** 0.5


class Learner:
    """`state` holds all that a stopped run needs: the weights, their moments and their running average."""

    def __init__(self, weights: Weights, device: torch.device, rate: float = 1) -> None:
        self._device, self._rate = device, rate * _RATE
        self._names = list(weights)
        self.state = {
            f"{part}/{name}": (weight * (part in ("weight", "average"))).to(device)
            for part in ("weight", "average", "first", "second")
            for name, weight in weights.items()
        }

    def part(self, part: str) -> dict[str, torch.Tensor]:
        return {name: self.state[f"{part}/{name}"] for name in self._names}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.state = {key: torch.tensor(arrays[key], device=self._device) for key in self.state}

    def learn(self, samples: Sequence[TrainingSample], step: int, steps: int) -> float:
        """Take step number `step`, from 1, and return the log loss as a share of the evidence's own."""
        inputs, truth, weight = (
            torch.from_numpy(np.stack(part)).to(self._device) for part in zip(*samples, strict=True)
        )
        weights = {name: tensor.detach().requires_grad_() for name, tensor in self.part("weight").items()}
        # Channels stay last, in the gradients too, which is the faster way on a CPU.
        outputs = forward(weights, inputs.contiguous(memory_format=torch.channels_last)).permute(0, 2, 3, 1)
        correction, down, right = (output.contiguous() for output in outputs.unbind(3))
        down, right = down[:, :-1] * LOGIT_UNIT, right[:, :, :-1] * LOGIT_UNIT
        logit = (inputs[:, TRUSTED] + correction) * LOGIT_UNIT
        loss = own = binary_cross_entropy_with_logits(logit, truth, weight)
        if step > _SOLVING_FROM * steps:
            solved = potts_logits(logit, _GAMMA * softplus(down), _GAMMA * softplus(right))
            loss = 0.25 * own + 0.75 * binary_cross_entropy_with_logits(solved, truth, weight)
        for alike, axis in ((down, 1), (right, 2)):
            both = torch.minimum(
                weight.narrow(axis, 1, alike.shape[axis]), weight.narrow(axis, 0, alike.shape[axis])
            )
            loss = loss + _AFFINITY_WEIGHT * binary_cross_entropy_with_logits(
                alike, 1 - truth.diff(dim=axis).abs(), both
            )
        self._descend(torch.autograd.grad(loss, list(weights.values())), step, steps)
        return float(
            own.detach() / binary_cross_entropy_with_logits(inputs[:, TRUSTED] * LOGIT_UNIT, truth, weight)
        )

    def _descend(self, gradients: Sequence[torch.Tensor], step: int, steps: int) -> None:
        """Muon for the inner kernels, which learns in far fewer steps, and Adam for the rest."""
        rate = self._rate * min(step / _WARMING_STEPS, 1, (1.01 - step / steps) / (1 - _COOLING_FROM))
        length = torch.stack([gradient.norm() for gradient in gradients]).norm()
        for name, gradient in zip(self._names, gradients, strict=True):
            weight, average, first, second = (
                self.state[f"{part}/{name}"] for part in ("weight", "average", "first", "second")
            )
            gradient = gradient / length.clamp(min=1)
            first.lerp_(gradient, 1 - _MOMENTUM)
            if weight.ndim > 1 and name != "last":
                weight.mul_(1 - rate * _DECAY).sub_(_orthogonal(gradient.lerp(first, _MOMENTUM)), alpha=rate)
            else:
                second.lerp_(gradient**2, max(0.01, 1 / step))
                weight.sub_(first / (second.sqrt() + 1e-8), alpha=rate)
            average.lerp_(weight, 1 / min(step / 10 + 1, _AVERAGED_STEPS))
