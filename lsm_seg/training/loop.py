"""The training loop of both networks: Muon and Adam, averaged weights, checkpoints, and the ONNX file."""

import json
import logging
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from lsm_seg._base.atomic import atomic_write
from lsm_seg._base.errors import InputError, reading
from lsm_seg._base.threads import thread_count
from lsm_seg.training import CHECKPOINT_VERSION

_RATE, _DECAY, _MOMENTUM = 2.5e-3, 0.03, 0.95
_WARM_UP_STEPS, _AVERAGED_STEPS = 100, 300
_DECAY_FROM = 0.4  # of the run
_PRETRAINED_RATE = 0.04  # of the others'
_SECONDS_BETWEEN_SAVES = 30
_HEADER = "lsm_seg_refiner_checkpoint"


def training_device() -> torch.device:
    torch.set_num_threads(thread_count())
    torch.backends.cudnn.deterministic = True
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


class _SinglePrecision(torch.overrides.TorchFunctionMode):
    """Muon casts to bfloat16, which is 20 times as slow on processors that lack it."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (torch.clone if func is torch.Tensor.bfloat16 else func)(*args, **(kwargs or {}))


def _matrix(kernel: torch.Tensor) -> torch.Tensor:
    """A view with a row for each output, which is all that Muon takes."""
    return kernel.movedim(1, -1).flatten(1)


class Trainer:
    """Muon (Jordan et al. 2024) trains the inner kernels, and Adam the rest, with the layer named `last`.

    Adam also trains the network's `pretrained` part, more slowly.
    """

    def __init__(
        self, network: torch.nn.Module, rate: float = 1, pretrained: torch.nn.Module | None = None
    ) -> None:
        self._network = network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        slow = dict.fromkeys(pretrained.parameters() if pretrained else ())
        self._inner = {
            weight: _matrix(weight.detach())
            for name, weight in network.named_parameters()
            if weight.ndim > 1
            and weight.shape[1] > 1
            and "last" not in name.split(".")
            and weight not in slow
        }
        self._muon = torch.optim.Muon(
            [{"params": self._inner.values(), "peak": rate * _RATE}],
            weight_decay=_DECAY,
            momentum=_MOMENTUM,
            adjust_lr_fn="match_rms_adamw",
        )
        others = [weight for weight in network.parameters() if weight not in self._inner | slow]
        groups = [{"params": others, "peak": rate * _RATE}]
        groups += [{"params": list(slow), "peak": rate * _RATE * _PRETRAINED_RATE}]
        self._adam = torch.optim.Adam(groups, betas=(_MOMENTUM, 0.99))
        # What a checkpoint holds. The optimisers' moments are views of it.
        self._state: dict[str, torch.Tensor] = {}
        for key, weight in network.state_dict(keep_vars=True).items():
            name, first, second = key.removesuffix(".weight"), *(torch.zeros_like(weight) for _ in range(2))
            parts = {"weight": weight.detach(), "average": weight.detach().clone()}
            self._state |= {f"{part}/{name}": each for part, each in parts.items()}
            self._state |= {f"first/{name}": first, f"second/{name}": second}
            if weight in self._inner:
                self._muon.state[self._inner[weight]] = {"momentum_buffer": _matrix(first)}
            elif weight.requires_grad:
                self._adam.state[weight] = {"exp_avg": first, "exp_avg_sq": second}

    def fit(
        self, loss: Callable[[int], torch.Tensor], steps: int, checkpoint: Path, run: Mapping[str, Any]
    ) -> int:
        """Descend `loss` of each step from 1, leave the averaged weights in the network, and count the steps.

        `run` is what a checkpoint must agree with to be resumed.
        """
        run = {"version": CHECKPOINT_VERSION, **run}
        done, saved = self._resume(checkpoint, run) if checkpoint.exists() else 0, time.monotonic()
        for moments in self._adam.state.values():
            moments["step"] = torch.tensor(float(done))
        for step in range(done + 1, steps + 1):
            self._network.zero_grad()
            loss(step).backward()
            self._descend(min(step / _WARM_UP_STEPS, 1, (1.01 - step / steps) / (1 - _DECAY_FROM)))
            for weight, average in self._pairs():
                average.lerp_(weight, 1 / min(step / 10 + 1, _AVERAGED_STEPS))
            if step in (1, steps) or time.monotonic() - saved > _SECONDS_BETWEEN_SAVES:
                self._save(checkpoint, {"run": run, "step": step})
                saved = time.monotonic()
        for weight, average in self._pairs():
            weight.copy_(average)
        return max(done, steps)

    def _pairs(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        return [
            (weight, self._state[name.replace("weight/", "average/")])
            for name, weight in self._state.items()
            if name.startswith("weight/") and weight.is_floating_point()
        ]

    def _descend(self, rate: float) -> None:
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1)
        for weight, matrix in self._inner.items():
            matrix.grad = None if weight.grad is None else _matrix(weight.grad)
        for optimiser in (self._muon, self._adam):
            for group in optimiser.param_groups:
                group["lr"] = rate * group["peak"]
            with _SinglePrecision():
                optimiser.step()

    def _save(self, path: Path, header: dict[str, Any]) -> None:
        arrays: dict[str, Any] = {key: tensor.cpu().numpy() for key, tensor in self._state.items()}
        arrays[_HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
        with atomic_write(path) as file:
            np.savez(file, **arrays)

    def _resume(self, path: Path, run: Mapping[str, Any]) -> int:
        with reading(path, "a checkpoint"), np.load(path, allow_pickle=False) as arrays:
            header = json.loads(arrays[_HEADER].tobytes())
            if header["run"] != run:
                raise InputError(
                    "is from a run with other images, start or seed; move it, or choose another name"
                )
            for key, tensor in self._state.items():
                tensor.copy_(torch.from_numpy(arrays[key]))
        return int(header["step"])


def as_onnx(
    network: torch.nn.Module,
    examples: Mapping[str, tuple[torch.Tensor, tuple[int, ...]]],
    notes: Mapping[str, str],
    half: bool = False,
) -> bytes:
    """`examples` names each input, with an example and the axes whose sizes may vary.

    With `half`, the larger weights are stored as float16. The network still computes in float32.
    """
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            network.cpu().eval(),
            tuple(example for example, _ in examples.values()),
            input_names=list(examples),
            dynamic_shapes=[dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for _, axes in examples.values()],
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")  # They hold the paths of this machine.
    graph.ClearField("value_info")
    for weight in graph.initializer if half else ():
        if len(weight.dims) > 1 and weight.data_type == onnx.TensorProto.FLOAT and weight.ByteSize() > 1024:
            name, stored = weight.name, f"{weight.name}.half"
            weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight).astype(np.float16), stored))
            graph.node.insert(0, onnx.helper.make_node("Cast", [stored], [name], to=onnx.TensorProto.FLOAT))
    onnx.helper.set_model_props(model, dict(notes))
    return model.SerializeToString()
