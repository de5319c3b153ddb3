"""Scores judged against the image: each class is corrected against the rest, as far as it is rough."""

from dataclasses import dataclass

import numpy as np

from lsm_seg.arrays.raster import Raster
from lsm_seg.arrays.scores import Scores
from lsm_seg.evidence.corrections import Corrections, Corrector
from lsm_seg.evidence.features import sigmoid
from lsm_seg.evidence.roughness import judged_roughness
from lsm_seg.evidence.shares import Shares
from lsm_seg.evidence.tones import toned

_WORTH_CORRECTING = 0.3  # the probability that a class must reach somewhere


@dataclass(frozen=True, eq=False)
class Judgement:
    """Attributes:
    shares: (L, *shape) probabilities.
    affinities: (axes, *shape), between each pixel and the next along each axis.
    on_outline: the only pixels that may be left to the solver, if doubt elsewhere is not about an outline.
    forbidden: (L, *shape), the classes that prompts rule out.
    """

    shares: np.ndarray
    affinities: np.ndarray
    roughness: float
    on_outline: np.ndarray | None = None
    forbidden: np.ndarray | None = None


def roughness_in(image: Raster, scores: Scores, corrector: Corrector) -> float:
    given = Shares(scores)
    return judged_roughness(corrector, toned(image.pixels, given.labels, image.valid), given)


def judge(image: Raster, scores: Scores, corrector: Corrector, roughness: float | None = None) -> Judgement:
    given = Shares(scores)
    picture = toned(image.pixels, given.labels, image.valid)
    roughness = judged_roughness(corrector, picture, given) if roughness is None else roughness
    corrections = Corrections(corrector, picture)
    shares = np.empty((given.count, *image.shape), np.float32)
    likely = np.flatnonzero(given.peaks > _WORTH_CORRECTING).tolist()
    for label in range(given.count):
        if label not in likely:
            shares[label] = given.plane(label)
        elif label == likely[0] and len(likely) == 2 and (given.count == 2 or given.hard):
            continue
        else:
            shares[label] = sigmoid(corrections.of(given.logit(label), roughness))
    if len(likely) == 2 and (given.count == 2 or given.hard):
        shares[likely[0]] = 1 - shares[likely[1]]
    else:
        shares /= shares.sum(axis=0)
    return Judgement(shares, corrections.affinities, roughness)
