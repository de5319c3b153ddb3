"""Each pixel's textons: the nearest word for its filter responses, colour and HOG, and its position."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from lsm_seg.unaries.texton.descriptors import compress_colour, filter_bank, neighbourhood, oriented_gradients

WORDS = {"filters": 400, "colour": 128, "hog": 150}
_POSITIONS = 12  # along each side
_HOG_CELL = 6  # pixels


class Codebook(NamedTuple):
    """A descriptor's words, as the linear functions of it of which the nearest word's is the highest."""

    weights: np.ndarray
    offsets: np.ndarray

    def nearest(self, descriptor: np.ndarray) -> np.ndarray:
        weights, rows = np.vstack(self), np.pad(descriptor, ((0, 0), (0, 0), (0, 1)), constant_values=1)
        # Row by row, so that the values stay in the processor's cache.
        return np.array([(row @ weights).argmax(axis=1) for row in rows])


def describe(picture: np.ndarray) -> list[np.ndarray]:
    """(H, W, features) descriptors of an RGB picture on the 0-255 scale, in the order of WORDS."""
    lab = cv2.cvtColor(picture / np.float32(255), cv2.COLOR_RGB2Lab)
    cells = cv2.blur(oriented_gradients(np.ascontiguousarray(lab[..., 0])), (_HOG_CELL, _HOG_CELL))
    block = neighbourhood(cells, 2, _HOG_CELL)
    # The constant keeps the noise in flat areas small.
    hog = block / (np.sqrt(np.einsum("yxf,yxf->yx", block, block))[..., None] + np.float32(1))
    smooth, edges = filter_bank(lab)
    # Compressed, so that the many faint responses get more of the words than the few strong ones.
    return [
        np.dstack([compress_colour(smooth), np.arcsinh(edges)]),
        compress_colour(lab),
        np.sqrt(hog.clip(0)),
    ]


def textons(picture: np.ndarray, codebooks: Sequence[Codebook]) -> np.ndarray:
    """(kinds, H, W) numbers, which no two kinds of texton share."""
    maps = [book.nearest(each) for book, each in zip(codebooks, describe(picture), strict=True)]
    row, column = (np.arange(side) * _POSITIONS // side for side in picture.shape[:2])
    maps.append(row[:, None] * _POSITIONS + column)
    return (np.array(maps) + first_textons(codebooks)[:-1, None, None]).astype(np.int16)


def first_textons(codebooks: Sequence[Codebook]) -> np.ndarray:
    """The first number of each kind, and then how many textons there are."""
    return np.cumsum([0, *(len(book.offsets) for book in codebooks), _POSITIONS**2])
