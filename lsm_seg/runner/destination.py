"""Where one input's files go, what may be replaced there, and how they are written together."""

import filecmp
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from filelock import FileLock
from PIL import Image

from lsm_seg._base.atomic import PARTIAL_SUFFIX, atomic_write, writing
from lsm_seg._base.cache import checksum, content_key
from lsm_seg._base.errors import InputError
from lsm_seg.data.windows import Large, LazyArray
from lsm_seg.formats.npy import write_npy
from lsm_seg.formats.pictures import write_png
from lsm_seg.runner.records import (
    RECORD_FORMAT,
    Record,
    is_as_recorded,
    is_damaged,
    read_record,
    record_bytes,
)

# A function writes into the file that it is given. A Path is a finished file, which is moved into place.
Content = Large | Image.Image | bytes | str | Path | Callable[[BinaryIO], Any]
Kinds = Mapping[str, tuple[str, ...]]  # For each kind of output, the endings that its files may have.

LOCKS = ".lsm-locks"
# A person's work may be in these, so only a run that writes them anew replaces them.
_LASTING = ("cutout.png", "refined.json", "refined.geojson", "labelme.json", "txt", "classes.png")


@dataclass(frozen=True)
class Destination:
    """The files `prefix + ending` in `folder`, and the record that is written last and vouches for them.

    Attributes:
        image: the input: an image file, or the folder of the images in `covered`.
        beside: the files that were paired with the image.
        formerly: where the record says that this same input was, if it has moved.
        is_set: whether the files make up a set, in which no earlier one may stay.
    """

    image: Path
    folder: Path
    prefix: str
    record_name: str
    kinds: Kinds
    force: bool = False
    beside: tuple[Path, ...] = ()
    covered: tuple[Path, ...] = ()
    formerly: str | None = None
    is_set: bool = False

    @property
    def name(self) -> str:
        return self.prefix.removesuffix(".")

    @property
    def record_path(self) -> Path:
        return self.folder / self.record_name

    @property
    def endings(self) -> list[str]:
        return [ending for endings in self.kinds.values() for ending in endings]

    def output(self, ending: str) -> Path:
        return self.folder / f"{self.prefix}{ending}"

    @cached_property
    def digest(self) -> str:
        return content_key(*self.covered or [self.image] * (not self.image.is_dir()))

    def earlier(self) -> Record | None:
        """The record here, or that of a run that was killed as it renamed its files."""
        record = read_record(self.record_path)
        if record == {} and (pending := read_record(self._staged(self.record_path))):
            return pending | {"key": None, "unfinished": True}
        return record

    def touched(self) -> list[Path]:
        """Every file that `write` may replace or remove."""
        endings = dict.fromkeys([*self.endings, *self._stale(self.earlier() or {})])
        return [*map(self.output, endings), self.record_path]

    def is_finished(self, key: str, outputs: Collection[str] = ()) -> bool:
        """Whether the record is of this very work, and the files that are asked for are still whole."""
        record = self.earlier()
        if self.force or not record or (record.get("format"), record.get("key")) != (RECORD_FORMAT, key):
            return False
        if not set(outputs) <= set(record.get("outputs", ())) or not self._owns(record):
            return False
        asked = record["files"].keys() & set(self.endings)
        return all(is_as_recorded(self.output(ending), record, ending) for ending in asked)

    def amend(self, change: Callable[[Record], Record]) -> None:
        """Bring a finished record up to date, as with where its inputs now lie."""
        with suppress(InputError), locked(self.record_path):
            if (record := read_record(self.record_path)) and self._owns(record):
                content = record_bytes(change(record) | self._origin(), self.folder)
                if content != self.record_path.read_bytes():
                    with atomic_write(self.record_path) as file:
                        file.write(content)

    def check(self, *, repeatable: bool = False) -> None:
        """Raise if writing would lose a file.

        Files without a record may be an earlier result. If the work is `repeatable` and they look like a
        whole one, they pass here, and `write` goes ahead only if it has the very same bytes for them.
        """
        if not self._losses():
            return
        with locked(self.record_path):  # Another run may have been halfway through writing.
            losses = self._losses()
            whole = all(any(self.output(each).is_file() for each in kind) for kind in self.kinds.values())
            if repeatable and whole and self.earlier() == {}:
                losses = {path: why for path, why in losses.items() if not path.is_file() or is_damaged(path)}
            _refuse(losses)

    def write(self, contents: Mapping[str, Content | None], record: Mapping[str, Any] | None = None) -> None:
        """Replace the files, given by ending, and the record, only once all of the new ones are on disk.

        An earlier file whose content is now None is removed. So are an image's other files, unless the
        record's `key` shows them to be of the same result.
        """
        assert set(contents) <= set(self.endings), "every output must be planned"
        files = {ending: content for ending, content in contents.items() if content is not None}
        staged = {self.output(ending): self._staged(self.output(ending)) for ending in files}
        pending = self._staged(self.record_path)
        with locked(self.record_path):
            try:
                for (path, draft), content in zip(staged.items(), files.values(), strict=True):
                    with writing(path):
                        path.parent.mkdir(parents=True, exist_ok=True)
                        _save(content, draft)
                losses = self._losses()  # The folder may have changed since the plan.
                _refuse({path: why for path, why in losses.items() if not _same(path, staged.get(path))})
                earlier = self.earlier() or {}
                dropped = contents.keys() & earlier.get("files", {})
                same = record and record.get("key") and record["key"] == earlier.get("key")
                outdated = () if same else self._stale(earlier)
                stale = [ending for ending in (*outdated, *dropped) if ending not in files]
                with atomic_write(pending) as file:
                    file.write(record_bytes(self._record(record or {}, earlier, files, stale), self.folder))
                for path in [*map(self.output, stale), self.record_path]:
                    path.unlink(missing_ok=True)
                for path, draft in staged.items():
                    draft.replace(path)
            finally:
                for ending in self.endings:  # With whatever a killed run left.
                    with suppress(OSError):
                        self._staged(self.output(ending)).unlink()
            pending.replace(self.record_path)

    def _record(
        self, told: Mapping[str, Any], earlier: Record, endings: Collection[str], stale: Collection[str]
    ) -> Record:
        drafts = {ending: self._staged(self.output(ending)) for ending in endings}
        facts: dict[str, Record] = {
            "files": {ending: draft.stat().st_size for ending, draft in drafts.items()},
            "checksums": {ending: checksum(draft) for ending, draft in drafts.items()},
        }
        if self._owns(earlier):  # What is not stale stays, and stays ours.
            for part, new in facts.items():
                old = earlier.get(part, {}).items()
                facts[part] = {name: value for name, value in old if name not in stale} | new
        return {"program": "lsm-seg", "format": RECORD_FORMAT, **told, **self._origin(), **facts}

    def _origin(self) -> Record:
        return {"image": str(self.image), "digest": self.digest, "beside": list(map(str, self.beside))}

    def _owns(self, record: Record) -> bool:
        return record.get("image") in (str(self.image), self.formerly)

    def _stale(self, record: Record) -> list[str]:
        """An image's or a set's earlier files, which would pass for this run's. A report's would not."""
        endings = record.get("files", ())
        if self.prefix:
            return [ending for ending in endings if Path(ending).name == ending and ending not in _LASTING]
        own = endings if self.is_set and self._owns(record) else ()
        return [name for name in own if self.output(name).resolve().is_relative_to(self.folder)]

    def _losses(self) -> dict[Path, str]:
        """The files that may not be replaced, each with the reason."""
        if self.force:
            losses = {path: "is a folder; choose another -o" for path in self.touched() if path.is_dir()}
        else:
            losses = self._strangers()
        record = self.earlier()
        # An image has other names to go to, so not even --force takes another's.
        if record and not self._owns(record) and self.prefix:
            return {self.record_path: f"now belongs to {record.get('image')}; run the command again"}
        return losses

    def _strangers(self) -> dict[Path, str]:
        record, way_out = self.earlier(), "; move it, choose another -o, or replace it with --force"
        if record is None:
            return {self.record_path: f"is not in lsm-seg's records{way_out}"}
        strangers = {}
        for ending in dict.fromkeys([*self.endings, *self._stale(record)]):
            if not os.path.lexists(path := self.output(ending)):
                continue
            if ending not in record.get("files", ()):
                strangers[path] = f"is not in lsm-seg's records{way_out}"
            elif not self._owns(record):
                strangers[path] = f"was written for {record.get('image')}{way_out}"
            elif not (record.get("unfinished") or is_as_recorded(path, record, ending) or is_damaged(path)):
                strangers[path] = f"was changed after lsm-seg wrote it{way_out}"
        return strangers

    @contextmanager
    def work_folder(self) -> Iterator[Path]:
        """A hidden folder that one run has at a time. If the block fails, only finished tiles stay in it."""
        folder = self._staged(self.record_path).with_suffix(".tiles")
        with locked(self.record_path):
            folder.mkdir(exist_ok=True)
            try:
                yield folder
                shutil.rmtree(folder)
            finally:
                with suppress(OSError):
                    for copy in filter(Path.is_file, folder.iterdir()):
                        copy.unlink()
                    folder.rmdir()

    @staticmethod
    def _staged(path: Path) -> Path:
        """Short, however long the name; and the same in every run, so leftovers need no search."""
        return path.with_name(f".lsm-seg-{content_key(path.name.casefold())[:16]}{PARTIAL_SUFFIX}")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Lock files must stay, so the files of a folder share a few thousand of them."""
    lock = path.parent / LOCKS / content_key(path.name.casefold())[:3]
    with writing(path), FileLock(lock, is_singleton=True):
        yield


def _refuse(losses: Mapping[Path, str]) -> None:
    for path, why in losses.items():
        raise InputError(f"{path} {why}")


def _same(path: Path, draft: Path | None) -> bool:
    return draft is not None and path.is_file() and filecmp.cmp(path, draft, shallow=False)


def _save(content: Content, path: Path) -> None:
    path.unlink(missing_ok=True)
    if isinstance(content, Path):
        shutil.move(content, path)
        return
    with path.open("x+b") as file:
        if isinstance(content, np.ndarray | LazyArray):
            write_npy(file, content)
        elif isinstance(content, Image.Image):
            write_png(file, np.asarray(content))
        elif callable(content):
            content(file)
        else:
            file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
