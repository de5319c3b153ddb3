"""Class files: a name a line, a table of names, colours and values, or CVAT's label map."""

import csv
import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from os import PathLike
from pathlib import Path

from lsm_seg._base.errors import InputError, reading
from lsm_seg.data.classes import KNOWN_CLASSES, Classes, Colour, distinct_colours, parse_colour, parse_whole

_HEADINGS = {
    **dict.fromkeys(("name", "class", "class name"), "name"),
    **dict.fromkeys(("colour", "color", "rgb"), "colour"),
    **dict.fromkeys(("value", "id", "index"), "value"),
    **{heading: channel for channel in ("red", "green", "blue") for heading in (channel, channel[0])},
}
_LABEL_MAP = re.compile(
    r"(?P<name>[^:]+?)\s*:\s*(?P<colour>(?:\d+\s*,\s*\d+\s*,\s*\d+)?)\s*(?::[^:]*:[^:]*)?"
)
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def read_classes(path: Path | str) -> Classes:
    """A name a line, or a table with the heading `name` and optionally `colour` and `value`."""
    with reading(path, "a class file"):
        lines = Path(path).read_text(encoding="utf-8-sig").splitlines(keepends=True)
        lines = ["" if line.startswith("```") else line for line in lines]
        # labelme's first line stands for the value -1, so it takes no class's place.
        rows = {
            line: row
            for line, row in (_label_map(lines) or _rows(lines)).items()
            if row.get("name") != "__ignore__"
        }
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


def _label_map(lines: Sequence[str]) -> dict[int, dict[str, str]]:
    """CVAT's labelmap.txt, whose lines are name:r,g,b:parts:actions; empty for any other file."""
    texts = {line: text.strip().strip('"') for line, text in enumerate(lines, 1)}
    found = {line: _LABEL_MAP.fullmatch(text) for line, text in texts.items() if text and text[0] != "#"}
    rows = {line: match.groupdict() for line, match in found.items() if match}
    if not any(row["colour"] or texts[line].endswith(":::") for line, row in rows.items()):
        return {}
    if odd := [line for line in found if line not in rows]:
        raise InputError(f"line {odd[0]} is not like the others, which are CVAT's name:r,g,b::")
    return rows


def _rows(lines: Sequence[str]) -> dict[int, dict[str, str]]:
    """Each class's cells by heading, keyed by line number."""
    for delimiter in "\t;,":
        table = [
            [" ".join(cell.split()) for cell in row]
            for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        ]
        for start, cells in enumerate(table, 1):
            headings = [_HEADINGS.get(cell.lower().replace("_", " "), "") for cell in cells]
            if "name" in headings and _is_heading(headings, table[: start - 1]):
                repeated = cells if sum(map(bool, cells)) > 1 else None  # As at the top of each page.
                body = {
                    line: row
                    for line, row in enumerate(table[start:], start + 1)
                    if any(row) and row != repeated
                }
                for line, row in body.items():
                    if any(row[len(cells) :]):
                        raise InputError(
                            f"line {line} has more cells than the heading; quote cells with a {delimiter!r}"
                        )
                body = _without_total(body, headings)
                return {line: dict(zip_longest(headings, row, fillvalue="")) for line, row in body.items()}
    names = {line: text.strip().strip(' \t;,"') for line, text in enumerate(lines, 1)}
    for line, name in names.items():
        if re.search(r"[\t;,]|\s\d+\s+\d+\s+\d+|\s#\w{6}", name):
            raise InputError(
                f"line {line} has several columns; start the file with a heading like name,colour,value"
            )
    return {line: {"name": name} for line, name in names.items() if name and not name.startswith("#")}


def _is_heading(headings: list[str], above: list[list[str]]) -> bool:
    """A class may be called `name` too. Above a heading there is at most a title."""
    if sum(map(bool, headings)) > 1:
        return True
    filled = [0 if "".join(row).startswith("#") else sum(map(bool, row)) for row in above]
    if any(count > 1 for count in filled):
        return False
    # In one column, only an empty line sets a title apart from a class.
    return len(headings) > 1 or not any(filled) or (sum(filled) == 1 and not any(above[-1]))


def _without_total(body: dict[int, list[str]], headings: list[str]) -> dict[int, list[str]]:
    """Less a spreadsheet's last row of sums. A class called Total has cells like the others'."""
    named = [dict(enumerate(row)) for row in body.values()]
    if len(named) < 3 or not any(_TOTAL.fullmatch(cell) for cell in named[-1].values()):
        return body
    *rows, last = named
    columns = {
        place: [row.get(place, "") for row in rows]
        for place in range(len(headings))
        if not _TOTAL.fullmatch(last.get(place, "")) and all(row.get(place) for row in rows)
    }
    sums = [place for place, cells in columns.items() if _sums_to(cells, last.get(place, ""))]
    blank = [place for place in columns if not last.get(place)]
    if not columns or len(sums) + len(blank) < len(columns):
        return body
    line = max(body)
    if not blank and all(headings[place] == "value" and int(float(last[place])) <= 3 for place in sums):
        raise InputError(f"line {line} could be a class or a sum; delete it, or give the classes colours")
    return {number: row for number, row in body.items() if number != line}


def _sums_to(cells: list[str], total: str) -> bool:
    try:
        return math.isclose(sum(map(float, cells)), float(total))
    except ValueError:
        return False


def _entry(line: int, row: dict[str, str], index: int) -> tuple[str, Colour | None, int]:
    colour = row.get("colour") or " ".join(row.get(part, "") for part in ("red", "green", "blue")).strip()
    value = row.get("value", str(index))
    try:
        if not row.get("name"):
            raise InputError("the name is missing")
        return row["name"], parse_colour(colour) if colour else None, parse_whole(value)
    except InputError as error:
        raise InputError(f"line {line}: {error}") from None


def given_classes(classes: Sequence[str] | str | Path | None) -> Classes | None:
    """The classes of a known data set, of a class file or of a list of names."""
    if isinstance(classes, str | PathLike):
        return KNOWN_CLASSES.get(str(classes)) or read_classes(classes)
    return None if classes is None else Classes.named(map(str, classes))
