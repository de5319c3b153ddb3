"""The network's shape, stated once: torch runs it to learn, and ONNX keeps it to be used."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from lsm_seg.refiner.features import CHANNELS

WIDTHS = (16, 32, 48, 64, 96)
OUTPUTS = 3  # a correction to the logit, and the log-odds that the pixels below and to the right are alike
Weights = Mapping[str, torch.Tensor]


class _Operations(Protocol):
    def convolve(self, name: str, values: Any, stride: int = 1) -> Any: ...
    def relu(self, values: Any) -> Any: ...
    def add(self, first: Any, second: Any) -> Any: ...
    def double(self, values: Any) -> Any: ...


def _u_net(do: _Operations, inputs: Any) -> Any:
    def refine(name: str, values: Any) -> Any:
        return do.relu(do.add(do.convolve(name, values), values))

    levels = [do.relu(do.convolve("first", inputs))]
    for level in range(1, len(WIDTHS)):
        values = do.relu(do.convolve(f"down{level}", levels[-1], stride=2))
        levels.append(refine(f"encode{level}", values) if level > 1 else values)
    values = levels.pop()
    for level in range(len(WIDTHS) - 1, 0, -1):
        values = do.convolve(f"up{level}", refine(f"decode{level}", values))
        values = do.relu(do.add(do.double(values), levels.pop()))
    return do.convolve("last", refine("mix", values))


def first_weights(seed: int) -> dict[str, torch.Tensor]:
    shapes = {
        "first": (WIDTHS[0], CHANNELS, 3),
        "mix": (WIDTHS[0], WIDTHS[0], 1),
        "last": (OUTPUTS, WIDTHS[0], 1),
    }
    for level, (finer, width) in enumerate(pairwise(WIDTHS), 1):
        shapes |= {
            f"down{level}": (width, finer, 3),
            f"decode{level}": (width, width, 3),
            f"up{level}": (finer, width, 1),
        }
        shapes |= {f"encode{level}": (width, width, 3)} if level > 1 else {}
    random, weights = torch.Generator().manual_seed(seed), {}
    for name, (outputs, inputs, side) in shapes.items():
        gain = 0.02 if name == "last" else 1.3 if name.startswith(("first", "down")) else 0.5
        weights[name] = (
            torch.randn(outputs, inputs, side, side, generator=random) * gain / (side * inputs**0.5)
        )
        weights[f"{name}.bias"] = torch.zeros(outputs)
    return weights


class _Torch:
    def __init__(self, weights: Weights) -> None:
        self._weights = weights

    def convolve(self, name: str, values: Any, stride: int = 1) -> Any:
        kernel = self._weights[name]
        return torch.conv2d(values, kernel, self._weights[f"{name}.bias"], stride, kernel.shape[-1] // 2)

    def relu(self, values: Any) -> Any:
        return values.relu_()

    def add(self, first: Any, second: Any) -> Any:
        return first.add_(second)

    def double(self, values: Any) -> Any:
        return torch.nn.functional.interpolate(values, scale_factor=2, mode="bilinear")


def forward(weights: Weights, inputs: torch.Tensor) -> torch.Tensor:
    return _u_net(_Torch(weights), inputs)


class _Onnx:
    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self.nodes: list[onnx.NodeProto] = []

    def _node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [f"value{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def convolve(self, name: str, values: Any, stride: int = 1) -> Any:
        pads = [self._weights[name].shape[-1] // 2] * 4
        return self._node("Conv", values, name, f"{name}.bias", strides=[stride] * 2, pads=pads)

    def relu(self, values: Any) -> Any:
        return self._node("Relu", values)

    def add(self, first: Any, second: Any) -> Any:
        return self._node("Add", first, second)

    def double(self, values: Any) -> Any:
        return self._node("Resize", values, "", "doubling", mode="linear")


def as_onnx(weights: Weights, notes: Mapping[str, str]) -> bytes:
    graph = _Onnx(weights)
    output = _u_net(graph, "inputs")
    arrays = {name: weight.detach().cpu().contiguous().numpy() for name, weight in weights.items()}
    arrays["doubling"] = np.array([1, 1, 2, 2], np.float32)
    ends = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, channels, "height", "width"])]
        for name, channels in (("inputs", CHANNELS), (output, OUTPUTS))
    )
    stored = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "refiner", next(ends), next(ends), stored),
        ir_version=8,
        opset_imports=[helper.make_opsetid("", 17)],
    )
    helper.set_model_props(model, dict(notes))
    return model.SerializeToString()


def weights_in(content: bytes) -> dict[str, torch.Tensor]:
    stored = onnx.load_from_string(content).graph.initializer
    return {
        each.name: torch.tensor(numpy_helper.to_array(each)) for each in stored if each.name != "doubling"
    }
