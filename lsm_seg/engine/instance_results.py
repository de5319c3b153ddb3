"""What refining several masks of one image returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from lsm_seg.core.solvers.result import Result, StopReason, shortfall
from lsm_seg.data.cropped_masks import CroppedMask
from lsm_seg.data.decoded import Shape


@dataclass(frozen=True, eq=False)
class Piece:
    """One instance. A baseline without marginals has its mask for them."""

    mask: CroppedMask
    marginals: CroppedMask
    kept: bool = False  # The model would have erased most of it, so it stays as it was given.

    @property
    def probabilities(self) -> np.ndarray:
        return self.marginals.values.astype(np.float32, copy=False)


@dataclass(frozen=True, eq=False)
class Instances:
    """Refined instances and their certificate. The large arrays are made when they are first asked for.

    The windows are independent models, so their bounds, gaps and energies add up to those of the whole.

    Attributes:
        ids: each instance's value in `labels`: a map's own ids, or 1 to N for a stack.
        variables: the pixels of all windows, of which the gap is at most `tol` each.
        energy: None if an instance was kept as it was given.
        upper_bound, gap, converged, iterations, energy_lower_bound, stop_reason, solver: as in a Result.
    """

    shape: Shape
    ids: tuple[int, ...]
    pieces: Sequence[Piece] = field(repr=False)
    variables: int
    upper_bound: float | None
    gap: float | None
    converged: bool | None
    iterations: int
    energy: float | None
    energy_lower_bound: float | None
    stop_reason: StopReason
    solver: str

    @classmethod
    def of(
        cls,
        shape: Shape,
        ids: Sequence[int],
        pieces: Sequence[Piece],
        solved: Sequence[Result],
        variables: int,
    ) -> "Instances":
        def total(name: str) -> float | None:
            parts = [getattr(result, name) for result in solved]
            return None if None in parts else float(sum(parts))

        states, reasons = ({getattr(each, name) for each in solved} for name in ("converged", "stop_reason"))
        return cls(
            shape,
            tuple(ids),
            pieces,
            variables,
            total("upper_bound"),
            total("gap"),
            None if None in states else False not in states,
            max((result.iterations for result in solved), default=0),
            None if any(piece.kept for piece in pieces) else total("energy"),
            total("energy_lower_bound"),
            min(reasons - {"tolerance"}, default="tolerance"),
            " and ".join(sorted({result.solver for result in solved})),
        )

    def shortfall(self, tol: float) -> str | None:
        """What to tell a user if a window did not converge."""
        if self.converged is not False:
            return None
        size = np.broadcast_to(0, self.variables)
        return shortfall(Result(size, **self.certificate()), tol)

    def certificate(self) -> dict[str, Any]:
        shared = {each.name for each in fields(Result)} & {each.name for each in fields(self)}
        return {name: getattr(self, name) for name in shared}

    def __len__(self) -> int:
        return len(self.pieces)

    @property
    def kept(self) -> tuple[int, ...]:
        """The ids of the instances that stay as they were given, since the model would have erased them."""
        return tuple(number for number, piece in zip(self.ids, self.pieces, strict=True) if piece.kept)

    @cached_property
    def masks(self) -> np.ndarray:
        """Boolean, (N, H, W)."""
        return stacked([piece.mask for piece in self.pieces], self.shape, bool)

    @cached_property
    def marginals(self) -> np.ndarray:
        """float32, (N, H, W): the probability that a pixel belongs to each instance."""
        return stacked([piece.marginals for piece in self.pieces], self.shape, np.float32)

    @cached_property
    def labels(self) -> np.ndarray:
        """A map of ids, (H, W), with 0 for none. Where masks overlap, the smaller lies on top."""
        return np.array([0, *self.ids])[painted([piece.mask for piece in self.pieces], self.shape)]

    @cached_property
    def entropy(self) -> np.ndarray:
        """(H, W) in nats, from 0 to log 2: that of the instance which is least sure of each pixel."""
        entropy = np.zeros(self.shape, np.float32)
        for piece in self.pieces:
            shown = entropy[piece.marginals.window]
            np.maximum(shown, _binary_entropy(piece.probabilities), out=shown)
        return entropy

    def as_result(self, multilabel: bool) -> Result:
        """With the instances last, as a Result has its classes. Many labels a pixel make `labels` 0 or 1."""
        labels = np.moveaxis(self.masks, 0, -1).astype(np.uint8) if multilabel else self.labels
        return _Independent(labels, np.moveaxis(self.marginals, 0, -1), **self.certificate())


class _Independent(Result):
    @cached_property
    def entropy(self) -> np.ndarray | None:
        assert self.marginals is not None
        return _binary_entropy(self.marginals).max(axis=-1, initial=0)


def stacked(patches: Sequence[CroppedMask], shape: Shape, dtype: type) -> np.ndarray:
    stack: np.ndarray = np.zeros((len(patches), *shape), dtype)
    for plane, patch in zip(stack, patches, strict=True):
        plane[patch.window] = patch.values
    return stack


def painted(patches: Sequence[CroppedMask], shape: Shape) -> np.ndarray:
    """Each pixel's instance, counted from 1, or 0. The smaller lie on top."""
    numbers = np.zeros(shape, np.int32)
    for index in sorted(range(len(patches)), key=lambda index: -patches[index].area):
        numbers[patches[index].window][patches[index].mask.values] = index + 1
    return numbers


def _binary_entropy(probabilities: np.ndarray) -> np.ndarray:
    sides = np.stack([probabilities, 1 - probabilities])
    return np.abs((sides * np.log(np.maximum(sides, np.finfo(np.float32).tiny))).sum(axis=0))
