"""What a result made of its input: how much changed, what has mostly gone, and what is in doubt."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lsm_seg._base.threads import map_threads
from lsm_seg.data.classes import VOID, Classes
from lsm_seg.data.energies import given_energy, given_probabilities
from lsm_seg.data.scores import Scores
from lsm_seg.engine.read.sample import Sample
from lsm_seg.models import ModelConfig
from lsm_seg.refiner.outlines import connected_parts

# Clearing specks is no loss, and taking away what the scores were not sure of is nearly always a repair.
_SPECK, _SURE = 12, 0.85  # pixels; mean probability
_MOST = 2 / 3  # An object that only moves or shrinks loses less.
_SIZEABLE_PIXELS, _SIZEABLE_SHARE = 100, 1e-3
_SAMPLE, _MOST_KEPT, _MOST_NAMED = 12, 20, 3
_MANY_CLASSES, _NEAR_WINNING = 16, 5  # nats
_GROSS_WEIGHT = 5  # A wrong part matters more than as many pixels along an outline.


@dataclass(frozen=True)
class Loss:
    """A class, or the object of it whose middle pixel is `at`, of whose `pixels` the result `kept` few."""

    name: str
    pixels: int
    kept: int
    at: tuple[int, ...] | None = None

    def __str__(self) -> str:
        owner = f"class {self.name}"
        if self.at:
            axes = zip(("slice", "row", "column")[-len(self.at) :], self.at, strict=True)
            owner = f"an object of {owner} at {', '.join(f'{axis} {place}' for axis, place in axes)}"
        return f"{owner} kept {self.kept:,} of its {self.pixels:,} pixels"


def find_losses(sample: Sample, given: np.ndarray, labels: np.ndarray) -> list[Loss]:
    """The classes and sizeable objects that have lost most of their pixels, the largest first."""
    changed = np.flatnonzero((labels != given) & (given != VOID))
    before, after = given.ravel()[changed], labels.ravel()[changed]

    def of_class(label: int) -> list[Loss]:
        return list(
            _losses_of(sample, label, given == label, changed[before == label], int(np.sum(after == label)))
        )

    shrunk = np.flatnonzero(np.bincount(before) > _SPECK / 2).tolist()
    return largest_losses(loss for found in map_threads(of_class, shrunk) for loss in found)


def largest_losses(losses: Iterable[Loss]) -> list[Loss]:
    return sorted(losses, key=lambda loss: loss.kept - loss.pixels)[:_MOST_KEPT]


def describe_losses(losses: Sequence[Loss], scores: Scores, config: ModelConfig) -> str:
    """What to tell a user, or nothing."""
    if not losses:
        return ""
    if config.evidence == "given":
        remedy = 'use `model="auto"`, which spares small and thin objects'
    elif scores.from_mask:
        remedy = "trust the mask with `confidence=0.99`, or just that part with a confidence for each pixel"
    else:
        remedy = 'keep the labels of these scores with `model="unary"`'
    named = "; ".join(map(str, losses[:_MOST_NAMED]))
    return f"{named}{'; others likewise' * (len(losses) > _MOST_NAMED)}. If that is wrong, {remedy}"


def given_labels(scores: Scores) -> np.ndarray:
    """Each pixel's likeliest class in the input, or VOID where it favours none.

    Of many coarse classes, only those that come near to winning in some cell are upsampled.
    """
    count = len(scores.classes)
    if count < _MANY_CLASSES or scores.from_mask or scores.kind == "labels" or scores.grid == scores.shape:
        return scores.best_labels()
    costs = given_energy(replace(scores, shape=scores.grid, valid=None), floor=1e-30).reshape(-1, count)
    near = np.flatnonzero((costs - costs.min(axis=1, keepdims=True)).min(axis=0) < _NEAR_WINNING)
    if len(near) < 2:
        return scores.best_labels()
    few = replace(scores, values=scores.values.take(near, axis=-1), classes=Classes.numbered(len(near)))
    return np.append(near, VOID).astype(np.int32)[few.best_labels()]


def _losses_of(sample: Sample, label: int, mask: np.ndarray, gone: np.ndarray, gained: int) -> Iterator[Loss]:
    """`gone` are the flat positions of the pixels that left the class."""
    name = sample.classes.names[label]
    area, sizeable = int(np.count_nonzero(mask)), max(_SIZEABLE_PIXELS, _SIZEABLE_SHARE * mask.size)
    tile = sample.raster.tile  # It holds only a part of each class.
    shrank = len(gone) - gained > _MOST * area and not tile
    if not shrank and len(gone) <= _MOST * sizeable:
        return
    parts, areas = _objects(mask)
    part_of = parts[gone]
    lost = np.bincount(part_of, minlength=len(areas))
    solid = gone[areas[part_of] >= _SPECK]
    if shrank and 2 * len(solid) > len(gone) and _was_sure(sample.scores, label, solid):
        yield Loss(name, area, area - len(gone))
        return
    for part in np.flatnonzero((areas >= sizeable) & (lost > _MOST * areas)):
        pixels = gone[part_of == part]
        if _was_sure(sample.scores, label, pixels):
            places = np.array(np.unravel_index(pixels, mask.shape)).T
            middle = places[np.square(places - places.mean(axis=0)).sum(axis=1).argmin()]
            middle += tile.origin if tile else 0
            yield Loss(name, int(areas[part]), int(areas[part] - lost[part]), tuple(middle.tolist()))


def _objects(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's connected part in row order, counted from 1, and the parts' areas. Corners connect."""
    parts = connected_parts(mask).ravel()
    starts = np.r_[0, np.flatnonzero(parts[1:] != parts[:-1]) + 1]  # Runs are far fewer than pixels.
    return parts, np.bincount(parts[starts], np.diff(starts, append=len(parts))).astype(int)


def _was_sure(scores: Scores, label: int, pixels: np.ndarray) -> bool:
    if scores.kind == "labels":
        return True
    places = np.array(np.unravel_index(pixels[:: len(pixels) // _SAMPLE + 1], scores.shape)).T.tolist()
    windows = (tuple(slice(at, at + 1) for at in place) for place in places)
    rows = np.array([scores.window(window).values.ravel() for window in windows])
    sample = Scores(rows, scores.kind, (len(rows),), scores.classes, scores.description)
    return bool(given_probabilities(sample)[:, label].mean() > _SURE)


class Doubt(NamedTuple):
    """How likely an input is wrong, estimated from its refinement. These are pixels, so parts add up.

    Attributes:
        size: those that are not background, before or after.
        changed: those whose label changed. Filling in an unmarked pixel is no change.
        before, after: the expected errors of the given and the refined labels, under the marginals.
        misplaced: those that the object network finds wrong in solid patches.
    """

    size: float
    changed: float
    before: float
    after: float
    misplaced: float

    @classmethod
    def of(
        cls,
        before: np.ndarray,
        after: np.ndarray,
        marginals: np.ndarray | None,
        background: int | None,
        misplaced: float,
    ) -> "Doubt":
        """From two maps of labels, the marginals with the labels last, and the `misplaced` fraction."""
        marked = before != VOID
        size = int(np.count_nonzero((marked & (before != background)) | (after != background)))
        changed = np.unravel_index(np.flatnonzero(marked & (before != after)), after.shape)
        if marginals is None:
            return cls(size, len(changed[0]), len(changed[0]), 0, misplaced * size)
        errors = 1 - np.take_along_axis(marginals, after[..., None], axis=-1)[..., 0]
        gained = (marginals[(*changed, after[changed])] - marginals[(*changed, before[changed])]).sum(
            dtype=float
        )
        given, refined = float(errors.sum(where=marked, dtype=float) + gained), float(errors.sum(dtype=float))
        return cls(size, len(changed[0]), given, refined, misplaced * size)

    @classmethod
    def total(cls, parts: Iterable[Sequence[float]]) -> "Doubt":
        return cls(*np.sum([(0,) * len(cls._fields), *parts], axis=0).tolist())

    def figures(self) -> dict[str, float]:
        """As fractions of the object. For one object, `changed` is 1 − IoU."""
        _, changed, before, after, misplaced = np.clip(np.divide(self, self.size or 1), 0, 1).tolist()
        doubt = -math.expm1(-before - _GROSS_WEIGHT * misplaced)
        return {"doubt": round(doubt, 4), "changed": round(changed, 4), "uncertain": round(after, 4)}
