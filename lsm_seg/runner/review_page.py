"""The review page: what refining changed in each item, to be accepted or rejected."""

import base64
import hashlib
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from isal import isal_zlib as zlib
from PIL import Image

from lsm_seg._base.atomic import atomic_write
from lsm_seg._base.cache import content_key
from lsm_seg._base.errors import InputError, first_few
from lsm_seg._base.threads import map_threads, spans
from lsm_seg.data.raster import as_rgb
from lsm_seg.formats.load import read_raster
from lsm_seg.formats.writing import render_template
from lsm_seg.runner.findings import photo_of
from lsm_seg.runner.records import Record
from lsm_seg.runner.review import DECISIONS_FORMAT, Review

PICTURES = "review_files"  # A script for each image, which is all that a page may load from a disk.
_PICTURES_FORMAT = 1
_MOST_EMBEDDED = 16e6  # bytes of them, so that a small set's page needs no other file
_AT_ONCE = 16  # records
_EMBEDDED = re.compile(r'id="pictures-(\w+)">([^<]*)')
_BEFORE, _AFTER = "addPictures(", ");\n"


def render_review(review: Review) -> str:
    """The page. Its pictures are brought up to date on the way."""
    changed, unchanged = ([item for item in review.ranked if item.differs == side] for side in (True, False))
    pictures = _Pictures(review, dict.fromkeys(item.record for item in (*changed, *unchanged)))
    code = {kind: Path(__file__).with_suffix(f".{kind}").read_text("utf-8") for kind in ("css", "js")}
    return render_template(
        Path(__file__).with_suffix(".html"),
        code=code,
        digests={kind: hashlib.sha256(text.encode()).digest() for kind, text in code.items()},
        run=_run_title(list(review.data.results.values())),
        changed=changed,
        unchanged=unchanged,
        failed=review.failed,
        keys=pictures.keys,
        embedded=pictures.embedded,
        folder=PICTURES,
        version=DECISIONS_FORMAT,
    )


def _run_title(records: Sequence[Record]) -> str:
    def listed(names: Iterator[str]) -> str:
        return first_few(sorted(set(names)))

    if not records:
        return "no images"
    images = Path(os.path.commonpath([Path(each["image"]).parent for each in records])).name
    inputs = listed(Path(each.get("unary_root") or each["settings"]["unary"]).name for each in records)
    models = listed(Path(each["settings"]["model"]).name for each in records)
    return f"{images} with {inputs}, model {models}, lsm-seg {listed(each['version'] for each in records)}"


class _Pictures:
    """Those of the first records go into the page, and the others into a script each.

    Only new ones are drawn, and none stays of an image that has gone.

    Attributes:
        keys: of each record that has pictures.
        embedded: JSON, by key.
    """

    def __init__(self, review: Review, names: Iterable[str]) -> None:
        self._records, page = review.data.results, review.data.folder / "review.html"
        self._earlier = dict(_EMBEDDED.findall(page.read_text("utf-8", "replace"))) if page.is_file() else {}
        self._folder = page.with_name(PICTURES)
        shown = [name for name in names if os.path.lexists(self._records[name]["image"])]
        self._ids = {name: [item.id for item in review.items[name]] for name in shown}
        self.keys = {name: content_key(_PICTURES_FORMAT, ids) for name, ids in self._ids.items()}
        self.embedded: dict[str, str] = {}
        texts = (
            text for span in spans(len(shown), _AT_ONCE) for text in map_threads(self._text, shown[span])
        )
        room = _MOST_EMBEDDED
        for key, text in zip(self.keys.values(), texts, strict=True):
            if (room := room - len(text)) <= 0:
                break
            self.embedded[key] = text
        apart = [name for name, key in self.keys.items() if key not in self.embedded]
        map_threads(self._write, apart)
        for path in {*self._folder.glob("*.js")} - {*map(self._script, apart)}:
            if re.fullmatch("[0-9a-f]{32}", path.stem):
                path.unlink(missing_ok=True)
        with suppress(OSError):
            self._folder.rmdir()

    def _script(self, name: str) -> Path:
        return self._folder / f"{self.keys[name]}.js"

    def _text(self, name: str) -> str:
        if (text := self._earlier.get(self.keys[name], "{}")) != "{}":
            return text
        if (script := self._script(name)).is_file():
            return script.read_text("utf-8").removeprefix(_BEFORE).removesuffix(_AFTER)
        pictures = dict(zip(self._ids[name], _pictures(self._records[name]), strict=False))
        return json.dumps(pictures).replace("<", "\\u003c")

    def _write(self, name: str) -> None:
        if not self._script(name).is_file() and (text := self._text(name)) != "{}":
            with atomic_write(self._script(name)) as file:
                file.write(f"{_BEFORE}{text}{_AFTER}".encode())


def _pictures(record: Record) -> list[Record]:
    """For each item its photograph, and its labels before and after. Empty if the image has changed."""
    sketches, shape, pixels = [each.get("sketch") for each in record["review"]], tuple(record["shape"]), None
    if not all(sketches):
        return []
    if not all("photo" in each for each in sketches):
        try:
            image = read_raster(record["image"], len(shape) == 3, None, record["settings"].get("window"))
        except InputError:
            return []
        if image.shape != shape:
            return []
        pixels = as_rgb(image.pixels, image.reading)
    return [
        {
            "photo": each["photo"] if pixels is None else photo_of(pixels, each["window"]),
            "legend": each.get("legend", {}),
            **_deflated(each["labels"]),
        }
        for each in sketches
    ]


def _deflated(png: str) -> Record:
    """Browsers that resist fingerprinting add noise to the pixels of a picture that a page reads."""
    labels = Image.open(io.BytesIO(base64.b64decode(png)), formats=["PNG"])
    return {
        "size": [labels.width // 2, labels.height],
        "labels": base64.b64encode(zlib.compress(labels.tobytes())).decode(),
    }
