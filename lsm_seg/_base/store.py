"""The store of finished work, so that a run that was killed goes on where it stopped."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from lsm_seg._base.errors import InputError

STORE_FORMAT = 3


class ResultStore:
    """Small results under two keys: one for an image or tile, and one for the settings."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "progress.sqlite"
        folder.mkdir(parents=True, exist_ok=True)
        with self._open() as database:
            names = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
            if names and "tallies" not in names:
                raise InputError(f"{self.path} is another program's database; move it, or choose another -o")
            database.execute(
                "CREATE TABLE IF NOT EXISTS tallies (image, model, tally, PRIMARY KEY (image, model))"
            )

    def done(self, item: str) -> set[str]:
        """The settings for which the item has a result."""
        with self._open() as database:
            return {key for (key,) in database.execute("SELECT model FROM tallies WHERE image = ?", [item])}

    def add(self, item: str, results: Mapping[str, bytes]) -> None:
        with self._open() as database:
            database.executemany(
                "REPLACE INTO tallies VALUES (?, ?, ?)", [(item, *row) for row in results.items()]
            )

    def get(self, items: list[str], settings: str) -> list[bytes]:
        query = "SELECT tally FROM tallies WHERE image = ? AND model = ?"
        with self._open() as database:
            return [database.execute(query, [item, settings]).fetchone()[0] for item in items]

    def damaged(self, error: Exception) -> InputError:
        return InputError(f"{self.path} is damaged ({error}); delete it to start afresh")

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                yield database
        except sqlite3.OperationalError as error:
            raise InputError(f"cannot keep progress in {self.path}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise self.damaged(error) from error
