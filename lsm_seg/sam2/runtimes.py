"""SAM 2's two calls on onnxruntime, and on torch for a GPU. Maps are float16 (rows, columns, channels)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.errors import reading
from lsm_seg._base.pretrained import read_network, torch_inference
from lsm_seg.refiner.network import onnx_session
from lsm_seg.sam2.weights import GRAPHS, Weights

MAPS = ("fine", "middle", "coarse")  # at strides of 4, 8 and 16


class OnnxRuntime:
    def __init__(self, weights: Weights, threads: int) -> None:
        def session(path: Path, threads: int) -> Any:
            graph = path.read_bytes()
            # A file has the tracker's weights too, and onnxruntime refuses any that its graph does not name.
            named = {name: tensor for name, tensor in tensors.items() if name.encode() in graph}
            return onnx_session(graph, threads, named)

        with reading(weights.files[0], "SAM 2"):
            tensors = weights.tensors()
            self._encoder = session(weights.encoder, threads)
            self._decoder = session(GRAPHS / "decoder.onnx", 1)

    def encode(self, pixels: np.ndarray) -> Sequence[np.ndarray]:
        return self._encoder.run(MAPS, {"picture": pixels})

    def decode(
        self, maps: Sequence[np.ndarray], points: np.ndarray, mask: np.ndarray | None
    ) -> Sequence[np.ndarray]:
        feed = {
            **dict(zip(MAPS, maps, strict=True)),
            "points": points[None, :, :2],
            "kinds": points[None, :, 2].astype(np.int64),
            "mask": np.zeros((1, 4, 4), np.float32) if mask is None else mask[None],
            "has_mask": np.array(mask is not None, np.float32),
        }
        return [each[0] for each in self._decoder.run(("logits", "confidence"), feed)]


class TorchRuntime:
    """It calls the network's parts, since the whole takes only the square that it was trained on."""

    def __init__(self, weights: Weights, device: str) -> None:
        from transformers import Sam2Model

        self._device = device
        self._network = read_network(Sam2Model, weights.files[0].parent, "SAM 2").to(device)
        self._network.mask_decoder.dynamic_multimask_via_stability = False

    def _tensor(self, values: np.ndarray) -> Any:
        import torch

        return torch.tensor(values, device=self._device).float()

    def encode(self, pixels: np.ndarray) -> Sequence[np.ndarray]:
        network, decoder = self._network, self._network.mask_decoder
        with torch_inference():
            fine, middle, coarse = network.vision_encoder(self._tensor(pixels)).fpn_hidden_states
            maps = (
                decoder.conv_s0(fine),
                decoder.conv_s1(middle),
                coarse + network.no_memory_embedding.reshape(-1, 1, 1),
            )
            return [each[0].permute(1, 2, 0).half().cpu().numpy() for each in maps]

    def decode(
        self, maps: Sequence[np.ndarray], points: np.ndarray, mask: np.ndarray | None
    ) -> Sequence[np.ndarray]:
        network, prompter, grid = self._network, self._network.prompt_encoder, maps[-1].shape[:2]
        middles = (np.indices(grid[::-1]).T + 0.5) / grid[::-1]
        with torch_inference():
            *finer, coarse = (self._tensor(each).permute(2, 0, 1)[None] for each in maps)
            prompt = self._tensor(points)[None, None]
            places = prompt[..., :2] * prompter.input_image_size - 0.5
            given = None if mask is None else self._tensor(mask)[None, None]
            sparse, dense = prompter(places, prompt[..., 2].long(), None, given)
            dense = dense[..., :1, :1] if mask is None else dense
            cells = network.shared_image_embedding(self._tensor(middles)).permute(2, 0, 1)[None]
            found = [
                network.mask_decoder(coarse, cells, sparse, dense, several, finer)
                for several in (False, True)
            ]
            return [np.concatenate([each[at][0, 0].cpu().numpy() for each in found]) for at in (0, 1)]
