"""The images, scores and clocks that the speed scripts share."""

import time
import tracemalloc
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from scipy.ndimage import gaussian_filter

from lsm_seg._base.cache import StageCache
from lsm_seg.datasets.labelled import select_images
from lsm_seg.datasets.msrc import data_folder
from lsm_seg.evidence.given import given_probabilities
from lsm_seg.pipeline.prepare import prepare
from lsm_seg.pipeline.sources import UnarySource

SOURCES = ("TextonBoost", "noisy", "texton", "dinov2")
VALIDATION_IMAGES = 6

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
        scene = prepare(path, unary, cache=StageCache.at())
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


def dense_crf(case):
    """What D times: pydensecrf's set-up and 10 iterations, from energies already in its layout."""
    from pydensecrf.densecrf import DenseCRF2D

    height, width, labels = case.probabilities.shape
    energies = np.ascontiguousarray(-np.log(np.maximum(case.probabilities, 1e-4)).reshape(-1, labels).T)
    image = np.array(case.image, np.uint8, order="C")

    def run():
        field = DenseCRF2D(width, height, labels)
        field.setUnaryEnergy(energies)
        field.addPairwiseGaussian(sxy=3, compat=3)
        field.addPairwiseBilateral(sxy=80, srgb=13, rgbim=image, compat=10)
        return field.inference(10)

    return run


def seconds(work, repeats=3):
    """The median wall time. Warm `work` up first."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def peak_megabytes(work):
    """The most that Python, numpy and the kernels hold at once, beyond the inputs."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6
