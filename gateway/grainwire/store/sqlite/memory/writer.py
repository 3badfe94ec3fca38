"""Committing the memory's observations, one batch at a time or through a journal.

A commit of grains dirties a page in each of some twenty tables and indexes. So in a burst each
batch is committed as one row of a journal, just as durably, and the journal becomes grains in bulk:
within the flush interval, or after a crash as soon as anything opens the store.
"""

import json
from collections.abc import Sequence
from contextlib import suppress

import msgpack

from ....oms.grain import Grain, read_trusted
from ....times import now_ms
from ...database import StoreError
from ...memory.entries import NAMESPACE, PARTS, Entry
from ...memory.index import Added, MemoryWriter
from ...writing import Writing
from ..connection import LocalDatabase
from ..grains import LocalGrains
from ..replica import Replica
from .tiers import HAS_GIST, IS_OURS
from .where import AMONG, COLUMNS, entry_from

_IS_EVIDENCE = (
    "EXISTS (SELECT 1 FROM links l CROSS JOIN grains c ON c.id = l.grain"
    f" WHERE l.target = m.address AND c.namespace IS NOT '{NAMESPACE}')"
)
_IS_UNEXTRACTED = "EXISTS (SELECT 1 FROM memory_jobs WHERE job = 'extract' AND id = m.id)"


class LocalWriter(MemoryWriter):
    def __init__(self, database: LocalDatabase, grains: LocalGrains, writing: Writing) -> None:
        self._database = database
        self._grains = grains
        self._writing = writing
        self._decoded: dict[bytes, Grain] = {}  # of the journal, by their bytes
        self.last_stored: dict[bytes, Grain] = {}  # so that filing need not decode them again

    def journalled(self) -> int:
        return len(self._decoded)

    def append(self, batch: Sequence[Added]) -> None:
        packed = msgpack.packb([(added.grain.data, *added[1:]) for added in batch])
        with self._database.transaction():
            self._database.run("INSERT INTO memory_journal (batch) VALUES (?)", (packed,))
        self._decoded |= {added.grain.data: added.grain for added in batch}

    def empty(self, then: Sequence[Added] = ()) -> None:
        database = self._database
        if then or database.one("SELECT 1 FROM memory_journal LIMIT 1"):
            with self._writing.transaction():
                held = [
                    Added(self._decoded.get(data) or read_trusted(data), *rest)
                    for (packed,) in database.all("SELECT batch FROM memory_journal ORDER BY id")
                    for data, *rest in msgpack.unpackb(packed)
                ]
                if held:
                    database.run("DELETE FROM memory_journal")
                self._store([*held, *then])
        self._decoded = {}

    def recover(self) -> None:
        with suppress(StoreError):
            self.empty()

    def archivable(
        self, before: float, spare_unextracted: bool, after: int, count: int
    ) -> dict[int, str]:
        sql = (
            "SELECT id, address FROM memories m NOT INDEXED WHERE id > ? AND kind = 'observation'"
            f" AND time < ? AND {HAS_GIST} AND {IS_OURS} AND NOT {_IS_EVIDENCE}"
            f" AND NOT (? AND {_IS_UNEXTRACTED}) ORDER BY id LIMIT ?"
        )
        rows = self._database.all(sql, (after, before, spare_unextracted, count))
        return {row_id: digest.hex() for row_id, digest in rows}

    def mentions(self, word: str, at_most: int) -> int:
        sql = "SELECT count(*) FROM (SELECT 1 FROM memory_words(?) LIMIT ?)"
        return int(self._database.one(sql, (f'"{word}"', at_most)))

    def unextracted(self, after: int, count: int) -> dict[int, Entry]:
        sql = f"SELECT id, {COLUMNS} FROM memory_jobs CROSS JOIN memories USING (id)"
        sql += " WHERE job = ? AND id > ? ORDER BY id LIMIT ?"
        return {
            row[0]: entry_from(row[1:])
            for row in self._database.all(sql, ("extract", after, count))
        }

    def extracted(self, ids: Sequence[int]) -> set[int]:
        return finish_jobs(self._database, "extract", ids)

    def is_replicated(self, row_id: int) -> bool:
        return Replica(self._database).has_sent(f"grain {row_id}")

    def _store(self, batch: list[Added]) -> None:
        if not batch:
            return
        # Each has a nonce, and no source, tag, person, consent or policy, so no rule can refuse it.
        rows = self._grains.insert_many([added.grain for added in batch], None, now_ms())
        self.last_stored = {added.grain.data: added.grain for added in batch}
        stored = [(row * PARTS, added) for row, added in zip(rows, batch, strict=True)]
        self._database.run_many(
            "INSERT INTO memory_vectors SELECT ?1, 1, ?2, ?3, ?4 WHERE length(?3) ="
            " (SELECT json_extract(value, '$[1]') FROM settings WHERE name = 'memory_model')",
            [(row_id, *added.vector) for row_id, added in stored if added.vector],
        )
        self._database.run_many(
            "INSERT INTO memory_jobs VALUES ('extract', ?)",
            [(row_id,) for row_id, added in stored if added.has_entities],
        )


def finish_jobs(database: LocalDatabase, job: str, ids: Sequence[int]) -> set[int]:
    where, values = f"FROM memory_jobs WHERE job = ? AND {AMONG}", (job, json.dumps(ids))
    waiting = {row_id for (row_id,) in database.all(f"SELECT id {where}", values)}
    database.run(f"DELETE {where}", values)
    return waiting
