"""The files that cover an output folder. Each is a function of all the records in it, not of the last run."""

import json
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from lsm_seg._base.cache import content_key
from lsm_seg.engine.result.encoding import Category
from lsm_seg.formats.coco import CocoFile, coco_dataset
from lsm_seg.runner.converting import names_by_number
from lsm_seg.runner.data_set import REVIEW_RECORD, DataSet, relative_names
from lsm_seg.runner.destination import Destination
from lsm_seg.runner.plan import check_plan, name_summary
from lsm_seg.runner.records import Record
from lsm_seg.runner.review import Review
from lsm_seg.runner.review_page import render_review
from lsm_seg.runner.ultralytics import data_yaml, link_training_set

# By kind, in the order in which they are written: the formats of `--to`, and the review.
SET_FILES = {
    "coco": ("annotations.coco.json",),
    "yolo": ("classes.txt",),
    "png": ("classes.txt",),
    "ultralytics": ("data.yaml",),
    "review": ("review.html", "review.csv"),
}
_KEPT_UP = {"review": REVIEW_RECORD, "coco": ".annotations.coco.json.lsm"}  # Once these records are there.


def set_destination(data: DataSet, kind: str, force: bool, inputs: Collection[Path]) -> Destination:
    """Raises if a file would be lost. They are the folder's, so batches from several places share them."""
    files = ("classes.png.txt",) if kind == "png" and exported(data, "yolo") else SET_FILES[kind]
    planned = name_summary(data.folder, files[0].removesuffix(".html"), files, data.folder, [], force)
    planned = replace(planned, formerly=(planned.earlier() or {}).get("image"))
    check_plan([planned], inputs)
    return planned


def kinds_of(data: DataSet) -> list[str]:
    """Those of the SET_FILES that the folder has, or should have."""
    records = [*data.results.values(), *data.withdrawn, *data.renamed]
    formats = {to for each in records for to in each["exports"] if to != "png" or each["given"]["format"]}
    has_items = len(data.names) > 1 or any("classes" not in each for each in records)
    has_tracks = any(each["exports"].get("yolo", {}).get("tracks") for each in records)  # It trains on none.
    due = {*formats, *["review"] * has_items, *["ultralytics"] * ("yolo" in formats and not has_tracks)}
    had = {kind for kind, record in _KEPT_UP.items() if (data.folder / record).exists()}
    return [kind for kind in SET_FILES if kind in due | had]


def write_set_files(review: Review, kind: str, destination: Destination) -> bool:
    """Whether they were not up to date."""
    data, told = review.data, Record()
    if kind == "review":
        texts = [render_review(review), review.table()]
    elif kind == "coco":
        texts = [_coco(data)]
    elif kind == "ultralytics":
        earlier = (destination.earlier() or {}).get("links", {})
        told["links"] = link_training_set(data.folder, exported(data, "yolo"), earlier)
        texts = [data_yaml(told["links"], _listed(data, "yolo"))]
    else:
        texts = ["".join(f"{name}\n" for name in ["background"] * (kind == "png") + _listed(data, kind))]
    if destination.is_finished(key := content_key(texts, told)):
        return False
    destination.write(dict(zip(destination.endings, texts, strict=True)), {"key": key, **told})
    return True


def refined_coco(data: DataSet, coco: CocoFile) -> bytes:
    """With the result of each image whose annotations are still those that were refined."""
    revised = {}
    for record in data.results.values():
        if (given := record.get("given", {})).get("format") == "coco":
            entries = coco.of_image(given["image_id"]).entries
            if given["digest"] == content_key(entries):
                revised[given["image_id"]] = json.loads(record["revised"])
    return coco.as_bytes(revised)


def exported(data: DataSet, to: str) -> dict[str, Record]:
    return {name: record for name, record in data.results.items() if to in record["exports"]}


def categories_in(records: Collection[Record], to: str) -> set[Category]:
    exports = (each["exports"].get(to, {}) for each in records)
    return {(number, name) for each in exports for number, name in each.get("categories", ())}


def _listed(data: DataSet, to: str) -> list[str]:
    """A name for every number from 1, so that none moves."""
    names = names_by_number(categories_in(data.results.values(), to))
    return [
        " ".join(names.get(number, str(number)).split()) for number in range(1, max(names, default=0) + 1)
    ]


def _coco(data: DataSet) -> str:
    records = sorted(exported(data, "coco").values(), key=_place)
    names = relative_names([each["image"] for each in records], (each["root"] for each in records))
    images = [(names[each["image"]], each["shape"], json.loads(each["converted"])) for each in records]
    return json.dumps(coco_dataset(images, names_by_number(categories_in(records, "coco")))) + "\n"


def _place(record: Record) -> tuple[str, int]:
    """A clip's frames stay in their order."""
    return (str(Path(record["image"]).parent), record["frame"]) if "frame" in record else (record["image"], 0)
