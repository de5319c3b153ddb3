"""Label maps: palette, grey, 16-bit or colour-coded pictures, and integer arrays."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from lsm_seg._base.errors import InputError
from lsm_seg.io.arrays import read_array
from lsm_seg.io.classes import Classes, Colour, distinct_colours
from lsm_seg.io.images import is_colour_tiff, is_picture, open_picture
from lsm_seg.io.reading import about, reading

VOID = -1
Code = int | Colour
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


def read_label_map(path: Path | str, classes: Classes | None = None, void: Collection[Code] = ()) -> LabelMap:
    """The labels in a file. `void` lists the values and colours of unlabelled pixels.

    With `classes`, pixels are matched by colour if every colour is known, and otherwise by value.
    Without, the classes are those that appear, in the order of their values or colours.
    """
    with about(path):
        return decode_labels(read_codes(Path(path)), classes, void)


def read_codes(path: Path, key: str | None = None) -> Codes:
    with reading(path, "a label map"):
        if is_picture(path):
            return picture_codes(open_picture(path))
        array = read_array(path, key)
        if is_colour_tiff(path, array):
            return picture_codes(Image.fromarray(array))
        return Codes(array)


def picture_codes(picture: Image.Image) -> Codes:
    if picture.mode == "P":
        palette = np.resize(np.array([*(picture.getpalette() or []), *[0] * 768], np.uint8), (256, 3))
        return Codes(np.asarray(picture), palette=palette)
    if picture.mode == "1":
        return Codes(np.asarray(picture.convert("L")))
    if len(picture.getbands()) == 1:
        return Codes(np.asarray(picture))
    red, green, blue, alpha = np.moveaxis(np.asarray(picture.convert("RGBA")), -1, 0)
    transparent = alpha < 128 if alpha.min() < 128 else None
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return Codes(red, transparent=transparent)
    packed = red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue
    return Codes(packed, coloured=True, transparent=transparent)


def decode_labels(codes: Codes, classes: Classes | None = None, void: Collection[Code] = ()) -> LabelMap:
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


def label_picture(labels: np.ndarray, classes: Classes) -> Image.Image:
    """A palette picture whose indices are the classes' values, or 16-bit grey where they exceed 255."""
    values = label_values(labels, classes)
    picture = Image.fromarray(values)
    if values.dtype == np.uint8:
        palette = np.zeros((256, 3), np.uint8)
        palette[list(classes.values)] = classes.colours
        picture.putpalette(palette.tobytes())
    return picture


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
