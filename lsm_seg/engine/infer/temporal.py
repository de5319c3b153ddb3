"""A window of frames as one problem: each frame's own result, joined by Potts edges along the flow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np

from lsm_seg._base.threads import map_threads
from lsm_seg.core.solve import solve_quietly
from lsm_seg.core.solvers.progress import Goal
from lsm_seg.core.solvers.result import Result
from lsm_seg.core.terms.cut import Potts
from lsm_seg.core.terms.protocol import Term
from lsm_seg.data.interpret.label_maps import present_values
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.infer.problem import solve_without_specks
from lsm_seg.engine.infer.screening import loosened
from lsm_seg.engine.result.prediction import Certificate
from lsm_seg.refiner.motion import Motion, too_thin
from lsm_seg.refiner.specks import Levelled, Specks

_MOST_COST = 6.0  # nats: no frame is surer of itself than this against its neighbours
_STEPS = 5  # So many sure frames outweigh any edge, and further ones add nothing.
_THIN = 0.1  # of the weight, for an edge at a structure that the flow cannot follow
_GAPS = np.ones((9, 9), np.uint8)  # Between disputed pixels, such gaps are too, or they would stay as holes.


@dataclass(frozen=True, eq=False)
class Frame:
    """What the model makes of one frame alone.

    Attributes:
        channels: for each of its own marginals, the position among the clip's classes.
        labels: int16 positions among the clip's classes.
        pinned: the pixels that keep their labels.
    """

    marginals: np.ndarray
    channels: np.ndarray
    labels: np.ndarray
    pinned: np.ndarray

    @cached_property
    def present(self) -> np.ndarray:
        return present_values(self.labels)

    @cached_property
    def energy(self) -> float:
        """Of its labels, were it alone."""
        return _least_energy(self._rows)

    def energy_without(self, pixels: np.ndarray) -> float:
        return self.energy - _least_energy(self._rows[pixels])

    def specks(self, labels: np.ndarray) -> Specks:
        """In positions among these of the clip's classes."""
        own = labels.searchsorted(np.arange(labels[-1] + 1)).astype(np.int16).take(self.labels)
        return Specks(own, own, self.pinned)

    def unaries(self, pixels: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """For some pixels, and these of the clip's classes."""
        given = (self.channels == labels[:, None]).astype(np.float32) @ self._rows[pixels].T
        given = np.maximum(given, given.max(axis=0) * np.float32(np.exp(-_MOST_COST)))
        energy = np.log(given.sum(axis=0) / given)
        energy[self.pinned.ravel()[pixels] & (self.labels.ravel()[pixels] != labels[:, None])] = np.inf
        return energy.T

    def joined(
        self, pixels: np.ndarray, labels: np.ndarray, solved: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Its labels, and marginals over all `count` classes. Those that were not solved keep their share."""
        free = ~self.pinned.ravel()[pixels]
        found, pixels, solved = self.labels.astype(np.int32), pixels[free], solved[free]
        found.flat[pixels] = labels[solved.argmax(axis=1)]
        marginals = np.zeros((found.size, count), np.float32)
        marginals[:, slice(None) if len(self.channels) == count else self.channels] = self._rows
        rows = marginals[pixels]
        rows[:, labels] = 0
        # But they are never likelier than the label.
        np.minimum(rows, solved.max(axis=1, keepdims=True) / np.float32(count), out=rows)
        rows[:, labels] = solved * (1 - rows.sum(axis=1, keepdims=True))
        marginals[pixels] = rows
        return found, marginals.reshape(*found.shape, count)

    @property
    def _rows(self) -> np.ndarray:
        return self.marginals.reshape(self.labels.size, -1)


def _least_energy(marginals: np.ndarray) -> float:
    return -float(np.log(reduce(np.maximum, marginals.T)).sum(dtype=float))


@dataclass(frozen=True)
class Link:
    """Between a frame and the next."""

    forward: Motion
    backward: Motion
    weight: float


@dataclass(frozen=True, eq=False)
class Solution:
    """For each frame, its joined `pixels` and their `marginals` over the window's `labels`."""

    certificate: Certificate
    labels: np.ndarray
    pixels: Sequence[np.ndarray]
    marginals: Sequence[np.ndarray]


def solve_window(frames: Sequence[Frame], links: Sequence[Link], config: PredictConfig) -> Solution:
    """Only the pixels that the flow connects to one of another label are joined.

    Each of the others is a problem of its own, whose answer is the frame's, and whose log Z is 0.
    """
    labels = np.unique(np.concatenate([frame.present for frame in frames]))
    pixels = [np.flatnonzero(each) for each in _disputed(frames, links)]
    energy = np.concatenate([frame.unaries(own, labels) for frame, own in zip(frames, pixels, strict=True)])
    variables, alone = len(frames) * frames[0].labels.size, sum(map(Frame.energy_without, frames, pixels))
    if not len(energy):
        certificate = Certificate(variables, 0, 0, True, 0, alone, alone, "tolerance", "soft-move")
        return Solution(certificate, labels, pixels, [energy] * len(frames))
    starts, specks = _starts(pixels), [frame.specks(labels) for frame in frames]
    # It may be solved again, and splitting the edges into paths is a fifth of the work.
    terms: Any = [SimpleNamespace(parts=cache(_along_flow(frames, pixels, links).parts))]

    def solve(goal: Goal) -> Result:
        return solve_quietly(energy, terms, goal, config.solver, prefer_single=True)

    def among(marginals: np.ndarray) -> Levelled:
        own = np.split(marginals, starts[1:-1])
        found = map_threads(lambda at: specks[at].among(pixels[at], own[at]), range(len(frames)))
        found = [each._replace(rows=each.rows + start) for each, start in zip(found, starts, strict=False)]
        return Levelled(*map(np.concatenate, zip(*found, strict=True)))

    def favour(rows: np.ndarray, labels: np.ndarray, amounts: np.ndarray) -> None:
        energy[rows, labels] -= amounts

    # The frames' marginals have had the model's ε, so here it only says whether there are any.
    goal = Goal(float(config.model.epsilon > 0), config.tol, config.max_iter)
    result = solve_without_specks(
        solve, loosened(goal, variables, len(energy)), among, np.arange(len(energy)), favour
    )
    assert result.marginals is not None and result.energy is not None
    assert result.energy_lower_bound is not None
    certificate = replace(
        Certificate.of(result),
        variables=variables,
        energy=result.energy + alone,
        energy_lower_bound=result.energy_lower_bound + alone,
    )
    return Solution(certificate, labels, pixels, np.split(result.marginals, starts[1:-1]))


def _disputed(frames: Sequence[Frame], links: Sequence[Link]) -> list[np.ndarray]:
    """For each frame, the pixels from which the flow leads, in a few steps, to another label."""
    shape, found = frames[0].labels.shape, [np.zeros(each.labels.shape, bool) for each in frames]
    onward = [(at, at + 1, link.backward, link.weight) for at, link in enumerate(links)]
    back = [(at + 1, at, link.forward, link.weight) for at, link in enumerate(links)][::-1]
    for steps in (onward, back):
        left = np.zeros(shape, np.int16)
        for last, at, motion, weight in steps:
            both = motion.pulled(np.dstack([frames[last].labels, left]), cv2.INTER_NEAREST)
            left = np.where(both[..., 0] != frames[at].labels, _STEPS, np.maximum(both[..., 1] - 1, 0))
            left *= motion.trusted(shape) & (weight > 0)
            found[at] |= left > 0
    return [cv2.morphologyEx(each.view(np.uint8), cv2.MORPH_CLOSE, _GAPS).view(bool) for each in found]


def _starts(pixels: Sequence[np.ndarray]) -> np.ndarray:
    return np.cumsum([0, *map(len, pixels)])


def _along_flow(frames: Sequence[Frame], pixels: Sequence[np.ndarray], links: Sequence[Link]) -> Term:
    """An edge from each pixel to where it lies in the next frame, and in the last."""
    shape, starts, edges, weights = frames[0].labels.shape, _starts(pixels), [], []

    def numbered(at: int) -> np.ndarray:
        numbers = np.full(np.prod(shape), -1, np.int32)
        numbers[pixels[at]] = np.arange(starts[at], starts[at + 1])
        return numbers

    for at, (here, there) in enumerate(pairwise(map(numbered, range(len(pixels))))):
        link, own, others = links[at], pixels[at], pixels[at + 1]
        (ahead, trust), (behind, trust_back) = (
            link.forward.links(own, shape),
            link.backward.links(others, shape),
        )
        ahead, behind = there[ahead], here[behind]
        # Most edges are found from both ends, and then one of twice the weight will do.
        twice = np.flatnonzero(behind >= 0)
        twice = twice[ahead[behind[twice] - starts[at]] == twice + starts[at + 1]]
        trust[behind[twice] - starts[at]] += trust_back[twice]
        trust_back[twice] = 0
        for pair, along in (((here[own], ahead), trust), ((behind, there[others]), trust_back)):
            kept = (along > 0) & (np.minimum(*pair) >= 0)
            edges.append(np.column_stack(pair)[kept])
            weights.append(link.weight * along[kept])
    thin = np.concatenate(
        [too_thin(each.labels).ravel()[own] for each, own in zip(frames, pixels, strict=True)]
    )
    ends = np.concatenate(edges)
    return Potts(ends, np.concatenate(weights) * np.where(thin[ends[:, 0]] | thin[ends[:, 1]], _THIN, 1))
