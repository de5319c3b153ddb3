"""The stages before inference, each run alone on an image file. Each returns a line about its work."""

import numpy as np

from lsm_seg.batch.inputs import Job
from lsm_seg.io.atomic import write_array
from lsm_seg.io.cache import StageCache
from lsm_seg.io.images import is_volume, read_image
from lsm_seg.models import Recipe
from lsm_seg.stages import UnarySource, find_layers


def write_unary(job: Job, unary: UnarySource, cache: StageCache, spacing: tuple[float, ...] | None) -> str:
    image = read_image(job.image, unary.is_volume(job.image, spacing))
    scores = unary.scores(job.image, image, cache)
    write_array(job.output("unary.npy"), scores.probabilities())
    return f"{len(scores.classes)} classes, from {scores.description}"


def write_layers(job: Job, recipe: Recipe, cache: StageCache, spacing: tuple[float, ...] | None) -> str:
    layers = find_layers(read_image(job.image, is_volume(spacing)), recipe, cache, spacing)
    write_array(job.output("superpixels.npy"), np.stack(layers))
    return ", ".join(str(np.count_nonzero(np.bincount(layer.ravel()))) for layer in layers) + " regions"
