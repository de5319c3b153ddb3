"""The stages before inference, each run alone on an image file. Each returns a line about its work."""

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.energies import given_probabilities
from lsm_seg.data.interpret.image_rules import is_volume
from lsm_seg.engine.infer.layers import find_layers
from lsm_seg.engine.read.prepare import prepare_image
from lsm_seg.engine.read.sample_files import SampleFiles
from lsm_seg.engine.read.scene import Scene
from lsm_seg.models import ModelConfig
from lsm_seg.runner.inference import Job


def dense_scene(files: SampleFiles) -> Scene:
    """For the commands that work on class scores alone."""
    if files.has_instances:
        raise InputError("this command takes class scores or a mask, not instances or annotations")
    return files.read().scene


def write_unary(job: Job) -> str:
    scene = dense_scene(job.files)
    scores, rules = scene.scores, ", ".join(scene.rules) or "none"
    job.destination.write({"unary.npy": given_probabilities(scores)})
    return f"{len(scores.classes)} classes, from {scores.description} (rules: {rules})"


def write_layers(job: Job, config: ModelConfig) -> str:
    inputs = job.files.inputs
    image = prepare_image(job.files.image, is_volume(inputs.spacing), inputs.spacing, inputs.window)
    layers = find_layers(image, config, inputs.cache)
    job.destination.write({"superpixels.npy": np.stack(layers)})
    return ", ".join(str(np.count_nonzero(np.bincount(layer.ravel()))) for layer in layers) + " regions"
