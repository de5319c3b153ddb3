"""What a result made of its input: how much changed, and which classes or objects have mostly gone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lsm_seg._base.threads import map_threads
from lsm_seg.data.classes import VOID, Classes
from lsm_seg.data.energies import given_energy, given_probabilities
from lsm_seg.data.scores import Scores
from lsm_seg.engine.read.scene import Scene
from lsm_seg.models import ModelConfig
from lsm_seg.refiner.outlines import connected_parts

# Clearing specks, and what the scores only guessed at, is no loss.
_SPECK, _SURE = 12, 0.6  # pixels; mean probability
_SIZEABLE_PIXELS, _SIZEABLE_SHARE = 100, 1e-3
_SAMPLE, _MOST_KEPT, _MOST_NAMED = 500, 20, 3
_MANY_CLASSES, _NEAR_WINNING = 16, 5  # nats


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


def given_labels(scene: Scene) -> np.ndarray:
    """Each pixel's likeliest class in the input, or VOID where it favours none."""
    return scene.derived("given labels", lambda: _best_of_contenders(scene.scores))


def changed_pixels(scene: Scene, labels: np.ndarray) -> np.ndarray:
    """Where the input favoured another class. Filling in an unmarked pixel is no change."""
    given = given_labels(scene)
    return (labels != given) & (given != VOID)


def find_losses(scene: Scene, labels: np.ndarray) -> list[Loss]:
    """The classes and sizeable objects that have lost over half of their pixels, the largest first."""
    given = given_labels(scene)
    changed = np.flatnonzero(changed_pixels(scene, labels))
    before, after = given.ravel()[changed], labels.ravel()[changed]

    def of_class(label: int) -> list[Loss]:
        return list(_losses_of(scene, label, changed[before == label], int(np.sum(after == label))))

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
        remedy = "lower `beta` and `gamma`, or trust the scores' outlines with a model whose roughness is 0"
    named = "; ".join(map(str, losses[:_MOST_NAMED]))
    return f"{named}{'; others likewise' * (len(losses) > _MOST_NAMED)}. If that is wrong, {remedy}"


def _best_of_contenders(scores: Scores) -> np.ndarray:
    """Of many coarse classes, only those that come near to winning in some cell are upsampled."""
    count = len(scores.classes)
    if count < _MANY_CLASSES or scores.from_mask or scores.kind == "labels" or scores.grid == scores.shape:
        return scores.best_labels()
    costs = given_energy(replace(scores, shape=scores.grid, valid=None), floor=1e-30).reshape(-1, count)
    near = np.flatnonzero((costs - costs.min(axis=1, keepdims=True)).min(axis=0) < _NEAR_WINNING)
    if len(near) < 2:
        return scores.best_labels()
    few = replace(scores, values=scores.values.take(near, axis=-1), classes=Classes.numbered(len(near)))
    return np.append(near, VOID).astype(np.int32)[few.best_labels()]


def _losses_of(scene: Scene, label: int, gone: np.ndarray, gained: int) -> Iterator[Loss]:
    """`gone` are the flat positions of the pixels that left the class."""
    name, mask = scene.classes.names[label], given_labels(scene) == label
    area, sizeable = int(np.count_nonzero(mask)), max(_SIZEABLE_PIXELS, _SIZEABLE_SHARE * mask.size)
    tile = scene.image.tile  # It holds only a part of each class.
    shrank = 2 * (len(gone) - gained) > area and not tile
    if not shrank and 2 * len(gone) <= sizeable:
        return
    parts, areas = _objects(mask)
    part_of = parts[gone]
    lost = np.bincount(part_of, minlength=len(areas))
    solid = gone[areas[part_of] >= _SPECK]
    if shrank and 2 * len(solid) > len(gone) and _was_sure(scene.scores, label, solid):
        yield Loss(name, area, area - len(gone))
        return
    for part in np.flatnonzero((areas >= sizeable) & (2 * lost > areas)):
        pixels = gone[part_of == part]
        if _was_sure(scene.scores, label, pixels):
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
    places = np.unravel_index(pixels[:: len(pixels) // _SAMPLE + 1], scores.shape)
    axes = zip(places, scores.grid, scores.shape, strict=True)
    rows = scores.values[tuple((2 * place + 1) * cells // (2 * size) for place, cells, size in axes)]
    sample = Scores(rows, scores.kind, (len(rows),), scores.classes, scores.description)
    return bool(given_probabilities(sample)[:, label].mean() > _SURE)


class Doubt(NamedTuple):
    """Fractions of the object: the pixels that are not background, before or after.

    Attributes:
        doubt: the expected error of the given labels, under the marginals.
        changed: the pixels whose label changed. For one object it is 1 − IoU.
        uncertain: the expected error of the refined labels.
    """

    doubt: float
    changed: float
    uncertain: float


def doubt_of(
    before: np.ndarray, after: np.ndarray, marginals: np.ndarray | None, background: int | None
) -> Doubt:
    """From two maps of labels, and the marginals with the labels last. Unmarked pixels cannot be wrong."""
    marked = before != VOID
    size = int(np.count_nonzero((marked & (before != background)) | (after != background))) or 1
    changed = int(np.count_nonzero(marked & (before != after)))
    if marginals is None:
        return Doubt(changed / size, changed / size, 0.0)
    given, refined = (
        1 - np.take_along_axis(marginals, labels[..., None], axis=-1)[..., 0] for labels in (before, after)
    )
    counts = given.sum(where=marked, dtype=np.float64), changed, refined.sum(dtype=np.float64)
    return Doubt(*(float(np.clip(count / size, 0, 1)) for count in counts))
