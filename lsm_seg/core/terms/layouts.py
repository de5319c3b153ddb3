"""Moving a chunk between the solvers' (variables, labels) arrays and a term's (labels, members) block.

Whole tiles go at once; the last tile of a row overlaps the one before it. What is left goes entry by entry,
so a problem with few labels compiles nothing for tiles.
"""

from typing import Any

import numpy as np

from lsm_seg._base.compiled import inner_kernel
from lsm_seg._base.compiled.tiles import TILE, add_tile_to_rows, tile_to_block, tile_to_rows
from lsm_seg._base.threads import map_threads, spans

# Members that take a tile each before the next labels do, as reading what was only just written stalls.
_STRETCH = 16 * TILE
_SPAN = 2048 * TILE  # Threads share a larger chunk.


def gather(source: np.ndarray, members: np.ndarray, sign: int, block: np.ndarray) -> None:
    _move(_gather_tiles, _gather_rest, source, members, block, sign)


def scatter_negated(block: np.ndarray, members: np.ndarray, total: np.ndarray) -> None:
    _move(_scatter_tiles, _scatter_rest, total, members, block, False)


def scatter_add(block: np.ndarray, members: np.ndarray, total: np.ndarray) -> None:
    _move(_scatter_tiles, _scatter_rest, total, members, block, True)


def _move(tiles: Any, rest: Any, rows: np.ndarray, members: np.ndarray, block: np.ndarray, how: int) -> None:
    def on(span: slice) -> None:
        tiled = (span.stop - span.start) // TILE * TILE if rows.shape[1] >= TILE else 0
        if tiled:
            tiles(rows, members, block, span.start, span.start + tiled, how)
        if span.start + tiled < span.stop:
            rest(rows, members, block, span.start + tiled, span.stop, how)

    map_threads(on, spans(members.size, _SPAN))


@inner_kernel
def _gather_tiles(
    source: np.ndarray, members: np.ndarray, block: np.ndarray, start: int, stop: int, sign: int
) -> None:
    labels, factor = source.shape[1], source.dtype.type(sign)
    for place in range(start, stop, TILE):
        for label in range(0, labels, TILE):
            tile_to_block(source, members, block, place, min(label, labels - TILE), factor)


@inner_kernel
def _gather_rest(
    source: np.ndarray, members: np.ndarray, block: np.ndarray, start: int, stop: int, sign: int
) -> None:
    factor = source.dtype.type(sign)
    for label in range(source.shape[1]):
        for place in range(np.uint64(start), np.uint64(stop)):
            block[label, place] = factor * source[np.uint32(members[place]), label]


@inner_kernel
def _scatter_tiles(
    total: np.ndarray, members: np.ndarray, block: np.ndarray, start: int, stop: int, add: bool
) -> None:
    labels = total.shape[1]
    for stretch in range(start, stop, _STRETCH):
        for label in range(0, labels, TILE):
            first = min(label, labels - TILE)
            for place in range(stretch, min(stretch + _STRETCH, stop), TILE):
                if add:
                    add_tile_to_rows(total, members, block, place, first, label - first)
                else:
                    tile_to_rows(total, members, block, place, first, -1)


@inner_kernel
def _scatter_rest(
    total: np.ndarray, members: np.ndarray, block: np.ndarray, start: int, stop: int, add: bool
) -> None:
    for label in range(total.shape[1]):
        for place in range(np.uint64(start), np.uint64(stop)):
            variable, value = np.uint32(members[place]), block[label, place]
            total[variable, label] = total[variable, label] + value if add else -value
