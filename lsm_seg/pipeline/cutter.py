"""`cut_out` and `Cutter`: an object from a box, clicks or strokes."""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import dimensions
from lsm_seg.arrays.classes import Classes, distinct_colours
from lsm_seg.arrays.prompts import Prompts, checked_box, checked_points
from lsm_seg.arrays.raster import Raster
from lsm_seg.arrays.scores import Scores
from lsm_seg.arrays.void import VOID
from lsm_seg.core.solvers.result import Result
from lsm_seg.evidence.prompted.sketch import Sketch
from lsm_seg.evidence.prompted.suggestion import standing_out, suggested
from lsm_seg.models import Recipe
from lsm_seg.pipeline.prepare import prepare_image
from lsm_seg.pipeline.prompt_sources import marks_from, mask_from
from lsm_seg.pipeline.prompted import picture_of
from lsm_seg.pipeline.recipes import load_recipe
from lsm_seg.pipeline.run import run
from lsm_seg.pipeline.scene import Scene

MODEL = "auto"
_MOST_IN_TURN = 20  # points; any before them are taken together


class Cutter:
    """One picture, cut again after each prompt. What depends on the picture alone is worked out once.

    Args:
        image: an array, tensor or Pillow image, or the path of a picture.
    """

    def __init__(self, image: Any) -> None:
        source = Path(image) if isinstance(image, str) else image
        self._image = source if isinstance(source, Raster) else prepare_image(source, volume=False)
        if len(self._image.shape) != 2:
            raise InputError(
                f"an object is cut out of a flat picture, not a volume of {dimensions(self._image.shape)}"
            )
        self._sketches = [Sketch.blank(picture_of(self._image))]
        self._result: Result | None = None

    @property
    def result(self) -> Result | None:
        """The cut after the prompts so far; None before the first."""
        if self._result is None and len(self._sketches) > 1:
            scene = self._scene()
            result, values = run(scene, self._recipe), scene.classes.values
            plain = values == tuple(range(len(values)))
            self._result = result if plain else replace(result, labels=np.array(values)[result.labels])
        return self._result

    def add(
        self,
        box: Any = None,
        points: Any = None,
        point_labels: Any = None,
        scribbles: Any = None,
        mask: Any = None,
    ) -> Result:
        """Cut again with further prompts, which are as in `cut_out`. A box or a mask replaces an earlier one.

        Raises:
            InputError: a prompt cannot be used, or goes against an earlier one. The cut then stays as it was.
        """
        return self._add(self._checked(box, points, point_labels, scribbles, mask))

    def undo(self) -> Result | None:
        """Take back the last `add`, if there is one, and return the cut as it was before."""
        if len(self._sketches) > 1:
            self._sketches.pop()
            self._result = None
        return self.result

    def suggest(self) -> tuple[int, int] | None:
        """The (x, y) whose answer is expected to remove the most uncertainty; None if there is none left."""
        sketch, result = self._sketches[-1], self.result
        if result is None or result.marginals is None or not sketch.logits:
            return standing_out(sketch)[::-1]
        place = suggested(sketch, result.marginals, list(self._classes().values))
        return place and place[::-1]

    @cached_property
    def _recipe(self) -> Recipe:
        return load_recipe(MODEL)

    @property
    def _prompts(self) -> Prompts:
        return self._sketches[-1].prompts

    def _add(self, turns: list[Prompts]) -> Result:
        sketch = self._sketches[-1]
        for turn in turns:
            sketch = sketch.after(turn)
        self._sketches.append(sketch)
        self._result = None
        assert self.result is not None
        return self.result

    def _checked(self, box: Any, points: Any, point_labels: Any, scribbles: Any, mask: Any) -> list[Prompts]:
        """The prompts in the turns in which they are taken: points follow one another, as clicks would."""
        shape = self._image.shape
        first = (
            Prompts(shape) if scribbles is None else Prompts.of_strokes(marks_from(scribbles, self._image))
        )
        first = replace(
            first,
            box=None if box is None else checked_box(box, shape),
            mask=None if mask is None else mask_from(mask, self._image),
        )
        places, labels = checked_points([] if points is None else points, point_labels, shape)
        named = {0, 1, *self._prompts.objects, *first.objects}
        if odd := set(labels.tolist()) - named:
            raise InputError(f"point_labels are 1 for the object and 0 for the background, not {odd.pop()}")
        starts = [0, *range(max(len(labels) - _MOST_IN_TURN, 1), len(labels) + 1)] if len(labels) else []
        turns = [Prompts(shape, places[start:stop], labels[start:stop]) for start, stop in pairwise(starts)]
        if len(first.labels) or first.box is not None or first.mask is not None:
            turns.insert(0, first)
        if not turns:
            raise InputError("there is no prompt: give a box, points, scribbles or a mask")
        return turns

    def _classes(self) -> Classes:
        values = (0, *(self._prompts.objects or [1]))
        names = ("background", "object") if len(values) == 2 else ("background", *map(str, values[1:]))
        return Classes(names, ((0, 0, 0), *distinct_colours(len(values))[1:]), values)

    def _scene(self) -> Scene:
        prompts, classes = self._prompts, self._classes()
        if prompts.mask is None:
            labels = np.full(prompts.shape, VOID, np.int32)
            labels[tuple(prompts.places.T)] = np.searchsorted(classes.values, prompts.labels)
        else:
            labels = np.searchsorted(classes.values, prompts.mask).astype(np.int32)
        scores = Scores(labels, "labels", prompts.shape, classes, "prompts", from_mask=True)
        return Scene(self._image, scores, sketch=self._sketches[-1])


def cut_out(
    image: Any,
    box: Any = None,
    points: Any = None,
    point_labels: Any = None,
    scribbles: Any = None,
    mask: Any = None,
) -> Result:
    """Cut an object out of a picture. Every prompt but `mask` is obeyed exactly.

    Args:
        image: an array, tensor or Pillow image, or the path of a picture.
        box: (x0, y0, x1, y1) in pixels, around the object. All outside it is background.
        points: (x, y) pairs in pixels, from the top left.
        point_labels: for each point 1 (the object) or 0 (the background); all 1 if left out.
        scribbles: (H, W) classes, 0 for the background and 255 where nothing is marked. Or a picture or its
            path: strokes on a transparent layer, or the photograph painted over.
        mask: a result to be corrected: a Result, labels, or the object's probability.

    Returns:
        A Result. Its labels are 0 and 1, or the scribbles' classes; its marginals are in their rising order.

    Raises:
        InputError: a prompt is outside the picture or contradicts another, or none marks an object.
    """
    cutter = Cutter(image)
    result = cutter.add(box, points, point_labels, scribbles, mask)
    if mask is None and not cutter._prompts.objects:
        raise InputError("the prompts mark only background: mark the object too, or give a box around it")
    return result
