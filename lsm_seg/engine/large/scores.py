"""The scores of any window of a large image, all read by the rules that a sample of them gave."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lsm_seg.data.classes import Classes
from lsm_seg.data.decoded import Shape, Window
from lsm_seg.data.interpret.score_layout import Layout
from lsm_seg.data.interpret.score_reading import ScoreReading
from lsm_seg.data.interpret.score_rules import interpret_scores, score_shape
from lsm_seg.data.resampling import Placement, cells_under, nearest_cells
from lsm_seg.data.rules import Rule
from lsm_seg.data.score_options import ScoreOptions
from lsm_seg.data.scores import Scores
from lsm_seg.data.windows import extent
from lsm_seg.engine.large.files import LargeFile
from lsm_seg.engine.large.sample import telling_sample
from lsm_seg.formats.reading import about
from lsm_seg.formats.registry import look


@dataclass(frozen=True, eq=False)
class LargeScores:
    """`box` is where the image of `shape` lies on the file's grid."""

    file: LargeFile
    shape: Shape
    box: Placement
    options: ScoreOptions
    reading: ScoreReading
    rules: tuple[Rule, ...]

    @classmethod
    def open(
        cls, path: Path, shape: Shape, options: ScoreOptions, copy: Path, room: float, key: str | None = None
    ) -> "LargeScores":
        what = "scores or a mask"
        with about(path):
            layout = Layout.of(score_shape(look(path, what, key)), shape, options)
            axes = [layout.order.index(axis) for axis in "dhw"[-len(shape) :]]
            file = LargeFile.open(path, what, layout.shape, axes, copy, room, key)
            options, sample = replace(options, layout=layout.order, fit=None), telling_sample(file)
            read = interpret_scores(sample, tuple(sample.array.shape[axis] for axis in axes), options)
        cells = [range(size)[part] for size, part in zip(file.grid, layout.cells, strict=True)]
        inner = layout.box or [(0, len(span)) for span in cells]
        box = tuple((span.start + start, length) for span, (start, length) in zip(cells, inner, strict=True))
        assert read.reading
        return cls(file, shape, box, options, read.reading, (*read.rules, *layout.rules))

    @property
    def classes(self) -> Classes:
        return self.reading.classes

    def window(self, window: Window) -> Scores:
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
