"""The images and scores that the speed scripts run on, all made from real data."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import cv2
import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

from lsm_seg._base.cache import StageCache
from lsm_seg.data.energies import given_probabilities
from lsm_seg.engine.read.inputs import Inputs, UnarySource
from lsm_seg.evaluation.datasets.labelled import select_images
from lsm_seg.evaluation.datasets.msrc import data_folder
from lsm_seg.formats.load import read_image
from lsm_seg.runner.pairing import files_for

SOURCES = ("TextonBoost", "noisy", "textonboost", "texton", "dinov2")
VALIDATION_IMAGES, TEST_IMAGES = 6, 40

data_option = click.option(
    "--data",
    type=click.Path(path_type=Path),
    callback=lambda _context, _option, folder: data_folder(folder),
    help="MSRC-21's folder, with TextonBoost/ and Edison/ in it.",
)


class Case(NamedTuple):
    name: str
    image: np.ndarray
    probabilities: np.ndarray
    layers: np.ndarray  # EDISON's three.


def load_cases(data, source):
    """The images that have TextonBoost files, as they are or `noisy`; or Validation images for a model."""
    if source in ("TextonBoost", "noisy"):
        unary = UnarySource.of(data / "TextonBoost")
        paths = [
            data / "Images" / f"{path.stem}.bmp" for path in sorted(Path(unary.name).glob("*.*unary"))[:2]
        ]
    else:
        unary = UnarySource.of(source)
        paths = [
            sample.image
            for sample in select_images(data, split="validation", limit=VALIDATION_IMAGES).samples
        ]
    cases = []
    for path in paths:
        scene = files_for(path, Inputs(unary, StageCache.at())).read()
        image, probabilities = scene.image.pixels, given_probabilities(scene.scores)
        if source == "noisy":
            probabilities = untied(probabilities)
        cases.append(Case(path.stem, image, probabilities, np.load(data / "Edison" / f"{path.stem}.npy")))
    return cases


def untied(probabilities):
    """Floored, then times smooth noise of about ±50 %, so that no two values are equal."""
    noise = gaussian_filter(np.random.default_rng(0).normal(size=probabilities.shape), (4, 4, 0))
    dense = np.maximum(probabilities, 1e-3) * np.exp(0.5 * noise / noise.std())
    return (dense / dense.sum(axis=-1, keepdims=True)).astype(np.float32)


def write_inputs(name, data, masks, folder):
    """A folder for each image, with image.png, scores.npy at its size and perhaps layers.npy."""
    for index, (image, scores, *layers) in enumerate(_INPUTS[name](data, masks)):
        (own := folder / str(index)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(own / "image.png", compress_level=1)
        for stem, array in zip(("scores", "layers"), (scores, *layers), strict=False):
            np.save(own / f"{stem}.npy", array)


def _msrc(data, masks):
    cases = [*load_cases(data_folder(data), "TextonBoost"), *load_cases(data_folder(data), "texton")[:4]]
    return [case[1:] for case in cases]


def _msrc_test(source, data, masks):
    inputs = Inputs(UnarySource.of(source), StageCache.at())
    for sample in select_images(data_folder(data), split="test", limit=TEST_IMAGES).samples:
        scene = files_for(sample.image, inputs).read()
        yield scene.image.pixels.astype(np.uint8), given_probabilities(scene.scores)


def _rough(masks, name, kind, count):
    """Evenly spread test images, each with the file of its rough input."""
    part = masks / name / "test"
    paths = sorted((part / "images").iterdir())
    for path in paths[:: len(paths) // count][:count]:
        yield read_image(path), next((part / kind).glob(f"{path.stem}.*"))


def _masks(name, kind, count, data, masks):
    return [(image, np.array(Image.open(file))) for image, file in _rough(masks, name, kind, count)]


def _scored(image, file, classes, size):
    """Both at `size`. Beyond the file's own classes, each is a faint and noisy echo of one of those."""
    logits, random = np.load(file).astype(np.float32), np.random.default_rng(0)
    parents = np.arange(classes - logits.shape[2]) % logits.shape[2]
    echoes = logits[..., parents] - random.uniform(5, 11, len(parents))
    logits = np.dstack([logits, echoes + random.normal(size=echoes.shape)]).astype(np.float32)
    planes = np.dstack([cv2.resize(logits[..., label], size) for label in range(classes)])
    return cv2.resize(image, size, interpolation=cv2.INTER_CUBIC), softmax(planes, axis=2)


def _camvid(classes, count, data, masks):
    return [_scored(*each, classes, (480, 360)) for each in _rough(masks, "camvid", "rough/dinov2", count)]


def _mosaic(name, kind, classes, size, data, masks):
    """Four photographs, two by two, which keeps the detail that enlarging one would lose."""
    quarters = [_scored(*each, classes, size) for each in _rough(masks, name, kind, 4)]
    return [[np.vstack([np.hstack(each[:2]), np.hstack(each[2:])]) for each in zip(*quarters, strict=True)]]


_INPUTS = {
    "msrc": _msrc,
    **{source: partial(_msrc_test, source) for source in ("mobilenet", "texton", "textonboost")},
    "davis": partial(_masks, "davis", "rough/osvos", 12),
    "nuclei": partial(_masks, "nuclei", "instances", 15),
    "grabcut": partial(_masks, "grabcut", "truth", 7),
    "camvid": partial(_camvid, 11, 20),
    "camvid-150": partial(_camvid, 150, 2),
    "carvana-mosaic": partial(_mosaic, "carvana", "rough/coarse", 2, (1732, 1156)),
    "camvid-mosaic": partial(_mosaic, "camvid", "rough/dinov2", 21, (816, 612)),
}
