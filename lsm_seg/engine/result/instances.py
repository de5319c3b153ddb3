"""What refining several masks of one image returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from lsm_seg.core.solvers.result import StopReason, entropy_of
from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.data.windows import LazyArray, Shape, Window, common, extent, whole, within


@dataclass(frozen=True, eq=False)
class RefinedInstance:
    """One instance. A baseline without marginals has its mask for them."""

    mask: CroppedMask
    marginals: CroppedMask
    kept: str = ""  # Why it stays as it was given, if it does.
    misplaced: float = 0  # As in ImageStats.


@dataclass(frozen=True, eq=False)
class Instances:
    """Refined instances and their certificate. The large arrays are made when they are first asked for.

    The windows are independent models, so their bounds, gaps and energies add up to those of the whole.

    Attributes:
        ids: each instance's value in `labels`: a map's own ids, or 1 to N for a stack.
        background: 0, or a map's negative background if its ids count from 0.
        variables: the pixels of all windows, of which the gap is at most `tol` each.
        energy: None if an instance was kept as it was given.
        upper_bound, gap, converged, iterations, energy_lower_bound, stop_reason, solver: as in a Result.
    """

    shape: Shape
    ids: tuple[int, ...]
    pieces: Sequence[RefinedInstance] = field(repr=False)
    variables: int
    upper_bound: float | None
    gap: float | None
    converged: bool | None
    iterations: int
    energy: float | None
    energy_lower_bound: float | None
    stop_reason: StopReason
    solver: str
    background: int = 0

    def __len__(self) -> int:
        return len(self.pieces)

    @property
    def kept(self) -> tuple[int, ...]:
        """The ids of the instances that stay as given: duplicates, and those that the model would erase."""
        return tuple(number for number, piece in zip(self.ids, self.pieces, strict=True) if piece.kept)

    @cached_property
    def masks(self) -> np.ndarray:
        """Boolean, (N, H, W)."""
        return stacked([piece.mask for piece in self.pieces], whole(self.shape), bool)

    @cached_property
    def marginals(self) -> np.ndarray:
        """float32, (N, H, W): the probability that a pixel belongs to each instance."""
        return stacked([piece.marginals for piece in self.pieces], whole(self.shape), np.float32)

    @cached_property
    def labels(self) -> np.ndarray:
        """A map of ids, (H, W), with `background` for none. Where masks overlap, the smaller lies on top."""
        return np.array([self.background, *self.ids])[
            painted([piece.mask for piece in self.pieces], whole(self.shape))
        ]

    @cached_property
    def entropy(self) -> np.ndarray:
        """(H, W) in nats, from 0 to log 2: that of the instance which is least sure of each pixel."""
        return largest_entropy(self.pieces, whole(self.shape))


def stacked(patches: Sequence[CroppedMask], window: Window, dtype: type) -> np.ndarray:
    stack: np.ndarray = np.zeros((len(patches), *extent(window)), dtype)
    for plane, patch in zip(stack, patches, strict=True):
        part = common(patch.window, window)
        plane[within(part, window)] = patch.within(part)
    return stack


def painted(patches: Sequence[CroppedMask], window: Window, in_order: bool = False) -> np.ndarray:
    """Each pixel's instance, counted from 1, or 0. The smaller lie on top, or `in_order` the later."""
    numbers = np.zeros(extent(window), np.int32)
    for index in sorted(range(len(patches)), key=lambda index: index if in_order else -patches[index].area):
        if all(extent(part := common(patches[index].window, window))):
            numbers[within(part, window)][patches[index].within(part) > 0.5] = index + 1
    return numbers


def largest_entropy(pieces: Sequence[RefinedInstance], window: Window) -> np.ndarray:
    entropy = np.zeros(extent(window), np.float32)
    for piece in pieces:
        part = common(piece.marginals.window, window)
        shown = entropy[within(part, window)]
        own = piece.marginals.within(part).astype(np.float32)
        np.maximum(shown, entropy_of(np.moveaxis(np.array([own, 1 - own]), 0, -1)), out=shown)
    return entropy


def lazy_stack(patches: Sequence[CroppedMask], shape: Shape, dtype: type, *, last: bool) -> LazyArray:
    """With the instances along the first or the last axis."""
    full = (*shape, len(patches)) if last else (len(patches), *shape)
    return LazyArray(full, np.dtype(dtype), partial(_stacked_in, patches, dtype, last))


def _stacked_in(patches: Sequence[CroppedMask], dtype: type, last: bool, window: Window) -> np.ndarray:
    if last:
        return np.moveaxis(stacked(patches[window[-1]], window[:-1], dtype), 0, -1)
    return stacked(patches[window[0]], window[1:], dtype)
