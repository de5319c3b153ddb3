"""A few synthetic pictures laid out as MSRC-21 is, with noisy scores in scores/."""

import numpy as np
from PIL import Image
from scipy.io import savemat
from scipy.special import softmax

from lsm_seg.data.classes import MSRC_CLASSES
from lsm_seg.evaluation.datasets.msrc import TRUTHS, Msrc, split_names

NAMES = split_names("test")[:8]


def write_miniature(root):
    data = Msrc(root)
    for folder in ("Images", "scores", TRUTHS["standard"][0], TRUTHS["refined"][0]):
        (root / folder).mkdir(parents=True)
    for seed, name in enumerate(NAMES):
        rng = np.random.default_rng(seed)
        rows, columns = np.indices((24, 32))
        cow = np.hypot(rows - rng.integers(9, 15), columns - rng.integers(10, 22)) < 8
        labels = np.where(cow, 3, 1)
        colours = np.array(MSRC_CLASSES.colours, np.uint8)[labels]
        Image.fromarray(colours + rng.integers(0, 6, colours.shape, np.uint8)).save(data.image_path(name))
        colours[:3] = 0
        Image.fromarray(colours).save(data.truth_path(name))
        segments = np.where(rows < 2, 3, 1 + cow).astype(np.uint8)
        savemat(data.truth_path(name, "refined"), {"newseg": segments, "newlabels": [[2, 4]]})
        logits = (
            2 * (labels[..., None] == np.arange(21)) + rng.normal(size=(24, 32, 21)) - 6 * (np.arange(21) > 3)
        )
        np.save(root / "scores" / f"{name}.npy", softmax(logits, axis=-1).astype(np.float32))
    return root
