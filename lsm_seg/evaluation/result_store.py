"""Finished tallies on disk, so that a run that was killed goes on where it stopped."""

import io
import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.evaluation.accumulator import MetricSums

STORE_FORMAT = 1


def pack(tally: MetricSums) -> bytes:
    content = io.BytesIO()
    np.savez_compressed(content, **tally.arrays())
    return content.getvalue()


def _unpack(packed: bytes) -> MetricSums:
    with np.load(io.BytesIO(packed), allow_pickle=False) as arrays:
        return MetricSums.of(arrays)


class ResultStore:
    """Packed tallies under two keys: one for the image with its truth and scores, one for the model."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._open() as database:
            names = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
            if names and "tallies" not in names:
                raise InputError(f"{path} is another program's database; move it, or choose another -o")
            database.execute(
                "CREATE TABLE IF NOT EXISTS tallies (image, model, tally, PRIMARY KEY (image, model))"
            )

    def models_done(self, image: str) -> set[str]:
        with self._open() as database:
            return {
                model for (model,) in database.execute("SELECT model FROM tallies WHERE image = ?", [image])
            }

    def add(self, image: str, packed: Mapping[str, bytes]) -> None:
        with self._open() as database:
            rows = [(image, model, tally) for model, tally in packed.items()]
            database.executemany("REPLACE INTO tallies VALUES (?, ?, ?)", rows)

    def tallies(self, images: list[str], model: str) -> list[MetricSums]:
        packed = self.packed(images, model)
        with self._reporting():
            return [_unpack(each) for each in packed]

    def packed(self, images: list[str], model: str) -> list[bytes]:
        query = "SELECT tally FROM tallies WHERE image = ? AND model = ?"
        with self._open() as database:
            return [database.execute(query, [image, model]).fetchone()[0] for image in images]

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with self._reporting(), closing(sqlite3.connect(self._path, timeout=60)) as database, database:
            yield database

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise InputError(f"cannot keep progress in {self._path}: {error}") from error
        except (sqlite3.DatabaseError, BadZipFile, zlib.error) as error:
            raise InputError(f"{self._path} is damaged ({error}); delete it to start afresh") from error
