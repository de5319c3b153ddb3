"""The review page and spreadsheet of an output folder, from the records in it."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from os.path import commonpath
from pathlib import Path

import numpy as np

from lsm_seg._base.cache import content_key
from lsm_seg._base.errors import InputError
from lsm_seg._base.threads import map_threads
from lsm_seg.data.cropped_masks import Box, CroppedMask
from lsm_seg.data.interpret.instances import Title
from lsm_seg.data.raster import as_rgb
from lsm_seg.data.windows import around, extent, sampled, whole, widened
from lsm_seg.engine.result.instances import RefinedInstance
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.formats.load import read_raster
from lsm_seg.formats.writing import csv_text
from lsm_seg.runner.records import Record, read_record
from lsm_seg.runner.review_page import Row, draw_views, render_review, thumbnail_of

REVIEW_FILES = ("review.html", "review.csv")
REVIEW_RECORD = ".review.lsm"
_MOST_SHOWN = 200
_COLUMNS = ("rank", "image", "annotation", "category", "doubt", "changed", "uncertain", "note")
_ROW_KEYS = {each.name for each in fields(Row)}
_MOST_PIXELS = 1 << 20  # of an instance's window that are looked at, in an image that is not in memory


def review_files(records: Mapping[str, Record], strays: Sequence[Row] = ()) -> dict[str, str]:
    """`strays` are the annotations that belong to no image."""
    rows, faulty = [], list(strays)
    for name, record in records.items():
        faulty += [Row(record["image"], **fault) for fault in record.get("faults", ())]
        for index, found in enumerate(record["review"]):
            row = Row(record["image"], **{key: value for key, value in found.items() if key in _ROW_KEYS})
            rows.append((replace(row, id=item_id(name, record, index)), name))
    rows.sort(key=lambda each: -(each[0].doubt or 0))
    pictures = _pictures(rows[:_MOST_SHOWN], records)
    short = _short_names({record["image"] for record in records.values()})
    ranked, faulty = (
        [replace(row, image=short.get(row.image, "")) for row in each]
        for each in ([row for row, _ in rows], faulty)
    )
    page = render_review(
        list(zip(ranked, pictures, strict=False)), len(rows), faulty[:_MOST_SHOWN], len(faulty)
    )
    lines: list[Sequence[object]] = [
        *(
            [rank, *_cells(row), row.doubt, row.changed, row.uncertain, row.note]
            for rank, row in enumerate(ranked, 1)
        ),
        *(["", *_cells(row), "", "", "", row.note] for row in faulty),
    ]
    table = csv_text(_COLUMNS, (dict(zip(_COLUMNS, line, strict=True)) for line in lines))
    return dict(zip(REVIEW_FILES, (page, table), strict=True))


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


def _pictures(shown: Sequence[tuple[Row, str]], records: Mapping[str, Record]) -> list[dict[str, str]]:
    """Each image is read once. One that has gone since has no pictures."""
    positions: dict[str, list[int]] = {}
    for position, (_, name) in enumerate(shown):
        positions.setdefault(name, []).append(position)
    pictures: list[dict[str, str]] = [{} for _ in shown]

    def draw(name: str) -> None:
        record = records[name]
        shape, levels = tuple(record.get("shape", ())), record.get("settings", {}).get("window")
        thumbnails = {position: shown[position][0].sketch or {} for position in positions[name]}
        pixels = None
        if not all("photo" in each for each in thumbnails.values()):
            try:
                image = read_raster(Path(record.get("image", "")), len(shape) == 3, None, levels)
            except InputError:
                return
            pixels = as_rgb(image.pixels, image.reading)
        for position, thumbnail in thumbnails.items() if pixels is None or pixels.shape[:-1] == shape else ():
            pictures[position] = draw_views(pixels, thumbnail)

    map_threads(draw, list(positions))
    return pictures


def findings(prediction: Prediction) -> list[Record]:
    """What a record keeps for the review: of a mask, or of each instance."""
    figures = [doubt.figures() for doubt in prediction.doubts]
    if prediction.pieces is None:
        image, before, after = prediction.preview
        # The review cannot read a large image again.
        pixels = None if prediction.sample.in_memory else image.pixels
        sketch = thumbnail_of(before, after, whole(after.shape), prediction.classes.background, pixels)
        return [figures[0] | {"sketch": sketch}]
    given = prediction.instances
    names = zip(prediction.classes.values[1:], prediction.classes.names[1:], strict=True)
    titles = given.titles or [
        Title(f"instance {number}", name * (name != str(number))) for number, name in names
    ]
    rows = zip(titles, figures, given.masks, prediction.pieces, strict=True)
    return [
        title._asdict() | own | _of_instance(prediction, rough, piece) for title, own, rough, piece in rows
    ]


def _of_instance(prediction: Prediction, given: CroppedMask | Box, piece: RefinedInstance) -> Record:
    image, is_box, pixels = prediction.sample.image, isinstance(given, Box), None
    before = given.filled if isinstance(given, Box) else given.mask.trimmed()
    window = around(before.window, piece.mask.trimmed().window)
    window = widened(window, 8 + max(extent(window)) // 8, image.shape)
    # Of one that was kept, the page shows what the model made of it.
    old, new = (
        each.within(window).view(np.uint8)
        for each in (before, piece.marginals.mask if piece.kept else piece.mask)
    )
    if not prediction.sample.in_memory:
        step = math.ceil((old.size / _MOST_PIXELS) ** (1 / len(window)))
        pixels = as_rgb(
            sampled(image.pixels, [np.arange(part.start, part.stop, step) for part in window]), image.reading
        )
        old, new = (each[(slice(None, None, step),) * len(window)] for each in (old, new))
        window = whole(old.shape)
    return {
        "pixels": piece.mask.area,
        "kept": bool(piece.kept),
        "box": is_box,
        "note": f"it stays as it was: {piece.kept}" if piece.kept else "cut out from its box" * is_box,
        "sketch": thumbnail_of(old, new, window, 0, pixels),
    }
