"""The ImageStats of an image that is read a tile at a time."""

from dataclasses import replace

import numpy as np

from lsm_seg.data.decoded import Window
from lsm_seg.data.raster import Tile
from lsm_seg.data.windows import completed, index_within, sampled, within
from lsm_seg.engine.infer.potentials import corrector_for
from lsm_seg.engine.read.sample import Sample
from lsm_seg.engine.read.scene import Scene
from lsm_seg.engine.split.tiling import Tiling
from lsm_seg.models import ModelConfig
from lsm_seg.refiner.intensity import IntensityScale, places_near_outlines
from lsm_seg.refiner.outlines import outline
from lsm_seg.refiner.probabilities import ClassProbabilities, ClassStats
from lsm_seg.refiner.roughness import roughness_around, spread_ranks
from lsm_seg.refiner.stats import ImageStats
from lsm_seg.refiner.windows import Index

_SAMPLES = 8000


def tile_scene(sample: Sample, window: Window, stats: ImageStats | None) -> Scene:
    """A window that is treated as the whole image would be."""
    scene, origin = sample.window(window).scene, tuple(part.start for part in window)
    image = replace(scene.image, tile=Tile(sample.shape, origin))
    return replace(scene, image=image, stats=stats and replace(stats, origin=origin))


def image_stats(sample: Sample, config: ModelConfig, tiling: Tiling) -> ImageStats | None:
    """The scores are gone through by the `tiling`. A model without a refiner needs none."""
    if config.evidence == "given":
        return None
    lengths, classes, intensity = _survey(sample, tiling)

    def view(box: Index) -> tuple[np.ndarray, ClassProbabilities, Index]:
        *plane, rows, columns = box
        crop = sample.window(
            completed((*(slice(at, at + 1) for at in plane), rows, columns), sample.shape)
        ).scene
        own: Index = (*(0 for _ in plane), slice(None), slice(None))
        return intensity(crop.image.pixels)[own], ClassProbabilities(crop.scores, classes.lows), own

    corner = sample.window((slice(0, 1),) * len(sample.shape)).scene
    corrector, hard, roughness = (
        corrector_for(corner, config),
        ClassProbabilities(corner.scores).hard,
        config.roughness,
    )
    if roughness is None:
        places = [_place(sample, classes.lows, lengths, rank) for rank in spread_ranks(int(lengths.sum()))]
        roughness = roughness_around(
            corrector, places, classes.areas, sample.shape, view, hard, max(tiling.sides)
        )
    stats = ImageStats(sample.shape, (0,) * len(sample.shape), intensity, classes, roughness)
    return (
        stats.with_objects(*_overview(sample, stats, tiling), hard, config.roughness is not None)
        if corrector.learned and config.roughness != 0
        else stats
    )


def _overview(sample: Sample, stats: ImageStats, tiling: Tiling) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """The image and the classes' log-odds at the pixels that the object pass looks at."""
    index = [np.arange(part.start, part.stop, part.step) for part in stats.overview]
    logits = {label: np.empty([*map(len, index)], np.float32) for label in stats.classes.corrected}
    for core in tiling.cores():
        given, (place, own) = (
            ClassProbabilities(sample.scores(core), stats.classes.lows),
            index_within(index, core),
        )
        for label, logit in logits.items():
            logit[np.ix_(*place)] = given.logit(label, np.ix_(*own))
    return sampled(sample.image.pixels, index), logits


def _survey(sample: Sample, tiling: Tiling) -> tuple[np.ndarray, ClassStats, IntensityScale]:
    """Each row's pixels of outline, the classes' statistics, and the contrast around the outlines."""
    lengths, count = np.zeros(sample.shape[:-1], np.int64), len(sample.classes)
    areas, peaks, lows = np.zeros(count, np.int64), np.zeros(count, np.float32), np.ones(count, np.float32)
    corner = sample.image.window((slice(0, 1),) * len(sample.shape)).pixels
    colours, labels = corner.reshape(1, -1)[:0], np.zeros(0, int)
    random, turns = np.random.default_rng(0), np.zeros(0)
    for core in tiling.cores():
        probabilities, own = _outline(sample, np.zeros(count), core)  # No tile undoes label smoothing.
        inner = probabilities.labels[within(core, core)]
        present = np.array([np.count_nonzero(inner == label) for label in range(count)])
        areas += present
        lows, peaks = np.minimum(lows, probabilities.stats.lows), np.maximum(peaks, probabilities.stats.peaks)
        if not own.any():
            continue
        lengths[core[:-1]] += (counts := np.count_nonzero(own, axis=-1))
        image = sample.image.window(core)
        places = places_near_outlines(inner, image.valid)
        # Each sample waits a random time for its turn, which is shorter where it stands for more outline.
        turns = np.append(turns, random.exponential(1 / counts.sum(), len(places[0])))
        first = np.argsort(turns)[:_SAMPLES]
        colours, labels = np.concatenate([colours, image.pixels[places]]), np.append(labels, inner[places])
        colours, labels, turns = colours[first], labels[first], turns[first]
    intensity = IntensityScale.of(colours, labels, stretch=not sample.image.windowed)
    return lengths, ClassStats(areas, peaks, lows), intensity


def _outline(sample: Sample, lows: np.ndarray, window: Window) -> tuple[ClassProbabilities, np.ndarray]:
    grown = completed(tuple(slice(part.start, part.stop + 1) for part in window), sample.shape)
    probabilities = ClassProbabilities(sample.scores(grown), lows)
    return probabilities, outline(probabilities.labels)[within(window, grown)]


def _place(sample: Sample, lows: np.ndarray, lengths: np.ndarray, rank: int) -> int:
    """The number of the pixel that has this rank along the outline, both in row order."""
    ends = np.cumsum(lengths)
    row = int(np.searchsorted(ends, rank, side="right"))
    index = tuple(map(int, np.unravel_index(row, lengths.shape)))
    columns = np.flatnonzero(
        _outline(sample, lows, completed(tuple(slice(at, at + 1) for at in index), sample.shape))[1]
    )
    # Unmarked pixels take their nearest label, which one row alone may give otherwise.
    column = int(columns.take(len(columns) + rank - ends[row], mode="clip")) if len(columns) else 0
    return row * sample.shape[-1] + column
