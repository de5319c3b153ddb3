"""Label maps: palette, grey, 16-bit or colour-coded pictures, and integer arrays."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.arrays.classes import Classes, Code, Colour, distinct_colours
from lsm_seg.arrays.decoded import Decoded
from lsm_seg.arrays.void import VOID

# More colours than this come from smoothing or lossy compression.
_MOST_COLOURS = 256


@dataclass(frozen=True, eq=False)
class Codes:
    """A label map as it is stored, before its pixels are matched to classes."""

    pixels: np.ndarray  # Values, or colours packed as 0xRRGGBB.
    coloured: bool = False
    palette: np.ndarray | None = None  # (256, 3)
    transparent: np.ndarray | None = None  # Pixels that were left unpainted.


@dataclass(frozen=True, eq=False)
class LabelMap:
    labels: np.ndarray  # int32 positions in `classes`, or VOID.
    classes: Classes


def label_codes(decoded: Decoded) -> Codes:
    if not decoded.header.picture and decoded.could_be_picture:
        decoded = decoded.as_picture()
    if not decoded.header.picture or decoded.array.ndim == 2:
        return Codes(decoded.array, palette=decoded.palette)
    red, green, blue = np.moveaxis(byte_colours(decoded), -1, 0)
    transparent = decoded.alpha < 128 if decoded.alpha is not None and decoded.alpha.min() < 128 else None
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return Codes(red, transparent=transparent)
    packed = red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue
    return Codes(packed, coloured=True, transparent=transparent)


def byte_colours(picture: Decoded) -> np.ndarray:
    """A colour picture at eight bits a channel, as classes' colours are."""
    return picture.array if picture.array.dtype == np.uint8 else (picture.array >> 8).astype(np.uint8)


def decode_labels(codes: Codes, classes: Classes | None = None, void: Collection[Code] = ()) -> LabelMap:
    """`void` lists the values and colours of unlabelled pixels.

    With `classes`, pixels are matched by colour if every colour is known, and otherwise by value.
    Without, the classes are those that appear, in the order of their values or colours.
    """
    painted = codes.pixels if codes.transparent is None else codes.pixels[~codes.transparent]
    present = np.unique(painted)
    if present.dtype.kind == "f" and not (np.isfinite(present).all() and np.all(present == np.rint(present))):
        raise InputError("labels must be whole numbers")
    if codes.coloured and classes is None and len(present) > _MOST_COLOURS:
        raise InputError(f"{len(present)} colours are too many for a label map; save it unsmoothed, as PNG")
    colours = {int(code): _colour_of(int(code), codes) for code in present}
    colours = {
        code: colour
        for code, colour in colours.items()
        if colour not in void and (codes.coloured or code not in void)
    }
    if classes is None:
        classes = _classes_found(colours, codes.coloured)
        positions = {code: position for position, code in enumerate(colours)}
    else:
        positions = _match(colours, codes, classes)
    table = np.array([*(positions.get(int(code), VOID) for code in present), VOID], np.int32)
    labels = table[np.searchsorted(present, codes.pixels)]
    if codes.transparent is not None:
        labels[codes.transparent] = VOID
    return LabelMap(labels, classes)


def label_values(labels: np.ndarray, classes: Classes) -> np.ndarray:
    """Labels as the classes' own values, in the smallest type that holds them."""
    dtype = np.min_scalar_type(max(classes.values)) if min(classes.values) >= 0 else np.int64
    return np.array(classes.values, dtype)[labels]


def _colour_of(code: int, codes: Codes) -> Colour | None:
    if codes.coloured:
        return code >> 16, code >> 8 & 255, code & 255
    if codes.palette is not None:
        return tuple(codes.palette[code].tolist())
    return (code, code, code) if codes.pixels.dtype == np.uint8 else None


def _classes_found(colours: dict[int, Colour | None], coloured: bool) -> Classes:
    shown = tuple(
        own or spare for own, spare in zip(colours.values(), distinct_colours(len(colours)), strict=True)
    )
    if coloured:
        return Classes.named((f"#{code:06x}" for code in colours), shown)
    return Classes(tuple(map(str, colours)), shown, tuple(colours))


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
        raise InputError(f"the colour {odd_colours[0]} belongs to no class")
    if odd_values:
        raise InputError(f"the value {odd_values[0]} belongs to no class")
    return {code: by_value[code] for code in colours}
