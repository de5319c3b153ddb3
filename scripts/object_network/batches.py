"""Processes that make the batches. Each keeps its own episodes, and hears what the network made of them."""

import math
import mmap
import multiprocessing
from multiprocessing.connection import Connection

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from lsm_seg.refiner.object_inputs import CHANNELS
from object_network.crops import Crops
from object_network.samples import Episode, Seen

SIDES = (192, 128, 160, 256, 192, 160, 128, 192, 224, 128, 192, 96)  # a process for each
FEATURES = ((4, 8), (8, 16), (16, 48))  # the stride and channels of those that `Seen` holds
_RENEWED = 0.33  # of the episodes, at each step
_USUAL_SIDE = 192


def _shared(kind: torch.dtype, *shape: int) -> torch.Tensor:
    return torch.frombuffer(mmap.mmap(-1, math.prod(shape) * kind.itemsize), dtype=kind).view(shape)


class Batches:
    """One process, and the memory that it shares. A batch takes about as long as `size` usual crops.

    Attributes:
        inputs: (3, N, ...) for a rough mask, for prompts, and for a box around everything.
        given: (2, N, ...), the log-odds in the first two.
        truth, known: (2, N, ...), the target's and the subject's.
        answers, features: what `Seen` holds, to be filled in before `renew`.
    """

    def __init__(self, crops: Crops, side: int, size: int, seed: list[int]) -> None:
        count = max(round(size * min(_USUAL_SIDE / side, 1.2) ** 1.6), 2)
        self.pictures = _shared(torch.uint8, count, side, side, 3)
        self.inputs = _shared(torch.float16, 3, count, CHANNELS, side // 2, side // 2)
        self.given, self.answers = (_shared(torch.float16, 2, count, side, side) for _ in range(2))
        self.truth, self.known = (_shared(torch.bool, 2, count, side, side) for _ in range(2))
        self.features = [
            _shared(torch.float32, count, side // stride, side // stride, width) for stride, width in FEATURES
        ]
        self._pipe, other = multiprocessing.Pipe()
        arguments = (other, crops, np.random.default_rng(seed))
        multiprocessing.get_context("fork").Process(target=self._work, args=arguments, daemon=True).start()
        other.close()

    def wait(self) -> None:
        self._pipe.recv()

    def renew(self) -> None:
        self._pipe.send(None)

    def _work(self, pipe: Connection, crops: Crops, random: np.random.Generator) -> None:
        torch.set_num_threads(1)
        threadpool_limits(1)
        count, side = self.pictures.shape[:2]
        episodes = [Episode(crops.draw(random, side)) for _ in range(count)]
        while True:
            for index, episode in enumerate(episodes):
                self._fill(index, episode, random)
            pipe.send(None)
            new = {
                index: Episode(crops.draw(random, side))
                for index in random.permutation(count)[: math.ceil(_RENEWED * count)]
            }
            pipe.recv()
            for index, episode in enumerate(episodes):
                answer, subject = self.answers[:, index].float().numpy()
                episode.seen = Seen(answer, subject, [each[index].numpy() for each in self.features])
                episodes[index] = new.get(index, episode)

    def _fill(self, index: int, episode: Episode, random: np.random.Generator) -> None:
        crop, truth, known = episode.crop, self.truth.numpy()[:, index], self.known.numpy()[:, index]
        self.pictures.numpy()[index], truth[0], known[0] = crop[:3]
        truth[1], known[1] = (False, False) if crop.subject is None else (crop.subject, True)
        for row, (inputs, logit) in enumerate((episode.mask(random), episode.prompts(random))):
            self.inputs[row, index] = torch.from_numpy(inputs).movedim(-1, 0)
            self.given[row, index] = torch.from_numpy(logit)
        if episode.seen is None:
            self.inputs[2, index] = torch.from_numpy(episode.everything()).movedim(-1, 0)


def start_batches(crops: Crops, size: int, seed: list[int]) -> list[Batches]:
    """Call it before a GPU is in use, since it forks."""
    return [Batches(crops, side, size, [*seed, number]) for number, side in enumerate(SIDES)]
