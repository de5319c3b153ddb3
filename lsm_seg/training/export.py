"""A torch network as an ONNX file."""

import logging
import warnings
from collections.abc import Mapping

import numpy as np
import onnx
import torch
from onnx import numpy_helper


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
