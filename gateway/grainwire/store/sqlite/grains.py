"""The rows of a gateway's whole grains, and the queries that find them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...oms.grain import Grain
from ..audit import Seal
from ..filter import EXACT, Filter
from ..grains import (
    POLICY_MARKS,
    Grains,
    Only,
    Row,
    RowOrder,
    State,
    address_range,
    fingerprint,
    indexed,
    links,
    opened_row,
    stored_state,
)
from ..vault import Vault
from .audit import LocalAudit
from .connection import LocalDatabase
from .summaries import note_grain

_ORDERS = {
    "arrival": "id",
    "address": "address",
    "oldest": "time_ms, id",
    "newest": "time_ms DESC, id DESC",
}
_ONLY = {None: "1", "private": "key_id IS NOT NULL", "changed": "state IS NOT NULL"}
_INSERT = (
    f"INSERT INTO grains (id, address, time_ms, stored_ms, key_id, blob, {', '.join(EXACT)})"
    f" VALUES (?, ?, ?, ?, ?, ?{', ?' * len(EXACT)})"
)


class LocalGrains(Grains):
    def __init__(self, database: LocalDatabase, audit: LocalAudit, vault: Vault) -> None:
        self._database = database
        self._audit = audit
        self._vault = vault

    def count(self) -> int:
        return int(self._database.one("SELECT count(*) FROM grains"))

    def find(self, address: str) -> Row | None:
        return next(self.select("address = ?", bytes.fromhex(address)), None)

    def select(self, where: str, *values: object) -> Iterator[Row]:
        """For this package alone."""
        sql = f"SELECT id, key_id, stored_ms, blob, state FROM grains WHERE {where}"
        return filter(None, (opened_row(self._vault, *r) for r in self._database.each(sql, values)))

    def numbered(self, row_id: int) -> Row | None:
        return next(self.select("id = ?", row_id), None)

    def starting_with(self, prefix: str, limit: int) -> list[Row]:
        return list(self.select("address BETWEEN ? AND ? LIMIT ?", *address_range(prefix), limit))

    def under_key(self, key_id: str) -> list[Row]:
        return list(self.select("key_id = ?", key_id))

    def without_key(self) -> list[int]:
        """The ids of the rows whose keys have been destroyed, as after a restore."""
        rows = self._database.each("SELECT id, key_id, blob FROM grains WHERE key_id IS NOT NULL")
        return [row[0] for row in rows if self._vault.open(*row[1:]) is None]

    def protected_facts(self) -> list[Row]:
        marked = " OR ".join(["key_id IS NOT NULL", *["instr(blob, ?)"] * len(POLICY_MARKS)])
        return list(self.select(f"type = 'fact' AND ({marked})", *POLICY_MARKS))

    def checkpoints(self) -> Iterator[Row]:
        return self.select("type = 'state' AND ended_ms IS NULL ORDER BY id DESC")

    def is_latest_checkpoint(self, row: Row, tasks: Iterable[str]) -> bool:
        """Of its robot, by time or by arrival; or of any of these goals or runs."""
        robots = "SELECT 1 FROM grains a, grains b WHERE a.id = ? AND b.type = 'state'"
        for later in ("b.time_ms > a.time_ms", "b.id > a.id"):
            if not self._database.one(
                f"{robots} AND b.subject IS a.subject AND {later} LIMIT 1", (row.id,)
            ):
                return True
        sql = "SELECT 1 FROM links CROSS JOIN grains ON id = grain"
        sql += " WHERE target = ? AND grain > ? AND type = 'state' LIMIT 1"
        return any(not self._database.one(sql, (bytes.fromhex(task), row.id)) for task in tasks)

    def matching(
        self, wanted: Filter, order: RowOrder, only: Only = None, after: int = 0
    ) -> Iterator[Row]:
        where, values = self._where(wanted)
        where += f" AND id > {after:d}" if after else ""
        for row in self.select(f"{where} AND {_ONLY[only]} ORDER BY {_ORDERS[order]}", *values):
            if row.key_id is None or wanted.matches(row.grain.fields):
                yield row

    def count_matching(self, wanted: Filter) -> int:
        where, values = self._where(wanted)
        sql = f"SELECT count(*) FROM grains WHERE {where} AND key_id IS NULL"
        private = sum(1 for _ in self.matching(wanted, "arrival", "private"))
        return int(self._database.one(sql, values)) + private

    def with_words(self, words: list[str], wanted: Filter, end: int) -> tuple[list[Row], int]:
        where, values = self._where(wanted)
        sql = f"FROM words CROSS JOIN grains ON id = words.rowid WHERE words MATCH ? AND {where}"
        values = [" ".join(f'"{word}"' for word in words), *values]
        total = self._database.one(f"SELECT count(*) {sql}", values)
        best = self._database.all(f"SELECT id {sql} ORDER BY rank, id LIMIT ?", [*values, end])
        return [row for (row_id,) in best if (row := self.numbered(row_id))], total

    def seal_of(self, digest: bytes) -> Seal | None:
        sql = "SELECT id, stored_ms, key_id, blob FROM grains WHERE address = ?"
        for row_id, *held in self._database.all(sql, (digest,)):
            return self._audit.seal(f"grain {row_id}", "put", 1, fingerprint(*held))
        return None

    def linking_to(self, address: str, kind: int) -> list[Row]:
        where = "id IN (SELECT grain FROM links WHERE target = ? AND kind = ?)"
        return list(self.select(where, bytes.fromhex(address), kind))

    def is_cited(self, address: str) -> bool:
        sql = "SELECT 1 FROM links WHERE target = ? LIMIT 1"
        return bool(self._database.one(sql, (bytes.fromhex(address),)))

    def superseded_by(self, address: str) -> list[Row]:
        return list(self.select("successor = ? ORDER BY id", bytes.fromhex(address)))

    def insert(self, grain: Grain, key_id: str | None, stored_ms: int) -> Row:
        # After a restore, a row may be left whose key was destroyed.
        sql = "SELECT id FROM grains WHERE address = ?"
        for (dead,) in self._database.all(sql, (bytes.fromhex(grain.address),)):
            self.remove(dead, "erase")
        (row_id,) = self.insert_many([grain], key_id, stored_ms)
        return Row(row_id, key_id, stored_ms, grain, State())

    def insert_many(self, grains: Sequence[Grain], key_id: str | None, stored_ms: int) -> range:
        """None of them may be stored already. Returns their rows' ids."""
        database, rows, tagged, linked, worded, recorded = self._database, [], [], [], [], []
        first = database.last_id("grains") + 1
        for row_id, grain in enumerate(grains, first):
            blob = self._vault.seal(key_id, grain.data)
            values, own_tags, words = indexed(grain, key_id is not None)
            digest = bytes.fromhex(grain.address)
            rows.append((row_id, digest, grain.time_ms, stored_ms, key_id, blob, *values))
            tagged += [(row_id, tag) for tag in own_tags]
            linked += [(row_id, *link) for link in links(grain)]
            worded += [(row_id, words)] if words else []
            recorded.append((f"grain {row_id}", fingerprint(stored_ms, key_id, blob)))
        for sql, each in (
            (_INSERT, rows),
            ("INSERT INTO tags VALUES (?, ?)", tagged),
            ("INSERT INTO links VALUES (?, ?, ?)", linked),
            ("INSERT INTO words (rowid, text) VALUES (?, ?)", worded),
        ):
            if each:
                database.run_many(sql, each)
        if key_id is None:
            for row_id, grain in enumerate(grains, first):
                note_grain(database, row_id, grain)
        self._audit.append_many("put", recorded)
        return range(first, first + len(grains))

    def change(self, row: Row, kind: str, **changes: Any) -> None:
        stored = stored_state(self._vault, row.key_id, row.state._replace(**changes))
        sql = "UPDATE grains SET state = ?, successor = ?, ended_ms = ?, is_source = ? WHERE id = ?"
        self._database.run(sql, (*stored, row.id))
        self._audit.append(kind, f"grain {row.id}", fingerprint(*stored))

    def remove(self, row_id: int, kind: str) -> None:
        for table, column in (
            ("tags", "grain"),
            ("links", "grain"),
            ("words", "rowid"),
            ("grains", "id"),
        ):
            self._database.run(f"DELETE FROM {table} WHERE {column} = ?", (row_id,))
        self._audit.append(kind, f"grain {row_id}")

    def _where(self, wanted: Filter) -> tuple[str, list[Any]]:
        """A private grain shows only its type and time, so the rest is checked once it is open."""
        exact = wanted.exact()
        tests: dict[str, Any] = {
            "type = ?": exact.pop("type", None),
            "time_ms >= ?": wanted.since_ms,
            "time_ms < ?": wanted.until_ms,
            "stored_ms <= ?": wanted.as_of_ms,
        }
        if wanted.user_id is not None:
            keys = self._vault.keys_of(user_id=wanted.user_id)
            tests["key_id IN (SELECT value FROM json_each(?))"] = json.dumps(keys)
        if not wanted.superseded:
            moment = 2**62 if wanted.as_of_ms is None else wanted.as_of_ms
            tests["(ended_ms IS NULL OR ended_ms > ?)"] = moment
        tests = {test: value for test, value in tests.items() if value is not None}
        public = [f"{name} = ?" for name in exact]
        public += ["id IN (SELECT grain FROM tags WHERE tag = ?)"] * len(wanted.tags)
        clauses = ["NOT is_source", *tests]
        clauses += [f"(key_id IS NOT NULL OR {' AND '.join(public)})"] if public else []
        return " AND ".join(clauses), [*tests.values(), *exact.values(), *wanted.tags]
