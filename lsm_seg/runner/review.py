"""The items of an output folder's review, and their spreadsheet."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from lsm_seg._base.cache import content_key
from lsm_seg.data.interpret.instances import Title
from lsm_seg.formats.writing import csv_text
from lsm_seg.runner.data_set import DataSet

DECISIONS_FORMAT = 1
_COLUMNS = ("rank", "image", "annotation", "category", "doubt", "changed", "uncertain", "note", "id")


@dataclass(frozen=True)
class Item:
    """An annotation, an instance or the whole mask of an image. One that failed has only a note.

    Attributes:
        record: the name of its record.
        differs: whether accepting it changes anything.
    """

    image: str
    name: str = ""
    category: str = ""
    note: str = ""
    doubt: float | None = None
    changed: float | None = None
    uncertain: float | None = None
    id: str = ""
    record: str = ""
    differs: bool = False

    @property
    def title(self) -> str:
        return " · ".join(filter(None, [self.image, self.name, self.category]))


def items_of(data: DataSet, name: str) -> Iterator[Item]:
    """An id changes with the inputs, the settings and the result, so no decision outlives what was seen."""
    record = data.results[name]
    for index, found in enumerate(record["review"]):
        key = content_key(
            data.tags[name], record["refinement"], index, found.get("sketch", {}).get("labels")
        )[:16]
        told = {
            each: found[each]
            for each in ("name", "category", "note", "doubt", "changed", "uncertain")
            if each in found
        }
        differs = found.get("differs", bool(found["changed"] or found.get("box")))
        yield Item(data.names[record["image"]], **told, id=key, record=name, differs=differs)


def ranked_items(data: DataSet) -> list[Item]:
    """The most doubtful first."""
    found = (item for name in data.results for item in items_of(data, name))
    return sorted(found, key=lambda item: -(item.doubt or 0))


def failed_items(data: DataSet) -> list[Item]:
    """The images without a result, and then the annotations that could not be refined."""
    strays: Mapping[Title, str] = {
        title: fault for coco in data.cocos() for title, fault in coco.faults.items()
    }
    return [
        *(Item(data.names[each["image"]], note=each["why"]) for each in data.failures),
        *(Item("", *title, note=fault) for title, fault in strays.items()),
        *(
            Item(data.names[each["image"]], **fault)
            for each in data.results.values()
            for fault in each.get("faults", ())
        ),
    ]


def review_table(ranked: Sequence[Item], failed: Sequence[Item]) -> str:
    """An annotation has its bare id or number, by which it can be looked up."""
    numbered = [*enumerate(ranked, 1), *((None, item) for item in failed)]
    rows = (vars(item) | {"rank": rank, "annotation": item.name.partition(" ")[2]} for rank, item in numbered)
    return csv_text(_COLUMNS, ({column: row[column] for column in _COLUMNS} for row in rows))
