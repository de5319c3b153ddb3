"""Class files, as people and tools write them. Each is read into one table of value, name and colour."""

import csv
import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any

from lsm_seg._base.errors import InputError, reading
from lsm_seg.data.classes import (
    KNOWN_CLASSES,
    WHITE,
    Classes,
    Colour,
    distinct_colours,
    parse_colour,
    parse_whole,
    reserved_label,
)

Rows = dict[int, dict[str, str]]  # Each class's cells by their roles, keyed by line number.
# Headings without their spaces and underscores. A column of the role "either" is told by what it holds.
_HEADINGS = {
    "name": r"(class|label|category|structure|object)?names?",
    "either": r"class(es)?|labels?|category",
    "colour": r"colou?r|rgb|hex",
    "value": r".*value|(class|label|category|pixel|gr[ae]y)?(id|index|idx)",
    **{channel: f"(colou?r)?({channel}|{channel[0]})" for channel in ("red", "green", "blue")},
    "count": r".*(count|pixels|area|total|images|instances|objects|frequency|weight|support|samples|size)s?",
    "part": r"train|val|test",
    "alpha": r"(colou?r)?a(lpha)?",
}
_COLOUR = r"(?P<colour>\d+\s+\d+\s+\d+)"
# Tables without a heading: CVAT's, ITK-SNAP's, Slicer's and FreeSurfer's, and lists with their numbers.
_LINES = (
    r"(?P<name>[^:]+?)\s*:\s*(?:(?P<colour>\d+\s*,\s*\d+\s*,\s*\d+)\s*(?::[^:]*:[^:]*)?|::)",
    rf'(?P<value>\d+)\s+{_COLOUR}\s+[\d.]+\s+[01]\s+[01]\s+"(?P<name>.*)"',
    rf"(?P<value>\d+)\s+(?P<name>.+?)\s+{_COLOUR}(?:\s+\d+)?",
    r'(?P<value>\d+)\s*[\t;,:=]\s*"?(?P<name>(?!\d+\s)[^\t;,"]*[^\W\d][^\t;,"]*)"?',
    r'"?(?P<name>[^\t;,"]*[^\W\d][^\t;,"]*?)"?\s*[\t;,:=]\s*(?P<value>\d+)',
)
_SPACED = (r"(?P<value>\d+)[.)]?\s+(?P<name>\D.*)", r"(?P<name>.*\D)\s+(?P<value>\d+)")  # Or these are names.
_UNUSED = ("__ignore__", "(none)")
_COMMENT = re.compile(r"#(?!\d|[0-9a-fA-F]{6}$)")
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def read_classes(path: Path | str) -> Classes:
    with reading(path, "a class file"):
        if Path(path).suffix.lower() in (".yaml", ".yml", ".json"):
            rows = _of_settings(Path(path))
        else:
            lines = Path(path).read_text(encoding="utf-8-sig").splitlines(keepends=True)
            lines = ["" if line.startswith("```") else line for line in lines]
            rows = _with_heading(lines) or _without_heading(lines)
        # labelme's first line stands for the value -1, and Slicer fills its tables up with (none).
        rows = {
            line: row
            for line, row in rows.items()
            if row.get("name") not in _UNUSED and row.get("value") != "-1"
        }
        if not rows:
            raise InputError("it names no class; write one a line")
        entries = [_entry(line, row, index) for index, (line, row) in enumerate(rows.items())]
        names, colours, values = zip(*entries, strict=True)
        colours = tuple(own or spare for own, spare in zip(colours, distinct_colours(len(rows)), strict=True))
        for what, column in (("name", names), ("value", values)):
            repeated, count = Counter(column).most_common(1)[0]
            if count > 1:
                raise InputError(f"the {what} {repeated} appears {count} times")
        # ITK-SNAP's name for the background
        return Classes(
            names, colours, values, *[names.index("Clear Label")] if "Clear Label" in names else ()
        )


def _of_settings(path: Path) -> Rows:
    """Ultralytics' and Roboflow's `names`, nnU-Net's `labels` or transformers' `id2label`."""
    from lsm_seg.formats.annotations import read_json
    from lsm_seg.formats.settings_files import read_yaml

    content = read_json(path) if path.suffix.lower() == ".json" else read_yaml(path, decimals=False)
    keys = [key for key in ("names", "labels", "id2label") if isinstance(content, dict) and key in content]
    listed: Any = content[keys[0]] if keys else content
    pairs = list(
        listed.items() if isinstance(listed, dict) else enumerate(listed if isinstance(listed, list) else ())
    )
    if not all(str(value).isdecimal() for value, _ in pairs):
        pairs = [(value, name) for name, value in pairs]
    if not pairs or not all(str(value).isdecimal() and isinstance(name, str | int) for value, name in pairs):
        raise InputError("it needs `names`: a list of them, or each with its number")
    pairs.sort(key=lambda pair: int(pair[0]))
    return {
        at: {"value": str(value), "name": " ".join(str(name).split())}
        for at, (value, name) in enumerate(pairs, 1)
    }


def _without_heading(lines: Sequence[str]) -> Rows:
    texts = {line: text.strip().strip(" \t;,") for line, text in enumerate(lines, 1)}
    texts = {line: text[1:-1] if re.fullmatch(r'"[^"]*"', text) else text for line, text in texts.items()}
    comments = {line: text for line, text in texts.items() if _COMMENT.match(text)}
    texts = {line: text for line, text in texts.items() if text and line not in comments}
    roles = {*map(_role, next(iter(texts.values()), "").split())}
    if "value" in roles and roles & {"name", "either"} and "" not in roles:  # A heading with spaces
        del texts[min(texts)]
    for pattern in (*_LINES, *_SPACED):
        found = {
            line: match.groupdict("")
            for line, text in texts.items()
            if (match := re.fullmatch(pattern, text))
        }
        odd = [
            line
            for line, text in texts.items()
            if line not in found and (text[0] != "#" or pattern in _SPACED)
        ]
        if found and odd and pattern in _LINES[:3]:
            raise InputError(f"line {min(odd)} is not like the others, such as line {min(found)}")
        if odd or not found:
            continue
        if pattern not in _SPACED:
            return found
        values = sorted(int(row["value"]) for row in found.values())
        if len({row["name"] for row in found.values()}) == len({*values}) == len(found) > 1:
            has_ground = any(reserved_label(row["name"]) == 0 for row in found.values())
            if has_ground or "value" in roles or (values[0] <= 1 and values[-1] - values[0] < len(values)):
                return found
            raise InputError(
                "its numbers could be values or parts of names; add the heading value,name or name"
            )
    for line, text in (comments | texts).items():
        if line in texts and re.search(r"[\t;,]|\s\d+\s+\d+\s+\d+|\s#\w{6}", text):
            raise InputError(
                f"line {line} has several columns; start the file with a heading like name,colour,value"
            )
        if line in texts and text.endswith((":", "{")):
            raise InputError(f"line {line} is no name; only a file called .yaml or .json may nest them")
        if line in comments and text[1:2].isalpha():
            raise InputError(
                f"line {line} could be a class or a comment; put a space after its #, or add the heading name"
            )
    return {line: {"name": text} for line, text in texts.items()}


def _with_heading(lines: Sequence[str]) -> Rows:
    """Empty if no line is a heading."""
    for delimiter in "\t;,|":
        table = [
            [" ".join(cell.split()) for cell in row]
            for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        ]
        for start, cells in enumerate(table, 1):
            roles = [_role(cell) for cell in cells]
            if not {"name", "either"} & {*roles} or not _is_heading(roles, table[: start - 1]):
                continue
            if len(cells) == 1 and roles == ["either"] and cells[0].lower() != "class":
                continue
            repeated = cells if sum(map(bool, cells)) > 1 else None  # As at the top of each page.
            filled = ((line, row) for line, row in enumerate(table[start:], start + 1) if row != repeated)
            body = {line: row for line, row in filled if "".join(row).strip("-:")}  # Markdown rules a line.
            for line, row in body.items():
                if any(row[len(cells) :]):
                    raise InputError(
                        f"line {line} has more cells than the heading; quote cells with a {delimiter!r}"
                    )
            body = _without_total(body, roles)
            roles = _settled(cells, roles, list(zip_longest(*body.values(), fillvalue="")))
            return {line: dict(zip_longest(roles, row, fillvalue="")) for line, row in body.items()}
    return {}


def _role(heading: str) -> str:
    plain = re.sub(r"[\s_-]", "", heading.lower())
    return next((role for role, pattern in _HEADINGS.items() if re.fullmatch(pattern, plain)), "")


def _settled(headings: list[str], roles: list[str], columns: Sequence[Sequence[str]]) -> list[str]:
    """With one column of names, and one of values if any could be."""
    numbers: dict[int, tuple[int, ...]] = {}
    for place, cells in enumerate(columns[: len(roles)]):
        whole = tuple(parse_whole(cell) for cell in cells if _is_whole(cell))
        # A bad cell among them is named when its line is read.
        numbers |= {place: whole} if 2 * len(whole) > len(cells) else {}
    named = [at for at, role in enumerate(roles) if role in ("name", "either")]
    name = min(named, key=lambda at: (at in numbers, roles[at] != "name"))
    roles = ["" if role == "part" and roles.count("part") == 1 else role for role in roles]
    classes = {at: [each for each in own if each != WHITE] for at, own in numbers.items() if at != name}
    others = [
        at for at, own in classes.items() if len({*own}) == len(own) > 0 and roles[at] in ("", "either")
    ]
    stated = [at for at, role in enumerate(roles) if role == "value"]
    # An id that only counts the rows proves nothing.
    counting = all(
        numbers.get(at, ()) in (tuple(range(n, len(columns[at]) + n)) for n in (0, 1))
        for at in stated
        if columns
    )
    headed = [at for at in others if headings[at]]
    values = [at for at in stated if "value" in headings[at].lower()] or stated + headed * counting or others
    if not stated and values and max(numbers[values[0]]) > WHITE:
        raise InputError(
            f"the column {headings[values[0]]!r} could hold the values; call it value, or else count"
        )
    if len({numbers.get(at) for at in values}) > 1:
        raise InputError(
            f"both {headings[values[0]]!r} and {headings[values[1]]!r} could be the values; call one value"
        )
    settled = ["" if role in ("name", "either", "value") else role for role in roles]
    return [
        "name" if at == name else "value" if at in values[:1] else role for at, role in enumerate(settled)
    ]


def _is_whole(cell: str) -> bool:
    with suppress(InputError):
        return parse_whole(cell) >= 0
    return False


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
