"""The stages before inference, each run alone on an image file. Each returns a line about its work."""

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.energies import given_probabilities
from lsm_seg.data.interpret.image_rules import is_volume
from lsm_seg.engine.infer.potentials import find_layers
from lsm_seg.engine.read.sample import Sample
from lsm_seg.engine.read.source import SampleSource
from lsm_seg.formats.load import read_raster
from lsm_seg.models import ModelConfig
from lsm_seg.runner.inference import Job


def dense_sample(files: SampleSource) -> Sample:
    """For the commands that work on class scores alone."""
    if files.has_instances:
        raise InputError("this command takes class scores or a mask, not instances or annotations")
    return files.read()


def write_unary(job: Job) -> str:
    sample = dense_sample(job.files)
    scores = sample.scores
    rules = ", ".join(rule.title for rule in (*sample.scores.rules, *sample.image.rules)) or "none"
    job.destination.write({"unary.npy": given_probabilities(scores)})
    return f"{len(scores.classes)} classes, from {scores.description} (rules: {rules})"


def write_layers(job: Job, config: ModelConfig) -> str:
    inputs = job.files.inputs
    image = read_raster(job.files.image, is_volume(inputs.spacing), inputs.spacing, inputs.window)
    layers = find_layers(image, config, inputs.cache)
    job.destination.write({"superpixels.npy": np.stack(layers)})
    return ", ".join(str(np.count_nonzero(np.bincount(layer.ravel()))) for layer in layers) + " regions"
