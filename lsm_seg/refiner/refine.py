"""Scores judged against the image: each class is corrected against the rest, as far as it is rough."""

from dataclasses import dataclass

import numpy as np

from lsm_seg._base.threads import map_threads, thread_count
from lsm_seg.data.raster import Raster
from lsm_seg.data.scores import Scores
from lsm_seg.refiner.corrections import Corrections, Corrector
from lsm_seg.refiner.features import sigmoid
from lsm_seg.refiner.intensity import to_rgb8
from lsm_seg.refiner.objects import keep_objects
from lsm_seg.refiner.outlines import widened
from lsm_seg.refiner.probabilities import ClassProbabilities
from lsm_seg.refiner.roughness import estimate_roughness
from lsm_seg.refiner.trust import Trust

_WORTH_CORRECTING = 0.3  # the probability that a class must reach somewhere
BINDING_CONFIDENCE = 0.99
_MOST_GAIN, _IMPLIED_REACH = 6, 3  # times its highest probability within so many times the roughness


@dataclass(frozen=True, eq=False)
class Refinement:
    """Attributes:
    probabilities: (L, *shape) probabilities.
    affinities: (axes, *shape), between each pixel and the next along each axis.
    on_outline: the only pixels that may be left to the solver, if doubt elsewhere is not about an outline.
    forbidden: (L, *shape), the classes that prompts rule out.
    picture: the image as it was read, if regions are to be found in it.
    protected: the pixels that join no region.
    several: whether they are scores in which more than two classes are likely.
    edge_strength: from 0 to 1, how far the input needs smoothing.
    """

    probabilities: np.ndarray
    affinities: np.ndarray
    roughness: float
    on_outline: np.ndarray | None = None
    forbidden: np.ndarray | None = None
    picture: np.ndarray | None = None
    protected: np.ndarray | None = None
    several: bool = False
    edge_strength: float = 1


def roughness_in(image: Raster, scores: Scores, corrector: Corrector) -> float:
    given = ClassProbabilities(scores)
    return estimate_roughness(corrector, _picture(image, given), given)


def refine(image: Raster, scores: Scores, corrector: Corrector, roughness: float | None = None) -> Refinement:
    given = ClassProbabilities(scores)
    picture = _picture(image, given)
    roughness = estimate_roughness(corrector, picture, given) if roughness is None else roughness
    likely = np.flatnonzero(given.peaks > _WORTH_CORRECTING).tolist()
    trust = Trust.of(roughness, given.hard, len(likely))
    corrections = Corrections(corrector, picture, image.tile)
    probabilities, several = _corrected(given, likely, trust, corrections), len(likely) > 2 and not given.hard
    protected = keep_objects(given, probabilities, protect=several)
    # A gross error gives a pixel any class by its width, so a small object does not cloud a large picture.
    widths = np.sqrt(given.whole_areas)
    by_chance = (trust.gross * widths / max(widths.sum(), 1)).tolist()
    corrected_part = 1 - trust.kept - sum(by_chance)
    for label, plane in enumerate(probabilities):
        plane *= corrected_part
        if trust.kept:
            plane += trust.kept * given.plane(label)
        if by_chance[label]:
            plane += by_chance[label]
    if scores.from_mask and scores.confidence_given:
        for label, plane in enumerate(probabilities):
            np.copyto(
                plane, given.plane(label), where=np.greater_equal(scores.confidence, BINDING_CONFIDENCE)
            )
    return Refinement(
        probabilities,
        corrections.affinities,
        roughness,
        picture=picture,
        protected=protected,
        several=several,
        edge_strength=trust.edges,
    )


def _corrected(
    given: ClassProbabilities, likely: list[int], trust: Trust, corrections: Corrections
) -> np.ndarray:
    """(L, *shape) probabilities. The largest class is what the others leave, which spares a correction."""
    probabilities = np.empty((given.count, *given.labels.shape), np.float32)
    areas = given.whole_areas
    by_area = sorted(likely, key=lambda label: -areas[label])
    of_two = len(likely) == 2 and (given.count == 2 or given.hard)
    implied = likely[0] if of_two else by_area[0] if len(likely) > 1 else None
    worked = [label for label in by_area if label != implied]

    def correct(label: int) -> None:
        logit = given.logit(label)
        corrected = corrections.of(logit, trust.search, area=areas[label])
        probabilities[label] = sigmoid(trust.weighed(logit, corrected))

    # Fewer classes than threads leave the threads to their windows.
    for labels in [worked] if len(worked) >= thread_count() else [[label] for label in worked]:
        map_threads(correct, labels)
    for label in set(range(given.count)) - set(worked):
        probabilities[label] = given.plane(label)
    if of_two:
        np.subtract(1, probabilities[worked[0]], out=probabilities[implied])
        return probabilities
    if implied is not None:
        own = probabilities[implied]
        # A seam between two other classes is no sign of this one.
        most = _MOST_GAIN * widened(own, _IMPLIED_REACH * max(trust.search, 1))
        np.clip(1 + own - probabilities.sum(axis=0), own / _MOST_GAIN**2, most, out=own)
    probabilities /= probabilities.sum(axis=0)
    return probabilities


def _picture(image: Raster, given: ClassProbabilities) -> np.ndarray:
    if image.tile and image.tile.tone:
        return image.tile.tone(image.pixels)
    return to_rgb8(image.pixels, given.labels, image.valid, stretch=not image.windowed)
