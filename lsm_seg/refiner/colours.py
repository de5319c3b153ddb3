"""What a pixel's colour says of its class, by the pixels around it: histograms on a grid of cells."""

from typing import NamedTuple

import numpy as np

from lsm_seg._base.compiled import inner_kernel

CELL = 16
_NEAR_CELLS_A_FAR = 4
_FAR_CELL = CELL * _NEAR_CELLS_A_FAR
_LUMA_STEP, _CHROMA_STEP = 20, 12
_LUMA_BINS, _CHROMA_BINS = 14, 36
_CHROMA_LEVELS = 256 // _CHROMA_STEP + 2
# The commonest chromas of a window have a bin each, and the rarer ones take turns in the other half.
_BIN_OF_RANK = np.r_[
    : _CHROMA_BINS // 2, np.resize(np.r_[_CHROMA_BINS // 2 : _CHROMA_BINS], _CHROMA_LEVELS**2)
]
# For each of two staggered histograms, the level of each value.
_VALUES, _HALVES = np.arange(256, dtype=np.uint16), np.array([[0], [1]], np.uint16)
_LUMAS = (_VALUES + _HALVES * _LUMA_STEP // 2) // _LUMA_STEP
_CHROMAS = (_VALUES + 1 + _HALVES * _CHROMA_STEP // 2) // _CHROMA_STEP
_UNSEEN = 2e-3  # the fraction of a class that any colour is granted


class ColourEvidence(NamedTuple):
    """Log-odds for a class against the rest. Likelihoods ignore its size, which spares a small one."""

    near: np.ndarray  # the ratio of likelihoods within about a cell
    far: np.ndarray  # the same within about a far cell
    majority: np.ndarray  # the odds among the pixels of this colour, as far away


def colour_evidence(ycc: np.ndarray, probability: np.ndarray, planes_a_cell: int = 1) -> ColourEvidence:
    """For a class that has the given `probability` in a picture, or in a volume whose cells span planes.

    `ycc` is uint8 luma and two chromas.
    """
    *_, height, width = probability.shape
    planes = np.ascontiguousarray(probability, np.float32).reshape(-1, height, width)
    slots, used = _slots(np.ascontiguousarray(ycc).reshape(*planes.shape, 3))
    grid = np.array([-(-len(planes) // planes_a_cell), -(-height // _FAR_CELL), -(-width // _FAR_CELL)])
    cells = np.zeros((grid[0], *grid[1:] * _NEAR_CELLS_A_FAR, used, 2), np.float32)
    for index, plane in enumerate(planes):
        _count(slots[index], plane, cells[index // planes_a_cell])
    far = cells.reshape(*grid[:2], _NEAR_CELLS_A_FAR, grid[2], _NEAR_CELLS_A_FAR, used, 2).sum(axis=(2, 4))
    ratios = np.empty((3, *planes.shape), np.float32)
    for counts, cell, likelihoods in ((cells, CELL, ratios[0]), (far, _FAR_CELL, ratios[1])):
        _spread(counts)
        masses = np.ones(used, np.float32) @ counts
        for index, own in enumerate(slots):
            slab = index // planes_a_cell
            _look_up(own, counts[slab], masses[slab], cell, likelihoods[index], ratios[2, index])
    return ColourEvidence(*np.log(ratios, out=ratios).reshape(3, *probability.shape))


def _spread(counts: np.ndarray) -> None:
    """Each cell also gets half of its neighbours' counts, along every axis."""
    for lines in (counts.swapaxes(0, axis) for axis in range(3) if counts.shape[axis] > 1):
        half = np.float32(0.5) * lines
        lines[1:] += half[:-1]
        lines[:-1] += half[1:]


def _slots(ycc: np.ndarray) -> tuple[np.ndarray, int]:
    """Each pixel's two bins, and how many there are. Most colours are absent, and those get none."""
    some, bins = ycc[:, ::2, ::2], np.empty((2, _CHROMA_LEVELS**2), np.uint16)
    for chroma, own in zip(_CHROMAS, bins, strict=True):
        cells = (chroma * _CHROMA_LEVELS).take(some[..., 1]) + chroma.take(some[..., 2])
        counts = np.bincount(cells.ravel(), minlength=len(own))
        own[np.argsort(-counts, kind="stable")] = _BIN_OF_RANK[: len(own)]
    slots = np.empty((*ycc.shape[:-1], 2), np.uint16)
    known = np.zeros((2, _LUMA_BINS, _CHROMA_BINS), np.uint16)
    return slots, _number(ycc.reshape(-1, 3), _LUMAS, _CHROMAS, bins, known, slots.reshape(-1, 2))


@inner_kernel
def _number(
    ycc: np.ndarray,
    lumas: np.ndarray,
    chromas: np.ndarray,
    bins: np.ndarray,
    known: np.ndarray,
    out: np.ndarray,
) -> int:
    used = 1  # `known` has 0 for a bin without a slot.
    for at in range(len(ycc)):
        for half in range(2):
            luma = lumas[half, ycc[at, 0]]
            chroma = bins[
                half, np.uint32(chromas[half, ycc[at, 1]] * _CHROMA_LEVELS + chromas[half, ycc[at, 2]])
            ]
            if known[half, luma, chroma] == 0:
                known[half, luma, chroma] = used
                used += 1
            out[at, half] = known[half, luma, chroma]
    return used


@inner_kernel
def _count(slots: np.ndarray, probability: np.ndarray, cells: np.ndarray) -> None:
    for y in range(probability.shape[0]):
        for x in range(probability.shape[1]):
            row, column, own = np.uint32(y // CELL), np.uint32(x // CELL), probability[y, x]
            for slot in (slots[y, x, 0], slots[y, x, 1]):
                cells[row, column, slot, 0] += own
                cells[row, column, slot, 1] += np.float32(1) - own


@inner_kernel
def _look_up(
    slots: np.ndarray,
    counts: np.ndarray,
    masses: np.ndarray,
    cell: int,
    likelihoods: np.ndarray,
    odds: np.ndarray,
) -> None:
    """Both ratios for each pixel's colour, from counts interpolated between the four nearest cells."""
    step, one, half, unseen = np.float32(1 / cell), np.float32(1), np.float32(0.5), np.float32(_UNSEEN)
    for y in range(slots.shape[0]):
        down = max((np.float32(y) + half) * step - half, np.float32(0))
        top = np.uint32(down)
        bottom = np.uint32(min(top + 1, counts.shape[0] - 1))
        down -= np.float32(top)
        for x in range(slots.shape[1]):
            across = max((np.float32(x) + half) * step - half, np.float32(0))
            left = np.uint32(across)
            right = np.uint32(min(left + 1, counts.shape[1] - 1))
            across -= np.float32(left)
            a, b = slots[y, x, 0], slots[y, x, 1]
            own, rest, own_mass, rest_mass = np.float32(0), np.float32(0), one, one
            for row, row_weight in ((top, one - down), (bottom, down)):
                for column, weight in ((left, row_weight * (one - across)), (right, row_weight * across)):
                    own += weight * (counts[row, column, a, 0] + counts[row, column, b, 0])
                    rest += weight * (counts[row, column, a, 1] + counts[row, column, b, 1])
                    own_mass += weight * masses[row, column, 0]
                    rest_mass += weight * masses[row, column, 1]
            likelihoods[y, x] = (
                (own + unseen * own_mass) * rest_mass / ((rest + unseen * rest_mass) * own_mass)
            )
            odds[y, x] = (own + one) / (rest + one)
