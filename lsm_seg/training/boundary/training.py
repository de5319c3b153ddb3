"""A seeded run of training that can be stopped and taken up again."""

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lsm_seg._base.atomic import atomic_write
from lsm_seg._base.errors import InputError
from lsm_seg._base.threads import map_threads, thread_count
from lsm_seg.formats.reading import reading
from lsm_seg.refiner.network import FORMAT_VERSION, VERSION_KEY, load_network
from lsm_seg.training.boundary import CHECKPOINT_VERSION
from lsm_seg.training.boundary.architecture import as_onnx, first_weights, weights_in
from lsm_seg.training.boundary.learner import Learner
from lsm_seg.training.boundary.samples import Labelled, TrainingSamples

_BATCH = 8
_FINE_TUNING_RATE = 0.3
_SECONDS_BETWEEN_SAVES = 30
_HEADER = "lsm_seg_refiner_checkpoint"


@dataclass(frozen=True)
class TrainConfig:
    """`start` is a network to fine-tune; with none, the weights start at random."""

    steps: int
    seed: int = 0
    start: Path | None = None
    trained_on: str = ""


def train_network(
    pictures: Sequence[Labelled], config: TrainConfig, checkpoint: Path, report: Callable[[int, float], None]
) -> bytes:
    """The network's file. `report` hears of each step, and of its loss as a share of the input's."""
    device = torch.device(
        "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    )
    torch.set_num_threads(thread_count())
    torch.backends.cudnn.deterministic = True
    start = load_network(config.start).digest if config.start else None
    weights = weights_in(config.start.read_bytes()) if config.start else first_weights(config.seed)
    learner = Learner(weights, device, _FINE_TUNING_RATE if start else 1)
    run = {"version": CHECKPOINT_VERSION, "seed": config.seed, "start": start, "data": _digest(pictures)}
    done = _resume(checkpoint, run, learner) if checkpoint.exists() else 0

    samples, saved = TrainingSamples(pictures, config.seed), time.monotonic()
    for step in range(done + 1, config.steps + 1):
        batch = map_threads(samples.__getitem__, range((step - 1) * _BATCH, step * _BATCH))
        loss = learner.learn(batch, step, config.steps)
        if step == 1 or time.monotonic() - saved > _SECONDS_BETWEEN_SAVES:
            _save(checkpoint, {"run": run, "step": step}, learner)
            saved = time.monotonic()
        report(step, loss)

    notes = {
        VERSION_KEY: FORMAT_VERSION,
        "steps": str(max(done, config.steps)),
        "trained_on": config.trained_on,
    }
    return as_onnx(learner.part("average"), notes)


def _digest(pictures: Sequence[Labelled]) -> str:
    digest = hashlib.sha256()
    for labelled in pictures:
        for array in (labelled.picture, labelled.labels, labelled.scores):
            digest.update(b"" if array is None else array.tobytes())
    return digest.hexdigest()


def _save(path: Path, header: dict[str, Any], learner: Learner) -> None:
    arrays: dict[str, Any] = {key: tensor.cpu().numpy() for key, tensor in learner.state.items()}
    arrays[_HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with atomic_write(path) as file:
        np.savez(file, **arrays)


def _resume(path: Path, run: dict[str, Any], learner: Learner) -> int:
    with reading(path, "a checkpoint"), np.load(path, allow_pickle=False) as arrays:
        header = json.loads(arrays[_HEADER].tobytes())
        if header["run"] != run:
            raise InputError(
                "is from a run with other images, start or seed; move it, or choose another name"
            )
        learner.restore(arrays)
    return int(header["step"])
