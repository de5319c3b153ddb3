"""The two networks, on onnxruntime: the object network, and the boundary network that users may train."""

import hashlib
import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.refiner.corrections import Correction
from lsm_seg.refiner.features import LOGIT_UNIT, TRUSTED, network_inputs

AS_TRAINED = Path(__file__).parent / "weights" / "refiner.onnx"  # where fine-tuning starts
SHIPPED = AS_TRAINED.with_name("refiner.8bit.onnx")
OBJECT_WEIGHTS = SHIPPED.with_name("objects.onnx")
VERSION_KEY, FORMAT_VERSION = "lsm_seg_refiner", "1"
OBJECTS_KEY, OBJECTS_VERSION = "lsm_seg_objects", "1"
STRIDE_KEY = "stride"  # The sides of the boundary network's input are multiples of this, or else of 16.


def onnx_session(graph: bytes, threads: int, weights: Mapping[str, np.ndarray]) -> Any:
    """On the processor. `weights` are those that the graph leaves out."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # It may have been started before lsm_seg was imported.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.enable_mem_pattern = False
    options.log_severity_level = 4
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(each) for each in weights.values()]
    if values:
        options.add_external_initializers(list(weights), values)
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class OnnxNetwork:
    """Attributes:
    digest: tells these weights from any others.
    notes: what the file says of itself.
    """

    format: tuple[str, str]

    def __init__(self, path: Path) -> None:
        content = path.read_bytes()
        try:
            # Windows go side by side on our threads, so results ignore their number, and a fork loses none.
            self._session = onnx_session(content, 1, {})
            self.notes: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
            version = self.notes[self.format[0]]
        except Exception:  # onnxruntime's errors share no type.
            raise InputError(f"{path} is not a network that `lsm-seg train refiner` wrote") from None
        if version != self.format[1]:
            raise InputError(f"{path} is in network format {version}; upgrade lsm-seg to read it")
        self.digest = hashlib.sha256(content).hexdigest()


class BoundaryNetwork(OnnxNetwork):
    format = VERSION_KEY, FORMAT_VERSION

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """(3, H, W) log-odds: of the class, and that the pixel below and the one to the right are alike."""
        _, height, width = inputs.shape
        stride = int(self.notes.get(STRIDE_KEY, 16))
        padding = ((0, 0), (0, -height % stride), (0, -width % stride))
        padded = np.pad(inputs, padding, "symmetric") if height % stride or width % stride else inputs
        outputs = self._session.run(None, {"inputs": padded[None]})[0][0, :, :height, :width]
        outputs[0] += inputs[TRUSTED]
        outputs *= LOGIT_UNIT
        return outputs


class ObjectNetwork(OnnxNetwork):
    format = OBJECTS_KEY, OBJECTS_VERSION

    def __call__(self, picture: np.ndarray, inputs: np.ndarray, across: int = 1) -> np.ndarray:
        """(K, 2, H/2, W/2) gates and offsets, for (H, W) uint8 RGB and K of `object_inputs`.

        With an `across` of −1 it sees them in a mirror, which gives a second opinion.
        """
        given = {"rgb": picture[None].astype(np.float32), "inputs": inputs}
        feed = {name: np.moveaxis(each, -1, 1)[..., ::across] for name, each in given.items()}
        return self._session.run(None, feed)[0][..., ::across]


def load_network(path: str | Path | None = None) -> BoundaryNetwork:
    """The network in a file, or the shipped one. It is read once in a process, unless the file changes."""
    file = Path(path or SHIPPED)
    if not file.is_file():
        raise InputError(f"the network {file} does not exist")
    return _load(BoundaryNetwork, file, file.stat().st_mtime_ns, os.getpid())


def object_network() -> ObjectNetwork:
    return _load(ObjectNetwork, OBJECT_WEIGHTS, 0, os.getpid())


@lru_cache(maxsize=5)
def _load(kind: type[OnnxNetwork], path: Path, written: int, process: int) -> Any:
    return kind(path)


class LearnedCorrector:
    learned = True

    def __init__(self, network: BoundaryNetwork) -> None:
        self._network = network

    def correct(self, picture: np.ndarray, logit: np.ndarray, roughness: float) -> Correction:
        outputs = self._network(network_inputs(picture, logit, roughness))
        # −log of the probability that two neighbours differ.
        return Correction(outputs[0], np.log(1 + np.exp(np.minimum(outputs[1:], 30))))

    def wrong(self, picture: np.ndarray, logit: np.ndarray) -> np.ndarray:
        return (self._network(network_inputs(picture, logit, None))[0] > 0) != (logit > 0)
