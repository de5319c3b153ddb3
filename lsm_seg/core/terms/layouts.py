"""Moving a chunk between the solvers' (variables, labels) arrays and a term's (labels, members) block.

Whole tiles go at once; the last tile of a row overlaps the one before it. What is left goes entry by entry.
"""

import numpy as np

from lsm_seg._base.compiled import inner_kernel
from lsm_seg._base.compiled.tiles import TILE, add_tile_to_rows, tile_to_block, tile_to_rows


@inner_kernel
def _tiled(members: np.ndarray, labels: int) -> int:
    return members.size - members.size % TILE if labels >= TILE else 0


@inner_kernel
def gather(source: np.ndarray, members: np.ndarray, sign: int, block: np.ndarray) -> None:
    labels, factor = source.shape[1], source.dtype.type(sign)
    tiled = _tiled(members, labels)
    for place in range(0, tiled, TILE):
        for label in range(0, labels, TILE):
            tile_to_block(source, members, block, place, min(label, labels - TILE), factor)
    left = members[tiled:]
    for label in range(labels):
        row = block[label, tiled:]
        for place in range(left.size):
            row[place] = factor * source[np.uint32(left[place]), label]


@inner_kernel
def scatter_negated(block: np.ndarray, members: np.ndarray, total: np.ndarray) -> None:
    labels = total.shape[1]
    tiled = _tiled(members, labels)
    for place in range(0, tiled, TILE):
        for label in range(0, labels, TILE):
            tile_to_rows(total, members, block, place, min(label, labels - TILE), -1)
    left = members[tiled:]
    for label in range(labels):
        row = block[label, tiled:]
        for place in range(left.size):
            total[np.uint32(left[place]), label] = -row[place]


@inner_kernel
def scatter_add(block: np.ndarray, members: np.ndarray, total: np.ndarray) -> None:
    labels = total.shape[1]
    tiled = _tiled(members, labels)
    for place in range(0, tiled, TILE):
        for label in range(0, labels, TILE):
            first = min(label, labels - TILE)
            add_tile_to_rows(total, members, block, place, first, label - first)
    left = members[tiled:]
    for label in range(labels):
        row = block[label, tiled:]
        for place in range(left.size):
            total[np.uint32(left[place]), label] += row[place]
