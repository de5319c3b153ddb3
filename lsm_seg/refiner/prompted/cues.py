"""What speaks for and against each patch being the object. A change here needs new weights."""

from typing import NamedTuple

import numpy as np

from lsm_seg.refiner.features import sigmoid
from lsm_seg.refiner.prompted.graph import Graph
from lsm_seg.refiner.prompted.patches import COUNT, STEP

Cues = list[np.ndarray | float]
_REACH_CUES, _BOX_CUES, _TIGHTNESS_CUES, _CUT_CUES = 9, 5, 4, 26


class Seeds(NamedTuple):
    """The patches that are marked as the object and as anything else.

    Attributes:
        box: ((top, left), (bottom, right)) in shares of the picture's height and width, or None.
    """

    inside: np.ndarray
    outside: np.ndarray
    box: np.ndarray | None = None


class Witness:
    """Gathers the cues of one picture."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.patches = graph, graph.patches
        self._mass = self.patches.area / STEP**2
        self._costs = graph.barrier + 0.004 * graph.span, graph.barrier**2 + 0.0002 * graph.span
        self._look_alikes = [table @ self._mass for table in graph.alike]
        numbers = self.patches.numbers
        lines = numbers[0], numbers[-1], numbers[:, 0], numbers[:, -1]
        sides = np.array([np.bincount(line, minlength=len(self._mass)) > 0 for line in lines])
        self.frame = np.asarray(sides.any(axis=0))
        # An object often touches one or two sides of the picture, and seldom three.
        ranked = np.sort([self._reach(side)[:6] for side in sides], axis=0)
        self._lasting: Cues = [*ranked[0], *ranked[2], *ranked[3, 3:], self.patches.texture[:, 2]]
        self._lasting += [np.log(self._mass + 0.05), np.log(self._look_alikes[0] + 0.1) / 2]

    def of_prompts(self, seeds: Seeds, last: np.ndarray | None) -> Cues:
        """The cues that stay as they are while the cut is refitted. `last` is the cut being corrected."""
        inset = self._inset(seeds.box)
        outside = seeds.outside | (inset.min(axis=1) < 0)
        cues = [*self._lasting, *self._reach(seeds.inside), *self._reach(outside)]
        cues += [seeds.inside, seeds.outside, *self._walk([seeds.inside, outside, 0.01 * self.frame])]
        if seeds.box is None:
            cues += [0.0] * _BOX_CUES
        else:
            depth = np.clip(inset / (np.diff(seeds.box, axis=0) * self.patches.numbers.shape / 2), -0.3, 1)
            edge = np.clip(inset.min(axis=1) / STEP, -1, 2)
            cues += [1.0, 2 * depth.min(axis=1), 2 * depth.max(axis=1), np.hypot(*(1 - depth).T), edge]
        if last is None:
            return cues + [0.0] * (2 * _REACH_CUES + 5)
        cues += [1.0, np.clip(last, -8, 8) / 4, np.tanh(last)]
        for marked, sign in ((seeds.inside, 1), (seeds.outside, -1)):
            # A prompt that the last cut disobeys points at the whole of its error.
            disobeyed, right = marked & (sign * last < 0), sigmoid(sign * last)
            within = self.graph.distances(disobeyed, self._on_borders(right), highest=True)
            cues += [*self._reach(disobeyed), 2 - 2 * np.minimum(within, 1)]
        return cues

    def of_cut(self, seeds: Seeds, logit: np.ndarray | None, turn: int) -> Cues:
        """Colour and texture models fitted to the cut so far, its shape, and how it hangs together."""
        if logit is None:
            return [0.0] * _CUT_CUES
        graph, share = self.graph, sigmoid(logit)
        sides = sigmoid(np.stack([2 * logit, -2 * logit])) * self._mass
        sizes = sides.sum(axis=1, keepdims=True) + 1e-3
        cues: Cues = [1.0, float(turn), np.clip(logit, -8, 8) / 4, 2 * share - 1]
        cues += [np.log(sizes[0, 0] / COUNT + 1e-3) / 2 + 1]
        for table, total in zip(graph.alike, self._look_alikes, strict=True):
            own = table @ sides[0]
            own, rest = np.log(own + 0.02), np.log(total - own + 0.02)
            cues += [(own - rest) / 3, (own + rest) / 6]
        counts = sides @ self.patches.words
        cues += [
            self.patches.words @ np.log((counts[0] / sizes[0] + 1e-3) / (counts[1] / sizes[1] + 1e-3)) / 2
        ]
        around = graph.among_neighbours(share)
        cues += [2 * around - 1, 2 * graph.among_neighbours(around) - 1]
        cues += [2 * self.patches.blurred(share, steps) - 1 for steps in (0.8, 2, 4)]
        core = seeds.inside if seeds.inside.any() else logit >= logit.max()
        beyond = seeds.outside | (self.frame & (logit < 0))
        for start, against in ((core, 1 - share), (beyond, share)):
            cost = self._on_borders(against)
            cues += [2 * np.minimum(graph.distances(start, cost, highest=True), 1) - 1]
            cues += [np.log(graph.distances(start, cost**2 * graph.span) + 0.05) / 2]
        anchors = 0.004 * (2 * share - 1) ** 2
        cues += self._walk([anchors * (logit > 0) + seeds.inside, anchors * (logit < 0) + seeds.outside])
        return cues + self._tightness(seeds.box, share)

    def stacked(self, cues: Cues) -> np.ndarray:
        table = np.empty((len(cues), len(self._mass)), np.float32)
        for row, cue in zip(table, cues, strict=True):
            row[:] = cue
        return table

    def _reach(self, seeds: np.ndarray) -> Cues:
        """How near each patch is to some seeds, along the borders and in looks. No seeds are far from all."""
        graph, count = self.graph, np.count_nonzero(seeds)
        if not count:
            return [0.0] * _REACH_CUES
        apart = [graph.distances(seeds, cost) for cost in (*self._costs, graph.span / 100)]
        cues: Cues = [
            1 - np.log(np.minimum(each, 8) + least) / 2
            for each, least in zip(apart, (0.01, 0.001, 0.01), strict=True)
        ]
        rows = graph.alike[0][seeds]
        looks = (
            rows.mean(axis=0),
            rows.max(axis=0),
            self.patches.words @ self.patches.words[seeds].mean(axis=0),
        )
        cues += [np.log(np.where(seeds, each.max(), each) + 3e-4) / 3 + 2.7 for each in looks]
        cues += [np.log(graph.alike[1][seeds].sum(axis=0) + seeds + 1e-4) / 4 + 2.3]
        return [
            *cues,
            2 - 2 * np.sqrt(np.minimum(graph.distances(seeds, graph.barrier, True), 1)),
            1 + np.log(count) / 4,
        ]

    def _walk(self, ends: list[np.ndarray]) -> Cues:
        chances = self.graph.arrivals(np.array(ends, np.float64))
        return [*(np.log(chances + 1e-4) / 3 + 1), 2 * chances[0] / (chances.sum(axis=0) + 1e-9) - 1]

    def _on_borders(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(values[self.graph.first], values[self.graph.second])

    def _inset(self, box: np.ndarray | None) -> np.ndarray:
        """(N, 2): how far inside the box's rows and columns each centre lies, in working pixels."""
        if box is None:
            return np.ones_like(self.patches.centre)
        start, stop = box * self.patches.numbers.shape - 0.5
        return np.minimum(self.patches.centre - start, stop - self.patches.centre)

    def _tightness(self, box: np.ndarray | None, share: np.ndarray) -> Cues:
        """The object crosses each row and column of its box: how well is a patch's own crossed, and by it?"""
        if box is None:
            return [0.0] * _TIGHTNESS_CUES
        cells = share.reshape(self.patches.grid)
        best = np.array(np.broadcast_arrays(*(cells.max(axis, keepdims=True) for axis in (0, 1)))).reshape(
            2, -1
        )
        filled = share @ self._mass / (COUNT * np.diff(box, axis=0).prod())
        weakest = best.min(axis=0)
        return [
            2 * weakest - 1,
            2 * best.max(axis=0) - 1,
            2 * share / (weakest + 1e-3) - 1,
            4 * min(filled, 1) - 2,
        ]
