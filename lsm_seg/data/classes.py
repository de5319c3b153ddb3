"""Classes: what each label is called, its colour, and the value that stands for it in a label map.

255 is a class where the classes are given and have it, and the white of a binary mask where no 1 stands
beside it. Otherwise it is void in truth, and in a rough mask where the rules find evidence of that.
"""

import colorsys
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import ImageColor

from lsm_seg._base.errors import InputError

Colour = tuple[int, int, int]
Code = int | Colour  # What a label map holds at a pixel.
# From the sixth on, each is the colour furthest in CIEDE2000 from those before it.
_PALETTE = [
    bytes.fromhex(code)
    for code in """2d72b2 f2184a 59b25f 7d3df2 b27a12 ffccff 005533 00ddff 663344 554400 ffaa88 997799 993300
    228888 99aaff bbbb00 00ffcc 557700 cc0088 dd77ff 444477 aa7766 ffbb44 ff77aa 005566 770088 00aaff aaee66
    66bbaa 999966 ee6622 008855""".split()  # noqa: SIM905
]
VOID = -1  # The label of a pixel that has none.
WHITE = 255
UNSURE = ("unsure", WHITE), ("unknown", WHITE)  # The names and the value that `with_unsure` adds.
_BY_NAME, _BACKGROUNDS = -1, ("background", "bg", "0", "#000000")
_MSRC = {
    "building": (128, 0, 0),
    "grass": (0, 128, 0),
    "tree": (128, 128, 0),
    "cow": (0, 0, 128),
    "sheep": (0, 128, 128),
    "sky": (128, 128, 128),
    "aeroplane": (192, 0, 0),
    "water": (64, 128, 0),
    "face": (192, 128, 0),
    "car": (64, 0, 128),
    "bicycle": (192, 0, 128),
    "flower": (64, 128, 128),
    "sign": (192, 128, 128),
    "bird": (0, 64, 0),
    "book": (128, 64, 0),
    "chair": (0, 192, 0),
    "road": (128, 64, 128),
    "cat": (0, 192, 128),
    "dog": (128, 192, 128),
    "body": (64, 64, 0),
    "boat": (192, 64, 0),
}
MSRC_VOID: tuple[Colour, ...] = ((0, 0, 0), (128, 0, 128), (64, 0, 0))  # Unlabelled, horse and mountain.
MSRC_LICENCE = "It was trained on MSRC-21, whose licence allows non-commercial use only."
_VOID_COLOUR = (224, 224, 192)  # That of PASCAL VOC's void.


@dataclass(frozen=True)
class Classes:
    """One entry for each label, in the order of the scores' class axis.

    `background` is the position of the class that objects lie on, if there is one. Unless it is given, it is
    the class of that name, or else an unnamed 0 or black.
    """

    names: tuple[str, ...]
    colours: tuple[Colour, ...]
    values: tuple[int, ...]
    background: int | None = _BY_NAME

    def __post_init__(self) -> None:
        if self.background == _BY_NAME:
            found = (self._plain.index(name) for name in _BACKGROUNDS if name in self._plain)
            object.__setattr__(self, "background", next(found, None))

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def named(cls, names: Iterable[str], colours: Iterable[Colour] | None = None) -> "Classes":
        names = tuple(names)
        return cls(names, tuple(colours or distinct_colours(len(names))), tuple(range(len(names))))

    @classmethod
    def numbered(cls, count: int) -> "Classes":
        return cls.named(map(str, range(count)))

    @classmethod
    def from_entries(cls, entries: Sequence[Mapping[str, Any]]) -> "Classes":
        return cls(
            tuple(each["name"] for each in entries),
            tuple(parse_colour(each["colour"]) for each in entries),
            tuple(each["value"] for each in entries),
        )

    @property
    def entries(self) -> list[dict[str, Any]]:
        """As a record lists them."""
        return [
            {"name": name, "value": value, "colour": f"#{bytes(colour).hex()}"}
            for name, value, colour in zip(self.names, self.values, self.colours, strict=True)
        ]

    @property
    def objects(self) -> list[int]:
        """The positions of all classes but the background and those that stand for void."""
        void = [
            name == "ignore" or (name, value) in UNSURE or (value < 0 and name == str(value))
            for name, value in zip(self._plain, self.values, strict=True)
        ]
        return [at for at in range(len(self)) if at != self.background and not void[at]]

    @property
    def is_coloured(self) -> bool:
        """Whether they are known only by the colours of a mask."""
        return all(map(is_colour_name, self.names[:2]))

    @property
    def are_ids(self) -> bool:
        """Whether in a clip's masks they could be objects: they have no names, and lie on a background."""
        return self.background == 0 and (self.is_coloured or self.names == tuple(map(str, self.values)))

    def positions_in(self, other: "Classes") -> list[int | None]:
        """Matched by value, or by colour where they have nothing else."""
        column = "colours" if other.is_coloured else "values"
        places = {key: at for at, key in enumerate(getattr(other, column))}
        return [places.get(key) for key in getattr(self, column)]

    def after_background(self) -> "Classes":
        """With a first class of the value 0. To make room, the other values may grow by one."""
        values = (0, *(value + (0 in self.values) for value in self.values))
        return Classes(("background", *self.names), ((0, 0, 0), *self.colours), values)

    @property
    def _plain(self) -> list[str]:
        return list(map(_plain, self.names))


def reserved_label(category: str) -> int | None:
    """0 if annotations of this category mark the background, and VOID if they are to be ignored."""
    return {"background": 0, "bg": 0, "ignore": VOID}.get(_plain(category))


def _plain(name: str) -> str:
    return name.strip("_*").lower()


def is_colour_name(name: str) -> bool:
    return bool(re.fullmatch("#[0-9a-f]{6}", name))


def checked_classes(classes: Classes | None, count: int) -> Classes:
    if classes is None:
        return Classes.numbered(count)
    if len(classes) != count:
        raise InputError(f"the scores have {count} classes, but {len(classes)} are named")
    return classes


def distinct_colours(count: int) -> tuple[Colour, ...]:
    """The palette, and then hues a golden angle apart."""
    later = range(len(_PALETTE), count)
    hues = [((0.58 + 0.381966 * n) % 1, (0.75, 0.9, 0.5)[n % 3], (0.7, 0.95)[n % 2]) for n in later]
    colours = [
        *_PALETTE[:count],
        *([round(255 * part) for part in colorsys.hsv_to_rgb(*hue)] for hue in hues),
    ]
    return tuple((red, green, blue) for red, green, blue in colours)


def parse_whole(text: str) -> int:
    """A whole number from 0 as spreadsheets write it: 12, 12.0, 12,00 or 1.2E+01. 1,000 is ambiguous."""
    if re.fullmatch(r"\d+([.,]\d\d?)?|\d([.,]\d+)?[eE]\+?\d\d?", text):
        number = float(text.replace(",", "."))
        if number.is_integer():
            return int(number)
    raise InputError(f"the value {text!r} is not a whole number from 0")


def parse_colour(text: str) -> Colour:
    """A colour written as "#800000", "128 0 0", "128,0,0" or "maroon"."""
    numbers = re.fullmatch(r"\(?(\d[^ ,]*)[ ,]+([^ ,]+)[ ,]+([^ ,)]+)\)?", text.strip())
    try:
        red, green, blue = (
            map(parse_whole, numbers.groups()) if numbers else ImageColor.getrgb(text.strip())[:3]
        )
    except ValueError:
        raise InputError(f"{text!r} is not a colour; write it like #800000 or 128 0 0") from None
    if max(red, green, blue) > 255:
        raise InputError(f"the colour {text!r} has a part above 255")
    return red, green, blue


def parse_code(text: str) -> Code:
    return int(text) if re.fullmatch(r"-?\d+", text.strip()) else parse_colour(text)


def void_values(classes: Classes) -> list[int]:
    """The values of unlabelled pixels in truth of these classes."""
    return [value for value in (WHITE, VOID) if value not in classes.values]


def class_values(found: Collection[int]) -> tuple[int, ...]:
    """Which of the values found in truth are classes."""
    return tuple(sorted(value for value in found if value != WHITE or 1 not in found))


def binary_classes(classes: Classes, masks: Iterable[np.ndarray], void: Collection[Code]) -> Classes:
    """Two classes, the second with the value that `masks` give it: 1 or 255. Others stay as they are.

    No single mask can tell: where others hold a 1, its 255 is void.
    """
    if classes.values not in ((0, 1), (0, WHITE)) or WHITE in void:
        return classes
    found: set[int] = set()
    for mask in masks:
        found |= {value for value in (1, WHITE) if value not in void and (mask == value).any()}
        if 1 in found:
            break
    return replace(classes, values=(0, *class_values(found))) if found else classes


MSRC_CLASSES = Classes.named(_MSRC, _MSRC.values())
KNOWN_CLASSES = {"msrc": MSRC_CLASSES}


def known_classes(count: int) -> Classes | None:
    """Those of the known data set that has so many. PASCAL VOC has MSRC's 21, so a count proves no names."""
    return next((classes for classes in KNOWN_CLASSES.values() if len(classes) == count), None)


def in_known_colours(classes: Classes) -> Classes:
    """Numbered classes borrow the colours of the known data set that has as many."""
    known = known_classes(len(classes))
    return (
        replace(classes, colours=known.colours)
        if known and classes == Classes.numbered(len(known))
        else classes
    )


def with_unsure(classes: Classes, last: str = "unsure") -> Classes:
    """`classes` and a last one of the value 255. To make room, the white of a binary mask becomes 1."""
    values = (0, 1) if classes.values == (0, WHITE) else classes.values
    if WHITE in values:
        name = classes.names[values.index(WHITE)]
        raise InputError(
            f"`min_confidence` writes unsure pixels as 255, but that stands for the class {name}"
        )
    names = tuple("1" if name == "255" else name for name in classes.names)
    return Classes((*names, last), (*classes.colours, _VOID_COLOUR), (*values, WHITE), classes.background)


def with_void(classes: Classes, stated: Iterable[Code]) -> Classes:
    """`classes` and a last one for VOID, whose value is the first of the `stated` that a picture can hold."""
    values = (each for each in (*stated, WHITE, 65535) if isinstance(each, int) and 0 <= each <= 65535)
    value = next(each for each in values if each not in classes.values)
    return Classes((*classes.names, "void"), (*classes.colours, _VOID_COLOUR), (*classes.values, value))


def unsure_marked(labels: np.ndarray, marginals: np.ndarray | None, least: float) -> np.ndarray:
    """Positions in `with_unsure`: the last wherever a pixel's label has a probability below `least`."""
    if not 0 <= least <= 1:
        raise InputError(f"`min_confidence` must lie between 0 and 1, not {least}")
    if marginals is None:
        raise InputError("`min_confidence` needs marginals, which this model does not give")
    own = np.take_along_axis(marginals, labels[..., None], axis=-1)[..., 0]
    return np.where(own < least, np.int32(marginals.shape[-1]), labels)
