"""Write what the tests here compare with, using release 0.1.0. Never run it with later code.

    git worktree add ../released c83c073
    PYTHONPATH=../released python tests/released/make.py

It needs the dense-crf and robust-pn extras. The YAML and CSV files that users type are kept as they are.
"""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
from cases import COMMANDS, FILES, FOLDER_MARK, HERE, QUESTIONS, answer, run
from PIL import Image
from scipy.ndimage import gaussian_filter

from lsm_seg.unaries.texton import training

COLOURS = np.array([[90, 140, 230], [40, 160, 50], [210, 40, 30], [200, 170, 60]])


def scene(shape, classes, seed):
    """Sky, grass, a box and a disc, with logits that are wrong in patches."""
    random = np.random.default_rng(seed)
    down, across = (np.indices(shape)[axis] / shape[axis] for axis in (-2, -1))
    truth = (down > 0.5).astype(np.uint8)
    truth[(abs(down - 0.5) < 0.25) & (abs(across - 0.3) < 0.18)] = 2
    truth[np.hypot(down - 0.55, across - 0.75) < 0.2] = min(3, classes - 1)
    image = COLOURS[truth] + 20 * across[..., None] + random.integers(-3, 4, (*shape, 3))
    patches = gaussian_filter(random.normal(size=(*shape, classes)), 3, axes=(-3, -2))
    logits = 2 * np.eye(classes)[truth] + patches / patches.std() - 3 * (np.arange(classes) > 3)
    return image.astype(np.uint8), truth, logits.astype(np.float16)


def write_inputs():
    image, _, logits = scene((72, 96), 21, 0)
    Image.fromarray(image).save("scene.png")
    np.save("scores.npy", logits[2::4, 2::4])
    Image.fromarray(np.uint8([0, 7, 20, 90])[logits[..., :4].argmax(axis=-1)]).save("mask.png")
    image, _, logits = scene((4, 20, 24), 3, 1)
    np.save("volume.npy", image[..., 0])
    np.save("volume-scores.npy", logits)
    for folder in ("photos", "truth", "scores"):
        Path(folder).mkdir(exist_ok=True)
    for number in range(2):
        image, truth, logits = scene((24, 32), 3, 2 + number)
        Image.fromarray(image).save(f"photos/{number}.png")
        Image.fromarray(truth).save(f"truth/{number}.png")
        np.save(f"scores/{number}.npy", logits)


def write_unary_model():
    """To be small, it has few hidden units, and is packed again with its regressions in coarse steps."""
    training._SCHEDULE = replace(training._SCHEDULE, hidden=(8,))
    run("train texton --images photos --truth truth --classes classes.csv --size 32 -o trained.npz")
    with np.load("trained.npz") as archive:
        arrays = dict(archive)
    step = arrays["regressions"].std()
    arrays["regressions"] = np.round(arrays["regressions"] / step) * step + 0
    np.savez_compressed("trained.npz", **arrays)


def write_stored_work():
    for folder in (*COMMANDS, "cache"):
        shutil.rmtree(folder, ignore_errors=True)
    for folder, command in COMMANDS.items():
        run(f"{command} -o {folder}")
    for path in [*FILES.glob("*/report.html"), FILES / "tradeoff" / "tradeoff.png"]:
        path.unlink()
    for path in (path for pattern in ("*/*.json", "*/*.csv", "*/**/*.yaml") for path in FILES.glob(pattern)):
        path.write_bytes(path.read_bytes().replace(bytes(FILES), FOLDER_MARK.encode()))


def write_answers():
    arrays = {
        f"{question}/{name}": array for question in QUESTIONS for name, array in answer(question).items()
    }
    for name, model in (("texton", "texton"), ("trained", "trained.npz")):
        run(f"unary photos/1.png --unary {model} --no-cache -o unary")
        arrays[f"unary/{name}"] = np.load("unary/1.unary.npy")[::4, ::4]
    shutil.rmtree("unary")
    np.savez_compressed(HERE / "answers.npz", **arrays)


if __name__ == "__main__":
    os.chdir(FILES)
    write_inputs()
    write_unary_model()
    write_stored_work()
    write_answers()
