"""A user's labelled images, and perhaps their rough inputs, as the network learns from them."""

from dataclasses import replace

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import Classes
from lsm_seg.data.energies import given_probabilities
from lsm_seg.engine.read.inputs import Inputs
from lsm_seg.evaluation.datasets.labelled import Dataset, LabelledImage, require_size
from lsm_seg.formats.load import read_raster
from lsm_seg.refiner.intensity import to_rgb8
from lsm_seg.runner.inference import dense_sample
from lsm_seg.training.boundary.samples import Labelled
from lsm_seg.training.unaries.examples import map_with_progress

_FLOOR = 1e-4


def read_pictures(dataset: Dataset, classes: Classes, inputs: Inputs | None) -> list[Labelled]:
    """Those that have a labelled pixel. With `inputs`, the classes are their scores', as in `evaluate`."""
    files_of = dataset.paired(inputs) if inputs else None

    def read(sample: LabelledImage) -> Labelled:
        given = dense_sample(files_of(sample)) if files_of else None
        image = given.raster if given else read_raster(sample.image)
        if len(image.shape) != 2 or image.pixels.shape[-1] not in (1, 3):
            raise InputError(f"{sample.image}: the refiner learns from colour and grey pictures only")
        # A mask holds only the classes that it shows.
        is_mask = given is not None and given.scores.kind == "labels"
        labels = sample.read_truth(dataset.classes_for(given.classes) if given and not is_mask else classes)
        require_size(labels, sample.truth, image.shape)
        picture = to_rgb8(image.pixels, np.maximum(labels, 0), image.valid)
        if given is None:
            return Labelled(picture, labels.astype(np.int16))
        probabilities = given_probabilities(replace(given.scores, shape=given.scores.grid, confidence=1.0))
        if is_mask and not len(classes) == len(given.classes) == 2:
            if odd := set(given.classes.values) - set(classes.values):
                raise InputError(
                    f"{sample.name}: its rough mask has the value {odd.pop()}, which no truth has"
                )
            probabilities = probabilities @ np.equal.outer(given.classes.values, classes.values).astype(
                np.float32
            )
        return Labelled(
            picture, labels.astype(np.int16), np.log(np.maximum(probabilities, _FLOOR)).astype(np.float16)
        )

    pictures = [
        each for each in map_with_progress(read, dataset.samples, "reading") if each.labels.max() >= 0
    ]
    if not any(each.labels.max() > each.labels[each.labels >= 0].min() for each in pictures):
        raise InputError(
            f"no label map in {dataset.truth} has two classes, so there is no outline to learn from"
        )
    return pictures
