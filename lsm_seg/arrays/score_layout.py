"""Which axis of a score array is which."""

import math

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import dimensions
from lsm_seg.arrays.decoded import Shape

# Scores nearer to the image's size than this were cropped or padded, not computed at a stride.
_LEAST_STRIDE = 1.1


def arrange(
    values: np.ndarray, image: Shape, layout: str | None = None, classes: int | None = None
) -> np.ndarray:
    """`values` with the image's axes in order and then the classes, of which there may be one."""
    shape, layout = _resolve(values.shape, image, layout, classes)
    return values.reshape(shape).transpose([layout.index(axis) for axis in _spatial(image) + "c"])


def channel_count(shape: Shape, image: Shape, layout: str | None = None, classes: int | None = None) -> int:
    shape, layout = _resolve(shape, image, layout, classes)
    return shape[layout.index("c")]


def _spatial(image: Shape) -> str:
    return "dhw"[-len(image) :]


def _resolve(shape: Shape, image: Shape, layout: str | None, classes: int | None) -> tuple[Shape, str]:
    """The shape with one axis for classes and none for a batch, and its axes' letters."""
    spatial = _spatial(image)
    given = dimensions(shape) or "a single number"
    if layout is not None:
        layout = layout.lower().lstrip("nb")
        if sorted(layout.replace("c", "", 1)) != sorted(spatial):
            raise InputError(f"--layout must order the letters {spatial}c, not {layout!r}")
    while len(shape) > (len(layout) if layout else len(image) + 1) and shape[0] == 1:
        shape = shape[1:]
    if layout is not None:
        if len(shape) == len(image):
            layout = layout.replace("c", "")
        if len(shape) != len(layout):
            raise InputError(f"the scores are {given}, which is not the layout {layout}")
        return (shape, layout) if "c" in layout else ((*shape, 1), layout + "c")

    if len(shape) == len(image) + 1:
        readings = {spatial + "c": shape, "c" + spatial: shape}
    elif len(shape) == 2 and shape != image and math.prod(image) in shape:  # Flat, as pydensecrf has them.
        first = shape[1] == math.prod(image)
        readings = {"c" + spatial: (shape[0], *image)} if first else {spatial + "c": (*image, shape[1])}
    elif len(shape) == len(image):
        readings = {spatial + "c": (*shape, 1)}
    else:
        advice = "give one image's scores at a time, or --spacing if this is a volume"
        raise InputError(f"the scores are {given} but the image is {dimensions(image)}; {advice}")

    grids = {order: sizes[1:] if order[0] == "c" else sizes[:-1] for order, sizes in readings.items()}
    for matches in (tuple.__eq__, _is_strided):
        fits = [order for order, grid in grids.items() if matches(grid, image)]
        if len(fits) == 2:
            fits = [
                order for order in fits if shape[order.index("c")] == classes and shape[0] != shape[-1]
            ] or fits
        if len(fits) == 1 or (fits and max(shape) == 1):
            return readings[fits[0]], fits[0]
        if fits:
            raise InputError(
                f"cannot tell which axis of the {given} scores holds the classes; "
                f"give --layout {' or '.join(fits)}"
            )
        for order, grid in grids.items():
            if matches(grid[::-1], image):
                swapped = order.replace(spatial, spatial[::-1]).replace("c", "c" * (len(shape) > len(image)))
                raise InputError(
                    f"the scores are {given} but the image is {dimensions(image)}: "
                    f"height and width are swapped. Give --layout {swapped} if they are transposed; "
                    "if they ignore an EXIF rotation, turn them upright"
                )
    if len(shape) == len(image) == 3 and image[1:] in (shape[:2], shape[1:]):
        order = "hwc" if shape[:2] == image[1:] else "chw"
        raise InputError(
            f"the scores are {given} but the image is a volume of {dimensions(image)}; "
            f"if its pages are channels, give --layout {order}"
        )
    orders = " or ".join(readings) if len(shape) > len(image) else spatial
    raise InputError(
        f"the scores are {given}, which does not fit an image of {dimensions(image)}; "
        f"if they cover the whole image, give --layout {orders} to stretch them"
    )


def _is_strided(grid: Shape, image: Shape) -> bool:
    """Whether one stride takes the image to this grid, give or take a cell."""
    if len(image) == 3 and grid[0] == image[0]:  # Networks often keep every slice of a volume.
        grid, image = grid[1:], image[1:]
    if len(set(image)) == 1 and len(set(grid)) > 1:
        return False
    least = max(size / (cells + 1) for cells, size in zip(grid, image, strict=True))
    most = min(size / (cells - 1) if cells > 1 else size for cells, size in zip(grid, image, strict=True))
    return max(least, _LEAST_STRIDE) < most and all(
        cells < size for cells, size in zip(grid, image, strict=True)
    )
