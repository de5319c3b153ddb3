"""The review page and spreadsheet of an output folder, from the records in it."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from os.path import commonpath
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.cache import content_key
from lsm_seg._base.errors import InputError
from lsm_seg._base.threads import map_threads
from lsm_seg.data.cropped_masks import Box, CroppedMask
from lsm_seg.data.decoded import Window
from lsm_seg.data.raster import Raster, as_rgb
from lsm_seg.data.windows import around, extent, sampled, whole, widened
from lsm_seg.engine.instance_prediction import InstancePrediction
from lsm_seg.engine.read.prepare import prepare_image
from lsm_seg.engine.result.changes import doubt_of
from lsm_seg.engine.result.instances import RefinedInstance
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.formats.annotations import Title
from lsm_seg.formats.writing import csv_text
from lsm_seg.refiner.gross_errors import misplaced
from lsm_seg.runner.destination import Destination
from lsm_seg.runner.records import Record, read_record
from lsm_seg.runner.review_page import Row, draw_views, render_review, thumbnail_of

REVIEW_FILES = ("review.html", "review.csv")
REVIEW_RECORD = ".review.lsm"
_MOST_SHOWN = 200
_COLUMNS = ("rank", "image", "annotation", "category", "doubt", "changed", "uncertain", "note")
_ROW_KEYS = {each.name for each in fields(Row)}
_MOST_PIXELS = 1 << 20  # of an instance's window that are looked at, in an image that is not in memory
_GROSS_WEIGHT = 10  # A wrong part matters more than as many pixels along an outline.
Finding = dict[str, Any]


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


def findings(prediction: Prediction, titles: Sequence[Title] = ()) -> list[Finding]:
    """One for a mask, or one for each instance."""
    if not isinstance(prediction, InstancePrediction):
        shown = prediction.preview
        background = prediction.classes.background
        window = whole(shown.labels.shape)
        return [
            _finding(prediction, shown.image, window, shown.given, shown.labels, shown.marginals, background)
        ]
    names = zip(prediction.instances.ids, prediction.classes.names[1:], strict=True)
    titles = titles or [Title(f"instance {number}", name * (name != str(number))) for number, name in names]
    rows = zip(titles, prediction.target.masks, prediction.instances.pieces, strict=True)
    return [title._asdict() | _of_instance(prediction, given, piece) for title, given, piece in rows]


def _of_instance(prediction: Prediction, given: CroppedMask | Box, piece: RefinedInstance) -> Finding:
    image, before = prediction.sample.image, given.filled if isinstance(given, Box) else given.mask.trimmed()
    window = around(before.window, piece.mask.trimmed().window)
    window = widened(window, 8 + max(extent(window)) // 8, image.shape)
    # Of one that was kept, the page shows what the model made of it.
    arrays = [
        each.within(window)
        for each in (before, piece.marginals.mask if piece.kept else piece.mask, piece.marginals)
    ]
    if not isinstance(image, Raster):
        step = math.ceil((arrays[0].size / _MOST_PIXELS) ** (1 / len(window)))
        pixels = sampled(image.pixels, [np.arange(part.start, part.stop, step) for part in window])
        image = Raster(as_rgb(pixels, image.reading))
        arrays, window = (
            [each[(slice(None, None, step),) * len(window)] for each in arrays],
            whole(image.shape),
        )
    old, new, own = arrays[0].astype(np.uint8), arrays[1].astype(np.uint8), arrays[2].astype(np.float32)
    found = _finding(
        prediction, image, window, old, new, np.stack([1 - own, own], axis=-1), 0, isinstance(given, Box)
    )
    note = (
        f"it stays as it was: {piece.kept}" if piece.kept else "cut out from its box" * isinstance(given, Box)
    )
    return {
        "pixels": piece.mask.area,
        "kept": bool(piece.kept),
        "box": isinstance(given, Box),
        "note": note,
        **found,
    }


def _finding(
    prediction: Prediction,
    image: Raster,
    window: Window,
    before: np.ndarray,
    after: np.ndarray,
    marginals: np.ndarray | None,
    background: int | None,
    was_box: bool = False,
) -> Finding:
    """From the labels in a window of `image`. A box claims no outline, so only the uncertainty counts."""
    doubt, model = (
        doubt_of(after if was_box else before, after, marginals, background),
        prediction.config.model,
    )
    if not was_box and model.evidence == "learned":
        corner = tuple(part.start for part in window)
        gross = misplaced(image, before, corner, background)
        doubt = doubt._replace(doubt=-math.expm1(-doubt.doubt - _GROSS_WEIGHT * gross))
    # The review cannot read a large image again.
    pixels = None if isinstance(prediction.sample.image, Raster) else image.pixels
    figures = {name: round(value, 4) for name, value in doubt._asdict().items()}
    return figures | {"sketch": thumbnail_of(before, after, window, background, pixels)}
