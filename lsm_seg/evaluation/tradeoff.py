"""How ε trades accuracy against iterations: Frank-Wolfe's course, normalised as in the thesis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsm_seg.core.solvers.frank_wolfe import frank_wolfe
from lsm_seg.core.solvers.problem import Problem
from lsm_seg.core.solvers.progress import Goal, Progress
from lsm_seg.core.terms.protocol import Part
from lsm_seg.engine.infer.problem import build_problem
from lsm_seg.engine.read.source import SampleSource
from lsm_seg.models import ModelConfig
from lsm_seg.runner.inference import dense_sample

TRADEOFF_FORMAT = 1
_PRECISION = 1e-3  # in nats a pixel: far finer than the figure shows
_VERTEX_SLACK = 0.1  # of the gap, so that the curves are those of nearly exact vertices


@dataclass(frozen=True)
class Tradeoff:
    """Curves of the shape (ε, iterations), each the mean over images of a curve scaled to at most 1."""

    epsilons: Sequence[float]
    gap: np.ndarray
    lovasz: np.ndarray
    discrete: np.ndarray

    @classmethod
    def of(cls, epsilons: Sequence[float], courses: Sequence[np.ndarray]) -> "Tradeoff":
        """From each image's `follow`."""
        return cls(epsilons, *np.mean([_normalised(course) for course in courses], axis=0))

    def iterations_to(self, gap: float) -> list[int | None]:
        """For each ε, the first iteration at which the mean gap is at most `gap`, if there is one."""
        return [int(reached.argmax()) + 1 if reached.any() else None for reached in self.gap <= gap]

    def summary(self, gaps: Sequence[float]) -> dict[str, Any]:
        return {
            "version": TRADEOFF_FORMAT,
            "epsilons": list(self.epsilons),
            "iterations_to_gap": {f"{gap:g}": self.iterations_to(gap) for gap in gaps},
            **{name: getattr(self, name).tolist() for name in ("gap", "lovasz", "discrete")},
        }


def _normalised(course: np.ndarray) -> np.ndarray:
    """Over all ε, the largest gap becomes 1, and each objective runs from 0 to 1."""
    low = course.min(axis=(1, 2), keepdims=True)
    low[0] = 0
    extent = course.max(axis=(1, 2), keepdims=True) - low
    return (course - low) / np.where(extent > 0, extent, 1)


def follow(unary: np.ndarray, parts: list[Part], epsilons: Sequence[float], iterations: int) -> np.ndarray:
    """(3, ε, iterations): the gap, the Lovász extension at the marginals, and the energy of their peaks."""
    return np.stack([_follow_one(unary, parts, epsilon, iterations) for epsilon in epsilons], axis=1)


def _follow_one(unary: np.ndarray, parts: list[Part], epsilon: float, iterations: int) -> np.ndarray:
    problem = Problem(unary, parts, epsilon, _PRECISION)
    course = np.empty((3, iterations))

    def record(now: Progress) -> None:
        objectives = problem.greedy(now.marginals, _PRECISION), problem.energy(now.marginals.argmax(axis=1))
        # To the end, since a run that reaches its optimum early stays there.
        course[:, now.iteration - 1 :] = np.r_[now.gap, np.add(objectives, problem.offset)][:, None]

    frank_wolfe(problem, Goal(epsilon, 0, iterations, record), vertex_slack=_VERTEX_SLACK)
    return course


def follow_image(
    files: SampleSource, config: ModelConfig, epsilons: Sequence[float], iterations: int
) -> np.ndarray:
    problem = build_problem(dense_sample(files), config, shortcuts=False)
    energies = problem.potentials.rows
    parts = [part for term in problem.terms for part in term.parts(*energies.shape)]
    return follow(energies, parts, epsilons, iterations)
