"""The stages before inference, each run alone on an image file. Each returns a line about its work."""

import numpy as np

from lsm_seg._base.cache import StageCache
from lsm_seg.data.energies import given_probabilities
from lsm_seg.data.interpret.image_rules import is_volume
from lsm_seg.engine.inputs import Inputs
from lsm_seg.engine.layers import find_layers
from lsm_seg.engine.prepare import prepare_image
from lsm_seg.models import ModelConfig
from lsm_seg.runner.destination import Destination
from lsm_seg.runner.inputs import paired_inputs


def write_unary(job: Destination, inputs: Inputs) -> str:
    scene = paired_inputs(inputs, job.beside).scene(job.image)
    scores, rules = scene.scores, ", ".join(scene.rules) or "none"
    job.write({"unary.npy": given_probabilities(scores)})
    return f"{len(scores.classes)} classes, from {scores.description} (rules: {rules})"


def write_layers(
    job: Destination,
    config: ModelConfig,
    cache: StageCache,
    spacing: tuple[float, ...] | None,
    window: tuple[float, float] | None,
) -> str:
    layers = find_layers(prepare_image(job.image, is_volume(spacing), spacing, window), config, cache)
    job.write({"superpixels.npy": np.stack(layers)})
    return ", ".join(str(np.count_nonzero(np.bincount(layer.ravel()))) for layer in layers) + " regions"
