"""Moving a chunk between the solvers' (variables, labels) arrays and a term's (labels, members) block.

Whole tiles go at once; the last tile of a row overlaps the one before it. What is left goes entry by entry,
so a problem with few labels compiles nothing for tiles.
"""

import numpy as np

from lsm_seg._base.compiled import inner_kernel
from lsm_seg._base.compiled.tiles import TILE, add_tile_to_rows, tile_to_block, tile_to_rows

# Members that take a tile each before the next labels do, as reading what was only just written stalls.
_STRETCH = 16 * TILE


def gather(source: np.ndarray, members: np.ndarray, sign: int, block: np.ndarray) -> None:
    if tiled := _tiled(members, source):
        _gather_tiles(source, members, tiled, sign, block)
    _gather_rest(source, members, tiled, sign, block)


def scatter_negated(block: np.ndarray, members: np.ndarray, total: np.ndarray) -> None:
    _scatter(block, members, total, add=False)


def scatter_add(block: np.ndarray, members: np.ndarray, total: np.ndarray) -> None:
    _scatter(block, members, total, add=True)


def _scatter(block: np.ndarray, members: np.ndarray, total: np.ndarray, add: bool) -> None:
    if tiled := _tiled(members, total):
        _scatter_tiles(block, members, tiled, total, add)
    _scatter_rest(block, members, tiled, total, add)


def _tiled(members: np.ndarray, rows: np.ndarray) -> int:
    return members.size - members.size % TILE if rows.shape[1] >= TILE else 0


@inner_kernel
def _gather_tiles(source: np.ndarray, members: np.ndarray, tiled: int, sign: int, block: np.ndarray) -> None:
    labels, factor = source.shape[1], source.dtype.type(sign)
    for place in range(0, tiled, TILE):
        for label in range(0, labels, TILE):
            tile_to_block(source, members, block, place, min(label, labels - TILE), factor)


@inner_kernel
def _gather_rest(source: np.ndarray, members: np.ndarray, tiled: int, sign: int, block: np.ndarray) -> None:
    factor = source.dtype.type(sign)
    for label in range(source.shape[1]):
        for place in range(np.uint64(tiled), np.uint64(members.size)):
            block[label, place] = factor * source[np.uint32(members[place]), label]


@inner_kernel
def _scatter_tiles(block: np.ndarray, members: np.ndarray, tiled: int, total: np.ndarray, add: bool) -> None:
    labels = total.shape[1]
    for start in range(0, tiled, _STRETCH):
        for label in range(0, labels, TILE):
            first = min(label, labels - TILE)
            for place in range(start, min(start + _STRETCH, tiled), TILE):
                if add:
                    add_tile_to_rows(total, members, block, place, first, label - first)
                else:
                    tile_to_rows(total, members, block, place, first, -1)


@inner_kernel
def _scatter_rest(block: np.ndarray, members: np.ndarray, tiled: int, total: np.ndarray, add: bool) -> None:
    for label in range(total.shape[1]):
        for place in range(np.uint64(tiled), np.uint64(members.size)):
            variable, value = np.uint32(members[place]), block[label, place]
            total[variable, label] = total[variable, label] + value if add else -value
