"""What a pixel's colour says of its class, by the pixels around it: histograms on a grid of cells."""

from typing import NamedTuple

import cv2
import numpy as np

from lsm_seg._base.compiled import inner_kernel

CELL = 16
_NEAR_CELLS_A_FAR = 4
FAR_CELL = CELL * _NEAR_CELLS_A_FAR
_LUMA_STEP, _CHROMA_STEP = 20, 12
_LUMA_BINS, _CHROMA_BINS = 14, 36
_CHROMA_LEVELS = 256 // _CHROMA_STEP + 2
_BINS = _LUMA_BINS * _CHROMA_BINS
# The commonest chromas of a window have a bin each, and the rarer ones take turns in the other half.
_BIN_OF_RANK = np.r_[
    : _CHROMA_BINS // 2, np.resize(np.r_[_CHROMA_BINS // 2 : _CHROMA_BINS], _CHROMA_LEVELS**2)
]
_UNSEEN = 2e-3  # the fraction of a class that any colour is granted


class ColourEvidence(NamedTuple):
    """Log-odds for a class against the rest. Likelihoods ignore its size, which spares a small one."""

    near: np.ndarray  # the ratio of likelihoods within about a cell
    far: np.ndarray  # the same within about a far cell
    majority: np.ndarray  # the odds among the pixels of this colour, as far away


def colour_bins(ycc: np.ndarray) -> np.ndarray:
    """Each pixel's bin in two interleaved histograms, (2, *shape), from uint8 luma and two chromas."""
    levels = np.arange(256)
    bins = np.zeros((2, *ycc.shape[:-1]), np.uint16)
    for half, own in enumerate(bins):
        luma = (levels + half * _LUMA_STEP // 2) // _LUMA_STEP
        chroma = ((levels + 1 + half * _CHROMA_STEP // 2) // _CHROMA_STEP).astype(np.uint16)
        cells = (chroma * _CHROMA_LEVELS).take(ycc[..., 1]) + chroma.take(ycc[..., 2])
        counts = np.bincount(cells[..., ::2, ::2].ravel(), minlength=_CHROMA_LEVELS**2)
        ranks = np.argsort(np.argsort(-counts, kind="stable"))
        own += _BIN_OF_RANK[ranks].astype(np.uint16).take(cells)
        own += (luma * _CHROMA_BINS + half * _BINS).astype(np.uint16).take(ycc[..., 0])
    return bins


def colour_evidence(bins: np.ndarray, probability: np.ndarray, planes_a_cell: int = 1) -> ColourEvidence:
    """For a class that has the given `probability` in a picture, or in a volume whose cells span planes."""
    *_, height, width = probability.shape
    planes = np.ascontiguousarray(probability, np.float32).reshape(-1, height, width)
    plane_bins = bins.reshape(2, *planes.shape)
    rows, columns = (-(-size // FAR_CELL) for size in (height, width))
    slabs = -(-len(planes) // planes_a_cell)
    near = np.zeros((slabs, rows * _NEAR_CELLS_A_FAR, columns * _NEAR_CELLS_A_FAR, 2 * _BINS, 2), np.float32)
    far = np.zeros((slabs, rows, columns, 2 * _BINS, 2), np.float32)
    for index, plane in enumerate(planes):
        _count(*plane_bins[:, index], plane, near[index // planes_a_cell], far[index // planes_a_cell])
    odds = []
    for counts, cell in ((near, CELL), (far, FAR_CELL)):
        counts = _spread(counts)
        masses = (np.ones(2 * _BINS, np.float32) @ counts)[..., None, :]
        found = np.empty((len(planes), 4, height, width), np.float32)
        for index, out in enumerate(found):
            slab = index // planes_a_cell
            _look_up(*plane_bins[:, index], counts[slab], masses[slab], cell, out)
        own, rest, own_mass, rest_mass = found.swapaxes(0, 1)
        odds.append(_log_ratio(own / (own_mass + 1) + _UNSEEN, rest / (rest_mass + 1) + _UNSEEN))
    odds.append(_log_ratio(own + 1, rest + 1))
    return ColourEvidence(*(each.reshape(probability.shape) for each in odds))


def _log_ratio(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.log(np.divide(first, second, out=first), out=first)


def _spread(counts: np.ndarray) -> np.ndarray:
    """Each cell also gets half of its neighbours' counts, along every axis."""
    taps, one = np.array([0.5, 1, 0.5], np.float32), np.ones(1, np.float32)
    for axis in range(3):
        if counts.shape[axis] > 1:
            for lines in counts.reshape(int(np.prod(counts.shape[:axis])), counts.shape[axis], -1):
                lines[...] = cv2.sepFilter2D(lines, -1, one, taps, borderType=cv2.BORDER_CONSTANT)
    return counts


@inner_kernel
def _count(
    first: np.ndarray, second: np.ndarray, probability: np.ndarray, near: np.ndarray, far: np.ndarray
) -> None:
    for y in range(probability.shape[0]):
        for x in range(probability.shape[1]):
            for slot in (first[y, x], second[y, x]):
                near[y // CELL, x // CELL, slot, 0] += probability[y, x]
                near[y // CELL, x // CELL, slot, 1] += 1 - probability[y, x]
                far[y // FAR_CELL, x // FAR_CELL, slot, 0] += probability[y, x]
                far[y // FAR_CELL, x // FAR_CELL, slot, 1] += 1 - probability[y, x]


@inner_kernel
def _look_up(
    first: np.ndarray, second: np.ndarray, counts: np.ndarray, masses: np.ndarray, cell: int, out: np.ndarray
) -> None:
    """Interpolate between the four nearest cells: both sides' counts of the pixel's colour, then of any."""
    step, one, half = np.float32(1 / cell), np.float32(1), np.float32(0.5)
    for y in range(first.shape[0]):
        down = max((np.float32(y) + half) * step - half, np.float32(0))
        top = np.uint32(down)
        bottom = np.uint32(min(top + 1, counts.shape[0] - 1))
        down -= np.float32(top)
        for x in range(first.shape[1]):
            across = max((np.float32(x) + half) * step - half, np.float32(0))
            left = np.uint32(across)
            right = np.uint32(min(left + 1, counts.shape[1] - 1))
            across -= np.float32(left)
            a, b = first[y, x], second[y, x]
            own = rest = own_mass = rest_mass = np.float32(0)
            for row, row_weight in ((top, one - down), (bottom, down)):
                for column, weight in ((left, row_weight * (one - across)), (right, row_weight * across)):
                    own += weight * (counts[row, column, a, 0] + counts[row, column, b, 0])
                    rest += weight * (counts[row, column, a, 1] + counts[row, column, b, 1])
                    own_mass += weight * masses[row, column, 0, 0]
                    rest_mass += weight * masses[row, column, 0, 1]
            out[0, y, x], out[1, y, x], out[2, y, x], out[3, y, x] = own, rest, own_mass, rest_mass
