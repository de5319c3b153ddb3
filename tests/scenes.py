"""A small synthetic scene whose answer is evident, and a way to run commands on it."""

import json
import os
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.special import softmax

from lsm_seg._base.errors import InputError
from lsm_seg.api.segmentation import _source
from lsm_seg.cli.main import main
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.engine.read.inputs import Inputs, UnarySource
from lsm_seg.runner.destination import LOCKS
from lsm_seg.runner.pairing import files_for

# Python's arguments for a process of the command that starts workers however short its batch is.
WITH_WORKERS = ["-c", "from lsm_seg._base import jobs; jobs._START_SECONDS = 0; import lsm_seg.__main__"]


def scene(seed=0, shape=(48, 64)):
    """An image of sky, grass and a red box, its true labels, and noisy logits (H, W, 3)."""
    random = np.random.default_rng(seed)
    height, width = shape
    truth = np.zeros(shape, np.uint8)
    truth[height // 2 :] = 1
    truth[height // 4 : 3 * height // 4, width // 4 : 3 * width // 4] = 2
    colours = np.array([[90, 140, 230], [40, 160, 50], [210, 40, 30]])
    image = (colours[truth] + random.integers(-3, 4, (*shape, 3))).astype(np.uint8)
    logits = 1.5 * np.eye(3)[truth] + random.normal(size=(*shape, 3))
    return image, truth, logits.astype(np.float32)


def probabilities(logits):
    return softmax(logits, axis=-1)


def save_scenes(folder, count):
    """photos/N.png, with scores/N.npy and masks/N.png."""
    for name in ("photos", "scores", "masks"):
        (folder / name).mkdir()
    for number in range(count):
        image, _, logits = scene(number)
        Image.fromarray(image).save(folder / "photos" / f"{number}.png")
        np.save(folder / "scores" / f"{number}.npy", logits)
        Image.fromarray(logits.argmax(axis=-1).astype(np.uint8)).save(folder / "masks" / f"{number}.png")


def run(*arguments, status=0):
    """Run a command in this process, with a cache in the current folder. One string is split at spaces."""
    arguments = arguments[0].split() if len(arguments) == 1 else list(map(str, arguments))
    result = CliRunner().invoke(main, arguments, env={"LSM_SEG_CACHE": "cache"}, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def read_sample(image, scores, options=None, key=None):
    return files_for(Path(image), Inputs(UnarySource.of(scores, options, key))).read()


def prepare(image, scores, options=None, **reading):
    """As `segment` reads arrays."""
    return _source(image, scores, options or ScoreOptions(), **reading).read()


def read_scores(path, shape, options, key=None):
    """As they are read beside an image of `shape`."""
    with TemporaryDirectory() as folder:
        np.save(image := Path(folder, "image.npy"), np.zeros((*shape, 3), np.uint8))
        return read_sample(image, path, options, key).target


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != LOCKS}


@contextmanager
def refused(pattern):
    with pytest.raises(InputError, match=pattern) as caught:
        yield
    assert "\n" not in str(caught.value)


def discs(count=3, radius=11):
    """A row of coloured discs on grey, their masks (N, H, W), and those masks two pixels off."""
    rows, columns = np.indices((48, 48 * count))
    truth = np.array([np.hypot(rows - 24, columns - 24 - 48 * each) < radius for each in range(count)])
    image = np.full((*rows.shape, 3), 110) + np.random.default_rng(0).integers(-4, 5, (*rows.shape, 3))
    for each, mask in enumerate(truth):
        image[mask] += np.roll([110, -70, -70], each)
    return image.astype(np.uint8), truth, np.roll(truth, (2, -2), (1, 2))


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def marginals_in(prefix):
    """(H, W, classes or instances) of the result `prefix`, by the manual's recipe."""
    if Path(f"{prefix}.marginals.npy").exists():
        return np.load(f"{prefix}.marginals.npy")
    stored = np.load(f"{prefix}.marginals.npz")
    dense = np.zeros((*stored["shape"], len(stored["ids"])), np.float32)
    for at, (number, (top, left)) in enumerate(zip(stored["ids"], stored["corners"], strict=True)):
        height, width = stored[str(number)].shape
        dense[top : top + height, left : left + width, at] = stored[str(number)]
    return dense


def image_of(record):
    """The image that a record's file names, from the current folder."""
    return Path(os.path.relpath(record.parent / json.loads(record.read_bytes())["image"])).as_posix()
