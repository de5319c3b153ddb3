"""The mask benchmark's cases and methods, and each method's tally on each image, kept on disk."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import cv2
import numpy as np
from PIL import Image
from scipy.ndimage import distance_transform_edt, find_objects
from tempering import losses_by_temperature

from lsm_seg._base.atomic import atomic_write
from lsm_seg._base.cache import content_key
from lsm_seg._base.threads import use_threads
from lsm_seg.arrays.classes import Classes
from lsm_seg.arrays.scores import ScoreOptions
from lsm_seg.core.solvers.result import Result
from lsm_seg.datasets.labelled import select_images
from lsm_seg.evaluation.tally import Scorer, Tally
from lsm_seg.evidence.given import given_probabilities
from lsm_seg.pipeline.inputs import Inputs
from lsm_seg.pipeline.recipes import load_recipe, recipe_key
from lsm_seg.pipeline.run import run
from lsm_seg.pipeline.sources import UnarySource

BAND = 5
_MARGIN, _LONGEST_SIDE = 48, 700  # of a crop
EXACT = "exact"
HARD_KINDS = ("polygon", "warp", "osvos", EXACT)
GREY_KINDS = ("amulet", "picanet", "unet")  # Pictures of a probability.


class ImageSet(NamedTuple):
    kinds: tuple[str, ...]
    searched: int  # How many validation images a peer's setting or a temperature is chosen on.
    classes: int = 2


SETS = {
    "ecssd": ImageSet(("dinov2", "polygon"), 20),
    "camvid": ImageSet(("dinov2", "coarse"), 8, classes=11),
    "sod": ImageSet(("amulet", "picanet"), 16),
    "davis": ImageSet(("osvos", "polygon", "coarse"), 14),
    "grabcut": ImageSet(("polygon", "warp"), 10),
    "carvana": ImageSet(("polygon", "coarse"), 2),
    "drive": ImageSet(("unet",), 4),
}


@dataclass(frozen=True)
class Method:
    """`solve` takes a Scene. Its results are kept in the folder `family`, under `identity`.

    A peer is told that a grey picture is a probability. Our models get each file with no option at all.
    """

    family: str
    identity: Any
    solve: Callable[..., Result]
    peer: bool = False


def model_method(family, model, peer=False):
    recipe = load_recipe(model)
    # The given keys alone, so that a peer's costly results outlast a new setting of ours.
    identity = recipe.settings() if peer else recipe_key(recipe)
    return Method(family, identity, partial(run, model=recipe), peer)


def dense_crf_method(setting):
    spatial, colour, weight, gaussian_weight, temperature = map(float, setting)
    kernels = {"bilateral_spatial": spatial, "bilateral_colour": colour, "bilateral_weight": weight}
    kernels |= {"gaussian_spatial": 3, "gaussian_weight": gaussian_weight, "iterations": 10}
    model = {"method": "dense-crf", "temperature": temperature, "dense_crf": kernels}
    return model_method("dense-crf", model, peer=True)


def guided_filter_method(setting):
    radius, regulariser = int(setting[0]), float(setting[1])

    def solve(scene):
        if not hasattr(cv2, "ximgproc"):
            raise click.ClickException("the guided filter needs opencv-contrib-python-headless")
        guide = cv2.ximgproc.createGuidedFilter(scene.image.pixels, radius, regulariser * 255**2)
        others = [guide.filter(plane) for plane in cv2.split(given_probabilities(scene.scores))[1:]]
        planes = np.maximum([1 - sum(others), *others], 1e-4)
        return Result(planes.argmax(axis=0), np.dstack(planes / planes.sum(axis=0)))

    return Method("guided-filter", [radius, regulariser], solve, peer=True)


class Measured(NamedTuple):
    tally: Tally
    losses: np.ndarray  # by temperature


@dataclass(frozen=True)
class Case:
    """One set with one kind of input."""

    data: Path
    work: Path
    set: str
    kind: str

    def __str__(self):
        return f"{self.set}/{self.kind}"

    def samples(self, part, limit=None):
        """Evenly spread, since neighbours by name are often frames of one video."""
        samples = _samples(self.data / self.set / part)
        count = min(limit or len(samples), len(samples))
        return [samples[index * len(samples) // count] for index in range(count)]

    def searched(self, limit=None):
        return self.samples("validation", min(SETS[self.set].searched, limit or np.inf))

    def measure(self, method, sample, cropped=False):
        """If `cropped`, on the box around all that the truth or the input marks, which is quicker."""
        inputs = self._inputs(sample, method.peer)
        files = _files_key(sample.image, sample.truth, inputs.unary.file_for(sample.image))
        path = self.work / method.family / f"{content_key(files, method.identity, cropped)}.npz"
        if not path.exists():
            scene, truth, scorer = _read(inputs, sample, SETS[self.set].classes, cropped)
            with use_threads(1):
                start = time.process_time()
                result = method.solve(replace(scene))  # A copy, which has derived nothing yet.
                seconds = time.process_time() - start
            tally = replace(scorer.tally(result.labels, result.marginals, ranked=False), seconds=seconds)
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path) as file:
                np.savez(file, losses=losses_by_temperature(result, truth), **tally.arrays())
        with np.load(path) as file:
            arrays = dict(file)
        return Measured(losses=arrays.pop("losses"), tally=Tally.of(arrays))

    def _inputs(self, sample, peer):
        part, count = sample.image.parents[1], SETS[self.set].classes
        folder = part / "rough" / self.kind
        if self.kind == EXACT:
            folder = self.work / "exact-masks" / self.set / part.name
            _write_exact(sample, count, folder / f"{sample.name}.png")
        kind = "probability" if peer and self.kind in GREY_KINDS else "auto"
        # A mask cannot say which classes it lacks.
        classes = Classes.numbered(count) if self.kind == EXACT and count > 2 else None
        return Inputs(UnarySource(str(folder), False, ScoreOptions(kind, classes=classes)))


def find_cases(data, work):
    return [
        Case(data.absolute(), work.absolute(), name, kind)
        for name, image_set in SETS.items()
        for kind in (*image_set.kinds, EXACT)
        if (data / name).is_dir()
    ]


_files_key = cache(content_key)


@cache
def _samples(part):
    return select_images(images=part / "images", truth=str(part / "truth")).samples


@lru_cache(maxsize=20)
def _read(inputs, sample, class_count, cropped):
    scene, truth = inputs.scene(sample.image), sample.read_truth(Classes.numbered(class_count))
    given = scene.scores.best_labels()
    if cropped:
        (box,) = find_objects(np.uint8((truth > 0) | (given > 0))) or [
            tuple(slice(0, size) for size in truth.shape)
        ]
        spans = [range(max(part.start - _MARGIN, 0), part.stop + _MARGIN)[:_LONGEST_SIDE] for part in box]
        box = tuple(slice(span.start, span.stop) for span in spans)
        scene, truth, given = scene.window(box), truth[box], None
    return scene, truth, Scorer(truth, [BAND], class_count, given)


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
