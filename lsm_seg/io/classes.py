"""Classes: what each label is called, its colour, and the value that stands for it in a label map."""

import colorsys
import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from PIL import ImageColor

from lsm_seg.errors import InputError
from lsm_seg.io.reading import reading

Colour = tuple[int, int, int]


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

    @classmethod
    def numbered(cls, count: int) -> "Classes":
        return cls.named(map(str, range(count)))


def distinct_colours(count: int) -> tuple[Colour, ...]:
    """Hues a golden angle apart, so that any first few differ clearly."""
    shades = [(0.58 + 0.381966 * n, (0.75, 0.9, 0.5)[n % 3], (0.7, 0.95)[n % 2]) for n in range(count)]
    colours = (colorsys.hsv_to_rgb(hue % 1, saturation, value) for hue, saturation, value in shades)
    return tuple((round(255 * red), round(255 * green), round(255 * blue)) for red, green, blue in colours)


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
MSRC_CLASSES = Classes.named(_MSRC, _MSRC.values())
MSRC_VOID: tuple[Colour, ...] = ((0, 0, 0), (128, 0, 128), (64, 0, 0))  # Unlabelled, horse and mountain.

_HEADINGS = {
    **dict.fromkeys(("name", "class", "class name"), "name"),
    **dict.fromkeys(("colour", "color", "rgb"), "colour"),
    **dict.fromkeys(("value", "id", "index"), "value"),
    **{heading: channel for channel in ("red", "green", "blue") for heading in (channel, channel[0])},
}


def _whole(text: str) -> int:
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
        red, green, blue = map(_whole, numbers.groups()) if numbers else ImageColor.getrgb(text.strip())[:3]
    except ValueError:
        raise InputError(f"{text!r} is not a colour; write it like #800000 or 128 0 0") from None
    if max(red, green, blue) > 255:
        raise InputError(f"the colour {text!r} has a part above 255")
    return red, green, blue


def parse_code(text: str) -> int | Colour:
    """What a label map holds at a pixel: a whole number or a colour."""
    return int(text) if re.fullmatch(r"-?\d+", text.strip()) else parse_colour(text)


def read_classes(path: Path | str) -> Classes:
    """A name a line, or a table with the heading `name` and optionally `colour` and `value`. Or "msrc"."""
    if str(path) == "msrc":
        return MSRC_CLASSES
    with reading(path, "a class file"):
        lines = Path(path).read_text(encoding="utf-8-sig").splitlines(keepends=True)
        rows = _rows(["" if line.startswith("```") else line for line in lines])
        if len(rows) < 2:
            raise InputError("a class file needs at least two classes, one a line")
        entries = [_entry(line, row, index) for index, (line, row) in enumerate(rows.items())]
        names, colours, values = zip(*entries, strict=True)
        colours = tuple(own or spare for own, spare in zip(colours, distinct_colours(len(rows)), strict=True))
        for what, column in (("name", names), ("value", values)):
            repeated, count = Counter(column).most_common(1)[0]
            if count > 1:
                raise InputError(f"the {what} {repeated} appears {count} times")
        return Classes(names, colours, values)


def _rows(lines: Sequence[str]) -> dict[int, dict[str, str]]:
    """Each class's cells by heading, keyed by line number."""
    for delimiter in "\t;,":
        table = [
            [" ".join(cell.split()) for cell in row]
            for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        ]
        for start, cells in enumerate(table, 1):
            headings = [_HEADINGS.get(cell.lower().replace("_", " "), "") for cell in cells]
            if "name" in headings:
                body = {
                    line: row
                    for line, row in enumerate(table[start:], start + 1)
                    if any(row) and row != cells
                }
                for line, row in body.items():
                    if any(row[len(cells) :]):
                        raise InputError(
                            f"line {line} has more cells than the heading; quote cells with a {delimiter!r}"
                        )
                return {line: dict(zip_longest(headings, row, fillvalue="")) for line, row in body.items()}
    names = {line: text.strip().strip(' \t;,"') for line, text in enumerate(lines, 1)}
    for line, name in names.items():
        if re.search(r"[\t;,]|\s\d+\s+\d+\s+\d+|\s#\w{6}", name):
            raise InputError(
                f"line {line} has several columns; start the file with a heading like name,colour,value"
            )
    return {line: {"name": name} for line, name in names.items() if name and not name.startswith("#")}


def _entry(line: int, row: dict[str, str], index: int) -> tuple[str, Colour | None, int]:
    colour = row.get("colour") or " ".join(row.get(part, "") for part in ("red", "green", "blue")).strip()
    value = row.get("value", str(index))
    try:
        if not row.get("name"):
            raise InputError("the name is missing")
        return row["name"], parse_colour(colour) if colour else None, _whole(value)
    except InputError as error:
        raise InputError(f"line {line}: {error}") from None
