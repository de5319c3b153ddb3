"""Refining adds no specks: a tiny piece of a class stays only in place of one that the input has."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lsm_seg._base.compiled import inner_kernel
from lsm_seg.refiner.probabilities import likeliest

SPECK = 32  # A piece with fewer pixels is one. Pixels are joined by their sides.
_LEAD = 1e-3  # of the surrounding class over a speck's, in probability
_FRAME = -2


class Levelled(NamedTuple):
    """The `rows` of marginals that are in new specks, the `labels` around them, and their distributions."""

    rows: np.ndarray
    labels: np.ndarray
    before: np.ndarray
    after: np.ndarray

    @property
    def gained_odds(self) -> np.ndarray:
        """How far the log-odds of each row's label have risen."""
        own = np.arange(len(self.rows)), self.labels
        after, before = (each[own].astype(np.float64) for each in (self.after, self.before))
        return np.log(after / (1 - after) * (1 - before) / before)

    def within(self, marginals: np.ndarray) -> np.ndarray:
        changed = marginals.copy()
        changed[self.rows] = self.after
        return changed


@dataclass(frozen=True, eq=False)
class Specks:
    """Attributes:
    given: the input's labels.
    labels: the likeliest classes before the solver.
    fixed: the pixels that must keep theirs.
    """

    given: np.ndarray
    labels: np.ndarray
    fixed: np.ndarray

    @classmethod
    def levelled(cls, planes: np.ndarray, given: np.ndarray, fixed: np.ndarray) -> "Specks":
        """Takes them out of (L, *shape) probabilities, in place."""
        specks, rows = cls(given, likeliest(planes), fixed), planes.reshape(len(planes), -1).T
        pixels, labels = specks._new(specks.labels, fixed)
        rows[pixels] = _favouring(rows[pixels], labels)
        specks.labels.flat[pixels] = labels
        return specks

    def among(self, variables: np.ndarray, marginals: np.ndarray) -> Levelled:
        """The new specks in the marginals of the rising pixels `variables`."""
        found, fixed = self.labels.copy(), np.ones_like(self.fixed)
        found.flat[variables], fixed.flat[variables] = marginals.argmax(axis=1), self.fixed.flat[variables]
        pixels, labels = self._new(found, fixed)
        rows = variables.searchsorted(pixels)
        allowed = marginals[rows, labels] > 0
        rows, labels = rows[allowed], labels[allowed]
        return Levelled(rows, labels, marginals[rows], _favouring(marginals[rows], labels))

    def _new(self, labels: np.ndarray, fixed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pixels of new specks, and the class around each."""
        framed, given = (
            np.pad(each.astype(np.int32, copy=False), 1, constant_values=_FRAME)
            for each in (labels, self.given)
        )
        steps = np.array(framed.strides) // framed.itemsize
        sizes = int(labels.max()) + 1, SPECK, 2 * SPECK
        room = np.zeros(framed.size, bool), *(np.zeros(size, np.int64) for size in sizes)
        _absorb(
            framed.ravel(), given.ravel(), np.pad(fixed, 1).ravel(), np.concatenate([steps, -steps]), room
        )
        after = framed[(slice(1, -1),) * labels.ndim]
        changed = after != labels
        return np.flatnonzero(changed), after[changed]


def _favouring(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each distribution, moved straight towards its label until that just leads."""
    own = np.arange(len(rows)), labels
    added = rows.max(axis=1, initial=0) - rows[own] + _LEAD
    rows[own] += added
    return rows / (1 + added[:, None])


@inner_kernel
def _absorb(
    labels: np.ndarray, given: np.ndarray, fixed: np.ndarray, steps: np.ndarray, room: tuple[np.ndarray, ...]
) -> None:
    """Give each new speck the class around it. The arrays are flat, framed, and used up."""
    marks, votes, piece, former = room
    for start in range(labels.size):
        label = labels[start]
        # Only a piece's first pixel need be looked at. One that joins another speck is looked at again.
        looking = label != _FRAME and label != labels[start - 1] and label != labels[start - steps[0]]
        while looking:
            speck = piece[: _flood(labels, steps, start, marks, piece)]
            looking = len(speck) < SPECK and not _stays(
                speck, labels[start], given, fixed, steps, marks, former
            )
            if looking:
                around = _around(speck, labels, steps, votes)
                looking = around != labels[start]
                for pixel in speck:
                    labels[pixel] = around


@inner_kernel
def _stays(
    speck: np.ndarray,
    label: int,
    given: np.ndarray,
    fixed: np.ndarray,
    steps: np.ndarray,
    marks: np.ndarray,
    former: np.ndarray,
) -> bool:
    """Whether it is fixed, or the first to stand for a piece of the input's of at most twice its size."""
    for pixel in speck:
        if fixed[pixel]:
            return True
    for pixel in speck:
        if given[pixel] == label:
            size = _flood(given, steps, pixel, marks, former[: 2 * len(speck) + 1])
            if size <= 2 * len(speck):
                for own in former[:size]:
                    given[own] = _FRAME
                fixed[pixel] = True
                return True
    return False


@inner_kernel
def _around(speck: np.ndarray, labels: np.ndarray, steps: np.ndarray, votes: np.ndarray) -> int:
    """The class that has most of its border, or its own if it is the whole picture."""
    own = best = labels[speck[0]]
    for label in range(len(votes)):
        votes[label] = 0
    for pixel in speck:
        for step in steps:
            other = labels[pixel + step]
            if other != own and other != _FRAME:
                votes[other] += 1
                best = other if votes[other] > votes[best] else best
    return best


@inner_kernel
def _flood(labels: np.ndarray, steps: np.ndarray, start: int, marks: np.ndarray, piece: np.ndarray) -> int:
    """Fill `piece` with the pixels of that at `start`, as far as they fit, and count them."""
    piece[0], marks[start], size, at = start, True, 1, 0
    while at < size:
        for step in steps:
            other = piece[at] + step
            if size < len(piece) and labels[other] == labels[start] and not marks[other]:
                piece[size], marks[other] = other, True
                size += 1
        at += 1
    for pixel in piece[:size]:
        marks[pixel] = False
    return size
