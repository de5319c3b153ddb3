"""What was decided about a source of scores, and its use on any part of that source with no further guess."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import VOID, Classes, Code
from lsm_seg.data.interpret.label_maps import Codes, NoClassError, as_bytes, decode_labels
from lsm_seg.data.interpret.planes import Planes
from lsm_seg.data.interpret.score_kinds import OVERSHOOT
from lsm_seg.data.rules import Rule
from lsm_seg.data.scores import Scores
from lsm_seg.data.windows import Shape

Source = Literal["values", "colours", "grey", "alpha", "hottest"]


@dataclass(frozen=True)
class ScoreReading:
    """Attributes:
    kind: that of the Scores.
    source: what is taken from the planes.
    white: the stored value that stands for 1; for activation maps, one for each.
    void: a mask's values and colours that say nothing.
    held: those of its classes' values that it holds.
    see_through: the alpha up to which a pixel says nothing.
    on_background: whether the pixels that are transparent, or have no channel set, are the class 0 instead.
    background: the score of the background, which has no channel.
    channels: the class of each activation map.
    view: how an array's channels are regarded first.
    no_data: whether a declared no-data value counts.
    order: the letters of the stored axes.
    """

    kind: str
    source: Source
    classes: Classes
    words: str
    rules: tuple[Rule, ...]
    from_mask: bool = False
    white: float | tuple[float, ...] = 1
    void: tuple[Code, ...] = ()
    held: tuple[int, ...] = ()
    see_through: float | None = None
    on_background: bool = False
    background: float | None = None
    channels: tuple[int, ...] = ()
    view: Literal["as stored", "first channel", "picture"] = "as stored"
    no_data: bool = True
    order: str | None = None

    def apply(self, planes: Planes, shape: Shape) -> Scores:
        if self.view != "as stored":
            planes = planes.as_picture() if self.view == "picture" else planes.first_channel()
        silent = planes.missing if self.no_data else None
        if self.see_through is not None and planes.alpha is not None:
            clear = planes.alpha <= self.see_through
            if self.on_background:
                planes = replace(planes, values=planes.values * ~clear[..., None])
            else:
                silent = clear if silent is None else clear | silent
        values = self._labels(planes, silent) if self.kind == "labels" else self._numbers(planes)
        kind = "probability" if self.background else self.kind
        scores = Scores(values, kind, shape, self.classes, self.words, self.from_mask, rules=self.rules)
        if silent is not None:
            scores = replace(scores, values=values.copy())  # They may be the user's own.
            scores.values[silent] = scores.silence
        return replace(scores, reading=self)

    def _labels(self, planes: Planes, silent: np.ndarray | None) -> np.ndarray:
        if self.source == "hottest":
            unset = (self.classes.background or 0) if self.on_background else VOID
            return np.array([*(at for at in range(len(self.classes)) if at != unset), unset], np.int32)[
                planes.hottest()
            ]
        if self.source == "alpha":
            return (self._taken(planes)[..., 0] > np.divide(self.white, 2)).astype(np.int32)
        codes: Codes = replace(planes.codes(self.source == "colours"), transparent=silent)
        if silent is not None and silent.all():
            return np.full(planes.grid, VOID, np.int32)
        try:
            return decode_labels(codes, self.classes, self.void).labels
        except NoClassError as error:
            raise InputError(f"{error}; list it in the class file, or give it to `unknown`") from error

    def _taken(self, planes: Planes) -> np.ndarray:
        if self.source == "alpha":
            return np.full((*planes.grid, 1), self.white) if planes.alpha is None else planes.alpha[..., None]
        if self.source == "grey":
            return planes.grey()[..., None]
        return as_bytes(planes.values) if self.source == "colours" else planes.values

    def _numbers(self, planes: Planes) -> np.ndarray:
        values = self._taken(planes)
        values = np.require(values, np.float64 if values.dtype == np.float64 else np.float32, ["C", "A", "W"])
        if Rule.FAINT_MASK in self.rules:
            values = np.minimum(values, np.array(self.white, values.dtype))
        elif self.source == "values":
            self._check(values, *planes.span)
        if self.white != 1:
            values = values / np.array(self.white, values.dtype)
        if self.background:
            return self._with_background(values, self.background)
        if values.shape[-1] > 1:
            return values
        return np.concatenate(
            [1 - values if self.kind == "probability" else np.zeros_like(values), values], -1
        )

    def _with_background(self, maps: np.ndarray, threshold: float) -> np.ndarray:
        """Probabilities in proportion to the activations, so that the likeliest class is the strongest."""
        maps = (1 + np.tanh(maps / 2)) / 2 if self.kind == "logit" else np.maximum(maps, 0)
        values = np.zeros((*maps.shape[:-1], len(self.classes)), np.float32)
        values[..., self.classes.background], values[..., self.channels] = threshold, maps
        return values / values.sum(axis=-1, keepdims=True)

    def _check(self, values: np.ndarray, low: float, high: float) -> None:
        if self.kind == "probability" and not self.background:
            least, most = sorted(np.divide([low, high], self.white))
            if least < -OVERSHOOT or most > 1 + OVERSHOOT:
                raise InputError(f"scores from {low:.3g} to {high:.3g} are not probabilities; check `kind`")
        elif np.isinf(low) or np.isinf(high):
            excluded = np.inf if self.kind == "energy" else -np.inf
            _refuse_pixels(
                (values == -excluded).any(axis=-1), f"hold {-excluded:+}, which {self.words} cannot,"
            )
            _refuse_pixels((values == excluded).all(axis=-1) & (values.shape[-1] > 1), "allow no label")


def _refuse_pixels(bad: np.ndarray, fault: str) -> None:
    if bad.any():
        first = tuple(map(int, np.unravel_index(bad.argmax(), bad.shape)))
        raise InputError(
            f"the scores {fault} at {np.count_nonzero(bad)} of their pixels, the first at {first}"
        )
