"""Label maps: palette, grey, 16-bit or colour-coded pictures, and integer arrays."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import VOID, Classes, Code, Colour, distinct_colours
from lsm_seg.data.decoded import Decoded

# More colours than this come from smoothing or lossy compression.
_MOST_COLOURS = 256


class NoClassError(InputError):
    """A value or colour belongs to none of the classes."""


@dataclass(frozen=True, eq=False)
class Codes:
    """A label map as it is stored, before its pixels are matched to classes."""

    pixels: np.ndarray  # Values, or colours packed as 0xRRGGBB.
    coloured: bool = False
    palette: np.ndarray | None = None  # (256, 3)
    transparent: np.ndarray | None = None  # Pixels that were left unpainted.
    areas: Mapping[float, int] | None = None  # As in Decoded.

    @cached_property
    def present(self) -> np.ndarray:
        """The codes of the painted pixels, sorted."""
        present = present_values(self.pixels if self.transparent is None else self.pixels[~self.transparent])
        if present.dtype.kind == "f" and not np.all(np.isfinite(present) & (present == np.rint(present))):
            raise InputError("labels must be whole numbers")
        return present

    def area(self, value: int) -> int:
        return self.areas.get(value, 0) if self.areas else int(np.count_nonzero(self.pixels == value))

    @property
    def size(self) -> int:
        return sum(self.areas.values()) if self.areas else self.pixels.size

    def colour_of(self, code: int) -> Colour | None:
        if self.coloured:
            return code >> 16, code >> 8 & 255, code & 255
        if self.palette is not None:
            return tuple(self.palette[code].tolist())
        return (code, code, code) if self.pixels.dtype == np.uint8 else None


@dataclass(frozen=True, eq=False)
class LabelMap:
    labels: np.ndarray  # int32 positions in `classes`, or VOID.
    classes: Classes


def label_codes(decoded: Decoded) -> Codes:
    """Transparent pixels and those without data are unpainted, unless they are the 0 of a binary map."""
    if not decoded.header.picture and decoded.header.could_be_picture:
        decoded = decoded.as_picture()
    header, alpha = decoded.header, decoded.alpha
    values = np.atleast_3d(decoded.array) if header.picture else decoded.array[..., None]
    codes = replace(channel_codes(values, not is_grey(values)), palette=decoded.palette)
    masked = None if decoded.masked is None else decoded.masked.reshape(*values.shape[:-1], -1)
    grounds = [ground for ground in (unpainted(alpha), header.missing(values, masked)) if ground is not None]
    if not grounds:
        return codes
    codes = replace(codes, transparent=np.logical_or.reduce(grounds))
    binary = values.shape[-1] == 1 and codes.present.tolist() in ([], [1], [255])
    return replace(codes, transparent=None) if binary and not codes.pixels[codes.transparent].any() else codes


def channel_codes(values: np.ndarray, coloured: bool) -> Codes:
    """Of a picture (..., 1 or 3)."""
    if not coloured:
        return Codes(values[..., 0])
    red, green, blue = np.moveaxis(as_bytes(values), -1, 0)
    return Codes(red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue, coloured=True)


def is_grey(values: np.ndarray) -> bool:
    return all(np.array_equal(values[..., 0], values[..., other]) for other in range(1, values.shape[-1]))


def as_bytes(colours: np.ndarray) -> np.ndarray:
    """Colours at eight bits a channel, as those of classes are."""
    return colours if colours.dtype == np.uint8 else (colours >> 8).astype(np.uint8)


def unpainted(alpha: np.ndarray | None) -> np.ndarray | None:
    """The pixels with less than half of the largest alpha, or None if there are none."""
    clear = None if alpha is None else alpha <= alpha.max() // 2
    return clear if clear is not None and clear.any() else None


def present_values(pixels: np.ndarray) -> np.ndarray:
    """np.unique, and quicker where values come in runs, as a mask's do."""
    flat = pixels.ravel()
    return np.unique(np.concatenate([flat[:1], flat[1:][flat[1:] != flat[:-1]]]))


def classes_in(codes: Codes, void: Collection[Code] = ()) -> Classes:
    """The classes that appear, in the order of their values or colours."""
    if codes.coloured and len(codes.present) > _MOST_COLOURS:
        raise InputError(
            f"{len(codes.present)} colours are too many for a label map; if it is no photograph, "
            "save it unsmoothed, as PNG"
        )
    colours = _marked(codes, void)
    shown = tuple(
        own or spare for own, spare in zip(colours.values(), distinct_colours(len(colours)), strict=True)
    )
    if codes.coloured:
        return Classes.named((f"#{code:06x}" for code in colours), shown)
    return Classes(tuple(map(str, colours)), shown, tuple(colours))


def decode_labels(codes: Codes, classes: Classes | None = None, void: Collection[Code] = ()) -> LabelMap:
    """`void` lists the values and colours of unlabelled pixels.

    With `classes`, pixels are matched by colour if every colour is known, and otherwise by value.
    Without, the classes are those that appear.
    """
    if classes is None:
        classes = classes_in(codes, void)
        positions = {code: position for position, code in enumerate(_marked(codes, void))}
    else:
        positions = _match(_marked(codes, void), codes, classes)
    small = codes.pixels.dtype == np.uint8
    known = range(256) if small else codes.present
    table = np.array([*(positions.get(int(code), VOID) for code in known), VOID], np.int32)
    labels = np.ascontiguousarray(table[codes.pixels if small else np.searchsorted(known, codes.pixels)])
    if codes.transparent is not None:
        labels[codes.transparent] = VOID
    return LabelMap(labels, classes)


def label_values(labels: np.ndarray, classes: Classes) -> np.ndarray:
    """Labels as the classes' own values, in the smallest type that holds them."""
    dtype = np.min_scalar_type(max(classes.values)) if min(classes.values) >= 0 else np.int64
    return np.array(classes.values, dtype)[labels]


def palette_of(classes: Classes, dtype: np.dtype) -> np.ndarray | None:
    """For `label_values` that are bytes."""
    if dtype != np.uint8:
        return None
    palette = np.zeros((256, 3), np.uint8)
    palette[list(classes.values)] = classes.colours
    return palette


def _marked(codes: Codes, void: Collection[Code]) -> dict[int, Colour | None]:
    """The colour of each code that appears and is not void."""
    colours = {int(code): codes.colour_of(int(code)) for code in codes.present}
    return {
        code: colour
        for code, colour in colours.items()
        if colour not in void and (codes.coloured or code not in void)
    }


def _match(colours: dict[int, Colour | None], codes: Codes, classes: Classes) -> dict[int, int]:
    by_value = {value: position for position, value in enumerate(classes.values)}
    by_colour: dict[Colour | None, int] = {
        colour: position for position, colour in enumerate(classes.colours)
    }
    odd_values = [code for code in colours if code not in by_value]
    odd_colours = [colour for colour in colours.values() if colour not in by_colour]
    # A grey value is a label before it is a colour, and classes that share a colour cannot be told by it.
    colours_tell = codes.coloured or (
        (codes.palette is not None or odd_values) and len(by_colour) == len(classes)
    )
    if colours_tell and not odd_colours:
        return {code: by_colour[colour] for code, colour in colours.items()}
    if codes.coloured:
        raise NoClassError(f"the colour {odd_colours[0]} belongs to no class")
    if odd_values:
        raise NoClassError(f"the value {odd_values[0]} belongs to no class")
    return {code: by_value[code] for code in colours}
