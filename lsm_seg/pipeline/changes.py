"""What a result made of its input: how much changed, and which classes or objects have mostly gone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from lsm_seg.arrays.scores import Scores
from lsm_seg.arrays.void import VOID
from lsm_seg.evidence.given import given_probabilities
from lsm_seg.models import Recipe
from lsm_seg.pipeline.scene import Scene

# Clearing specks, and what the scores only guessed at, is no loss.
_SPECK, _SURE = 12, 0.6  # pixels; mean probability
_SIZEABLE_PIXELS, _SIZEABLE_SHARE = 100, 1e-3
_SAMPLE, _MOST_KEPT, _MOST_NAMED = 500, 20, 3


@dataclass(frozen=True)
class Loss:
    """A class, or the object of it whose middle pixel is `at`, of whose `pixels` the result `kept` few."""

    name: str
    pixels: int
    kept: int
    at: tuple[int, ...] | None = None


def given_labels(scene: Scene) -> np.ndarray:
    """Each pixel's likeliest class in the input, or VOID where it favours none."""
    return scene.derived("given labels", scene.scores.best_labels)


def changed_pixels(scene: Scene, labels: np.ndarray) -> np.ndarray:
    """Where the input favoured another class. Filling in an unmarked pixel is no change."""
    given = given_labels(scene)
    return (labels != given) & (given != VOID)


def find_losses(scene: Scene, labels: np.ndarray) -> list[Loss]:
    """The classes and sizeable objects that have lost over half of their pixels, the largest first."""
    given = given_labels(scene)
    changed = np.flatnonzero(changed_pixels(scene, labels))
    before, after = given.ravel()[changed], labels.ravel()[changed]
    losses: list[Loss] = []
    for label in np.flatnonzero(np.bincount(before) > _SPECK / 2):
        losses += _losses_of(scene, label, changed[before == label], np.count_nonzero(after == label))
    return sorted(losses, key=lambda loss: loss.kept - loss.pixels)[:_MOST_KEPT]


def describe_losses(losses: Sequence[Mapping[str, Any]], recipe: Recipe, *, flags: bool) -> str:
    """What to tell a user, from each Loss's fields. The remedy is in `flags`, or else in arguments."""

    def worded(loss: Mapping[str, Any]) -> str:
        owner = f"class {loss['name']}"
        if loss["at"]:
            axes = zip(("slice", "row", "column")[-len(loss["at"]) :], loss["at"], strict=True)
            owner = f"an object of {owner} at {', '.join(f'{axis} {place}' for axis, place in axes)}"
        return f"{owner} kept {loss['kept']:,} of its {loss['pixels']:,} pixels"

    if recipe.evidence == "given":
        remedy = "use --model auto" if flags else 'use model="auto"'
        remedy += ", which spares small and thin objects, or weaken this model's terms"
    else:
        remedy = "say that the input's outlines are right with " + (
            "`roughness: 0` in a model file" if flags else '"roughness": 0 in the model'
        )
    named = "; ".join(map(worded, losses[:_MOST_NAMED]))
    return f"{named}{'; others likewise' * (len(losses) > _MOST_NAMED)}. If that is wrong, {remedy}"


def _losses_of(scene: Scene, label: int, gone: np.ndarray, gained: int) -> Iterator[Loss]:
    """`gone` are the flat positions of the pixels that left the class."""
    name, mask = scene.classes.names[label], given_labels(scene) == label
    area, sizeable = int(np.count_nonzero(mask)), max(_SIZEABLE_PIXELS, _SIZEABLE_SHARE * mask.size)
    shrank = 2 * (len(gone) - gained) > area
    if not shrank and 2 * len(gone) <= sizeable:
        return
    parts, areas = _objects(mask)
    part_of = parts.ravel()[gone]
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
            yield Loss(name, int(areas[part]), int(areas[part] - lost[part]), tuple(middle.tolist()))


def _objects(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's connected part, counted from 1, and the parts' areas. Corners connect."""
    if mask.ndim == 2:  # OpenCV is the quicker, to import and to run.
        _, parts, figures, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
        return parts, figures[:, cv2.CC_STAT_AREA]
    from scipy.ndimage import label

    parts, _ = label(mask, np.ones((3, 3, 3)))
    return parts, np.bincount(parts.ravel())


def _was_sure(scores: Scores, label: int, pixels: np.ndarray) -> bool:
    if scores.kind == "labels":
        return True
    places = np.unravel_index(pixels[:: len(pixels) // _SAMPLE + 1], scores.shape)
    axes = zip(places, scores.grid, scores.shape, strict=True)
    rows = scores.values[tuple((2 * place + 1) * cells // (2 * size) for place, cells, size in axes)]
    sample = Scores(rows, scores.kind, (len(rows),), scores.classes, scores.description)
    return bool(given_probabilities(sample)[:, label].mean() > _SURE)
