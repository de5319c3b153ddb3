"""Class files, as people and tools write them. Each is read into one table of value, name and colour."""

import csv
import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

from lsm_seg._base.errors import InputError, about, reading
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
# The lines of files without a heading. Those of CVAT, ITK-SNAP and Slicer or FreeSurfer are unmistakable.
_TABLES = (
    r"(?P<name>[^:]+?)\s*:\s*(?:(?P<colour>\d+\s*,\s*\d+\s*,\s*\d+)\s*(?::[^:]*:[^:]*)?|::)",
    rf'(?P<value>\d+)\s+{_COLOUR}\s+[\d.]+\s+[01]\s+[01]\s+"(?P<name>.*)"',
    rf"(?P<value>\d+)\s+(?P<name>.+?)\s+{_COLOUR}(?:\s+\d+)?",
)
_NUMBERED = (  # Like "2: liver" and "liver,2"
    r'(?P<value>\d+)\s*[\t;,:=]\s*"?(?P<name>(?!\d+\s)[^\t;,"]*[^\W\d][^\t;,"]*)"?',
    r'"?(?P<name>[^\t;,"]*[^\W\d][^\t;,"]*?)"?\s*[\t;,:=]\s*(?P<value>\d+)',
)
_SPACED = (r"(?P<value>\d+)[.)]?\s+(?P<name>\D.*)", r"(?P<name>.*\D)\s+(?P<value>\d+)")  # Or these are names.
# labelme's first line stands for the value -1, and Slicer fills its tables up with (none).
_UNUSED = {("name", "__ignore__"), ("value", "-1"), ("name", "(none)")}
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
        rows = {line: row for line, row in rows.items() if not _UNUSED & row.items()}
        if not rows:
            raise InputError("it names no class; write one a line")
        entries = map(_entry, rows, rows.values(), range(len(rows)), distinct_colours(len(rows)))
        names, colours, values = zip(*entries, strict=True)
        for what, column in (("name", names), ("value", values)):
            repeated, count = Counter(column).most_common(1)[0]
            if count > 1:
                raise InputError(f"the {what} {repeated} appears {count} times")
    if "Clear Label" in names:  # ITK-SNAP's name for the background
        return Classes(names, colours, values, names.index("Clear Label"))
    return Classes(names, colours, values)


def _entry(line: int, row: dict[str, str], position: int, spare: Colour) -> tuple[str, Colour, int]:
    colour = row.get("colour") or " ".join(row.get(part, "") for part in ("red", "green", "blue")).strip()
    value = row.get("value", str(position))
    with about(f"line {line}"):
        if not row.get("name"):
            raise InputError("the name is missing")
        return row["name"], parse_colour(colour) if colour else spare, parse_whole(value)


def _of_settings(path: Path) -> Rows:
    """Ultralytics' and Roboflow's `names`, nnU-Net's `labels` or transformers' `id2label`."""
    from lsm_seg.formats.annotations import read_json
    from lsm_seg.formats.settings_files import read_yaml

    content = read_json(path) if path.suffix.lower() == ".json" else read_yaml(path, decimals=False)
    keys = [key for key in ("names", "labels", "id2label") if isinstance(content, dict) and key in content]
    listed = content[keys[0]] if keys else content
    listed = dict(enumerate(listed)) if isinstance(listed, list) else listed
    pairs = list(listed.items()) if isinstance(listed, dict) else []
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
    """By the first form that all its lines have, or else a name a line."""
    stripped = (re.sub(r'^"([^"]*)"$', r"\1", text.strip().strip(" \t;,")) for text in lines)
    filled = {line: text for line, text in enumerate(stripped, 1) if text}
    texts = {line: text for line, text in filled.items() if not _COMMENT.match(text)}
    roles = {*map(_role, next(iter(texts.values()), "").split())}
    if "value" in roles and roles & {"name", "either"} and "" not in roles:  # A heading with spaces
        del texts[min(texts)]
    for form in (*_TABLES, *_NUMBERED, *_SPACED):
        found = {line: match.groupdict("") for line in texts if (match := re.fullmatch(form, texts[line]))}
        # Among columns, "#3 plum" is a line that was commented out.
        odd = [line for line in texts.keys() - found if texts[line][0] != "#" or form in _SPACED]
        if found and odd and form in _TABLES:
            raise InputError(f"line {min(odd)} is not like the others, such as line {min(found)}")
        if found and not odd and (form not in _SPACED or _are_numbered(found, "value" in roles)):
            return found
    for line, text in filled.items():
        if line in texts and re.search(r"[\t;,]|\s\d+\s+\d+\s+\d+|\s#\w{6}", text):
            fault = "has several columns; start the file with a heading like name,colour,value"
        elif line in texts and text.endswith((":", "{")):
            fault = "is no name; only a file called .yaml or .json may nest them"
        elif _COMMENT.match(text) and text[1:2].isalpha():
            fault = "could be a class or a comment; put a space after its #, or add the heading name"
        else:
            continue
        raise InputError(f"line {line} {fault}")
    return {line: {"name": text} for line, text in texts.items()}


def _are_numbered(rows: Rows, headed: bool) -> bool:
    """Whether the numbers of lines like "2 liver" are values, and no part of the names as in "grade 2"."""
    names, values = {row["name"] for row in rows.values()}, {int(row["value"]) for row in rows.values()}
    if not len(names) == len(values) == len(rows) > 1:
        return False
    if headed or 0 in map(reserved_label, names) or _counts(sorted(values), len(rows)):
        return True
    raise InputError("its numbers could be values or parts of names; add the heading value,name or name")


def _counts(numbers: list[int], rows: int) -> bool:
    return numbers in (list(range(rows)), list(range(1, rows + 1)))


def _with_heading(lines: Sequence[str]) -> Rows:
    """Empty if no line is a heading."""
    for delimiter in "\t;,|":
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        table = [[" ".join(cell.split()) for cell in row] for row in reader]
        if (top := next((at for at in range(len(table)) if _is_heading(table, at)), None)) is None:
            continue
        headings, width, body = table[top], len(table[top]), {}
        for line, row in enumerate(table[top + 1 :], top + 2):
            # A heading may be repeated on each page, and Markdown rules a line.
            if (row == headings and sum(map(bool, row)) > 1) or not "".join(row).strip("-:"):
                continue
            if any(row[width:]):
                advice = f"quote cells with a {delimiter!r}"
                raise InputError(f"line {line} has more cells than the heading; {advice}")
            body[line] = (row + [""] * width)[:width]
        if _ends_in_sums(headings, body):
            body.popitem()
        roles = _column_roles(headings, list(body.values()))
        return {line: dict(zip(roles, row, strict=True)) for line, row in body.items()}
    return {}


def _role(heading: str) -> str:
    plain = re.sub(r"[\s_-]", "", heading.lower())
    return next((role for role, pattern in _HEADINGS.items() if re.fullmatch(pattern, plain)), "")


def _is_heading(table: list[list[str]], at: int) -> bool:
    """A class may be called `name` or `label` too. Above a heading there is at most a title."""
    roles = list(map(_role, table[at]))
    if not {"name", "either"} & {*roles} or (roles == ["either"] and table[at][0].lower() != "class"):
        return False
    above = [sum(map(bool, row)) for row in table[:at] if not "".join(row).startswith("#")]
    if len(roles) > 1:
        return sum(map(bool, roles)) > 1 or max(above, default=0) <= 1
    # In one column, only an empty line sets a title apart from a class.
    return not any(above) or (sum(above) == 1 and not any(table[at - 1]))


def _ends_in_sums(headings: list[str], body: dict[int, list[str]]) -> bool:
    """Whether a last row called Total has, under each full column, nothing or its sum."""
    if len(body) < 3 or not any(map(_TOTAL.fullmatch, body[line := max(body)])):
        return False
    columns = zip(headings, *body.values(), strict=True)
    full = [(top, cells, last) for top, *cells, last in columns if all(cells) and not _TOTAL.fullmatch(last)]
    try:
        sums = [not last or math.isclose(sum(map(float, cells)), float(last)) for _, cells, last in full]
    except ValueError:
        return False
    if not sums or not all(sums):
        return False
    if all(_role(top) == "value" and last and float(last) < 4 for top, _, last in full):  # As in 1, 2, 3.
        raise InputError(f"line {line} could be a class or a sum; delete it, or give the classes colours")
    return True


def _column_roles(headings: list[str], rows: list[list[str]]) -> list[str]:
    """With one column of names, and one of values if any could be."""
    roles = list(map(_role, headings))
    # A bad cell among whole numbers is named when its line is read.
    wholes = map(_whole_numbers, zip(*rows, strict=True))
    numbers = {at: own for at, own in enumerate(wholes) if 2 * len(own) > len(rows)}
    named = [at for at, role in enumerate(roles) if role in ("name", "either")]
    name = min(named, key=lambda at: (at in numbers, roles[at] != "name"))
    free = ("", "either", "part" * (roles.count("part") == 1))  # Alone, `val` may be short for value.
    classes = {at: [each for each in own if each != WHITE] for at, own in numbers.items() if at != name}
    distinct = [at for at, own in classes.items() if roles[at] in free and len({*own}) == len(own) > 0]
    ids = [at for at, role in enumerate(roles) if role == "value"]
    # An id that only counts the rows proves nothing, so it has rivals.
    rivals = [at for at in distinct if headings[at]] * all(
        _counts(numbers.get(at, []), len(rows)) for at in ids
    )
    values = [at for at in ids if "value" in headings[at].lower()] or ids + rivals or distinct
    called = [repr(headings[at]) for at in values]
    if values and not ids and max(numbers[values[0]]) > WHITE:
        raise InputError(f"the column {called[0]} could hold the values; call it value, or else count")
    if any(numbers.get(at) != numbers.get(values[0]) for at in values):
        raise InputError(f"both {called[0]} and {called[1]} could be the values; call one value")
    chosen = dict.fromkeys(named + ids, "") | dict.fromkeys(values[:1], "value") | {name: "name"}
    return [chosen.get(at, role) for at, role in enumerate(roles)]


def _whole_numbers(cells: Sequence[str]) -> list[int]:
    found = []
    for cell in cells:
        with suppress(InputError):
            found.append(parse_whole(cell))
    return found


def given_classes(classes: Sequence[str] | str | Path | None) -> Classes | None:
    """The classes of a known data set, of a class file or of a list of names."""
    if isinstance(classes, str | PathLike):
        return KNOWN_CLASSES.get(str(classes)) or read_classes(classes)
    return None if classes is None else Classes.named(map(str, classes))
