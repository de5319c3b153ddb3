"""SAM 2 (Ravi et al. 2024; Apache 2.0): a picture is encoded once, and then each prompt gives masks."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from lsm_seg._base.cache import content_key
from lsm_seg._base.pretrained import choose_device, normalised, read_network, require_extra, torch_inference

DEFAULT_BACKBONE = "facebook/sam2.1-hiera-tiny"
# It was trained at 1024. This side takes a third of the time, and fills its attention windows exactly.
SIDE = 672
GRID = SIDE // 4  # the side of its masks
NEGATIVE, POSITIVE, TOP_LEFT, BOTTOM_RIGHT = range(4)  # the kinds of point
_BATCH = 4  # prompts; more overflow a CPU's caches


class Masks(NamedTuple):
    logits: np.ndarray  # (count, grid, grid)
    confidence: np.ndarray  # (count,): the IoU that SAM expects of each


class Sam2:
    """Pictures are stretched to `side` × `side`, and masks have a quarter of that side."""

    def __init__(self, source: str, side: int = SIDE) -> None:
        require_extra("sam2")
        import torch

        self.side = side
        self._device, self._precision = choose_device(torch)
        network = read_network(self._from_pretrained, source, "SAM 2", DEFAULT_BACKBONE)
        self._network = network.to(self._device).eval()

    def _from_pretrained(self, source: str, local_files_only: bool, **options: Any) -> Any:
        from transformers import Sam2Config, Sam2Model

        config = Sam2Config.from_pretrained(source, local_files_only=local_files_only)
        config.prompt_encoder_config.image_size = self.side
        config.vision_config.backbone_feature_sizes = [[self.side // stride] * 2 for stride in (4, 8, 16)]
        return Sam2Model.from_pretrained(source, config=config, local_files_only=local_files_only, **options)

    def encode(self, picture: np.ndarray) -> np.ndarray:
        """A uint8 RGB picture's embedding: a record of float16 (channels, side, side) maps, finest first."""
        import torch

        shrinks = min(picture.shape[:2]) > self.side
        square = cv2.resize(
            picture, (self.side,) * 2, None, 0, 0, cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
        )
        with torch_inference(), torch.autocast("cpu", enabled=self._precision == torch.bfloat16):
            maps = self._network.get_image_embeddings(torch.from_numpy(normalised(square)).to(self._device))
        return record(**{name: each[0].half().cpu().numpy() for name, each in zip(_MAPS, maps, strict=True)})

    def decode(
        self,
        embedding: np.ndarray,
        prompts: Sequence[Sequence[Sequence[float]]],
        mask: np.ndarray | None = None,
        several: bool = True,
    ) -> Masks:
        """Three masks for each prompt, or one unless `several`.

        Args:
            prompts: each as many points (x, y, kind), where x and y run from 0 to 1 across the picture.
            mask: log-odds on the masks' grid, which go with every prompt.
        """
        import torch

        def tensor(values: np.ndarray) -> Any:
            return torch.from_numpy(values.astype(np.float32))[None].to(self._device)

        maps, points, found = [tensor(embedding[name][0]) for name in _MAPS], np.array(prompts), []
        with torch_inference():
            for start in range(0, len(points), _BATCH):
                batch = tensor(points[start : start + _BATCH])
                outputs = self._network(
                    image_embeddings=maps,
                    input_points=batch[..., :2] * self.side - 0.5,
                    input_labels=batch[..., 2].long(),
                    input_masks=None if mask is None else tensor(mask[None]),
                    multimask_output=several,
                )
                found.append(
                    [each.flatten(0, 2).cpu().numpy() for each in (outputs.pred_masks, outputs.iou_scores)]
                )
        return Masks(*map(np.concatenate, zip(*found, strict=True)))


_MAPS = ("fine", "middle", "coarse")


def record(**arrays: np.ndarray) -> np.ndarray:
    """Named arrays as one array of length 1, which the stage cache can keep."""
    return np.array(
        [tuple(arrays.values())], [(name, each.dtype, each.shape) for name, each in arrays.items()]
    )


@lru_cache(maxsize=1)
def load_sam2(source: str) -> Sam2:
    """`source` is a folder, or a name on the Hugging Face hub. It is read once in a process."""
    return Sam2(source)


@lru_cache
def backbone_key(source: str) -> str:
    """What tells these weights from others without loading them: a folder's content, or the hub's name."""
    return content_key(sorted(Path(source).glob("*.safetensors"))) if Path(source).is_dir() else source
