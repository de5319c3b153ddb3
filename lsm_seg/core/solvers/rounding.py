"""From relaxed solutions to the labelling of least energy that can be found."""

import math
from dataclasses import replace

import numpy as np

from lsm_seg.core.solvers.certificate import Certificate
from lsm_seg.core.solvers.problem import Problem


class Rounding:
    """Keeps the best `labels` offered so far, and their `energy`."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.labels, self.energy = np.zeros(0, np.intp), math.inf

    def offer(self, marginals: np.ndarray, total: np.ndarray | None = None) -> None:
        """Try the most probable labels; with two labels and the point `total`, every threshold too."""
        self._try(marginals.argmax(axis=1))
        if total is not None and self._problem.tight:
            self._try(self._best_threshold(total[:, 1] - total[:, 0]))

    def improve(self, certificate: Certificate) -> Certificate:
        """At ε = 0 a labelling is a relaxed solution too, and often a better one."""
        lower = -self.energy - self._problem.allowance
        if lower < certificate.lower:
            return certificate
        return replace(certificate, marginals=self._problem.one_hot(self.labels), lower=lower)

    def _try(self, labels: np.ndarray) -> None:
        labels = self._problem.without_forbidden(labels)
        if (energy := self._problem.energy(labels)) < self.energy:
            self.labels, self.energy = labels, energy

    def _best_threshold(self, preference: np.ndarray) -> np.ndarray:
        """Give label 0 to the k variables that prefer it most, for the best k.

        Along that order the greedy vertex holds each label's gains, so one pass prices every k.
        """
        problem = self._problem
        order = np.argsort(-preference, kind="stable")
        ranks = np.empty_like(problem.unary)
        ranks[order, 1] = np.linspace(0, 1, problem.variables)
        ranks[:, 0] = 1 - ranks[:, 1]
        vertex = np.empty_like(ranks)
        problem.greedy(ranks, vertex=vertex)
        changes = np.cumsum((vertex[:, 0] - vertex[:, 1])[order], dtype=np.float64)
        labels = np.ones(problem.variables, np.intp)
        labels[order[: np.argmin(np.concatenate([[0], changes]))]] = 0
        return labels
