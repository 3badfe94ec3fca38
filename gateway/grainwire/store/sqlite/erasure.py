"""Removing a grain from SQLite so that no page, index, log or content file keeps any of it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from ...oms.shape import shape_of
from ..content import FileContent
from ..erasure import Shredder
from .connection import LocalDatabase
from .devices import LocalQuarantine
from .grains import LocalGrains
from .memory import kept
from .segment_rows import TABLES


class LocalShredder(Shredder):
    def __init__(
        self,
        database: LocalDatabase,
        grains: LocalGrains,
        quarantine: LocalQuarantine,
        content: FileContent,
    ) -> None:
        self._database = database
        self._grains = grains
        self._quarantine = quarantine
        self._content = content
        self._named: set[str] | None = None  # by the grains removed in this transaction, if any

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with self._database.transaction():
                yield
            if self._named is not None:
                self._content.release(self._named)
                # The full-text indexes and the log keep what was deleted until they are rewritten.
                for index in ("words", "memory_words"):
                    self._database.run(f"INSERT INTO {index} ({index}) VALUES ('optimize')")
                self._database.all("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            self._named = None

    def shred(self, row_id: int, kind: str) -> None:
        targets = self._database.all("SELECT target FROM links WHERE grain = ?", (row_id,))
        self._begin().update(target.hex() for (target,) in targets)
        self._grains.remove(row_id, kind)
        kept.shred(self._database, None if kind == "erase" else row_id)

    def shred_quarantined(self, data: bytes) -> None:
        self._begin()
        self._quarantine.drop_containing(data)

    def shred_sensors(self, subject: str) -> None:
        database = self._database
        database.run("DELETE FROM rollups WHERE instr(detail, ?)", (f"{json.dumps(subject)}:",))
        used = " AND ".join(f"id NOT IN (SELECT shape FROM {table})" for table in TABLES)
        sql = f"SELECT id, device, sample FROM shapes WHERE instr(sample, ?) AND {used}"
        for row_id, device, sample in database.all(sql, (subject.encode(),)):
            if (shape := shape_of(sample)).payload.get("s") == subject:
                self._begin()
                database.run("DELETE FROM shapes WHERE id = ?", (row_id,))
                database.run("DELETE FROM stays WHERE shape = ?", (row_id,))
                database.run(
                    "DELETE FROM rollups WHERE (device, observer_id) = (?1, ?2) AND NOT EXISTS"
                    " (SELECT 1 FROM shapes WHERE (device, observer_id) = (?1, ?2))",
                    (device, shape.observer_id),
                )

    def _begin(self) -> set[str]:
        self._database.run("PRAGMA secure_delete = ON")
        self._named = self._named or set()
        return self._named
