"""SAM 2's own tracker, on torch, in a crop that follows the object."""

from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import cv2
import numpy as np

from lsm_seg._base.errors import InputError, reading
from lsm_seg._base.pretrained import (
    choose_device,
    has_torch,
    normalised,
    quietly,
    read_network,
    torch_inference,
)
from lsm_seg.data.windows import Window, extent, whole
from lsm_seg.refiner.features import sigmoid
from lsm_seg.refiner.motion import Motion
from lsm_seg.refiner.object_pass import bounds, crop_around, squared
from lsm_seg.sam2.weights import Weights

_SIDE = 512  # half of the published side, which the crop makes up for
_REMEMBERED = 16  # frames, as far as it looks back
_ROOM = 24  # The crop has this part of the frame to spare, for the object to move in.


def check_tracker() -> None:
    if not (has_torch() and find_spec("transformers.models.sam2_video")):
        raise InputError("SAM 2's tracker needs the sam2 extra: pip install torch 'transformers>=4.56'")


@lru_cache(maxsize=1)
def _network(weights: Weights) -> Any:
    import torch
    from transformers import Sam2VideoConfig, Sam2VideoModel

    with reading(folder := weights.files[0].parent, "SAM 2's tracker"), quietly():
        config: Any = Sam2VideoConfig.from_pretrained(folder)
    config.image_size = config.prompt_encoder_config.image_size = _SIDE
    config.vision_config.backbone_feature_sizes = [[_SIDE // stride] * 2 for stride in (4, 8, 16)]
    config.memory_attention_rope_feat_sizes = [_SIDE // 16] * 2
    network = read_network(Sam2VideoModel, folder, "SAM 2's tracker", config=config)
    return network.to(*choose_device(torch))


class Sam2Tracker:
    def __init__(self, picture: np.ndarray, mask: np.ndarray, backbone: str) -> None:
        import torch
        from transformers import Sam2VideoInferenceSession

        self._network = network = _network(Weights.of(backbone))
        self._session = session = Sam2VideoInferenceSession(
            None, _SIDE, _SIDE, network.device, network.device, dtype=network.dtype
        )
        self._last, self._count, window = mask, 0, _around(mask)
        given = squared(mask[window].astype(np.float32), _SIDE) >= 0.5
        session.add_mask_inputs(session.obj_id_to_idx(1), 0, torch.tensor(given)[None, None])
        session.obj_with_new_inputs = [1]
        self._logit(picture[window])

    def __call__(self, picture: np.ndarray, motion: Motion) -> np.ndarray:
        moved = motion.pulled(self._last.view(np.uint8), cv2.INTER_NEAREST).view(bool)
        found, window = (
            np.zeros(picture.shape[:2], np.float32),
            _around(self._last | moved),
        )
        found[window] = sigmoid(cv2.resize(self._logit(picture[window]), extent(window)[::-1]))
        self._last = found > 0.5
        return found

    def _logit(self, crop: np.ndarray) -> np.ndarray:
        import torch

        session, at = self._session, self._count
        with torch_inference():
            pixels = torch.tensor(normalised(squared(crop, _SIDE)))
            logit = self._network(session, frame_idx=at, frame=pixels).pred_masks[0, 0]
        # It would keep every frame.
        session.processed_frames.clear()
        session.output_dict_per_obj[0]["non_cond_frame_outputs"].pop(at - _REMEMBERED, None)
        self._count += 1
        return logit.float().cpu().numpy()


def _around(mask: np.ndarray) -> Window:
    """A lost object is looked for everywhere."""
    if not mask.any():
        return whole(mask.shape)
    room = min(mask.shape) // _ROOM
    return crop_around(bounds(mask) + np.array([[-room], [room]]), mask.shape)
