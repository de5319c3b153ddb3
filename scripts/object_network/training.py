"""Training the object network on rough masks, prompts and subjects at once."""

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate

from lsm_seg._base.pretrained import choose_device
from lsm_seg.refiner.network import OBJECTS_KEY, OBJECTS_VERSION
from lsm_seg.refiner.object_inputs import CHANNELS
from lsm_seg.training.loop import Trainer, as_onnx, training_device
from object_network.architecture import ObjectNet
from object_network.batches import FEATURES, start_batches
from object_network.crops import Crops, TrainingSet

_MASK_WEIGHT, _MARK_WEIGHT, _IOU_WEIGHT, _SUBJECT_WEIGHT = 2.0, 3.0, 0.4, 0.7
_RATE = 0.4  # of the usual, since the batches are small


def _iou(found: Tensor, truth: Tensor, known: Tensor) -> Tensor:
    """The mean over the crops that have an object."""
    both = (found * truth).sum((1, 2))
    return (both / (((found + truth) * known).sum((1, 2)) - both + 1)).sum() / (
        truth.amax((1, 2)).sum() + 1e-6
    )


def _narrowed(features: Tensor, width: int) -> Tensor:
    """(N, h, w, width): a random projection of (N, C, h, w) maps, each standardised over its crop."""
    features = nn.functional.instance_norm(features.detach().float(), eps=1e-2).movedim(1, -1)
    return features @ torch.randn(features.shape[-1], width, device=features.device) / width**0.5


def train_objects(
    sets: Sequence[TrainingSet], steps: int, size: int, checkpoint: Path, report: Callable[..., None]
) -> ObjectNet:
    """`report` hears of each step, and of the mean IoU of its rough masks and its three kinds of answer."""
    cv2.setNumThreads(0)  # A process that forks after a thread has used OpenCV can hang.
    # A resumed run must not see the same crops again.
    sources = start_batches(
        Crops(sets), size, [zlib.crc32(checkpoint.read_bytes()) if checkpoint.exists() else 0]
    )
    device = training_device()
    torch.manual_seed(0)
    network, halved = (
        ObjectNet().to(device),
        device.type == "cuda" or choose_device(torch)[1] == torch.bfloat16,
    )

    def loss(step: int) -> Tensor:
        batch = sources[step % len(sources)]
        batch.wait()
        rgb, inputs, given, truth, known = (
            each.to(device).float()
            for each in (batch.pictures, batch.inputs, batch.given, batch.truth, batch.known)
        )
        rgb, inputs = rgb.movedim(-1, 1), inputs.flatten(0, 1)
        with torch.autocast(device.type, torch.bfloat16, enabled=halved):
            seen = network.picture(rgb)
            outputs = network.head(seen, inputs.contiguous(memory_format=torch.channels_last))
        gate, offset = interpolate(outputs, scale_factor=2, mode="bilinear").unflatten(0, (3, -1)).unbind(2)
        (mask, prompted), subject = gate[:2] * given + offset[:2], offset[2]

        batch.answers.copy_(torch.stack([prompted, subject]).detach().half())
        for shared, own, (_, width) in zip(batch.features, seen, FEATURES, strict=True):
            shared.copy_(_narrowed(own, width))
        batch.renew()
        ious = [_iou(each > 0, truth[0], known[0]) for each in (given[0], mask, prompted)]
        report(step, *torch.stack([*ious, _iou(subject > 0, truth[1], known[1])]).tolist())

        # Pixels near a mark count more. The weights follow from the input, so the optimum stays calibrated.
        near = interpolate(inputs.unflatten(0, (3, -1))[1, :, 3:5].amax(1, True).clamp(max=1), scale_factor=2)
        total = _MASK_WEIGHT * binary_cross_entropy_with_logits(mask, truth[0], known[0])
        for logit, own, weights, weight in (
            (prompted, 0, 1 + _MARK_WEIGHT * near[:, 0], 1),
            (subject, 1, 1 / (known[1].mean() + 1e-6), _SUBJECT_WEIGHT),
        ):
            total += weight * binary_cross_entropy_with_logits(logit, truth[own], known[own] * weights)
            total += weight * _IOU_WEIGHT * (1 - _iou(logit.sigmoid(), truth[own], known[own]))
        return total

    Trainer(network, _RATE, pretrained=network.picture.trunk).fit(
        loss, steps, checkpoint, {"network": "objects"}
    )
    return network


def exported(network: ObjectNet, notes: dict[str, str]) -> bytes:
    rgb, inputs = torch.zeros(1, 3, 128, 160), torch.zeros(3, CHANNELS, 64, 80)
    examples = {"rgb": (rgb, (2, 3)), "inputs": (inputs, (0, 2, 3))}
    return as_onnx(network, examples, {OBJECTS_KEY: OBJECTS_VERSION, **notes}, half=True)
