"""SAM 2's published weights, as an input: where they are, what tells them from others, and their tensors."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from lsm_seg._base.cache import content_key
from lsm_seg._base.errors import InputError, reading
from lsm_seg._base.pretrained import fetch_weights

DEFAULT_BACKBONE = "facebook/sam2.1-hiera-tiny"
GRAPHS = Path(__file__).parent / "graphs"


@dataclass(frozen=True)
class Weights:
    """Attributes:
    digest: of the files' content.
    revision: the hub's commit, unless they are in a folder of the user's.
    encoder: the graph of their size.
    """

    files: tuple[Path, ...]
    digest: str
    revision: str | None
    encoder: Path

    @staticmethod
    def of(backbone: str) -> "Weights":
        """A folder, or a name on the hub. Its files are read again only if they have changed."""
        folder = fetch_weights(backbone)
        with reading(backbone, "SAM 2"):
            files = tuple(sorted(folder.glob("*.safetensors")))
            stamps = tuple(
                (each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in map(Path.stat, files)
            )
            return _checked(files, stamps, None if folder == Path(backbone) else folder.name)

    def tensors(self) -> dict[str, np.ndarray]:
        """In float32, whatever precision they were saved in."""
        import ml_dtypes  # noqa: F401  It teaches numpy bfloat16.
        from safetensors.numpy import load_file

        stored = (each for file in self.files for each in load_file(file).items())
        return {name: tensor.astype(np.float32, copy=False) for name, tensor in stored}


@lru_cache
def _checked(files: tuple[Path, ...], _stamps: object, revision: str | None) -> Weights:
    from safetensors import safe_open

    names = [name for file in files for name in safe_open(file, "numpy").keys()]  # noqa: SIM118
    blocks = sum(name.startswith("vision_encoder.") and name.endswith("attn.qkv.weight") for name in names)
    if not (encoder := GRAPHS / f"encoder-{blocks}.onnx").exists():
        raise InputError(f"holds no .safetensors file of SAM 2, as {DEFAULT_BACKBONE} does on the hub")
    return Weights(files, content_key(files), revision, encoder)
