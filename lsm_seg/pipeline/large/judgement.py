"""The contrast and the roughness of a large image, as `evidence` would judge them if it held the whole."""

from dataclasses import replace

import numpy as np

from lsm_seg.arrays.decoded import Window
from lsm_seg.arrays.windows import completed, within
from lsm_seg.evidence.outlines import outline
from lsm_seg.evidence.roughness import View, roughness_around, spread_ranks
from lsm_seg.evidence.shares import Shares
from lsm_seg.evidence.tones import Tone, places_near_outlines
from lsm_seg.models import Recipe
from lsm_seg.pipeline.evidence import corrector_for
from lsm_seg.pipeline.large.scene import LargeScene
from lsm_seg.pipeline.large.tiling import Tiling

_SAMPLES = 8000


def judged_as_whole(large: LargeScene, recipe: Recipe, tiling: Tiling) -> tuple[LargeScene, Recipe]:
    """With nothing left for a tile to judge by itself. The scores are gone through by the `tiling`."""
    if recipe.evidence == "given":
        return large, recipe
    lengths, areas, tone = _survey(large, tiling)
    large = replace(large, tone=tone)
    if recipe.roughness is not None:
        return large, recipe

    def view(box: Window) -> View:
        box = completed(box, large.shape)
        return View(tone(large.image.window(box).pixels), Shares(large.scores(box)), within(box, box))

    places = [_place(large, lengths, rank) for rank in spread_ranks(int(lengths.sum()))]
    corrector = corrector_for(large.window((slice(0, 1),) * len(large.shape)), recipe)
    roughness = roughness_around(corrector, places, areas, large.shape, view, max(tiling.sides))
    return large, recipe.model_copy(update={"roughness": roughness})


def _survey(large: LargeScene, tiling: Tiling) -> tuple[np.ndarray, np.ndarray, Tone]:
    """How many pixels of outline each row has, each class's area, and the tone around the outlines."""
    lengths, areas = np.zeros(large.shape[:-1], np.int64), np.zeros(len(large.classes), np.int64)
    corner = large.image.window((slice(0, 1),) * len(large.shape)).pixels
    colours, labels = corner.reshape(1, -1)[:0], np.zeros(0, int)
    random, turns = np.random.default_rng(0), np.zeros(0)
    for core in tiling.cores():
        shares, own = _outline(large, core)
        areas += shares.areas
        if not own.any():
            continue
        lengths[core[:-1]] += (counts := np.count_nonzero(own, axis=-1))
        image, inner = large.image.window(core), shares.labels[within(core, core)]
        places = places_near_outlines(inner, image.valid)
        # Each sample waits a random time for its turn, which is shorter where it stands for more outline.
        turns = np.append(turns, random.exponential(1 / counts.sum(), len(places[0])))
        first = np.argsort(turns)[:_SAMPLES]
        colours, labels = np.concatenate([colours, image.pixels[places]]), np.append(labels, inner[places])
        colours, labels, turns = colours[first], labels[first], turns[first]
    return lengths, areas, Tone.of(colours, labels, stretch=not large.image.reading.windowed)


def _outline(large: LargeScene, window: Window) -> tuple[Shares, np.ndarray]:
    grown = completed(tuple(slice(part.start, part.stop + 1) for part in window), large.shape)
    shares = Shares(large.scores(grown))
    return shares, outline(shares.labels)[within(window, grown)]


def _place(large: LargeScene, lengths: np.ndarray, rank: int) -> tuple[int, ...]:
    """The pixel of outline that has this rank in row order."""
    ends = np.cumsum(lengths)
    row = int(np.searchsorted(ends, rank, side="right"))
    index = tuple(map(int, np.unravel_index(row, lengths.shape)))
    columns = np.flatnonzero(
        _outline(large, completed(tuple(slice(at, at + 1) for at in index), large.shape))[1]
    )
    # Unmarked pixels take their nearest label, which one row alone may give otherwise.
    return *index, int(columns.take(len(columns) + rank - ends[row], mode="clip")) if len(columns) else 0
