"""Scores judged against the image: each class is corrected against the rest, as far as it is rough."""

from dataclasses import dataclass

import numpy as np

from lsm_seg.arrays.raster import Raster
from lsm_seg.arrays.scores import Scores
from lsm_seg.evidence.corrections import Corrections, Corrector
from lsm_seg.evidence.features import sigmoid
from lsm_seg.evidence.objects import keep_objects
from lsm_seg.evidence.roughness import judged_roughness
from lsm_seg.evidence.shares import Shares
from lsm_seg.evidence.tones import toned
from lsm_seg.evidence.trust import Trust

_WORTH_CORRECTING = 0.3  # the probability that a class must reach somewhere
_BINDING_CONFIDENCE = 0.99


@dataclass(frozen=True, eq=False)
class Judgement:
    """Attributes:
    shares: (L, *shape) probabilities.
    affinities: (axes, *shape), between each pixel and the next along each axis.
    on_outline: the only pixels that may be left to the solver, if doubt elsewhere is not about an outline.
    forbidden: (L, *shape), the classes that prompts rule out.
    picture: the image as it was read, if regions are to be found in it.
    sheltered: the pixels that join no region.
    several: whether they are scores in which more than two classes are likely.
    edge_strength: from 0 to 1, how far the input needs smoothing.
    """

    shares: np.ndarray
    affinities: np.ndarray
    roughness: float
    on_outline: np.ndarray | None = None
    forbidden: np.ndarray | None = None
    picture: np.ndarray | None = None
    sheltered: np.ndarray | None = None
    several: bool = False
    edge_strength: float = 1


def roughness_in(image: Raster, scores: Scores, corrector: Corrector) -> float:
    given = Shares(scores)
    return judged_roughness(corrector, _picture(image, given), given)


def judge(image: Raster, scores: Scores, corrector: Corrector, roughness: float | None = None) -> Judgement:
    given = Shares(scores)
    picture = _picture(image, given)
    roughness = judged_roughness(corrector, picture, given) if roughness is None else roughness
    likely = np.flatnonzero(given.peaks > _WORTH_CORRECTING).tolist()
    trust, corrections = (
        Trust.of(roughness, given.hard, len(likely)),
        Corrections(corrector, picture, image.tile),
    )
    shares = np.empty((given.count, *image.shape), np.float32)
    # Of two classes, one is all that the other is not.
    implied = likely[0] if len(likely) == 2 and (given.count == 2 or given.hard) else None

    for label in range(given.count):
        if label not in likely:
            shares[label] = given.plane(label)
        elif label != implied:
            logit = given.logit(label)
            corrected = corrections.of(logit, trust.search, area=given.census and given.census.areas[label])
            shares[label] = sigmoid(trust.weighed(logit, corrected))
    if implied is None:
        shares /= shares.sum(axis=0)
    else:
        np.subtract(1, shares[likely[1]], out=shares[implied])
    sheltered = keep_objects(given, shares)
    gross = trust.gross if len(likely) > 1 else 0
    for label, plane in enumerate(shares):
        plane *= 1 - trust.kept - gross
        if trust.kept:
            plane += trust.kept * given.plane(label)
        if label in likely:
            plane += gross / len(likely)
    if scores.from_mask and scores.confidence_given:
        for label, plane in enumerate(shares):
            np.copyto(
                plane, given.plane(label), where=np.greater_equal(scores.confidence, _BINDING_CONFIDENCE)
            )
    return Judgement(
        shares,
        corrections.affinities,
        roughness,
        picture=picture,
        sheltered=sheltered,
        several=len(likely) > 2 and not given.hard,
        edge_strength=trust.edges,
    )


def _picture(image: Raster, given: Shares) -> np.ndarray:
    if image.tile and image.tile.tone:
        return image.tile.tone(image.pixels)
    return toned(image.pixels, given.labels, image.valid, stretch=not image.windowed)
