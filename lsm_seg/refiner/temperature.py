"""How far scores can be believed: the temperature at which they expect the errors that the image shows.

Errors are counted for each pixel of outline, so they are a width, like the roughness.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lsm_seg.refiner.config import CONFIG
from lsm_seg.refiner.outlines import outline
from lsm_seg.refiner.probabilities import LEAST_TEMPERED, ClassProbabilities, temper
from lsm_seg.superpixels.searches import MeanShiftSearch

_SAMPLES, _STEPS = 4000, 10
_COARSER, _MOST_RAGGED = 6, 1.5
_BANDWIDTH, _LEAST_REGION = 3.5, 125  # of mean shift, in pixels of the picture as it is reduced for it
_JUDGING_BANDWIDTH, _JUDGING_COLOUR = 7, 8


class Distrust(NamedTuple):
    """Attributes:
    temperature: at least 1.
    roughness: what the errors that the scores deny add to it.
    blotchiness: from 0 to 1, as they are both overconfident and ragged. Large regions have so much say.
    """

    temperature: float = 1.0
    roughness: float = 0.0
    blotchiness: float = 0.0


def estimate_distrust(
    overview: ClassProbabilities, picture: Callable[[], np.ndarray], step: int, roughness: float
) -> Distrust:
    """Of scores of which the `overview` and its RGB `picture` have every `step`th pixel."""
    length, likely = np.count_nonzero(outline(overview.labels)) / step, overview.stats.likely
    # The networks have learned how far to believe the scores of one object.
    if not overview.from_network or len(likely) <= 2 or not length:
        return Distrust()
    planes = [overview.plane(label).ravel() for label in likely]
    stated = float((1 - np.max(planes, axis=0)).sum()) / length
    ragged = raggedness(overview.labels)
    usual = float(np.interp(roughness, CONFIG.shown_between, (0, CONFIG.usual_errors * ragged**2)))
    if stated >= usual:
        return Distrust()
    size = len(planes[0])
    pixels = np.random.default_rng(0).integers(size, size=_SAMPLES)
    sample = np.array([plane[pixels] for plane in planes])
    # A network may be sure because it is better than usual. Then its labels follow the image's regions, or
    # its odds stay moderate, and it need expect only the errors that those regions show.
    regions = large_regions(picture(), _JUDGING_BANDWIDTH, _JUDGING_COLOUR)
    dissent = (size - majority_votes(regions, overview.labels.ravel())) / (length * step)
    span = -np.log(np.maximum(sample.min(axis=0), LEAST_TEMPERED)).mean()
    misfit = np.interp(ragged * dissent * min(span / CONFIG.extreme_span, 1), CONFIG.misfit_between, (0, 1))
    least = min(CONFIG.wrong_dissenters * dissent * step, usual)
    wanted = least ** (1 - misfit) * (usual + CONFIG.distrust * (usual - stated)) ** misfit
    if stated >= wanted:
        return Distrust()

    def added(temperature: float) -> float:
        temper(list(tempered := sample.copy()), temperature)
        return float((sample.max(axis=0) - tempered.max(axis=0)).mean()) * size / length

    low, high = 1.0, CONFIG.most_temperature
    for _ in range(_STEPS):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if stated + added(middle) < wanted else (low, middle)
    # Where scores are smooth or nearly calibrated, a small part is an object, which regions would erase.
    blotchiness = (low - 1) / (CONFIG.most_temperature - 1) * np.interp(ragged, CONFIG.ragged_between, (0, 1))
    return Distrust(low, CONFIG.roughness_of_errors * added(low), float(blotchiness))


def raggedness(labels: np.ndarray) -> float:
    """How much longer the outline is than on a coarser grid: 1 for a smooth one, and more around blotches."""
    coarse = labels[(slice(None, None, _COARSER),) * labels.ndim]
    fine, smooth = (np.mean(outline(each)) for each in (labels, coarse))
    return float(np.clip(_COARSER * fine / max(smooth, fine), 1, _MOST_RAGGED))


def large_regions(picture: np.ndarray, bandwidth: float, colour: float) -> np.ndarray:
    """Each pixel's mean-shift region, in row order."""
    search = MeanShiftSearch(max(bandwidth / _BANDWIDTH, 1), _BANDWIDTH, colour, _LEAST_REGION)
    return search.find(picture.astype(np.float32)).ravel()


def majority_votes(regions: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> float:
    """How many pixels, or how much of their weight, have the label that leads in their region."""
    count = int(labels.max()) + 1
    votes = np.bincount(regions.astype(np.int64) * count + labels, weights, (int(regions.max()) + 1) * count)
    return float(votes.reshape(-1, count).max(axis=1).sum())
