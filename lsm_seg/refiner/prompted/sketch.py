"""The cut on patches after some prompts. Each prompt starts from the sketch that the earlier ones left."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lsm_seg.data.decoded import Window
from lsm_seg.data.prompts import Prompts
from lsm_seg.refiner.prompted.cues import Seeds, Witness
from lsm_seg.refiner.prompted.graph import Graph
from lsm_seg.refiner.prompted.patches import Patches
from lsm_seg.refiner.prompted.perceptron import load_judges
from lsm_seg.refiner.prompted.refit import refitted
from lsm_seg.refiner.prompted.views import around, corners, following, within

UNSEEN = -7.0  # the log-odds of an object beyond the view
_LEAST_EXTENT = 0.08  # of the picture's side: the view does not close in on a first, timid answer


@dataclass(frozen=True, eq=False)
class Sketch:
    """Attributes:
    picture: uint8 RGB, of which the witness has seen `view`.
    logits: for each class that was judged against the rest, every patch's log-odds.
    """

    picture: np.ndarray
    prompts: Prompts
    view: Window
    seen: dict[str, Witness] = field(default_factory=dict)
    logits: dict[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def blank(cls, picture: np.ndarray) -> "Sketch":
        shape = picture.shape[:2]
        return cls(picture, Prompts(shape), tuple(slice(0, size) for size in shape))

    @property
    def witness(self) -> Witness:
        """The work that depends on the view alone. All sketches of one view share it."""
        if not self.seen:
            self.seen["witness"] = Witness(Graph(Patches.of(self.picture[self.view]), load_judges().border))
        return self.seen["witness"]

    @property
    def patches(self) -> Patches:
        return self.witness.patches

    @cached_property
    def centres(self) -> np.ndarray:
        """(N, 2): where the patches lie in the picture."""
        start, stop = corners(self.view)
        return start + (self.patches.centre + 0.5) / self.patches.numbers.shape * (stop - start)

    def after(self, given: Prompts) -> "Sketch":
        """With further prompts. A box or a mask starts the cut afresh."""
        sketch = replace(self, prompts=self.prompts.joined(given))
        prompts = sketch.prompts
        if given.box is not None or given.mask is not None:
            sketch = replace(sketch, logits={})._widest()
        if prompts.mask is not None and not sketch.logits:
            sketch = replace(sketch, logits={label: sketch._of_mask(label) for label in sketch._judged})
            if not len(prompts.labels):
                return sketch
        sketch = sketch.refitted()
        if prompts.box is None and len(sketch.logits) == 1 and prompts.mask is None:
            closer = sketch._seen_in(following(sketch.view, sketch._extent(), prompts.shape))
            return sketch if closer is sketch else closer.refitted()
        return sketch

    def refitted(self) -> "Sketch":
        objects = within(self.view, self.prompts.places[self.prompts.labels != 0] + 0.5)
        sketch = self._widest() if len(self._judged) > 1 or ((objects < 0) | (objects > 1)).any() else self
        refine = load_judges().patch.__call__
        logits = {
            label: refitted(sketch.witness, refine, sketch._seeds(label), sketch.logits.get(label))
            for label in self._judged
        }
        return replace(sketch, logits=logits)

    def log_shares(self, labels: list[int]) -> np.ndarray:
        """(classes, N): log-probabilities that add up over the classes `labels`."""
        rows = np.full((len(labels), len(self.patches.area)), UNSEEN * 2, np.float32)
        for row, label in zip(rows, labels, strict=True):
            if label in self.logits:
                row[:] = -np.logaddexp(0, -self.logits[label])
            if not label:
                unclaimed = -sum(np.logaddexp(0, logit) for other, logit in self.logits.items() if other)
                row[:] = (row + unclaimed) / 2 if label in self.logits else unclaimed
        return rows - np.logaddexp.reduce(rows, axis=0)

    @property
    def _judged(self) -> list[int]:
        """Among several objects, strokes on the background say as much as any others."""
        objects = self.prompts.objects
        return [0, *objects] if len(objects) > 1 and 0 in self.prompts.labels else objects

    def _seeds(self, label: int) -> Seeds:
        prompts, count = self.prompts, len(self.patches.area)
        places = within(self.view, prompts.places + 0.5)
        visible = ((places >= 0) & (places <= 1)).all(axis=1)
        marked, own = self.patches.at(places[visible]), prompts.labels[visible] == label
        inside, outside = (np.bincount(marked[side], minlength=count) > 0 for side in (own, ~own))
        return Seeds(
            inside, outside, None if prompts.box is None or not label else within(self.view, prompts.box)
        )

    def _of_mask(self, label: int) -> np.ndarray:
        assert self.prompts.mask is not None
        share = self.patches.means((self.prompts.mask[self.view] == label).astype(np.float32))
        return np.log((share + 0.01) / (1.005 - share))

    def _extent(self) -> np.ndarray:
        """The corners of a box around all that may be the object."""
        (logit,), prompts = self.logits.values(), self.prompts
        places = np.vstack([self.centres[logit > -1.5], prompts.places[prompts.labels != 0]])
        low, high = places.min(axis=0), places.max(axis=0) + 1
        lacking = np.maximum(_LEAST_EXTENT * np.sqrt(np.prod(prompts.shape)) - (high - low), 0)
        return np.array([np.floor(low - lacking / 2), np.ceil(high + lacking / 2)], int)

    def _widest(self) -> "Sketch":
        shape, box = self.prompts.shape, self.prompts.box
        return self._seen_in(around(np.array([(0, 0), shape]) if box is None else box, shape))

    def _seen_in(self, view: Window) -> "Sketch":
        if view == self.view:
            return self
        moved = Sketch(self.picture, self.prompts, view)
        if not self.logits:
            return moved
        places = within(self.view, moved.centres)
        formerly, known = self.patches.at(places), ((places >= 0) & (places <= 1)).all(axis=1)
        logits = {
            label: np.where(known, old[formerly], np.float32(UNSEEN)) for label, old in self.logits.items()
        }
        return replace(moved, logits=logits)
