"""The items of an output folder's review, and their spreadsheet."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from lsm_seg._base.cache import content_key
from lsm_seg.formats.writing import csv_text
from lsm_seg.runner.data_set import DataSet

DECISIONS_FORMAT = 1
_COLUMNS = ("rank", "image", "annotation", "category", "doubt", "changed", "uncertain", "note", "id")
_RECORDED = ("name", "category", "note", "doubt", "changed", "uncertain")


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


@dataclass(frozen=True)
class Review:
    data: DataSet

    @cached_property
    def items(self) -> dict[str, list[Item]]:
        """By the names of their records."""
        return {name: list(self._items_of(name)) for name in self.data.results}

    @cached_property
    def ranked(self) -> list[Item]:
        """The most doubtful first."""
        return sorted(chain(*self.items.values()), key=lambda item: -(item.doubt or 0))

    @cached_property
    def failed(self) -> list[Item]:
        """The images without a result, and then the annotations that could not be refined."""
        names, results = self.data.names, self.data.results.values()
        strays = {title: fault for coco in self.data.cocos() for title, fault in coco.faults.items()}
        return [
            *(Item(names[each["image"]], note=each["why"]) for each in self.data.failures),
            *(Item("", *title, note=fault) for title, fault in strays.items()),
            *(Item(names[each["image"]], **fault) for each in results for fault in each.get("faults", ())),
        ]

    def table(self) -> str:
        """An annotation has its bare id or number, by which it can be looked up."""
        listed = [*enumerate(self.ranked, 1), *((None, item) for item in self.failed)]
        rows = (
            vars(item) | {"rank": rank, "annotation": item.name.partition(" ")[2]} for rank, item in listed
        )
        return csv_text(_COLUMNS, ({column: row[column] for column in _COLUMNS} for row in rows))

    def _items_of(self, name: str) -> Iterator[Item]:
        """An id changes with the inputs, settings and result, so no decision outlives what was seen."""
        record, tag = self.data.results[name], self.data.tags[name]
        for index, found in enumerate(record["review"]):
            key = content_key(tag, record["refinement"], index, found.get("sketch", {}).get("labels"))[:16]
            told = {each: found[each] for each in _RECORDED if each in found}
            differs = found.get("differs", bool(found["changed"] or found.get("box")))
            yield Item(self.data.names[record["image"]], **told, id=key, record=name, differs=differs)
