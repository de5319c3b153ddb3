"""Which axis of a score array is which, and where on its grid the image lies."""

import math
from dataclasses import dataclass

import numpy as np

from lsm_seg._base.errors import InputError, dimensions
from lsm_seg.data.rules import Rule, UnsettledError
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.data.windows import Placement, Shape, Window

# Scores nearer to the image's size than this were cropped or padded, not computed at a stride.
_LEAST_STRIDE = 1.1


class MisfitError(UnsettledError):
    """The scores' shape does not go with the image's."""


@dataclass(frozen=True)
class Layout:
    """Attributes:
    shape: the scores' shape, with one axis for the classes and none for a batch.
    order: its axes' letters.
    cells: the part of the grid that the image touches.
    box: where the image lies among those cells, unless it covers them exactly.
    """

    shape: Shape
    order: str
    cells: Window
    box: Placement | None = None
    rules: tuple[Rule, ...] = ()

    @classmethod
    def of(cls, stored: Shape, image: Shape, options: ScoreOptions) -> "Layout":
        shape, order, rules = _resolve(stored, image, options)
        grid = tuple(shape[order.index(axis)] for axis in _spatial(image))
        if not options.fit and is_one_off(grid, image) and shape[order.index("c")] == 1:
            box = tuple((0, cells) for cells in grid)  # Labels then take the nearest, and are not blended.
            return cls(shape, order, (slice(None),) * len(image), box, (*rules, Rule.ONE_PIXEL_OFF))
        if options.fit in (None, "stretch"):
            coarse = math.prod(grid) < math.prod(image)
            return cls(shape, order, (slice(None),) * len(image), None, (*rules, *[Rule.COARSE] * coarse))
        if len(image) == 3:
            raise InputError(f'`fit="{options.fit}"` is for flat images, not volumes')
        scale = min(cells / size for cells, size in zip(grid, image, strict=True))
        if options.fit == "pad" and scale > 1 and _is_rounded_up(grid, image):
            scale, rules = 1, (*rules, Rule.PADDED_ONLY)
        under, places = [], []
        for cells, size in zip(grid, image, strict=True):
            length = round(size * scale, 6)
            start = 0 if options.fit == "pad" else (cells - size) // 2 if scale == 1 else (cells - length) / 2
            under.append(slice(int(start), min(cells, math.ceil(start + length))))
            places.append((start % 1, length))
        exact = not any(start or length % 1 for start, length in places)
        return cls(shape, order, tuple(under), None if exact else tuple(places), rules)

    @property
    def channels(self) -> int:
        return self.shape[self.order.index("c")]

    def arrange(self, values: np.ndarray, picture: bool = False) -> np.ndarray:
        """A view with the image's axes in order, and then the classes or a `picture`'s channels."""
        if picture:
            return np.atleast_3d(values.swapaxes(0, 1) if "wh" in self.order else values)[self.cells]
        axes = [self.order.index(axis) for axis in "dhwc" if axis in self.order]
        return values.reshape(self.shape).transpose(axes)[self.cells]


def _spatial(image: Shape) -> str:
    return "dhw"[-len(image) :]


def _resolve(shape: Shape, image: Shape, options: ScoreOptions) -> tuple[Shape, str, tuple[Rule, ...]]:
    spatial, layout, rules = _spatial(image), options.layout, []
    given = dimensions(shape) or "a single number"
    if layout is not None:
        layout = layout.lower().lstrip("nb")
        if sorted(layout.replace("c", "", 1)) != sorted(spatial):
            raise InputError(f"`layout` must order the letters {spatial}c, not {layout!r}")
    while len(shape) > (len(layout) if layout else len(image) + 1) and shape[0] == 1:
        shape = shape[1:]
    if len(image) == 2 and len(shape) == 4 and shape[1] == 1:
        shape, layout, rules = (shape[0], *shape[2:]), layout or "chw" * bool(options.fit), [Rule.ONE_SLICE]
    if not layout:
        return (*_guess(shape, image, options, given), tuple(rules))
    if len(shape) == len(image):
        layout = layout.replace("c", "")
    if len(shape) != len(layout):
        raise MisfitError(f"the scores are {given}, which is not the layout {layout}")
    return (shape, layout, tuple(rules)) if "c" in layout else ((*shape, 1), layout + "c", tuple(rules))


def _guess(shape: Shape, image: Shape, options: ScoreOptions, given: str) -> tuple[Shape, str]:
    spatial = _spatial(image)
    if len(shape) == len(image) + 1:
        readings = {spatial + "c": shape, "c" + spatial: shape}
    elif len(shape) == 2 and shape != image and math.prod(image) in shape:  # Flat, as pydensecrf has them.
        first = shape[1] == math.prod(image)
        readings = {"c" + spatial: (shape[0], *image)} if first else {spatial + "c": (*image, shape[1])}
    elif len(shape) == len(image):
        readings = {spatial + "c": (*shape, 1)}
    else:
        advice = "give one image's scores at a time, or `spacing` if this is a volume"
        raise MisfitError(f"the scores are {given} but the image is {dimensions(image)}", advice)

    grids = {order: sizes[1:] if order[0] == "c" else sizes[:-1] for order, sizes in readings.items()}
    exact = [order for order, grid in grids.items() if grid == image]
    exact = exact or [
        order
        for order, grid in grids.items()
        if is_one_off(grid, image) and math.prod(grid) == math.prod(shape)
    ]
    square = [order for order, grid in grids.items() if grid[-1] == grid[-2]]
    if options.fit:
        named = [order for order in grids if readings[order][order.index("c")] == options.class_count]
        strided = [order for order, grid in grids.items() if _is_strided(grid, image)]
        distortions = {
            order: max(ratios := np.divide(grid, image)) / min(ratios) for order, grid in grids.items()
        }
        plausible = [order for order in grids if distortions[order] < 2 * min(distortions.values())]
        fits = exact or named or square or strided or plausible
    elif exact or not any(grid[::-1] == image for grid in grids.values()):
        fits = exact or [order for order, grid in grids.items() if _is_strided(grid, image)]
        if square and not exact and options.background_threshold:  # Such maps are square, whatever the image.
            fits = [order for order in fits if order in square]
    else:
        fits = []
    if len(fits) == 2 and shape[0] != shape[-1]:
        fits = [order for order in fits if shape[order.index("c")] == options.class_count] or fits
    if len(fits) == 1 or (fits and max(shape) == 1):
        return readings[fits[0]], fits[0]
    if fits:
        raise MisfitError(
            f"cannot tell which axis of the {given} scores holds the classes",
            f'give `layout="{fits[0]}"` or `layout="{fits[1]}"`',
        )
    raise _misfit(shape, grids, image, bool(square))


def _misfit(shape: Shape, grids: dict[str, Shape], image: Shape, square: bool) -> MisfitError:
    """The likeliest cause, and its remedy."""
    spatial, size, given = _spatial(image), dimensions(image), f"the scores are {dimensions(shape)}"
    for order, grid in grids.items():
        if grid[::-1] == image or (not square and _is_strided(grid[::-1], image)):
            swapped = order.replace(spatial, spatial[::-1]).replace("c", "c" * (len(shape) > len(image)))
            return MisfitError(
                f"{given} but the image is {size}: height and width are swapped",
                f'give `layout="{swapped}"` if they are transposed',
                "if they ignore an EXIF rotation, turn them upright",
            )
    if len(shape) == len(image) == 3 and image[1:] in (shape[:2], shape[1:]):
        order = "hwc" if shape[:2] == image[1:] else "chw"
        advice = f'if its pages are channels, give `layout="{order}"`'
        return MisfitError(f"{given} but the image is a volume of {size}", advice)
    advice = 'give `fit="stretch"` if the image was resized to them, or "pad" or "letterbox" if it was padded'
    return MisfitError(f"{given}, which does not fit an image of {size}", advice)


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


def is_one_off(grid: Shape, image: Shape) -> bool:
    """As rounding leaves a flat mask that was resized by itself. One that may be transposed is not."""
    return (
        len(image) == 2
        and min(image) > 16
        and np.abs(np.subtract(grid, image)).max() == 1
        and grid[::-1] != image
    )


def _is_rounded_up(grid: Shape, image: Shape) -> bool:
    multiples = (tuple(-(-size // step) * step for size in image) for step in (8, 16, 32, 64))
    return grid[0] != grid[1] and grid in multiples


def refuse_boxes(values: np.ndarray, image: Shape, ordered: bool = False) -> None:
    """A detector's rows of four numbers, perhaps with a score and a class, would pass for a tiny mask.

    Scores may truly be so few, so of these only rows with `ordered` corners in pixels are refused.
    """
    if (
        np.squeeze(values).ndim > 2
        or values.shape[-1:] not in ((4,), (5,), (6,))
        or values.shape[-2:] == image[-2:]
    ):
        return
    rows = values.reshape(-1, values.shape[-1])
    if values.dtype != bool and (not ordered or (rows[:, 2:4] - 1.0 > rows[:, :2]).all()):
        raise UnsettledError(
            f"an array of {dimensions(values.shape)} looks like boxes, not masks",
            "give them to `segment_instances` as boxes=, or save them as YOLO or COCO annotations",
        )
