"""The scores of any window of a large image, all read by the rules that an excerpt of them gave."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lsm_seg.data.classes import Classes
from lsm_seg.data.decoded import Shape, Window
from lsm_seg.data.interpret.confidence import with_stated_confidence
from lsm_seg.data.interpret.score_layout import Layout
from lsm_seg.data.interpret.score_reading import ScoreReading
from lsm_seg.data.interpret.score_rules import interpret_scores, score_shape
from lsm_seg.data.known_classes import in_known_colours
from lsm_seg.data.resampling import Placement, cells_under, nearest_cells
from lsm_seg.data.rules import Rule
from lsm_seg.data.score_options import ScoreOptions
from lsm_seg.data.scores import Scores
from lsm_seg.data.windows import extent
from lsm_seg.engine.lazy.excerpt import excerpt_of
from lsm_seg.engine.lazy.lazy_file import LazyFile
from lsm_seg.formats.reading import about
from lsm_seg.formats.registry import look


@dataclass(frozen=True, eq=False)
class LazyScores:
    """`box` is where the image of `shape` lies on the file's grid.

    `confidence` is a mask's for each pixel, read like the probabilities of one class.
    """

    file: LazyFile
    shape: Shape
    box: Placement
    options: ScoreOptions
    reading: ScoreReading
    rules: tuple[Rule, ...]
    confidence: "LazyScores | None" = None

    @classmethod
    def open(
        cls, path: Path, shape: Shape, options: ScoreOptions, copy: Path, room: float, key: str | None = None
    ) -> "LazyScores":
        what = "scores or a mask"
        with about(path):
            layout = Layout.of(score_shape(look(path, what, key)), shape, options)
            axes = [layout.order.index(axis) for axis in "dhw"[-len(shape) :]]
            file = LazyFile.open(path, what, layout.shape, axes, copy, room, key)
            options, excerpt = replace(options, layout=layout.order, fit=None), excerpt_of(file)
            read = interpret_scores(excerpt, tuple(excerpt.array.shape[axis] for axis in axes), options)
        cells = [range(size)[part] for size, part in zip(file.grid, layout.cells, strict=True)]
        inner = layout.box or [(0, len(span)) for span in cells]
        box = tuple((span.start + start, length) for span, (start, length) in zip(cells, inner, strict=True))
        assert read.reading
        return cls(file, shape, box, options, read.reading, (*read.rules, *layout.rules))

    @property
    def classes(self) -> Classes:
        named = self.options.classes or self.reading.kind == "labels"
        return self.reading.classes if named else in_known_colours(self.reading.classes)

    def window(self, window: Window) -> Scores:
        scores = replace(self._window(window), classes=self.classes)
        if self.confidence is None:
            return scores
        stated = ScoreOptions(confidence=self.confidence.window(window).values[..., 1])
        return with_stated_confidence(replace(scores, description=self.reading.words), stated)

    def _window(self, window: Window) -> Scores:
        under = cells_under(self.file.grid, self.shape, window, self.box)
        fine = all(
            length == size and not start % 1
            for (start, length), size in zip(self.box, self.shape, strict=True)
        )
        with about(self.file.path):
            cells = interpret_scores(self.file.read(under), extent(under), self.options, self.reading)
        cells = replace(cells, rules=self.rules)
        if fine:
            return cells
        box = tuple(
            (start - part.start, length) for (start, length), part in zip(self.box, under, strict=True)
        )
        scores = replace(cells, shape=self.shape, valid=None).window(window, box)
        if cells.valid is None:
            return scores
        valid: np.ndarray = cells.valid[nearest_cells(cells.grid, self.shape, window, box)]
        scores.values[~valid] = scores.silence
        return replace(scores, valid=valid)
