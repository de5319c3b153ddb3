"""How a mask's grid lies on its image's, by their affine transforms."""

import itertools
from dataclasses import dataclass

import numpy as np

from lsm_seg._base.errors import InputError, dimensions
from lsm_seg.data.decoded import Georeference
from lsm_seg.data.windows import Shape, Window, common, whole, within

_TOLERANCE = 0.05  # Pixels. Headers round their numbers, and rotations are stored in two ways.


@dataclass(frozen=True)
class Regridding:
    """An image's own pixels or voxels, in another order or cropped.

    Attributes:
        axes, flipped: for each axis of the image, which one it is, and whether it runs backwards.
        window: where the voxels then lie in the image of `shape`. It may reach beyond it.
    """

    axes: tuple[int, ...]
    flipped: tuple[bool, ...]
    window: Window
    shape: Shape

    @property
    def covers(self) -> bool:
        return common(self.window, whole(self.shape)) == whole(self.shape)

    def apply(self, values: np.ndarray, fill: float = 0) -> np.ndarray:
        """On the image's grid: a view of `values` if it `covers` that. A map's edge is repeated."""
        channels, shared = range(len(self.axes), values.ndim), common(self.window, whole(self.shape))
        values = np.flip(values.transpose(*self.axes, *channels), tuple(np.flatnonzero(self.flipped)))
        values = values[within(shared, self.window)]
        if self.covers:
            return values
        margins = [(part.start, size - part.stop) for part, size in zip(shared, self.shape, strict=True)]
        margins += [(0, 0)] * len(channels)
        is_map = len(self.axes) == 2
        return np.pad(values, margins, "edge") if is_map else np.pad(values, margins, constant_values=fill)


def regridding(own: Georeference | None, image: Georeference | None, stored: Shape) -> Regridding | None:
    """None if it lies as `stored`, its array's shape. Scores may be coarser, and so may a map's mask."""
    if own is None or image is None or len(own.shape) != len(image.shape):
        return None
    if own.system and image.system and own.system != image.system:
        raise _other_grid(f"it is in {own.system}, and the image in {image.system}")
    fault = f"it is {dimensions(own.shape)}, and the image {dimensions(image.shape)}"
    may_lie_so = stored != own.shape or len(own.shape) == 2 or own.shape == image.shape
    if own.affine is None or image.affine is None or own.affine.shape != image.affine.shape:
        if may_lie_so:
            return None
        raise _other_grid(fault)
    offsets = []
    # Tools that copy a transform often drop its unit, so it is tried as it stands and converted.
    for theirs, ours, scale in itertools.product(_affines(image), _affines(own), (1, own.unit / image.unit)):
        corners = scale * _corners(ours, own.shape)
        offsets.append(_distance(corners, _corners(theirs, image.shape), theirs))
        if may_lie_so and offsets[-1] <= _TOLERANCE:
            return None
        found = _same_voxels(scale * ours, own.shape, theirs, image.shape)
        if found and stored[: len(own.shape)] == own.shape:
            return found
    apart = f"by their affine transforms, its corners are up to {min(offsets):.3g} pixels from the image's"
    raise _other_grid(apart if may_lie_so else fault)


def _same_voxels(own: np.ndarray, shape: Shape, image: np.ndarray, image_shape: Shape) -> Regridding | None:
    """One scan must hold the other, or a file that has lost its origin might pass as shifted.

    A map's edges may be one pixel off: further out, nothing says that there is only background.
    """
    offset = np.column_stack([own[:, :-1], own[:, -1] - image[:, -1]])
    indices = np.rint(np.linalg.pinv(image[:, :-1]) @ offset).astype(int)
    steps, exact = indices[:, :-1], image @ np.vstack([indices, np.eye(len(shape) + 1)[-1]])
    if (
        not np.array_equal(steps @ steps.T, np.eye(len(shape)))
        or _distance(_corners(exact, shape), _corners(own, shape), image) > _TOLERANCE
    ):
        return None
    ends = _corners(indices, shape) + 0.5
    window = tuple(slice(int(along.min()), int(along.max())) for along in ends)
    is_held = common(window, whole(image_shape)) in (window, whole(image_shape))
    is_near = np.abs([ends.min(axis=1), ends.max(axis=1) - image_shape]).max() <= 1
    if not (is_near if len(shape) == 2 else is_held):
        return None
    return Regridding(
        tuple(np.abs(steps).argmax(axis=1).tolist()), tuple(steps.sum(axis=1) < 0), window, image_shape
    )


def _affines(place: Georeference) -> list[np.ndarray]:
    return [each for each in (place.affine, place.other_affine) if each is not None]


def _distance(corners: np.ndarray, others: np.ndarray, image: np.ndarray) -> float:
    return float(
        np.linalg.norm(corners - others, axis=0).max() / (np.linalg.norm(image[:, :-1], axis=0).min() or 1)
    )


def _corners(affine: np.ndarray, shape: Shape) -> np.ndarray:
    return affine @ np.array(list(itertools.product(*((-0.5, size - 0.5) for size in shape), [1]))).T


def _other_grid(fault: str) -> InputError:
    return InputError(f"is on another grid than its image: {fault}; resample it onto the image's grid")
