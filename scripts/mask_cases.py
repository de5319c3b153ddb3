"""The mask benchmark's cases and methods, and each method's sums on each image, kept on disk."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import cv2
import numpy as np
import plain_sam2
from PIL import Image
from scipy.ndimage import distance_transform_edt, find_objects
from tempering import losses_by_temperature

from lsm_seg._base.atomic import atomic_write
from lsm_seg._base.cache import NO_CACHE, StageCache, content_key
from lsm_seg._base.store import STORE_FORMAT
from lsm_seg._base.threads import use_threads
from lsm_seg.core.solvers.result import Result
from lsm_seg.data.classes import Classes
from lsm_seg.data.energies import given_probabilities
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.predict import predict
from lsm_seg.engine.read.inputs import Inputs, UnarySource
from lsm_seg.evaluation.accumulator import MetricAccumulator, MetricSums
from lsm_seg.evaluation.datasets.labelled import select_images
from lsm_seg.models.loading import load_model, model_key
from lsm_seg.runner.pairing import files_for

BAND = 5
_MARGIN = 48  # of a crop
EXACT = "exact"
NETWORK_CASES = ("ecssd/dinov2", "sod/amulet", "sod/picanet", "davis/osvos", "davis/rvos", "voc/pspnet")
SYNTHETIC_KINDS = ("polygon", "warp", "coarse")
GREY_KINDS = ("amulet", "picanet", "unet")  # Pictures of a probability.


class ImageSet(NamedTuple):
    kinds: tuple[str, ...]
    searched: int  # How many validation images a peer's setting or a temperature is chosen on.
    classes: int = 2
    crop: int = 288  # The longest side of the crops that a peer's setting is chosen on.


SETS = {
    "ecssd": ImageSet(("dinov2", "polygon"), 20),
    "camvid": ImageSet(("dinov2", "coarse"), 8, classes=11),
    "sod": ImageSet(("amulet", "picanet"), 16),
    "davis": ImageSet(("osvos", "rvos", "polygon", "coarse"), 14),
    "voc": ImageSet(("pspnet",), 16),
    "grabcut": ImageSet(("polygon", "warp"), 10),
    "carvana": ImageSet(("polygon", "coarse"), 2, crop=640),
    "drive": ImageSet(("unet",), 6),
    "faces": ImageSet(("drawn",), 8, classes=3),
    "nuclei": ImageSet(("warp", "coarse"), 8),
    "mattes": ImageSet(("polygon",), 4),
    "clothes": ImageSet(("dinov2",), 4, classes=59),
}


@dataclass(frozen=True)
class Method:
    """`solve` takes a Sample. Its results are kept in the folder `family`, under `identity`."""

    family: str
    identity: Any
    solve: Callable[..., Result]


def _solved(sample, config):
    found = predict(sample, config)
    return Result(found.labels, partial(getattr, found, "marginals"))


def model_method(family, model, peer=False):
    config = load_model(model)
    # The given keys alone, so that a peer's costly results outlast a new setting of ours.
    identity = config.settings() if peer else model_key(config)
    return Method(family, identity, partial(_solved, config=PredictConfig(config)))


def dense_crf_method(setting):
    spatial, colour, weight, gaussian_weight, temperature = map(float, setting)
    kernels = {"bilateral_spatial": spatial, "bilateral_colour": colour, "bilateral_weight": weight}
    kernels |= {"gaussian_spatial": 3, "gaussian_weight": gaussian_weight, "iterations": 10}
    model = {"method": "dense-crf", "temperature": temperature, "dense_crf": kernels}
    return model_method("dense-crf", model, peer=True)


def prompted_sam2_method(family, refine):
    return Method(family, plain_sam2.SIDE, partial(plain_sam2.prompted, refine=refine))


def guided_filter_method(setting):
    radius, regulariser = int(setting[0]), float(setting[1])

    def solve(scene):
        if not hasattr(cv2, "ximgproc"):
            raise click.ClickException("the guided filter needs opencv-contrib-python-headless")
        guide = cv2.ximgproc.createGuidedFilter(scene.image.pixels, radius, regulariser * 255**2)
        given = cv2.split(given_probabilities(scene.scores))[1:]
        # A small regulariser can leave it without an answer on a plain ground.
        others = [np.where(abs(found := guide.filter(plane)) < 10, found, plane) for plane in given]
        planes = np.maximum([1 - sum(others), *others], 1e-4)
        return Result(planes.argmax(axis=0), np.dstack(planes / planes.sum(axis=0)))

    return Method("guided-filter", [radius, regulariser], solve)


class Measured(NamedTuple):
    image_sums: MetricSums
    losses: np.ndarray  # by temperature


@dataclass(frozen=True)
class Case:
    """One set with one kind of input."""

    data: Path
    work: Path
    set: str
    kind: str
    stages: StageCache = NO_CACHE

    def __str__(self):
        return f"{self.set}/{self.kind}"

    def samples(self, part, limit=None):
        """Evenly spread, since neighbours by name are often frames of one video."""
        samples = _samples(self.data / self.set / part)
        if self.kind != EXACT:  # RVOS has no mask where it followed another object.
            named = {path.stem for path in (self.data / self.set / part / "rough" / self.kind).iterdir()}
            samples = [sample for sample in samples if sample.name in named]
        count = min(limit or len(samples), len(samples))
        return [samples[index * len(samples) // count] for index in range(count)]

    def searched(self, limit=None):
        return self.samples("validation", min(SETS[self.set].searched, 2 * limit if limit else np.inf))

    def measure(self, method, sample, cropped=False):
        """If `cropped`, on a part around the truth's outline, which is quicker."""
        image_set = SETS[self.set]
        inputs = self._inputs(sample)
        files = _files_key(sample.image, sample.truth, files_for(sample.image, inputs).scores)
        key = content_key(STORE_FORMAT, files, method.identity, cropped and image_set.crop)
        path = self.work / method.family / f"{key}.npz"
        if not path.exists():
            scene, truth, scorer = (_read_crop if cropped else _read)(inputs, sample, image_set)
            with use_threads(1):
                start = time.process_time()
                result = method.solve(replace(scene))  # A copy, which has derived nothing yet.
                seconds = time.process_time() - start
            image_sums = replace(
                scorer.measure(result.labels, result.marginals, for_report=False), seconds=seconds
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path) as file:
                losses = () if cropped else losses_by_temperature(result, truth)
                np.savez(file, losses=losses, sums=np.frombuffer(image_sums.pack(), np.uint8))
        with np.load(path) as file:
            return Measured(MetricSums.unpack(file["sums"].tobytes()), file["losses"])

    def _inputs(self, sample):
        part, count = sample.image.parents[1], SETS[self.set].classes
        folder = part / "rough" / self.kind
        if self.kind == EXACT:
            folder = self.work / "exact-masks" / self.set / part.name
            _write_exact(sample, count, folder / f"{sample.name}.png")
        kind = "probability" if self.kind in GREY_KINDS else "auto"
        # A mask cannot say which classes it lacks.
        classes = Classes.numbered(count) if self.kind == EXACT and count > 2 else None
        return Inputs(UnarySource(str(folder), False, ScoreOptions(kind, classes=classes)), self.stages)


def find_cases(data, work, stages=NO_CACHE):
    return [
        Case(data.absolute(), work.absolute(), name, kind, stages)
        for name, image_set in SETS.items()
        for kind in (*image_set.kinds, EXACT)
        if (data / name).is_dir()
    ]


_files_key = cache(content_key)


@cache
def _samples(part):
    return select_images(images=part / "images", truth=str(part / "truth")).samples


@lru_cache(maxsize=2)
def _read(inputs, sample, image_set):
    scene, truth = (
        files_for(sample.image, inputs).read(),
        sample.read_truth(Classes.numbered(image_set.classes)),
    )
    return scene, truth, MetricAccumulator(truth, [BAND], image_set.classes, scene.scores.best_labels())


@cache
def _read_crop(inputs, sample, image_set):
    """The box around all that is marked or, if that is too large, its part around a point of the outline."""
    scene, truth = (
        files_for(sample.image, inputs).read(),
        sample.read_truth(Classes.numbered(image_set.classes)),
    )
    marked = (truth > 0) | (scene.scores.best_labels() > 0)
    (box,) = find_objects(np.uint8(marked if marked.any() else ~marked))
    outline = np.argwhere(np.diff(truth, axis=1))
    point = np.random.default_rng(0).choice(outline) if len(outline) else (0, 0)
    window = []
    for part, middle, size in zip(box, point, truth.shape, strict=True):
        low, high = max(part.start - _MARGIN, 0), min(part.stop + _MARGIN, size)
        start = max(low, min(middle - image_set.crop // 2, high - image_set.crop))
        window.append(slice(int(start), int(min(start + image_set.crop, high))))
    truth = truth[tuple(window)]
    return (
        scene.part(tuple(window), scene.scores_in(tuple(window))),
        truth,
        MetricAccumulator(truth, [BAND], image_set.classes),
    )


def _write_exact(sample, class_count, path):
    """The truth, with void given the nearest class."""
    if not path.exists():
        truth = sample.read_truth(Classes.numbered(class_count))
        if truth.min() < 0:
            truth = truth[
                tuple(distance_transform_edt(truth < 0, return_distances=False, return_indices=True))
            ]
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            Image.fromarray(truth.astype(np.uint8)).save(file, "PNG")
