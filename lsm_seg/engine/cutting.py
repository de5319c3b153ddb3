"""One picture's cut as prompts come and go. Each state is a Scene, which is run like any other."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import dimensions
from lsm_seg.core.solvers.result import Result
from lsm_seg.data.classes import Classes, distinct_colours
from lsm_seg.data.prompts import Prompts
from lsm_seg.data.raster import Raster
from lsm_seg.data.scores import Scores
from lsm_seg.data.void import VOID
from lsm_seg.engine.prompted import picture_of
from lsm_seg.engine.run import run
from lsm_seg.engine.scene import Scene
from lsm_seg.models import ModelConfig
from lsm_seg.models.loading import load_model
from lsm_seg.refiner.prompted.sketch import Sketch
from lsm_seg.refiner.prompted.suggestion import standing_out, suggested

MODEL = "auto"


class Cutting:
    """Attributes:
    sketches: the blank one, and then one for each `add` that stands.
    """

    def __init__(self, image: Raster) -> None:
        if len(image.shape) != 2:
            raise InputError(
                f"an object is cut out of a flat picture, not a volume of {dimensions(image.shape)}"
            )
        self.image, self.sketches = image, [Sketch.blank(picture_of(image))]
        self._result: Result | None = None

    @cached_property
    def config(self) -> ModelConfig:
        return load_model(MODEL)

    @property
    def prompts(self) -> Prompts:
        return self.sketches[-1].prompts

    @property
    def classes(self) -> Classes:
        values = (0, *(self.prompts.objects or [1]))
        names = ("background", "object") if len(values) == 2 else ("background", *map(str, values[1:]))
        colours = [(255, 255, 255)] if len(values) == 2 else distinct_colours(len(values) - 1)
        return Classes(names, ((0, 0, 0), *colours), values)

    @property
    def scene(self) -> Scene:
        prompts, classes = self.prompts, self.classes
        if prompts.mask is None:
            labels = np.full(prompts.shape, VOID, np.int32)
            labels[tuple(prompts.places.T)] = np.searchsorted(classes.values, prompts.labels)
        else:
            labels = np.searchsorted(classes.values, prompts.mask).astype(np.int32)
        scores = Scores(labels, "labels", prompts.shape, classes, "prompts", from_mask=True)
        return Scene(self.image, scores, sketch=self.sketches[-1])

    @property
    def result(self) -> Result | None:
        """Its labels are positions in `classes`. None before the first prompt."""
        if self._result is None and len(self.sketches) > 1:
            self._result = run(self.scene, self.config)
        return self._result

    def add(self, turns: Iterable[Prompts]) -> None:
        """All of the prompts or, if one is refused, none."""
        sketch = self.sketches[-1]
        for turn in turns:
            sketch = sketch.after(turn)
        self.sketches.append(sketch)
        self._result = None

    def undo(self) -> None:
        if len(self.sketches) > 1:
            self.sketches.pop()
            self._result = None

    def suggest(self) -> tuple[int, int] | None:
        """(row, column)."""
        sketch, result = self.sketches[-1], self.result
        if result is None or result.marginals is None or not sketch.logits:
            return standing_out(sketch)
        return suggested(sketch, result.marginals, list(self.classes.values))

    def require_object(self) -> None:
        if self.prompts.mask is None and not self.prompts.objects:
            raise InputError("the prompts mark only background: mark the object too, or give a box around it")
