"""MSRC-21's classes, where its files lie, and its three kinds of truth."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.arrays.classes import Classes, Colour
from lsm_seg.arrays.void import VOID
from lsm_seg.io.load import read_label_map
from lsm_seg.io.reading import reading

_MSRC = {
    "building": (128, 0, 0),
    "grass": (0, 128, 0),
    "tree": (128, 128, 0),
    "cow": (0, 0, 128),
    "sheep": (0, 128, 128),
    "sky": (128, 128, 128),
    "aeroplane": (192, 0, 0),
    "water": (64, 128, 0),
    "face": (192, 128, 0),
    "car": (64, 0, 128),
    "bicycle": (192, 0, 128),
    "flower": (64, 128, 128),
    "sign": (192, 128, 128),
    "bird": (0, 64, 0),
    "book": (128, 64, 0),
    "chair": (0, 192, 0),
    "road": (128, 64, 128),
    "cat": (0, 192, 128),
    "dog": (128, 192, 128),
    "body": (64, 64, 0),
    "boat": (192, 64, 0),
}
MSRC_CLASSES = Classes.named(_MSRC, _MSRC.values())
MSRC_VOID: tuple[Colour, ...] = ((0, 0, 0), (128, 0, 128), (64, 0, 0))  # Unlabelled, horse and mountain.
MSRC_LICENCE = "It was trained on MSRC-21, whose licence allows non-commercial use only."

IMAGES = "Images"
# For each kind of truth: its folder, and what follows an image's name.
TRUTHS = {
    "standard": ("GroundTruth", "_GT.bmp"),
    "refined": ("newsegmentations_mats", "_GT.mat"),
    "accurate": ("SegmentationsGTHighQuality", "_HQGT.bmp"),
}
# The refined truth counts its classes from 1, with horse as 5 and mountain as 8.
_REFINED_CLASSES = np.array([VOID, 0, 1, 2, 3, VOID, 4, 5, VOID, *range(6, 21)], np.int32)


@dataclass(frozen=True)
class Msrc:
    """A folder laid out as `lsm-seg data` leaves it. Names are like "2_14_s"."""

    root: Path

    def image_path(self, name: str) -> Path:
        return self.root / IMAGES / f"{name}.bmp"

    def truth_path(self, name: str, kind: str = "standard") -> Path:
        folder, ending = TRUTHS[kind]
        return self.root / folder / f"{name}{ending}"

    def has_truth(self, kind: str) -> bool:
        folder, ending = TRUTHS[kind]
        return any((self.root / folder).glob(f"*{ending}"))

    def truth(self, name: str, kind: str = "standard") -> np.ndarray:
        """Each pixel's class as int32 (H, W), with -1 for void."""
        path = self.truth_path(name, kind)
        return (
            read_refined(path) if kind == "refined" else read_label_map(path, MSRC_CLASSES, MSRC_VOID).labels
        )


def data_folder(folder: str | Path | None = None) -> Path:
    """The folder given, else $LSM_SEG_DATA, else data/msrc."""
    return Path(folder or os.environ.get("LSM_SEG_DATA") or "data/msrc").expanduser()


def find_msrc(folder: str | Path | None = None) -> Msrc:
    root = data_folder(folder)
    if not (root / IMAGES).is_dir():
        option = f" --data {root}" if folder else ""
        raise InputError(f"MSRC-21 is not in {root}: run `lsm-seg data{option} --download` to set it up")
    return Msrc(root)


def read_refined(path: Path) -> np.ndarray:
    """Malisiewicz and Efros's file: numbered segments and the class of each. One more segment is void."""
    from scipy.io import loadmat

    with reading(path, "refined truth"), path.open("rb") as file:
        stored = loadmat(file, variable_names=["newseg", "newlabels"])
        segment_classes = _REFINED_CLASSES[np.r_[0, stored["newlabels"].ravel(), 0].astype(int)]
        return np.ascontiguousarray(segment_classes[stored["newseg"].astype(int)])
