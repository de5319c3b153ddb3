"""Published networks, read through transformers from a folder or from the Hugging Face hub."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.threads import thread_count

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255


def require_extra(extra: str) -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError(f"the {extra} model needs the {extra} extra: pip install torch transformers")


def locate_backbone(source: str) -> str:
    """A folder as an absolute path, which holds in workers and in model files; a hub's name as it is."""
    return str(Path(source).absolute()) if Path(source).is_dir() else source


def choose_device(torch: Any) -> tuple[str, Any]:
    """A GPU if there is one; else the CPU, in bfloat16 where it has the instructions: twice as fast."""
    if torch.cuda.is_available():
        return "cuda", torch.float32
    if torch.backends.mps.is_available():
        return "mps", torch.float32
    has_bfloat16 = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return "cpu", torch.bfloat16 if has_bfloat16 else torch.float32


def normalised(picture: np.ndarray) -> np.ndarray:
    """An RGB picture on the 0-255 scale as a batch of one, (1, 3, H, W), in ImageNet's standard units."""
    return np.moveaxis((picture - _IMAGENET_MEAN) / _IMAGENET_DEVIATION, -1, 0)[None]


def read_network(from_pretrained: Callable[..., Any], source: str, title: str, usual: str) -> Any:
    """`title` is the network's name in a message, and `usual` its name on the hub."""
    # The copy on this machine comes first, so that no run but the first waits for the network.
    for local in (True,) if Path(source).is_dir() else (True, False):
        try:
            with _quietly():
                network, report = from_pretrained(
                    source, use_safetensors=True, local_files_only=local, output_loading_info=True
                )
        except Exception as error:  # The hub's client, the file readers and torch each have their own types.
            reason = str(error).strip().partition("\n")[0]
            continue
        if not report["missing_keys"]:
            return network
        reason = f"its weights are not {title}'s"
    raise InputError(
        f"cannot load {title} from {source} ({reason}). Fetch it with "
        f"`hf download {usual} --local-dir DIR`, then give DIR as the backbone"
    )


@contextmanager
def _quietly() -> Iterator[None]:
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


@contextmanager
def torch_inference() -> Iterator[None]:
    """On our number of threads, after which the caller's holds again."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(thread_count())
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_num_threads(before)
