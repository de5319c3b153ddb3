"""The review page and spreadsheet of an output folder, from the records in it."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from os.path import commonpath
from pathlib import Path

from lsm_seg._base.cache import content_key
from lsm_seg._base.errors import InputError
from lsm_seg._base.threads import map_threads
from lsm_seg.data.raster import as_rgb
from lsm_seg.engine.prepare import prepare_image
from lsm_seg.formats.csv import csv_text
from lsm_seg.runner.destination import Destination
from lsm_seg.runner.records import Record, read_record
from lsm_seg.runner.review_page import Row, draw_views, render_review

REVIEW_FILES = ("review.html", "review.csv")
REVIEW_RECORD = ".review.lsm"
_MOST_SHOWN = 200
_COLUMNS = ("rank", "image", "annotation", "category", "doubt", "changed", "uncertain", "note")
_ROW_KEYS = {each.name for each in fields(Row)}


def write_review(destination: Destination, names: Iterable[str], strays: Sequence[Row] = ()) -> None:
    """Of the records `names`, and of those of earlier batches, so that a second batch adds to the first.

    `strays` are the annotations that belong to no image.
    """
    earlier = (destination.earlier() or {}).get("records", ())
    names = list(dict.fromkeys([*earlier, *names]))
    rows, faulty = [], list(strays)
    worst: list[tuple[float, int, Row, Path]] = []  # Only these keep their thumbnails.
    for name, record in reviewed(destination.folder, names):
        faulty += [Row(record["image"], **fault) for fault in record.get("faults", ())]
        for index, found in enumerate(record["review"]):
            row = Row(record["image"], **{key: value for key, value in found.items() if key in _ROW_KEYS})
            rows.append(replace(row, sketch=None, id=item_id(name, record, index)))
            heapq.heappush(worst, (found["doubt"], -len(rows), row, destination.folder / name))
            if len(worst) > _MOST_SHOWN:
                heapq.heappop(worst)
    worst.sort(reverse=True)
    pictures = _pictures([(row, path) for _, _, row, path in worst])
    short = _short_names({row.image for row in [*rows, *faulty] if row.image})
    rows, faulty = ([replace(row, image=short.get(row.image, "")) for row in each] for each in (rows, faulty))
    rows.sort(key=lambda row: -(row.doubt or 0))
    page = render_review(
        list(zip(rows, pictures, strict=False)), len(rows), faulty[:_MOST_SHOWN], len(faulty)
    )
    lines: list[Sequence[object]] = [
        *(
            [rank, *_cells(row), row.doubt, row.changed, row.uncertain, row.note]
            for rank, row in enumerate(rows, 1)
        ),
        *(["", *_cells(row), "", "", "", row.note] for row in faulty),
    ]
    table = csv_text(_COLUMNS, (dict(zip(_COLUMNS, line, strict=True)) for line in lines))
    destination.write(
        dict(zip(REVIEW_FILES, (page, table), strict=True)),
        {"records": names},
    )


def reviewed(folder: Path, names: Iterable[str]) -> Iterator[tuple[str, Record]]:
    """The records by these names that lie within `folder` and have something to review."""
    for name in names:
        inside = ".." not in Path(name).parts and not Path(name).anchor
        if inside and "review" in (record := read_record(folder / name) or {}):
            yield name, record


def item_id(name: str, record: Record, index: int) -> str:
    """It changes with the inputs, the settings and the result, so that no decision outlives what was seen."""
    return content_key(
        name, record.get("key"), index, record["review"][index].get("sketch", {}).get("labels")
    )[:16]


def _cells(row: Row) -> list[str]:
    """An annotation's bare id or number, by which it can be looked up."""
    return [row.image, row.name.partition(" ")[2], row.category]


def _short_names(images: set[str]) -> dict[str, str]:
    folder = commonpath([Path(image).parent for image in images]) if images else ""
    return {image: Path(image).relative_to(folder).as_posix() for image in images}


def _pictures(shown: Sequence[tuple[Row, Path]]) -> list[dict[str, str]]:
    """Each image is read once. One that has gone since has no pictures."""
    positions: dict[Path, list[int]] = {}
    for position, (_, path) in enumerate(shown):
        positions.setdefault(path, []).append(position)
    pictures: list[dict[str, str]] = [{} for _ in shown]

    def draw(path: Path) -> None:
        record = read_record(path) or {}
        shape, levels = tuple(record.get("shape", ())), record.get("settings", {}).get("window")
        thumbnails = {position: shown[position][0].sketch or {} for position in positions[path]}
        pixels = None
        if not all("photo" in each for each in thumbnails.values()):
            try:
                image = prepare_image(Path(record.get("image", "")), len(shape) == 3, None, levels)
            except InputError:
                return
            pixels = as_rgb(image.pixels, image.reading)
        for position, thumbnail in thumbnails.items() if pixels is None or pixels.shape[:-1] == shape else ():
            pictures[position] = draw_views(pixels, thumbnail)

    map_threads(draw, list(positions))
    return pictures
