"""The part of a picture that is cut into patches: a small object needs a close view."""

import numpy as np

from lsm_seg.data.decoded import Shape, Window

_ROOMY, _CRAMPED = 0.6, 0.15  # margins, in sizes of the object
_LOST = 0.45  # the share of a view below which a closer one is worth making


def around(box: np.ndarray, shape: Shape, margin: float = 0.2) -> Window:
    """((top, left), (bottom, right)) with enough of its surroundings to learn the background from."""
    size = box[1] - box[0]
    room = np.ceil(margin * (size + size.mean()) / 2).astype(int) + 2
    return tuple(map(slice, np.maximum(box[0] - room, 0).tolist(), np.minimum(box[1] + room, shape).tolist()))


def corners(view: Window) -> np.ndarray:
    return np.array([[part.start for part in view], [part.stop for part in view]])


def within(view: Window, places: np.ndarray) -> np.ndarray:
    """Places in the picture, as shares of the view's height and width."""
    start, stop = corners(view)
    return (places - start) / (stop - start)


def following(view: Window, extent: np.ndarray, shape: Shape) -> Window:
    """The view for an object of this extent. It stays unless the object is cramped or lost in it."""
    wanted, needed, present = (
        around(extent, shape, _ROOMY),
        corners(around(extent, shape, _CRAMPED)),
        corners(view),
    )
    area, present_area = (np.diff(each, axis=0).prod() for each in (corners(wanted), present))
    if (needed[0] >= present[0]).all() and (needed[1] <= present[1]).all() and area > _LOST * present_area:
        return view
    return wanted if area < _LOST * np.prod(shape) else tuple(slice(0, size) for size in shape)
