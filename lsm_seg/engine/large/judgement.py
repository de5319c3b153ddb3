"""The contrast and the roughness of a large image, as `evidence` would judge them if it held the whole."""

from dataclasses import replace

import numpy as np

from lsm_seg.data.decoded import Window
from lsm_seg.data.scores import ClassStats
from lsm_seg.data.windows import completed, within
from lsm_seg.engine.large.scene import LargeScene
from lsm_seg.engine.large.tiling import Tiling
from lsm_seg.engine.potentials import corrector_for
from lsm_seg.models import ModelConfig
from lsm_seg.refiner.intensity import IntensityScale, places_near_outlines
from lsm_seg.refiner.outlines import outline
from lsm_seg.refiner.probabilities import ClassProbabilities
from lsm_seg.refiner.roughness import roughness_around, spread_ranks
from lsm_seg.refiner.windows import Index

_SAMPLES = 8000


def judged_as_whole(large: LargeScene, config: ModelConfig, tiling: Tiling) -> tuple[LargeScene, ModelConfig]:
    """With nothing left for a tile to judge by itself. The scores are gone through by the `tiling`."""
    if config.evidence == "given":
        return large, config
    lengths, class_stats, tone = _survey(large, tiling)
    large = replace(large, tone=tone, class_stats=class_stats)
    if config.roughness is not None:
        return large, config

    def view(box: Index) -> tuple[np.ndarray, ClassProbabilities, Index]:
        *plane, rows, columns = box
        window = completed((*(slice(at, at + 1) for at in plane), rows, columns), large.shape)
        own: Index = (*(0 for _ in plane), slice(None), slice(None))
        return tone(large.image.window(window).pixels)[own], ClassProbabilities(large.scores(window)), own

    places = [_place(large, lengths, rank) for rank in spread_ranks(int(lengths.sum()))]
    corner = large.window((slice(0, 1),) * len(large.shape))
    corrector, hard = corrector_for(corner, config), ClassProbabilities(corner.scores).hard
    roughness = roughness_around(
        corrector, places, class_stats.areas, large.shape, view, hard, max(tiling.sides)
    )
    return large, config.model_copy(update={"roughness": roughness})


def _survey(large: LargeScene, tiling: Tiling) -> tuple[np.ndarray, ClassStats, IntensityScale]:
    """How many pixels of outline each row has, the classes' census, and the tone around the outlines."""
    lengths, count = np.zeros(large.shape[:-1], np.int64), len(large.classes)
    areas, peaks, lows = np.zeros(count, np.int64), np.zeros(count, np.float32), np.ones(count, np.float32)
    large = replace(
        large, class_stats=ClassStats(areas, peaks, np.zeros(count, np.float32))
    )  # No tile unsmooths.
    corner = large.image.window((slice(0, 1),) * len(large.shape)).pixels
    colours, labels = corner.reshape(1, -1)[:0], np.zeros(0, int)
    random, turns = np.random.default_rng(0), np.zeros(0)
    for core in tiling.cores():
        probabilities, own = _outline(large, core)
        inner = probabilities.labels[within(core, core)]
        present = np.array([np.count_nonzero(inner == label) for label in range(count)])
        areas += present
        least, highest = probabilities.extremes() if not probabilities.hard else (0, present > 0)
        lows, peaks = np.minimum(lows, least), np.maximum(peaks, highest)
        if not own.any():
            continue
        lengths[core[:-1]] += (counts := np.count_nonzero(own, axis=-1))
        image = large.image.window(core)
        places = places_near_outlines(inner, image.valid)
        # Each sample waits a random time for its turn, which is shorter where it stands for more outline.
        turns = np.append(turns, random.exponential(1 / counts.sum(), len(places[0])))
        first = np.argsort(turns)[:_SAMPLES]
        colours, labels = np.concatenate([colours, image.pixels[places]]), np.append(labels, inner[places])
        colours, labels, turns = colours[first], labels[first], turns[first]
    tone = IntensityScale.of(colours, labels, stretch=not large.image.reading.windowed)
    return lengths, ClassStats(areas, peaks, lows), tone


def _outline(large: LargeScene, window: Window) -> tuple[ClassProbabilities, np.ndarray]:
    grown = completed(tuple(slice(part.start, part.stop + 1) for part in window), large.shape)
    probabilities = ClassProbabilities(large.scores(grown))
    return probabilities, outline(probabilities.labels)[within(window, grown)]


def _place(large: LargeScene, lengths: np.ndarray, rank: int) -> int:
    """The number of the pixel that has this rank along the outline, both in row order."""
    ends = np.cumsum(lengths)
    row = int(np.searchsorted(ends, rank, side="right"))
    index = tuple(map(int, np.unravel_index(row, lengths.shape)))
    columns = np.flatnonzero(
        _outline(large, completed(tuple(slice(at, at + 1) for at in index), large.shape))[1]
    )
    # Unmarked pixels take their nearest label, which one row alone may give otherwise.
    column = int(columns.take(len(columns) + rank - ends[row], mode="clip")) if len(columns) else 0
    return row * large.shape[-1] + column
