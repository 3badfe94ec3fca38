"""Filing new grains as entries. It follows a cursor, so it sees every door and every process."""

import json
import math
import time

from ....oms.grain import Grain, read_trusted
from ...memory.entries import (
    HIGHLIGHT,
    NAMESPACE,
    PARTS,
    SEARCHED,
    Entry,
    entries_of,
    searched_text,
)
from ..bulk import insert_rows
from ..connection import LocalDatabase

PAUSE_S = 0.03  # between the commits of a long job, for a gateway to take its turn
_CURSOR = "memory_filed"
_GRAINS_A_COMMIT = 4000
_COLUMNS = ("id", *Entry._fields, "strip", "length", "spaced")
_CANDIDATES = (
    "FROM grains NOT INDEXED WHERE id > ? AND id <= ?"
    " AND key_id IS NULL AND ended_ms IS NULL AND NOT is_source"
    f" AND (namespace = '{NAMESPACE}'"
    " OR (type = 'observation' AND device IS NULL AND object GLOB '*[^-0-9.]*'))"
)


class Filing:
    def __init__(self, database: LocalDatabase) -> None:
        self._database = database
        self._seen = 0

    def catch_up(self, decoded: dict[bytes, Grain]) -> None:
        """It takes the grains that it finds in `decoded`, by their bytes, out of that."""
        database = self._database
        last = database.one("SELECT max(id) FROM grains") or 0
        if last <= self._seen:
            return
        at = max(self._seen, database.setting(_CURSOR) or 0)
        while first := database.one(f"SELECT id {_CANDIDATES} ORDER BY id LIMIT 1", (at, last)):
            with database.transaction():
                start = max(first - 1, database.setting(_CURSOR) or 0)
                at = max(start, min(start + _GRAINS_A_COMMIT, last))
                self._file(start, at, decoded)
                database.set(_CURSOR, at)
            if last - at > _GRAINS_A_COMMIT:
                time.sleep(PAUSE_S)
        self._seen = last

    def _file(self, after: int, last: int, decoded: dict[bytes, Grain]) -> None:
        database, rows, highlights = self._database, [], []
        for grain_id, blob in database.all(f"SELECT id, blob {_CANDIDATES}", (after, last)):
            grain = decoded.pop(blob) if blob in decoded else read_trusted(blob)
            for part, entry in enumerate(entries_of(grain)):
                row = _row(grain_id * PARTS + part, entry)
                if entry.kind == HIGHLIGHT:
                    source = bytes.fromhex(json.loads(entry.detail or "")["source"])
                    highlights.append((row[0], source, entry.text))
                if entry.key is None:
                    rows.append(row)
                elif self._make_way(entry):
                    self._insert([row])
        self._insert(rows)
        new = "FROM memories m WHERE id >= ? AND length IS NOT NULL"
        start = ((after + 1) * PARTS,)
        database.run(
            f"INSERT INTO memory_words (rowid, text) SELECT id, coalesce(spaced, text) {new}", start
        )
        database.run_many(  # a highlight has the words of its source, and so its vector
            "INSERT OR IGNORE INTO memory_vectors SELECT ?, supplied, scale, coarse, fine"
            " FROM memory_vectors CROSS JOIN memories USING (id)"
            f" WHERE id = (SELECT id * {PARTS} FROM grains WHERE address = ?) AND text = ?",
            highlights,
        )
        database.run(
            f"INSERT OR IGNORE INTO memory_jobs SELECT 'embed', id {new}"
            " AND NOT EXISTS (SELECT 1 FROM memory_vectors WHERE id = m.id)",
            start,
        )

    def _make_way(self, entry: Entry) -> bool:
        """Removes an earlier revision. False if a later one is there."""
        sql = "SELECT id, revision, address FROM memories WHERE key = ?"
        for row_id, revision, address in self._database.all(sql, (entry.key,)):
            if (revision, address.hex()) > (entry.revision, entry.address):
                return False
            if row_id >= ((self._database.setting(_CURSOR) or 0) + 1) * PARTS:
                # Its words are not filed yet, and the index must not be told to forget them.
                self._database.run("UPDATE memories SET length = NULL WHERE id = ?", (row_id,))
            self._database.run("DELETE FROM memories WHERE id = ?", (row_id,))
        return True

    def _insert(self, rows: list[tuple[object, ...]]) -> None:
        insert_rows(self._database, "memories", _COLUMNS, rows)


def _row(row_id: int, entry: Entry) -> tuple[object, ...]:
    spaced = searched_text(entry.text)
    return (
        row_id,
        bytes.fromhex(entry.address),
        *entry[1:12],
        entry.episode and bytes.fromhex(entry.episode),
        *entry[13:],
        math.floor(entry.x),
        len(spaced.split()) if entry.kind in SEARCHED else None,
        None if spaced == entry.text else spaced,
    )
