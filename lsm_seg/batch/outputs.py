"""The kinds of file that are written for an image, and the content of a result's."""

from collections.abc import Collection

import numpy as np
from PIL import Image

from lsm_seg.arrays.classes import Classes
from lsm_seg.arrays.label_maps import label_values
from lsm_seg.batch.destination import Content
from lsm_seg.core.solvers.result import Result
from lsm_seg.io.pictures import label_picture
from lsm_seg.report.panel import entropy_levels

# Each kind with every ending that its files may have. In a folder of images, these are not taken for inputs.
KINDS = {
    "labels": ("labels.png", "labels.npy"),
    "marginals": ("marginals.npy", "nodes.npy"),
    "entropy": ("entropy.png", "entropy.npy"),
    "panel": ("panel.png",),
    "unary": ("unary.npy",),
    "superpixels": ("superpixels.npy",),
}


def result_files(result: Result, classes: Classes, wanted: Collection[str]) -> dict[str, Content]:
    """The content of the labels, marginals and entropy files, by ending."""
    files: dict[str, Content] = {}
    flat = result.labels.ndim == 2
    if "labels" in wanted:
        if flat and len(classes) <= 256 and min(classes.values) >= 0 and max(classes.values) < 1 << 16:
            files["labels.png"] = label_picture(result.labels, classes)
        else:
            files["labels.npy"] = label_values(result.labels, classes)
    if "marginals" in wanted and result.marginals is not None:
        files["marginals.npy"] = result.marginals.astype(np.float32, copy=False)
        if result.node_marginals:
            files["nodes.npy"] = np.stack(list(result.node_marginals.values()), axis=-1, dtype=np.float32)
    if "entropy" in wanted and result.entropy is not None:
        if flat:
            files["entropy.png"] = Image.fromarray(entropy_levels(result.entropy, len(classes)))
        else:
            files["entropy.npy"] = result.entropy
    return files
