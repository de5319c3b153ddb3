"""How patches relate: which touch and how strong the border between them is, and which look alike."""

from typing import NamedTuple

import cv2
import numpy as np

from lsm_seg._base.compiled import inner_kernel
from lsm_seg.refiner.features import sigmoid
from lsm_seg.refiner.prompted.patches import STEP, Patches
from lsm_seg.refiner.prompted.perceptron import Perceptron

FAR = 100.0  # the distance from nothing
_LEAK = 1e-5


class Borders(NamedTuple):
    """Pairs of patches that touch, the lower number first, and (cues, pairs) of how they differ."""

    first: np.ndarray
    second: np.ndarray
    length: np.ndarray
    cues: np.ndarray


def find_borders(patches: Patches) -> Borders:
    numbers, count = patches.numbers, len(patches.area)
    keys, contrasts = [], []
    blurred = [patches.tones, *(cv2.GaussianBlur(patches.tones, (0, 0), sigma) for sigma in (1.2, 3))]
    for differ, stride in (
        (numbers[:-1] != numbers[1:], numbers.shape[1]),
        (numbers[:, :-1] != numbers[:, 1:], 1),
    ):
        here = np.ravel_multi_index(np.nonzero(differ), numbers.shape)
        ends = numbers.take(here), numbers.take(here + stride)
        keys.append(np.minimum(*ends) * count + np.maximum(*ends))
        steps = [
            tones.reshape(-1, 3).take(here, 0) - tones.reshape(-1, 3).take(here + stride, 0)
            for tones in blurred
        ]
        contrasts.append([part for step in steps for part in (np.abs(step[:, 0]), _hue(step))])
    pairs, pair_of, length = np.unique(np.concatenate(keys), return_inverse=True, return_counts=True)
    first, second = np.divmod(pairs, count)
    across = [np.bincount(pair_of, part) / length for part in np.concatenate(contrasts, axis=1)]

    def gap(values: np.ndarray) -> np.ndarray:
        return values[first] - values[second]

    shade, wider = gap(patches.colour), gap(patches.blurred(patches.colour, 1.0))
    tint = gap(patches.colour[:, 1:] / (patches.colour[:, :1] + 10))  # the same in light and in shade
    across += [np.abs(shade[:, 0]), _hue(shade), np.abs(wider[:, 0]), _hue(wider), 40 * np.hypot(*tint.T)]
    cues = [np.log(part + 0.3) - 1 for part in across]
    # A border counts for more where there are no others.
    for cue in (cues[2], cues[3], cues[6], cues[7]):
        sums = np.bincount(first, cue * length, count) + np.bincount(second, cue * length, count)
        usual = sums / np.maximum(np.bincount(first, length, count) + np.bincount(second, length, count), 1)
        around = patches.blurred(usual, 2.0)
        cues += [np.minimum(usual[first], usual[second]), around[first] + around[second]]
    roots = np.sqrt(patches.words)
    # Colours that meet all over the picture are parts of one pattern.
    met = patches.words[first].T @ (patches.words[second] * length[:, None].astype(np.float32))
    met += met.T
    often = met.sum(axis=0) + 1
    for table in (met / np.sqrt(np.outer(often, often)), met * often.sum() / np.outer(often, often)):
        cues.append(
            np.log(np.einsum("ew,ew->e", (patches.words @ table)[first], patches.words[second]) + 1e-3) / 2
        )
    for words in (roots, np.sqrt(patches.blurred(patches.words, 0.8))):
        cues.append(2 * np.einsum("ew,ew->e", words[first], words[second]) - 1)
    fine = patches.texture[:, 2]
    cues += [*np.abs(gap(patches.texture)).T, np.minimum(fine[first], fine[second]), np.log(length / STEP)]
    cues += [(patches.colour[first, 0] + patches.colour[second, 0]) / 50 - 2]
    cues += [np.log(np.minimum(patches.area[first], patches.area[second]) / STEP**2)]
    return Borders(first, second, length, np.array(cues, np.float32))


def _hue(differences: np.ndarray) -> np.ndarray:
    return np.sqrt(differences[:, 1] ** 2 + differences[:, 2] ** 2)


class Graph:
    """Attributes:
    barrier: the probability that a border parts two things.
    span: the distance between the centres on its sides, in steps.
    alike: (2, N, N), how alike any two patches look; the second also asks that they be near.
    """

    def __init__(self, patches: Patches, refine: Perceptron) -> None:
        self.patches = patches
        self.first, self.second, length, cues = find_borders(patches)
        self.barrier = sigmoid(refine(cues))
        self.span = np.hypot(*(patches.centre[self.first] - patches.centre[self.second]).T) / STEP
        self._conductance = length / STEP * (np.exp(-9 * np.sqrt(self.barrier)) + 1e-4)
        # A walk keeps to patches of neighbouring rows, so that its matrix is a narrow band.
        offsets, widest = self.second - self.first, patches.grid[1] + 2
        near = offsets <= widest
        self._laplacian = np.zeros((widest + 1, len(patches.area)), order="F")
        self._laplacian[offsets[near], self.first[near]] = -self._conductance[near]
        self._laplacian[0] = self._at_ends(self._conductance * near, self._conductance * near)
        spread = np.clip(patches.colour.std(axis=0).mean() / 14, 0.3, 1.3)
        colour = (patches.colour - patches.colour.mean(axis=0)) / (spread * np.array([9, 6, 6]))
        place = (patches.centre - patches.centre.mean(axis=0)) / (4 * STEP)
        self.alike = [_likeness([colour, patches.texture / 0.9]), _likeness([colour / 1.2, place])]

    def distances(self, seeds: np.ndarray, cost: np.ndarray, highest: bool = False) -> np.ndarray:
        """From the nearest seed: the sum of the borders' costs on the best path, or the highest of them."""
        found = np.where(seeds, np.float32(0), np.float32(FAR))
        _relax(self.first, self.second, cost.astype(np.float32, copy=False), highest, found)
        return found

    def arrivals(self, ends: np.ndarray) -> np.ndarray:
        """The chance that a random walk from each patch stops at each of (K, N) rates of stopping."""
        from scipy.linalg import solveh_banded

        bands = self._laplacian.copy(order="F")
        bands[0] += ends.sum(axis=0) + _LEAK
        return solveh_banded(bands, ends.T, overwrite_ab=True, lower=True, check_finite=False).T.clip(0)

    def among_neighbours(self, values: np.ndarray) -> np.ndarray:
        """The mean over the neighbours, with less weight beyond a strong border."""
        weight = self._conductance
        sums = self._at_ends(weight * values[self.second], weight * values[self.first])
        return (sums + 1e-3 * values) / (self._at_ends(weight, weight) + 1e-3)

    def _at_ends(self, of_first: np.ndarray, of_second: np.ndarray) -> np.ndarray:
        count = len(self.patches.area)
        return np.bincount(self.first, of_first, count) + np.bincount(self.second, of_second, count)


def _likeness(parts: list[np.ndarray]) -> np.ndarray:
    """(1 + d² / 6)^−4 for the distance d of each pair: a bell whose tail still ranks unlike patches."""
    points = np.hstack(parts, dtype=np.float32) / np.float32(6**0.5)
    squares, ones = (points**2).sum(axis=1, keepdims=True), np.ones((len(points), 1), np.float32)
    table = np.hstack([points, squares + 1, ones]) @ np.hstack([-2 * points, ones, squares]).T
    np.reciprocal(table, out=table)
    table *= table
    table *= table
    np.fill_diagonal(table, 0)  # A patch is no witness for itself.
    return table


@inner_kernel
def _relax(first: np.ndarray, second: np.ndarray, cost: np.ndarray, highest: bool, found: np.ndarray) -> None:
    """Bellman-Ford. The borders are in row order, so a few passes down and up are enough."""
    changed, last = True, len(cost) - 1
    while changed:
        changed = False
        for turn in range(2 * last + 2):
            border = turn if turn <= last else 2 * last + 1 - turn
            one, other = found[first[border]], found[second[border]]
            through = max(min(one, other), cost[border]) if highest else min(one, other) + cost[border]
            if through < max(one, other):
                found[first[border] if one > other else second[border]] = through
                changed = True
