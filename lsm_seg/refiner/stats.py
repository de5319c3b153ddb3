"""What the refiner needs to know of a whole image, found before any part of it is refined."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lsm_seg.data.decoded import Shape
from lsm_seg.data.raster import Raster
from lsm_seg.refiner.config import CONFIG
from lsm_seg.refiner.corrections import Corrector
from lsm_seg.refiner.intensity import IntensityScale, places_near_outlines
from lsm_seg.refiner.object_pass import ObjectUpdate, edge_alignment, object_updates, overview_step
from lsm_seg.refiner.probabilities import ClassProbabilities, ClassStats
from lsm_seg.refiner.roughness import estimate_roughness


@dataclass(frozen=True, eq=False)
class ImageStats:
    """Attributes:
    shape: the whole image's.
    origin: where in it the part that is being refined starts.
    roughness: the mean error of the input's outlines, in pixels.
    objects: for each class, what the object pass found.
    """

    shape: Shape
    origin: tuple[int, ...]
    intensity: IntensityScale
    classes: ClassStats
    roughness: float = 0
    objects: Mapping[int, Sequence[ObjectUpdate]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, image: Raster, given: ClassProbabilities, corrector: Corrector, roughness: float | None = None
    ) -> "ImageStats":
        """Of an image in memory, but for the objects. A stated `roughness` is not estimated."""
        places = places_near_outlines(given.labels, image.valid)
        intensity = IntensityScale.of(image.pixels[places], given.labels[places], not image.windowed)
        if roughness is None:
            roughness = estimate_roughness(corrector, intensity(image.pixels), given)
        return cls(image.shape, (0,) * len(image.shape), intensity, given.stats, roughness)

    @property
    def overview(self) -> tuple[slice, ...]:
        """The pixels that the object pass looks at."""
        step = overview_step(self.shape)
        return tuple(slice(min(step // 2, size - 1), size, step) for size in self.shape)

    def with_objects(
        self, pixels: np.ndarray, logits: Mapping[int, np.ndarray], hard: bool, stated: bool
    ) -> "ImageStats":
        """From the `overview` of the image and of the classes' log-odds.

        A mask that the image does not show counts as exact, unless its roughness was `stated`.
        """
        picture, step = self.intensity(pixels), overview_step(self.shape)
        if hard and not stated and len(logits) == 1:
            (logit,) = logits.values()
            if edge_alignment(picture, logit > 0) < CONFIG.least_alignment:
                return replace(self, roughness=0.0)
        return replace(self, objects=object_updates(picture, logits, hard, step, self.roughness))

    def merged(self, kept: np.ndarray) -> "ImageStats":
        """For the `kept` classes, and then all the others as one."""
        objects = {new: self.objects[old] for new, old in enumerate(kept.tolist()) if old in self.objects}
        return replace(self, classes=self.classes.merged(kept), objects=objects)
