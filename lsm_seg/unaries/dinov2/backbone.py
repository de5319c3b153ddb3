"""The frozen DINOv2 network. This is the only file that imports torch."""

import hashlib
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.threads import thread_count
from lsm_seg.unaries.maps import resize_to_multiple

DEFAULT_BACKBONE = "facebook/dinov2-small"
_ZOOM = 1.575  # 36 × 24 patches on a picture of 320 × 213
# Which blocks are read, in twelfths of the depth. Late ones know the class, early ones the outline.
_DEPTHS = (12, 10, 7, 4)
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255


class Backbone:
    """Attributes:
    digest: tells these weights from any others, wherever they were loaded from.
    """

    def __init__(self, source: str) -> None:
        try:
            import torch
            import transformers  # noqa: F401
        except ImportError:
            raise InputError(
                "the dinov2 model needs the dinov2 extra: pip install torch transformers"
            ) from None
        network = _read_network(source)
        last_norm = network.layernorm.weight.detach().float().numpy()
        self.digest = hashlib.sha256(last_norm.astype("<f4").tobytes()).hexdigest()
        self._device, self._precision = choose_device(torch)
        self._network = network.to(self._device, self._precision).eval()

    def tokens(self, picture: np.ndarray) -> np.ndarray:
        """float32 (rows, columns, features) for the patches of an RGB picture on the 0-255 scale."""
        import torch

        patch = self._network.config.patch_size
        zoomed = resize_to_multiple(picture, patch, _ZOOM)
        pixels = torch.from_numpy((zoomed - _IMAGENET_MEAN) / _IMAGENET_DEVIATION).permute(2, 0, 1)
        torch.set_num_threads(thread_count())
        with torch.inference_mode():
            pixels = pixels[None].to(self._device, self._precision)
            states = self._network(pixels, output_hidden_states=True).hidden_states
            read = [self._network.layernorm(states[(len(states) - 1) * depth // 12]) for depth in _DEPTHS]
            patches = torch.cat(read, dim=2)[0, 1:].float().cpu().numpy()
        return patches.reshape(zoomed.shape[0] // patch, zoomed.shape[1] // patch, -1)


def locate_backbone(source: str) -> str:
    """A folder as an absolute path, which holds in workers and in model files; a hub's name as it is."""
    return str(Path(source).absolute()) if Path(source).is_dir() else source


@lru_cache(maxsize=1)
def load_backbone(source: str) -> Backbone:
    """`source` is a folder, or a name on the Hugging Face hub. It is read once in a process."""
    return Backbone(source)


def choose_device(torch: Any) -> tuple[str, Any]:
    """A GPU if there is one; else the CPU, in bfloat16 where it has the instructions: twice as fast."""
    if torch.cuda.is_available():
        return "cuda", torch.float32
    if torch.backends.mps.is_available():
        return "mps", torch.float32
    has_bfloat16 = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return "cpu", torch.bfloat16 if has_bfloat16 else torch.float32


def _read_network(source: str) -> Any:
    from transformers import Dinov2Model
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()
    # The copy on this machine comes first, so that no run but the first waits for the network.
    for local in (True,) if Path(source).is_dir() else (True, False):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                loaded: Any = Dinov2Model.from_pretrained(
                    source, use_safetensors=True, local_files_only=local, output_loading_info=True
                )
        except Exception as error:  # The hub's client, the file readers and torch each have their own types.
            reason = str(error).strip().partition("\n")[0]
            continue
        network, report = loaded
        if not report["missing_keys"]:
            return network
        reason = "its weights are not DINOv2's"
    raise InputError(
        f"cannot load DINOv2 from {source} ({reason}). Fetch it with "
        f"`hf download {DEFAULT_BACKBONE} --local-dir DIR`, then give `backbone=DIR`"
    )
