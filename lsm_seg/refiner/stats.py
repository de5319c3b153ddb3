"""What the refiner needs to know of a whole image, found before any part of it is refined.

It comes from an overview, which is the same whether the image is then refined whole or in tiles.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from lsm_seg.data.classes import VOID
from lsm_seg.data.raster import Raster
from lsm_seg.data.scores import Scores
from lsm_seg.data.windows import Shape
from lsm_seg.refiner.config import CONFIG
from lsm_seg.refiner.consensus import Consensus
from lsm_seg.refiner.corrections import Corrector
from lsm_seg.refiner.intensity import IntensityScale, places_near_outlines
from lsm_seg.refiner.object_pass import Caution, ObjectUpdate, object_updates
from lsm_seg.refiner.probabilities import ClassProbabilities, ClassStats
from lsm_seg.refiner.roughness import estimate_roughness
from lsm_seg.refiner.temperature import Distrust, estimate_distrust
from lsm_seg.refiner.windows import Index

_LONGEST_OVERVIEW, _MOST_OVERVIEW_VALUES = 1536, 1 << 22


def overview_step(shape: Shape, channels: int = 1) -> int:
    """For an overview that holds so many `channels` of scores."""
    values = min(_LONGEST_OVERVIEW**2, _MOST_OVERVIEW_VALUES / channels)
    return math.ceil(max(max(shape) / _LONGEST_OVERVIEW, (math.prod(shape) / values) ** (1 / len(shape))))


class Overview(NamedTuple):
    """How a part's scores are read so that they are as in the whole.

    Attributes:
        step: the overview has every `step`th pixel.
        lows: each class's lowest probability.
        far: for its cells that hold no mark of a mask, the nearest mark's class; VOID for the others.
    """

    step: int
    lows: np.ndarray | None = None
    far: np.ndarray | None = None

    def probabilities(self, scores: Scores, origin: Sequence[int]) -> ClassProbabilities:
        if self.far is not None:
            axes = zip(origin, scores.shape, strict=True)
            far = self.far[np.ix_(*(np.arange(start, start + size) // self.step for start, size in axes))]
            scores = replace(scores, values=np.where(scores.values == VOID, far, scores.values))
        return ClassProbabilities(scores, self.lows)


@dataclass(frozen=True, eq=False)
class ImageStats:
    """Attributes:
    shape: the whole image's.
    origin: where in it the part that is being refined starts.
    roughness: the mean error of the input's outlines, in pixels.
    distrust: how far its scores are overconfident.
    objects: for each class, what the object pass found.
    misplaced: the fraction of the objects' area that the object pass finds wrong in solid patches.
    """

    shape: Shape
    origin: tuple[int, ...]
    overview: Overview
    intensity: IntensityScale
    classes: ClassStats
    roughness: float
    distrust: Distrust
    objects: Mapping[int, Sequence[ObjectUpdate]] = field(default_factory=dict)
    misplaced: float = 0

    @classmethod
    def of(
        cls,
        shape: Shape,
        overview: Overview,
        image: Raster,
        given: ClassProbabilities,
        read: Callable[[Index, int], tuple[np.ndarray, np.ndarray]],
        corrector: Corrector,
        stated: float | None,
        consensus: Consensus | None = None,
    ) -> "ImageStats":
        """`image` and `given` are the overview's, and `read` gives a box's own pixels and a class's `lead`.

        Unless the roughness was `stated`, it is estimated. A mask with a `consensus` is known to be rough.
        """
        places, step = places_near_outlines(given.labels, image.valid), overview.step
        intensity = IntensityScale.of(image.pixels[places], given.labels[places], not image.windowed)

        def crop(box: Index, label: int) -> tuple[np.ndarray, np.ndarray]:
            pixels, logit = read(box, label)
            return intensity(pixels), logit

        roughness = estimate_roughness(corrector, given, step, shape, crop) if stated is None else stated
        picture = cache(lambda: intensity(image.pixels))  # Without a network, it is seldom needed.
        distrust = estimate_distrust(given, picture, step, roughness)
        least = CONFIG.lead_until if consensus else 0
        roughness = max(roughness + distrust.roughness, least) if stated is None else stated
        classes = given.stats._replace(areas=given.stats.areas * step ** len(shape))
        stats = cls(shape, (0,) * len(shape), overview, intensity, classes, roughness, distrust)
        if not corrector.learned or stated == 0 or len(classes.likely) < 2:  # It is to invent no object.
            return stats
        given.temper(distrust.temperature, classes.likely)
        logits = {label: given.logit(label) for label in classes.corrected}
        # One object's scores state their own doubt, and a mask that is known to be rough has some too.
        wary = max(1 - (stated or least) / CONFIG.lead_until, 0) * (given.hard or len(logits) > 1)
        shape_rules = (wary * given.hard * each for each in (CONFIG.old_border, CONFIG.smallness))
        caution = Caution(wary * CONFIG.patch_lead, *shape_rules)
        objects = object_updates(picture(), logits, given.hard, caution, step, consensus=consensus)
        wrong = sum(updates[0].wrong for updates in objects.values())
        area = max(int(given.stats.areas[classes.corrected].sum()), 1)
        return replace(stats, objects=objects, misplaced=wrong / area)

    def merged(self, kept: np.ndarray) -> "ImageStats":
        """For the `kept` classes, and then all the others as one."""
        objects = {new: self.objects[old] for new, old in enumerate(kept.tolist()) if old in self.objects}
        classes, far = self.classes.merged(kept), self.overview.far
        far = far if far is None else np.where(far == VOID, VOID, kept.searchsorted(far))
        return replace(
            self, overview=Overview(self.overview.step, classes.lows, far), classes=classes, objects=objects
        )
