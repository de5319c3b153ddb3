"""Windows of arrays that may be too large to hold, and of coarse arrays brought to an image's size."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

Shape = tuple[int, ...]
Window = tuple[slice, ...]
BAND_BYTES = 1 << 24
# Along each axis of a grid, where an image starts and its length.
Placement = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class LazyArray:
    """An array that is made a window at a time. `read` gets a start and a stop for every axis."""

    shape: Shape
    dtype: np.dtype
    read: Callable[[Window], np.ndarray]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, window: Window) -> np.ndarray:
        return self.read(completed(window, self.shape))


Large = np.ndarray | LazyArray


def mapped(function: Callable[..., np.ndarray], *arrays: Large) -> Large:
    """A function that works pixel by pixel: at once for whole arrays, and otherwise a window at a time."""
    if isinstance(arrays[0], np.ndarray):
        return function(*arrays)

    def read(window: Window) -> np.ndarray:
        return function(*(each[window] for each in arrays))

    return LazyArray(arrays[0].shape, read((slice(0, 1),) * arrays[0].ndim).dtype, read)


def completed(window: Window, shape: Shape) -> Window:
    """`window` cut to `shape`, with the axes that it leaves out taken whole."""
    parts = itertools.zip_longest(window, shape, fillvalue=slice(None))
    return tuple(slice(*part.indices(size)[:2]) for part, size in parts)  # type: ignore[union-attr, arg-type]


def extent(window: Window) -> Shape:
    return tuple(part.stop - part.start for part in window)


def corner_of(window: Window) -> tuple[int, ...]:
    return tuple(part.start for part in window)


def within(window: Window, outer: Window) -> Window:
    """`window` as an index into `outer`."""
    return tuple(
        slice(own.start - by.start, own.stop - by.start) for own, by in zip(window, outer, strict=True)
    )


def whole(shape: Shape) -> Window:
    return tuple(slice(0, size) for size in shape)


def widened(window: Window, margin: int, shape: Shape) -> Window:
    return common(tuple(slice(part.start - margin, part.stop + margin) for part in window), whole(shape))


def common(first: Window, second: Window) -> Window:
    """Their overlap, which is empty and never backwards where they do not meet."""
    ends = ((max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))
    return tuple(slice(start, max(start, stop)) for start, stop in ends)


def meeting(windows: Sequence[Window], others: Sequence[Window]) -> Iterator[list[int]]:
    """For each of `windows`, the positions of the `others` that share a pixel with it."""
    corners = np.array([[(part.start, part.stop) for part in other] for other in others])
    for window in windows:
        met = np.ones(len(others), bool)
        for axis, part in enumerate(window if others else ()):
            met &= (corners[:, axis, 0] < part.stop) & (part.start < corners[:, axis, 1])
        yield np.flatnonzero(met).tolist()


def around(*windows: Window) -> Window:
    """The least window that holds the pixels of all these."""
    filled = [window for window in windows if all(extent(window))] or windows[:1]
    return tuple(
        slice(min(part.start for part in parts), max(part.stop for part in parts))
        for parts in zip(*filled, strict=True)
    )


def blocks(shape: Shape, block: Sequence[int], meeting: Window = ()) -> Iterator[Window]:
    """The blocks of a grid over `shape`, in row order: all, or those that meet a window."""
    axes = zip(completed(meeting, shape), shape, block, strict=True)
    return itertools.product(
        *(
            [
                slice(start, min(start + side, size))
                for start in range(part.start // side * side, part.stop, side)
            ]
            for part, size, side in axes
        )
    )


def bands(shape: Shape, item_bytes: int) -> Iterator[Window]:
    """Windows of a few megabytes that follow one another in row order."""
    room = BAND_BYTES // item_bytes
    return blocks(shape, [max(1, room // (math.prod(shape[axis + 1 :]) or 1)) for axis in range(len(shape))])


def sampled(array: Large, index: Sequence[np.ndarray]) -> np.ndarray:
    """The outer product of one list of positions for each leading axis, read a block at a time."""
    if isinstance(array, np.ndarray):
        for axis, along in enumerate(index):  # This is several times as fast as one index.
            array = np.take(array, along.ravel(), axis)
        return array
    found = np.empty((*map(len, index), *array.shape[len(index) :]), array.dtype)
    for block in blocks(array.shape[: len(index)], [*[1] * (len(index) - 2), 1024, 1024]):
        inside, own = index_within(index, block)
        if all(map(len, own)):
            found[np.ix_(*inside)] = array[block][np.ix_(*own)]
    return found


def index_within(index: Sequence[np.ndarray], window: Window) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Along each axis: which entries of `index` lie in the window, and where in it."""
    inside = [(part.start <= along) & (along < part.stop) for along, part in zip(index, window, strict=True)]
    return inside, [along[own] - part.start for along, own, part in zip(index, inside, window, strict=True)]


def every(step: int, shape: Shape) -> list[np.ndarray]:
    """Along each axis, the middle of each run of `step` pixels."""
    return [np.minimum(np.arange(0, size, step) + step // 2, size - 1) for size in shape]


def resample(
    values: np.ndarray,
    image: Shape,
    window: Window,
    convert: Callable[[np.ndarray], np.ndarray] = np.asarray,
    box: Placement | None = None,
) -> np.ndarray:
    """A window of `values`, interpolated linearly between pixel centres like torch's align_corners=False.

    Only the cells under the window are touched. `convert` makes finite numbers of them first.
    """
    grid = values.shape[: len(image)]
    box = box or _whole(grid)
    positions, under = _positions(grid, image, window, box), cells_under(grid, image, window, box)
    coarse = [span != (0, size) for span, size in zip(box, image, strict=True)]
    values = convert(values[under])
    for axis in reversed(range(len(image))):
        if coarse[axis]:
            position = positions[axis] - under[axis].start
            before = position.astype(np.intp)
            weight = (position - before).astype(np.float32).reshape(-1, *[1] * (values.ndim - axis - 1))
            values, after = values.take(before, axis), values.take(before + 1, axis, mode="clip")
            after -= values
            after *= weight
            values += after
    return values


def cells_under(grid: Shape, image: Shape, window: Window, box: Placement) -> Window:
    """The cells from which a window is interpolated."""
    return tuple(
        slice(int(position[0]), min(math.ceil(position[-1]) + 1, cells))
        for position, cells in zip(_positions(grid, image, window, box), grid, strict=True)
    )


def _positions(grid: Shape, image: Shape, window: Window, box: Placement) -> list[np.ndarray]:
    return [
        np.clip((np.arange(part.start, part.stop) + 0.5) * (length / size) + (start - 0.5), 0, cells - 1)
        for part, cells, size, (start, length) in zip(window, grid, image, box, strict=True)
    ]


def nearest_cells(
    grid: Shape, target: Shape, window: Window | None = None, box: Placement | None = None
) -> tuple[np.ndarray, ...]:
    """An index into `grid` that gives each place of `target`, or of its window, the cell under its centre."""
    axes = zip(box or _whole(grid), target, window or map(slice, target), strict=True)
    return np.ix_(
        *(
            (((2 * np.arange(size)[part] + 1) * length + 2 * size * start) // (2 * size)).astype(np.intp)
            for (start, length), size, part in axes
        )
    )


def _whole(grid: Shape) -> Placement:
    return tuple((0, cells) for cells in grid)
