"""Training the object network: small crops first, since they cost least, and those of full size last."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate

from lsm_seg.refiner.network import OBJECTS_KEY, OBJECTS_VERSION
from lsm_seg.refiner.object_inputs import CHANNELS
from lsm_seg.training.loop import Trainer, as_onnx, training_device
from object_network.architecture import ObjectNet
from object_network.crops import Crops, TrainingSet
from object_network.samples import Episode

_BATCH = 12  # crops, each with a rough mask and with prompts
_SIDES = ((0.75, 128), (0.9, 160), (1, 192))  # up to which part of the run each serves
_EPISODES, _RENEWED = 240, 5  # how many are kept, and how many of a batch then make way for new ones
_MASK_WEIGHT, _MARK_WEIGHT, _IOU_WEIGHT = 2.0, 3.0, 0.3


def train_objects(
    sets: Sequence[TrainingSet], steps: int, checkpoint: Path, report: Callable[..., None], seed: int = 0
) -> ObjectNet:
    """`report` hears of each step, and of the mean IoU of its rough masks, their results and its prompts'."""
    device = training_device()
    torch.manual_seed(seed)
    network = ObjectNet().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    trunk, head = network.trunk, network.head
    crops, episodes = Crops(sets, seed), list[Episode]()

    def stacked(arrays: Sequence[np.ndarray]) -> torch.Tensor:
        return torch.from_numpy(np.stack(arrays)).to(device, torch.float32)

    def loss(step: int) -> torch.Tensor:
        random = np.random.default_rng([seed, step])
        side = next(side for until, side in _SIDES if step <= until * steps)
        episodes[:] = [each for each in episodes if len(each.crop.truth) == side]
        while len(episodes) < _EPISODES:
            new = [crops.draw(random, side) for _ in range(_RENEWED)]
            maps = trunk(stacked([crop.picture for crop in new]).movedim(-1, 1))
            features = zip(*(each.movedim(1, -1).cpu().numpy() for each in maps), strict=True)
            episodes.extend(
                Episode(crop, [*map(np.copy, own)]) for crop, own in zip(new, features, strict=True)
            )
        episodes[:] = [episodes[index] for index in random.permutation(len(episodes))]
        batch = episodes[:_BATCH]
        del episodes[:_RENEWED]

        samples = [each.mask(random) for each in batch] + [each.prompts(random) for each in batch]
        inputs, given = map(stacked, zip(*samples, strict=True))
        pictures, truth, known = (
            stacked([np.asarray(each.crop[part]) for each in batch]) for part in range(3)
        )
        maps = [
            stacked(level).movedim(-1, 1) for level in zip(*(each.features for each in batch), strict=True)
        ]
        outputs = head(pictures.movedim(-1, 1), maps, inputs.movedim(-1, 1))
        gate, offset = interpolate(outputs, scale_factor=2, mode="bilinear").unbind(1)
        logit = (gate * given + offset).unflatten(0, (2, -1))
        for episode, answer in zip(batch, logit[1].detach().cpu().numpy(), strict=True):
            episode.answer = answer.copy()

        def iou(found: torch.Tensor) -> torch.Tensor:
            both = (found * truth).sum((1, 2))
            return (both / (((found + truth) * known).sum((1, 2)) - both + 1)).mean()

        report(step, *(float(iou(each > 0)) for each in (given[:_BATCH], *logit)))
        # Pixels near a mark count more. The weights follow from the input, so the optimum stays calibrated.
        near = interpolate(inputs[None, _BATCH:, ..., 3:5].amax(-1).clamp(max=1), scale_factor=2)[0]
        masks = binary_cross_entropy_with_logits(logit[0], truth, known)
        prompts = binary_cross_entropy_with_logits(logit[1], truth, known * (1 + _MARK_WEIGHT * near))
        return _MASK_WEIGHT * masks + prompts + _IOU_WEIGHT * (1 - iou(logit[1].sigmoid()))

    Trainer(head).fit(loss, steps, checkpoint, {"seed": seed, "network": "objects"})
    return network


def exported(network: ObjectNet, notes: dict[str, str]) -> bytes:
    rgb, inputs = torch.zeros(1, 3, 128, 160), torch.zeros(3, CHANNELS, 64, 80)
    examples = {"rgb": (rgb, (2, 3)), "inputs": (inputs, (0, 2, 3))}
    return as_onnx(network, examples, {OBJECTS_KEY: OBJECTS_VERSION, **notes}, half=True)
