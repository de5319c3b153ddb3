"""The files that cover an output folder. Each is a function of all the records in it, not of the last run."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from os.path import commonpath, relpath
from pathlib import Path

from lsm_seg._base.cache import content_key
from lsm_seg.formats.coco import CocoFile, coco_dataset
from lsm_seg.runner.converting import names_by_number
from lsm_seg.runner.destination import Content, Destination
from lsm_seg.runner.plan import name_summary
from lsm_seg.runner.records import Record, is_record, read_record
from lsm_seg.runner.review import REVIEW_RECORD, review_files
from lsm_seg.runner.review_page import Row

Records = Mapping[str, Record]  # By their paths within the folder.


def shared_destination(folder: Path, name: str, files: Sequence[str], force: bool) -> Destination:
    """They are the folder's, so that batches from several places can share them."""
    planned = name_summary(folder, name, files, folder, [], force)
    return replace(planned, formerly=(planned.earlier() or {}).get("image"))


def records_in(folder: Path, subfolders: Collection[Path]) -> Records:
    """Of `folder`, these `subfolders` of it, and those that earlier runs wrote into."""
    earlier = (read_record(folder / REVIEW_RECORD) or {}).get("records", ())
    places = {Path(), *subfolders, *(Path(name).parent for name in earlier)}
    inside = (folder / place for place in places if ".." not in place.parts and not place.anchor)
    paths = sorted(path for place in inside for path in place.glob("*.json") if is_record(path))
    records = {path.relative_to(folder).as_posix(): read_record(path) for path in paths}
    return {name: record for name, record in records.items() if record and "review" in record}


def summarise(records: Records, planned: Mapping[str, Destination], coco: CocoFile | None) -> Iterator[Path]:
    """Write the `planned` files: the "review", the `coco` file "refined", and a format's of `--to`."""
    strays = [Row("", *title, note=fault) for title, fault in coco.faults.items()] if coco else []
    key = content_key({name: (each["image"], each["key"], each["seconds"]) for name, each in records.items()})
    for kind, destination in planned.items():
        path, files = destination.output(destination.endings[0]), dict[str, Content]()
        if kind != "review":
            files[path.name] = (
                _refined(coco, records) if coco and kind == "refined" else _listing(kind, records)
            )
        elif destination.is_finished(key):
            continue
        else:
            files |= review_files(records, strays)
        destination.write(files, {"key": key, "records": list(records)})
        yield path


def _refined(coco: CocoFile, records: Records) -> bytes:
    """With the result of each image whose annotations are still those that were refined."""
    own = (each for each in records.values() if each.get("given", {}).get("format") == "coco")
    found = {
        each["given"]["image_id"]: each["revised"]
        for each in own
        if each["given"]["digest"] == content_key(coco.of_image(each["given"]["image_id"]).entries)
    }
    for key, revised in found.items():
        coco.revise(key, json.loads(revised))
    return coco.as_bytes()


def converted_to(to: str, records: Records) -> list[Record]:
    found = (each for each in records.values() if each["settings"].get("to") == to and "categories" in each)
    return sorted(found, key=lambda each: each["image"])


def _listing(to: str, records: Records) -> str:
    """The COCO file of all images, or the names of the classes of their YOLO or PNG files."""
    converted = converted_to(to, records)
    names = names_by_number(category for each in converted for category in each["categories"])
    if to != "coco":
        lines = [names.get(number, str(number)) for number in range(1, max(names, default=0) + 1)]
        return "".join(f"{line}\n" for line in ["background"] * (to == "png") + lines)
    root = commonpath([each.get("root") or Path(each["image"]).parent for each in converted])
    images = [
        (Path(relpath(each["image"], root)).as_posix(), each["shape"], json.loads(each["converted"]))
        for each in converted
    ]
    return json.dumps(coco_dataset(images, names)) + "\n"
