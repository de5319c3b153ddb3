"""Whether two files that say where they lie in the world lie on one grid."""

import itertools

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import dimensions
from lsm_seg.data.decoded import Georeference

_TOLERANCE = 0.05  # Pixels. Headers round their numbers, and rotations are stored in two ways.


def refuse_other_grid(own: Georeference | None, image: Georeference | None, is_mask: bool = True) -> None:
    """Scores may be coarser than their image over the same ground, and so may a map's mask."""
    if own is None or image is None or len(own.shape) != len(image.shape):
        return
    if own.system and image.system and own.system != image.system:
        fault = f"it is in {own.system}, and the image in {image.system}"
    elif is_mask and len(own.shape) == 3 and own.shape != image.shape:
        fault = f"it is {dimensions(own.shape)}, and the image {dimensions(image.shape)}"
    elif (off := min(_distance(own, image, scale) for scale in (1, own.unit / image.unit))) > _TOLERANCE:
        fault = f"by their affine transforms, its corners are up to {off:.3g} pixels from the image's"
    else:
        return
    raise InputError(f"is on another grid than its image: {fault}; resample it onto the image's grid")


def _distance(own: Georeference, image: Georeference, scale: float) -> float:
    """Tools that copy a transform often drop its unit, so it is tried as it stands and converted."""
    if own.affine is None or image.affine is None or own.affine.shape != image.affine.shape:
        return 0
    step = np.linalg.norm(image.affine[:, :-1], axis=0).min()
    apart = scale * _corners(own.affine, own.shape) - _corners(image.affine, image.shape)
    return float(np.linalg.norm(apart, axis=0).max() / (step or 1))


def _corners(affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return affine @ np.array(list(itertools.product(*((-0.5, size - 0.5) for size in shape), [1]))).T
