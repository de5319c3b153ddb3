"""Where MSRC-21's files lie, its three kinds of truth, and its standard split.

Microsoft's archive lacks the split. It is Shotton, Winn, Rother and Criminisi's (TextonBoost), as listed in
Gould's Darwin toolkit.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lsm_seg._base.errors import InputError, reading
from lsm_seg.data.classes import MSRC_CLASSES, MSRC_VOID, VOID
from lsm_seg.formats.load import read_label_map

IMAGES = "Images"
# For each kind of truth: its folder, and what follows an image's name.
TRUTHS = {
    "standard": ("GroundTruth", "_GT.bmp"),
    "refined": ("newsegmentations_mats", "_GT.mat"),
    "accurate": ("SegmentationsGTHighQuality", "_HQGT.bmp"),
}
# The refined truth counts its classes from 1, with horse as 5 and mountain as 8.
_REFINED_CLASSES = np.array([VOID, 0, 1, 2, 3, VOID, 4, 5, VOID, *range(6, 21)], np.int32)
SPLITS = {"train": "r", "validation": "v", "test": "t"}
# Letter n of row g says where the image named "g_n_s" belongs.
_MEMBERSHIP = """
tvtrrrrrtrrtttrtrtrrrrttvttvrt
rvrrrrttrtvrrtrtttrrrtrrttvttt
rrrrtvtttrrttrrtrtrtrtvrrtrvtt
trtrrrrrrtvrtrttrrvtrvttrtttrt
rtttvrvrrtttttrrtrtrrrtrrrttrv
rttrtrtrrttttrttrrvrvtrttrrrrv
rrtrtrtrrtrtvttrrrrrtttvttrrtv
rtrtrtvtrttrrrvrtttvrtrtrrtrtr
tttrtrtvtrrrtrvrttttrrrtvtrrrr
ttttrrtrrrrtrrrtttvrrtvrtvrttrtr
rrtttttttrrrtttrvttrvrrrtrrvrr
rtrrvrtttrrtttrtrrtvrrtrvttrrttrtr
ttrtrvtttrtrrrrrtrrtttvrtrtrrv
rrrvttvrttrrttttttrttrrvrrrtrr
tttrtttvvrrrtrvrrrtrrttr
tvrtttrtrtrtttrtrrrvrrttrrtrvr
rrvtttrtrrrtrrtrtrtrrrtvttvtrt
vrtrtttrrvrtrvrrrrrttrttrtrttt
vrtrrrttvrrttrttrrrtrvttrrrttt
ttrrrtrttrrrrtvttrvtr
"""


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


def split_names(split: str | None = None) -> list[str]:
    """The names, without an extension, in "train", "validation" or "test"; all 591 for None."""
    return [
        f"{group}_{number}_s"
        for group, row in enumerate(_MEMBERSHIP.split(), start=1)
        for number, letter in enumerate(row, start=1)
        if split is None or letter == SPLITS[split]
    ]
