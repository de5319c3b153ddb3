"""What a tile needs to know of its whole image: the contrast, the classes' areas and the boundary error."""

from dataclasses import dataclass, replace

import numpy as np

from lsm_seg.data.decoded import Window
from lsm_seg.data.raster import Tile
from lsm_seg.data.scores import ClassStats
from lsm_seg.data.windows import completed, within
from lsm_seg.engine.potentials import corrector_for
from lsm_seg.engine.sample import Sample
from lsm_seg.engine.scene import Scene
from lsm_seg.engine.tiling import Tiling
from lsm_seg.models import ModelConfig
from lsm_seg.refiner.intensity import IntensityScale, places_near_outlines
from lsm_seg.refiner.outlines import outline
from lsm_seg.refiner.probabilities import ClassProbabilities
from lsm_seg.refiner.roughness import roughness_around, spread_ranks
from lsm_seg.refiner.windows import Index

_SAMPLES = 8000


@dataclass(frozen=True, eq=False)
class ImageStats:
    intensity: IntensityScale | None = None
    classes: ClassStats | None = None
    roughness: float | None = None

    def crop(self, sample: Sample, window: Window) -> Scene:
        """A window that is treated as the whole image would be."""
        scene = sample.window(window).scene
        tile = Tile(sample.shape, tuple(part.start for part in window), self.intensity)
        scores = replace(scene.scores, class_stats=self.classes)
        return replace(scene, image=replace(scene.image, tile=tile), scores=scores)


def image_stats(sample: Sample, config: ModelConfig, tiling: Tiling) -> ImageStats:
    """The scores are gone through by the `tiling`."""
    if config.evidence == "given":
        return ImageStats()
    lengths, class_stats, intensity = _survey(sample, tiling)
    stats = ImageStats(intensity, class_stats, config.roughness)
    if config.roughness is not None:
        return stats

    def view(box: Index) -> tuple[np.ndarray, ClassProbabilities, Index]:
        *plane, rows, columns = box
        crop = stats.crop(
            sample, completed((*(slice(at, at + 1) for at in plane), rows, columns), sample.shape)
        )
        own: Index = (*(0 for _ in plane), slice(None), slice(None))
        return intensity(crop.image.pixels)[own], ClassProbabilities(crop.scores), own

    places = [_place(sample, class_stats, lengths, rank) for rank in spread_ranks(int(lengths.sum()))]
    corner = stats.crop(sample, (slice(0, 1),) * len(sample.shape))
    corrector, hard = corrector_for(corner, config), ClassProbabilities(corner.scores).hard
    roughness = roughness_around(
        corrector, places, class_stats.areas, sample.shape, view, hard, max(tiling.sides)
    )
    return replace(stats, roughness=roughness)


def _survey(sample: Sample, tiling: Tiling) -> tuple[np.ndarray, ClassStats, IntensityScale]:
    """Each row's pixels of outline, the classes' statistics, and the contrast around the outlines."""
    lengths, count = np.zeros(sample.shape[:-1], np.int64), len(sample.classes)
    areas, peaks, lows = np.zeros(count, np.int64), np.zeros(count, np.float32), np.ones(count, np.float32)
    blank = ClassStats(areas, peaks, np.zeros(count, np.float32))  # So that no tile undoes label smoothing.
    corner = sample.image.window((slice(0, 1),) * len(sample.shape)).pixels
    colours, labels = corner.reshape(1, -1)[:0], np.zeros(0, int)
    random, turns = np.random.default_rng(0), np.zeros(0)
    for core in tiling.cores():
        probabilities, own = _outline(sample, blank, core)
        inner = probabilities.labels[within(core, core)]
        present = np.array([np.count_nonzero(inner == label) for label in range(count)])
        areas += present
        least, highest = probabilities.extremes() if not probabilities.hard else (0, present > 0)
        lows, peaks = np.minimum(lows, least), np.maximum(peaks, highest)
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


def _outline(
    sample: Sample, class_stats: ClassStats, window: Window
) -> tuple[ClassProbabilities, np.ndarray]:
    grown = completed(tuple(slice(part.start, part.stop + 1) for part in window), sample.shape)
    probabilities = ClassProbabilities(replace(sample.scores(grown), class_stats=class_stats))
    return probabilities, outline(probabilities.labels)[within(window, grown)]


def _place(sample: Sample, class_stats: ClassStats, lengths: np.ndarray, rank: int) -> int:
    """The number of the pixel that has this rank along the outline, both in row order."""
    ends = np.cumsum(lengths)
    row = int(np.searchsorted(ends, rank, side="right"))
    index = tuple(map(int, np.unravel_index(row, lengths.shape)))
    columns = np.flatnonzero(
        _outline(sample, class_stats, completed(tuple(slice(at, at + 1) for at in index), sample.shape))[1]
    )
    # Unmarked pixels take their nearest label, which one row alone may give otherwise.
    column = int(columns.take(len(columns) + rank - ends[row], mode="clip")) if len(columns) else 0
    return row * sample.shape[-1] + column
