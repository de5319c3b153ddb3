"""Published networks: their weights, in a folder or on the Hugging Face hub, and running them on torch."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError, reading
from lsm_seg._base.threads import thread_count

# The commits that our figures were measured on. Any other is named as NAME@REVISION.
REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
    "facebook/sam2.1-hiera-small": "ee5bba1d82bb8749febdf90f45e84b687142ba03",
    "facebook/sam2.1-hiera-base-plus": "b7320756a13354e7530a63935656d35b2f91a290",
    "facebook/sam2.1-hiera-large": "665f8e2ad61cf5f53d65644ff27c8ee525124610",
}
_HUB_NAME = re.compile(r"(([\w-]+)/[\w.-]+)(?:@([\w./-]+))?", re.ASCII)
_FILES = ("config.json", "model.safetensors")
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255


def has_torch() -> bool:
    return bool(find_spec("torch") and find_spec("transformers"))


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


def stored_weights(source: str) -> Path | None:
    """The folder of the weights, if they are on this machine. The hub is not asked."""
    if Path(source).is_dir():
        return Path(source)
    from huggingface_hub import try_to_load_from_cache

    name, revision = _on_hub(source)
    with reading(source, "a name on the Hugging Face hub"):
        found = try_to_load_from_cache(name, _FILES[-1], revision=revision)
    return Path(found).parent if isinstance(found, str) else None


def fetch_weights(source: str) -> Path:
    """Their folder. Only a first use waits for the hub."""
    if folder := stored_weights(source):
        return folder
    from huggingface_hub import hf_hub_download

    name, revision = _on_hub(source)
    try:
        return [Path(hf_hub_download(name, file, revision=revision)).parent for file in _FILES][-1]
    except Exception as error:  # The hub's client and its transport each have their own types.
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{source} is no folder, and cannot be fetched from the Hugging Face hub ({reason}). On another "
            f"machine, run `hf download {name} --local-dir DIR`; then give DIR as the `backbone`"
        ) from error


def _on_hub(source: str) -> tuple[str, str | None]:
    """Its name and revision. What looks like a path is never sent there."""
    found = _HUB_NAME.fullmatch(source)
    if not found or (Path(found[2]).exists() and found[1] not in REVISIONS) or Path(source).exists():
        raise InputError(f"the `backbone` {source} is neither a folder nor a name on the Hugging Face hub")
    return found[1], found[3] or REVISIONS.get(found[1])


def read_network(kind: Any, folder: Path, title: str, **settings: Any) -> Any:
    """A class of transformers, in float32. `title` is the network's name in a message."""
    with reading(folder, title), quietly():
        network, report = kind.from_pretrained(
            folder, use_safetensors=True, output_loading_info=True, **settings
        )
        if report["missing_keys"]:
            raise InputError(f"its weights are not those of {title}")
    return network.float().eval()


@contextmanager
def quietly() -> Iterator[None]:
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
