"""A trained network's graph in 8-bit arithmetic, which is nearly twice as fast."""

import io
import logging
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import onnx
from onnxruntime.quantization import CalibrationMethod, QuantType, quantize_static

from lsm_seg.training.boundary.samples import TrainingSamples

_MOST_CROPS, _SIDE = 128, 64  # All their activations are in memory at once.
# The file keeps its float weights, so that it can be fine-tuned. onnxruntime rounds them as it loads.
_OPTIONS = {"AddQDQPairToWeight": True, "QuantizeBias": False, "CalibPercentile": 99.97}


def quantised(content: bytes, samples: TrainingSamples, count: int = _MOST_CROPS) -> bytes:
    """The ranges of its activations are those on the first `count` samples."""
    crops = (samples[at].inputs[None, :, :_SIDE, :_SIDE] for at in range(min(count, _MOST_CROPS)))
    reader = SimpleNamespace(get_next=partial(next, ({"inputs": each} for each in crops), None))
    logging.disable(logging.WARNING)
    try:
        with TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
            quantize_static(
                onnx.load_from_string(content),
                target := Path(folder, "network.onnx"),
                reader,
                per_channel=True,
                reduce_range=True,  # Processors without VNNI would overflow on 8-bit weights.
                activation_type=QuantType.QUInt8,
                calibrate_method=CalibrationMethod.Percentile,
                extra_options=_OPTIONS,
            )
            return target.read_bytes()
    finally:
        logging.disable(logging.NOTSET)
