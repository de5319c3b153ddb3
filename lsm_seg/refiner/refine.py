"""Scores corrected by the image, each class against the rest: the object pass and the boundary pass."""

from dataclasses import dataclass

import numpy as np

from lsm_seg._base.threads import map_threads, thread_count
from lsm_seg.data.classes import VOID
from lsm_seg.data.raster import Raster
from lsm_seg.data.scores import Scores
from lsm_seg.data.windows import every
from lsm_seg.refiner.config import CONFIG
from lsm_seg.refiner.consensus import Consensus
from lsm_seg.refiner.corrections import Corrections, Corrector
from lsm_seg.refiner.features import MOST_LOGIT, sigmoid
from lsm_seg.refiner.object_pass import no_surer_than, updated
from lsm_seg.refiner.outlines import erased_objects, widened
from lsm_seg.refiner.probabilities import ClassProbabilities, likeliest
from lsm_seg.refiner.stats import ImageStats, Overview
from lsm_seg.refiner.windows import Index

_BINDING_CONFIDENCE = 0.99
_EVERY_PIXEL = Overview(1)
_SPECK = 16  # pixels
_LEAST_CLAIM = 1e-5  # A sum of probabilities below this is mostly rounding.
_MOST_GAIN, _IMPLIED_REACH = 6, 3  # times its highest probability within so many times the roughness


@dataclass(frozen=True, eq=False)
class Refinement:
    """Attributes:
    probabilities: (L, *shape) probabilities.
    given: the input's labels; VOID where it has none.
    affinities: (axes, *shape), between each pixel and the next along each axis.
    on_outline: the only pixels that may be left to the solver, if doubt elsewhere is not about an outline.
    forbidden: (L, *shape), the classes that prompts rule out.
    picture: the image as it was read, if regions are to be found in it.
    several: whether they are scores in which more than two classes are likely.
    from_mask: whether the input states no doubt of its own.
    edge_strength: from 0 to 1, how far the input needs smoothing.
    answered: the pixels of a mask that clicks have corrected.
    """

    probabilities: np.ndarray
    given: np.ndarray
    affinities: np.ndarray
    roughness: float
    on_outline: np.ndarray | None = None
    forbidden: np.ndarray | None = None
    picture: np.ndarray | None = None
    several: bool = False
    from_mask: bool = False
    edge_strength: float = 1
    stats: ImageStats | None = None
    answered: np.ndarray | None = None


def refine(
    image: Raster,
    scores: Scores,
    corrector: Corrector,
    roughness: float | None = None,
    stats: ImageStats | None = None,
    overview: Overview = _EVERY_PIXEL,
    consensus: Consensus | None = None,
) -> Refinement:
    """`stats` are those of the whole image. By default it is this one, with that `overview`."""
    given = (
        stats.overview.probabilities(scores, stats.origin)
        if stats
        else ClassProbabilities(scores, overview.lows)
    )

    def read(box: Index, label: int) -> tuple[np.ndarray, np.ndarray]:
        return image.pixels[box], given.lead(label, box)

    if stats is None:
        index = every(overview.step, image.shape)
        small = (image, given) if overview.step == 1 else (image.sampled(index), given.sampled(index))
        stats = ImageStats.of(image.shape, overview, *small, read, corrector, roughness, consensus)
    given.temper(stats.distrust.temperature, stats.classes.likely)
    picture, several = stats.intensity(image.pixels), len(stats.classes.likely) > 2 and not given.hard
    corrections = Corrections(corrector, picture, stats.shape, stats.origin)
    probabilities = _corrected(given, stats, corrections)
    if not several:
        _restore_erased(given, stats, probabilities)
    # A gross error gives a pixel any class by its width, so a small object does not cloud a large picture.
    widths, kept = np.sqrt(stats.classes.areas), 0 if given.hard else CONFIG.kept
    by_chance, binding = (CONFIG.gross * widths / max(widths.sum(), 1)).tolist(), binding_pixels(scores)
    for label, plane in enumerate(probabilities):
        plane *= 1 - kept - sum(by_chance)
        plane += kept * given.plane(label) + by_chance[label] if kept else by_chance[label]
        if binding is not None:
            np.copyto(plane, given.plane(label), where=binding)
    return Refinement(
        probabilities,
        given.labels,
        corrections.affinities,
        stats.roughness,
        picture=picture,
        several=several,
        from_mask=not given.from_network,
        edge_strength=min(stats.roughness / CONFIG.full_weight_from, 1),
        stats=stats,
    )


def binding_pixels(scores: Scores) -> np.ndarray | None:
    """Those that keep the input's probabilities, since their stated confidence is so high."""
    if not (scores.from_mask and scores.confidence_given):
        return None
    marked = scores.values != VOID if scores.kind == "labels" and scores.grid == scores.shape else True
    return np.greater_equal(scores.confidence, _BINDING_CONFIDENCE) & marked


def _corrected(given: ClassProbabilities, stats: ImageStats, corrections: Corrections) -> np.ndarray:
    """(L, *shape) probabilities."""
    probabilities = np.empty((given.count, *given.labels.shape), np.float32)
    likely, corrected = stats.classes.likely, stats.classes.corrected

    def correct(label: int) -> None:
        probabilities[label] = sigmoid(_both_passes(given, label, stats, corrections))

    # Fewer classes than threads leave the threads to their windows.
    for labels in [corrected] if len(corrected) >= thread_count() else [[label] for label in corrected]:
        map_threads(correct, labels)
    for label in set(range(given.count)) - set(corrected):
        probabilities[label] = given.plane(label)
    if len(likely) == 2 and (given.count == 2 or given.hard):
        np.subtract(1, probabilities[likely[1]], out=probabilities[likely[0]])
        return probabilities
    if len(likely) > 1:
        own = probabilities[likely[0]]
        # A seam between two other classes is no sign of this one.
        most = _MOST_GAIN * widened(own, _IMPLIED_REACH * max(stats.roughness, 1))
        np.clip(1 + own - probabilities.sum(axis=0), own / _MOST_GAIN**2, most, out=own)
    total = probabilities.sum(axis=0)
    unclaimed = np.flatnonzero(total < _LEAST_CLAIM)  # Every class has denied them, so they stay as given.
    probabilities.reshape(given.count, -1)[given.labels.flat[unclaimed], unclaimed] += 1
    total.flat[unclaimed] += 1
    probabilities /= total
    return probabilities


def _both_passes(
    given: ClassProbabilities, label: int, stats: ImageStats, corrections: Corrections
) -> np.ndarray:
    """One class's log-odds."""
    logit = start = given.logit(label)
    roughness, several, updates = stats.roughness, len(stats.classes.likely) > 2, stats.objects.get(label)
    if updates:
        coarse, patches = updated(logit, updates, stats.origin)
        start = np.where(patches, coarse, logit)
        agrees = (coarse > 0) == (start > 0)
    search = CONFIG.wider_search * roughness if given.hard and (several or not updates) else roughness
    placed = corrections.of(start, search, area=stats.classes.areas[label])
    if given.hard:
        # A mask's label changes only against a lead, part of which is the object network's trust in it.
        lead = CONFIG.lead * max(1 - roughness / CONFIG.lead_until, 0) / (2 if updates else 1)
        placed += np.float32(lead * (CONFIG.lead_factor_of_several if several else 1) / MOST_LOGIT) * start
        placed += np.float32(CONFIG.trust) * coarse * agrees if updates else 0
    elif several:
        weight = CONFIG.weight_of_several * min(roughness / CONFIG.several_full_from, 1)
        placed = logit + np.float32(weight) * (placed - logit)
    else:
        placed = start + np.float32(min(roughness / CONFIG.full_weight_from, 1)) * (placed - start)
    if not updates or several:
        return placed
    # What the object pass could not resolve keeps its own certainty.
    reach = max(CONFIG.reach * updates[-1].scale, 2 * roughness)
    return no_surer_than(np.where(agrees, coarse, start), placed, reach)


def _restore_erased(given: ClassProbabilities, stats: ImageStats, probabilities: np.ndarray) -> None:
    """Objects that have mostly gone get the input's probabilities back.

    Of a single class that is only its main object, since the lesser ones are often false.
    """
    changed = likeliest(probabilities) != given.labels
    least = np.maximum(stats.classes.areas / 2 * (len(stats.classes.likely) <= 2), _SPECK)
    if (erased := erased_objects(given.labels, changed, least)).any():
        for label, plane in enumerate(probabilities):
            plane[erased] = given.plane(label)[erased]
