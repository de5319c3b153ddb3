"""What the commands are timed beside: plain_batches.py crf|copy IMAGES MASKS OUT, or box IMAGE OUT X Y X Y"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

_MASK_CONFIDENCE = 0.7  # as in pydensecrf's example


def probabilities_of(mask):
    """A class for each of its values, and at least two."""
    values = np.union1d(mask, [0, mask.max() or 1])
    return np.where(mask[..., None] == values, _MASK_CONFIDENCE, (1 - _MASK_CONFIDENCE) / (len(values) - 1))


def crf(images, masks, out):
    from plain_dense_crf import dense_crf, energies_of

    for path in Path(images).iterdir():
        photo, mask = np.array(Image.open(path).convert("RGB")), Image.open(Path(masks, f"{path.stem}.png"))
        labels = np.argmax(dense_crf(photo, energies_of(probabilities_of(np.array(mask)))), axis=0)
        Image.fromarray(labels.astype(np.uint8).reshape(photo.shape[:2])).save(Path(out, f"{path.stem}.png"))


def copy(_images, masks, out):
    for path in Path(masks).iterdir():
        Image.open(path).save(Path(out, path.name))


def grab_cut(photo, left, top, right, bottom):
    import cv2

    marks, rectangle = np.zeros(photo.shape[:2], np.uint8), (left, top, right - left, bottom - top)
    cv2.grabCut(photo, marks, rectangle, np.zeros((1, 65)), np.zeros((1, 65)), 5, cv2.GC_INIT_WITH_RECT)
    return marks % 2


def box(image, out, *corners):
    Image.fromarray(grab_cut(np.array(Image.open(image)), *map(int, corners))).save(Path(out, "cut.png"))


if __name__ == "__main__":
    {"crf": crf, "copy": copy, "box": box}[sys.argv[1]](*sys.argv[2:])
