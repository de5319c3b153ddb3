"""A small array at its place in a large picture, so that many instances cost no more than their own pixels."""

from dataclasses import dataclass

import numpy as np

from lsm_seg.arrays.decoded import Shape, Window


@dataclass(frozen=True, eq=False)
class Patch:
    """A mask, or probabilities, in `window`. Everything outside it is 0."""

    window: Window
    values: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Patch":
        """A whole picture's values, cut down to those that are not 0."""
        return cls(whole(values.shape), values).trimmed()

    @property
    def mask(self) -> "Patch":
        return self if self.values.dtype == bool else Patch(self.window, self.values > 0.5)

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask.values))

    def trimmed(self) -> "Patch":
        values, window = self.values, []
        for axis, part in enumerate(self.window):
            filled = np.flatnonzero(values.any(axis=tuple(set(range(values.ndim)) - {axis})))
            start, stop = (int(filled[0]), int(filled[-1]) + 1) if len(filled) else (0, 0)
            values = values[(*[slice(None)] * axis, slice(start, stop))]
            window.append(slice(part.start + start, part.start + stop))
        return Patch(tuple(window), values.copy())

    def within(self, window: Window) -> np.ndarray:
        """The values in any other window."""
        values = np.zeros(extent(window), self.values.dtype)
        shared = common(self.window, window)
        values[relative(shared, window)] = self.values[relative(shared, self.window)]
        return values

    def overlap(self, other: "Patch") -> int:
        shared = common(self.window, other.window)
        return int(np.count_nonzero(self.mask.within(shared) & other.mask.within(shared)))

    def iou(self, other: "Patch") -> float:
        shared = self.overlap(other)
        return shared / either if (either := self.area + other.area - shared) else 1.0


def whole(shape: Shape) -> Window:
    return tuple(slice(0, size) for size in shape)


def extent(window: Window) -> Shape:
    return tuple(part.stop - part.start for part in window)


def widened(window: Window, margin: int, shape: Shape) -> Window:
    return common(tuple(slice(part.start - margin, part.stop + margin) for part in window), whole(shape))


def common(first: Window, second: Window) -> Window:
    starts = [max(one.start, other.start) for one, other in zip(first, second, strict=True)]
    return tuple(
        slice(start, max(start, min(one.stop, other.stop)))
        for start, one, other in zip(starts, first, second, strict=True)
    )


def around(*windows: Window) -> Window:
    """The least window that holds the pixels of all these."""
    filled = [window for window in windows if all(extent(window))] or windows[:1]
    return tuple(
        slice(min(part.start for part in parts), max(part.stop for part in parts))
        for parts in zip(*filled, strict=True)
    )


def relative(window: Window, outer: Window) -> Window:
    """`window` as an index into the array of `outer`."""
    return tuple(
        slice(part.start - origin.start, part.stop - origin.start)
        for part, origin in zip(window, outer, strict=True)
    )
