"""An array as its source holds it, and what the source declares, before anything is guessed about it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.windows import Shape

# Takes a file's stored values, with the axes of its Decoded. It changes them in place, or returns others.
Edit = Callable[[np.ndarray], np.ndarray]
FRAMES_APART = 1e5  # The step along a time axis, in pixels: nothing is smoothed from one frame to the next.
_FILL = 1e30  # Programs fill a float image's gaps with numbers beyond this, often without declaring them.


@dataclass(frozen=True, eq=False)
class Georeference:
    """Where a grid of `shape` lies in the world.

    Attributes:
        affine: takes a pixel's indices, followed by 1, to its centre's coordinates; None if it is not stated.
        reference: what the format needs to put another file in the same place.
        system: the name of the coordinate system, if it has one.
        unit: the millimetres in a unit of a scan's coordinates.
        other_affine: a scan's second one, which registration leaves as it was.
        notes: what else a scan's file says of its labels: NIfTI's extensions in a list, or NRRD's fields.
    """

    shape: Shape
    affine: np.ndarray | None
    reference: Any = None
    system: str = ""
    unit: float = 1
    other_affine: np.ndarray | None = None
    notes: Any = None


@dataclass(frozen=True)
class Header:
    """What a source declares about its array."""

    shape: Shape
    axes: str = ""  # As tifffile has them: Y, X, Z, T for time, C or S for channels, I or Q if not said.
    picture: bool = False  # Made to be looked at: grey, RGB or a palette's indices, upright.
    lossy: bool = False
    turned: int = 0  # Any orientation tag that makes the array differ from the stored one.
    spacing: tuple[float, ...] | None = None
    place: Georeference | None = None
    dtype: np.dtype | None = None
    has_alpha: bool | None = None  # Whether the array's last channel is alpha; None where it is not said.
    no_data: float | None = None
    is_map: bool = False  # It has GDAL's tags or sidecar files, so a transparent pixel holds no data.
    profile: bytes | None = None  # ICC

    @property
    def could_be_picture(self) -> bool:
        """Whether the array is declared to be 8-bit RGB or RGBA."""
        colours = self.axes in ("YXS", "SYX") and self.shape[self.axes.index("S")] in (3, 4)
        return colours and self.dtype == np.uint8

    def missing(
        self, values: np.ndarray, masked: np.ndarray | None, infinite: bool = False
    ) -> np.ndarray | None:
        """Which pixels of `values` (..., C) hold no data, or None if all hold some."""
        found = [] if masked is None else [masked.any(axis=-1)]
        floats = values.dtype.kind == "f"
        if floats and infinite and not -_FILL < float(values.min()) <= float(values.max()) < _FILL:
            found.append(~(np.abs(values) < np.float64(_FILL)).all(axis=-1))
        elif floats and np.isnan(values.min()):
            found.append(np.isnan(values).any(axis=-1))
        if self.no_data is not None:
            with np.errstate(all="ignore"):  # The value is stored as text, often with six digits.
                marked = np.isclose(values, self.no_data, 2e-6, 0) if floats else values == self.no_data
            ordinary = self.no_data == 0 or values.dtype == np.uint8  # One channel may have it by chance.
            found.append(marked.all(axis=-1) if ordinary else marked.any(axis=-1))
        missing = np.logical_or.reduce(found)
        return missing if missing.any() else None


@dataclass(frozen=True, eq=False)
class Decoded:
    array: np.ndarray
    header: Header
    palette: np.ndarray | None = None  # (256 or more, 3)
    alpha: np.ndarray | None = None  # A picture's, (H, W).
    masked: np.ndarray | None = None  # A masked array's mask.
    areas: Mapping[float, int] | None = None  # Of an excerpt of a mask: each value's pixels in the whole.

    @classmethod
    def of(cls, values: Any, what: str = "its content", axes: str = "") -> "Decoded":
        """An array or tensor. `what` names it in an error."""
        array = as_array(values, what)
        masked = getattr(values, "mask", None) if isinstance(values, np.ndarray) else None
        header = Header(array.shape, axes, dtype=array.dtype)
        return cls(array, header, masked=masked if masked is not None and masked.any() else None)

    def as_picture(self) -> "Decoded":
        """Three or four channels as RGB and its alpha."""
        array = np.moveaxis(self.array, axis := 0 if self.header.axes == "SYX" else -1, -1)
        colours, alpha = array[..., :3], array[..., 3] if array.shape[-1] == 4 else None
        header = replace(self.header, shape=colours.shape, axes="YXS", picture=True)
        masked = None if self.masked is None else np.moveaxis(self.masked, axis, -1)[..., :3]
        return Decoded(colours, header, alpha=alpha, masked=masked)


def as_array(values: Any, what: str) -> np.ndarray:
    """A real array in the machine's byte order, without a copy where it is one already."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:  # numpy has no bfloat16.
            values = values.float()
    array = np.asarray(values)
    if array.dtype.kind not in "buif":
        given = array.dtype.name if array.ndim else type(values).__name__
        given = "a structure" if array.dtype.names else given
        raise InputError(f"{what} must be an array of real numbers, not {given}")
    if array.size == 0:
        raise InputError(f"{what} must not be empty, but the shape is {array.shape}")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def edit_in_place(edit: Edit, values: np.ndarray) -> None:
    """For a file that states its grid, which must stay."""
    if edit(values) is not values:
        raise InputError("it is on another grid than its image")


def rescaled(stored: np.ndarray, scale: Any, offset: Any) -> np.ndarray:
    """stored × scale + offset as float32. What is within half a step of a whole number is that number."""
    values = stored * np.float64(scale) + offset
    if stored.dtype.kind != "f":  # So labels that were scaled to fill an integer type come back whole.
        whole = np.rint(values)
        np.copyto(values, whole, where=np.abs(values - whole) < 0.501 * np.abs(scale) * (np.abs(scale) < 1))
    return values.astype(np.float32)
