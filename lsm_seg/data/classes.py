"""Classes: what each label is called, its colour, and the value that stands for it in a label map."""

import colorsys
import re
from collections.abc import Iterable
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Classes:
    """One entry for each label, in the order of the scores' class axis."""

    names: tuple[str, ...]
    colours: tuple[Colour, ...]
    values: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def named(cls, names: Iterable[str], colours: Iterable[Colour] | None = None) -> "Classes":
        names = tuple(names)
        return cls(names, tuple(colours or distinct_colours(len(names))), tuple(range(len(names))))

    def after_background(self) -> "Classes":
        """With a first class of the value 0. To make room, the other values may grow by one."""
        values = (0, *(value + (0 in self.values) for value in self.values))
        return Classes(("background", *self.names), ((0, 0, 0), *self.colours), values)

    @classmethod
    def numbered(cls, count: int) -> "Classes":
        return cls.named(map(str, range(count)))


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
