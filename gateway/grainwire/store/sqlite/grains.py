"""The rows of a gateway's whole grains, and the queries that find them."""

import json
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ...oms.fields import context_of, standard_type
from ...oms.grain import Grain
from ..audit import LOSS, Seal
from ..damage import REPAIR, UNREADABLE
from ..database import DamagedError
from ..filter import EXACT, STAMPED, Filter, tags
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
    searched_texts,
    stored_state,
)
from ..keys import PUT_BACK
from ..readings.corrections import MARK
from ..vault import Vault
from ..words import POORLY_INDEXED
from .audit import LocalAudit
from .bulk import insert_columns, insert_rows
from .connection import LocalDatabase
from .summaries import note_grain

_ORDERS = {
    "arrival": "id",
    "address": "address",
    "oldest": "time_ms, id",
    "newest": "time_ms DESC, id DESC",
}
_ONLY = {None: "1", "private": "key_id IS NOT NULL", "changed": "state IS NOT NULL"}
# The lengths tell quickly that a text is ASCII.
_POORLY_INDEXED = (
    f"(length(text) < length(CAST(text AS BLOB)) AND text GLOB '*[{POORLY_INDEXED}]*')"
)
_ASKED_AT_ONCE = 500
_ROW = "id, key_id, stored_ms, blob, state"
SET_STATE = "UPDATE grains SET state = ?, successor = ?, ended_ms = ?, is_source = ? WHERE id = ?"
_INSERTED = ("id", "address", "time_ms", "stored_ms", "key_id", "blob", *EXACT)
_WORTH_COLUMNS = 8  # grains

_Indexed = tuple[list[Sequence[str | None]], Sequence[Iterable[str]], Sequence[str]]


class LocalGrains(Grains):
    def __init__(self, database: LocalDatabase, audit: LocalAudit, vault: Vault) -> None:
        self._database = database
        self._audit = audit
        self._vault = vault

    def count(self) -> int:
        return int(self._database.one("SELECT count(*) FROM grains"))

    def find(self, address: str) -> Row | None:
        return next(self.select("address = ?", bytes.fromhex(address)), None)

    def among(self, digests: Sequence[bytes]) -> set[bytes]:
        """Those that have a row."""
        found: set[bytes] = set()
        for start in range(0, len(digests), _ASKED_AT_ONCE):
            asked = list(map(bytearray, digests[start : start + _ASKED_AT_ONCE]))  # quicker to bind
            sql = f"SELECT address FROM grains WHERE address IN (?{', ?' * (len(asked) - 1)})"
            found.update(digest for (digest,) in self._database.all(sql, asked))
        return found

    def select(self, where: str, *values: object) -> Iterator[Row]:
        """For this package alone. It raises at damage, so no policy can hide behind any."""
        sql = f"SELECT address, {_ROW} FROM grains WHERE {where}"
        return filter(None, (self._opened(*row) for row in self._database.each(sql, values)))

    def numbered(self, row_id: int) -> Row | None:
        return next(self.select("id = ?", row_id), None)

    def if_sound(self, row_id: int) -> Row | None:
        try:
            return self.numbered(row_id)
        except DamagedError:
            self._database.skips.add(f"grain {row_id}")
            return None

    def starting_with(self, prefix: str, limit: int) -> list[Row]:
        return list(self.select("address BETWEEN ? AND ? LIMIT ?", *address_range(prefix), limit))

    def under_key(self, key_id: str) -> list[Row]:
        return list(self.select("key_id = ?", key_id))

    def keys_in_use(self) -> dict[str, int]:
        """How many grains each key of personal data encrypts."""
        sql = "SELECT key_id, count(*) FROM grains WHERE key_id IS NOT NULL GROUP BY key_id"
        return dict(self._database.all(sql))

    def locked(self) -> dict[str, int]:
        return {
            key_id: count
            for key_id, count in self.keys_in_use().items()
            if not (self._vault.is_destroyed(key_id) or self._has_key(key_id))
        }

    def _has_key(self, key_id: str) -> bool:
        """A few are tried, since one may be damaged itself."""
        sql = "SELECT blob FROM grains WHERE key_id = ? LIMIT 3"
        for (blob,) in self._database.all(sql, (key_id,)):
            with suppress(*UNREADABLE):
                return bool(self._vault.open(key_id, blob))
        return False

    def ids_under(self, key_id: str) -> list[int]:
        """Even where that key is gone."""
        rows = self._database.all("SELECT id FROM grains WHERE key_id = ?", (key_id,))
        return [row_id for (row_id,) in rows]

    def naming(self, person: str) -> Iterator[Row]:
        starts = " OR ".join(f"({n} >= ?1 AND {n} < ?1 || x'ff')" for n in ("session_id", "run_id"))
        return self.select(f"key_id IS NOT NULL OR subject = ?1 OR object = ?1 OR {starts}", person)

    def protected_facts(self) -> list[Row]:
        marked = " OR ".join(["key_id IS NOT NULL", *["instr(blob, ?)"] * len(POLICY_MARKS)])
        return list(self.select(f"type = 'fact' AND ({marked})", *POLICY_MARKS))

    def corrections(self) -> Iterator[Row]:
        where = "relation = ? AND ended_ms IS NULL"
        return self._past_damage(where, (MARK,), _ORDERS["oldest"])

    def corrections_mark(self) -> object:
        sql = "SELECT count(*), max(id), count(ended_ms) FROM grains WHERE relation = ?"
        with suppress(DamagedError):
            return self._database.all(sql, (MARK,))
        return object()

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
        for row in self._past_damage(f"{where} AND {_ONLY[only]}", values, _ORDERS[order]):
            if row.key_id is None or wanted.matches(row.grain.fields):
                yield row

    def count_matching(self, wanted: Filter) -> int:
        where, values = self._where(wanted)
        sql = f"SELECT count(*) FROM grains WHERE {where} AND key_id IS NULL"
        private = sum(1 for _ in self.matching(wanted, "arrival", "private"))
        try:
            return int(self._database.one(sql, values)) + private
        except DamagedError:
            return sum(1 for _ in self.matching(wanted, "arrival"))

    def with_words(self, words: list[str], wanted: Filter, end: int) -> tuple[list[Row], int]:
        where, values = self._where(wanted)
        sql = f"FROM words CROSS JOIN grains ON id = words.rowid WHERE words MATCH ? AND {where}"
        sql += f" AND NOT {_POORLY_INDEXED}"
        values = [" ".join(f'"{word}"' for word in words), *values]
        total = self._database.one(f"SELECT count(*) {sql}", values)
        best = self._database.all(f"SELECT id {sql} ORDER BY rank, id LIMIT ?", [*values, end])
        return [row for (row_id,) in best if (row := self.if_sound(row_id))], total

    def poorly_indexed(self, wanted: Filter, may_match: Callable[[str], bool]) -> Iterator[Row]:
        where, values = self._where(wanted)
        sql = "SELECT id, text FROM words CROSS JOIN grains ON id = words.rowid"
        rows = self._database.each(f"{sql} WHERE {_POORLY_INDEXED} AND {where}", values)
        return filter(None, map(self.if_sound, [n for n, text in rows if may_match(text)]))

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
        self.remove_unreadable(bytes.fromhex(grain.address))
        (row_id,) = self.insert_many([grain], key_id, stored_ms)
        return Row(row_id, key_id, stored_ms, grain, State())

    def remove_unreadable(self, digest: bytes) -> None:
        """For an address that `find` lacks: a restore may leave a row whose key is gone."""
        sql = "SELECT id, key_id FROM grains WHERE address = ?"
        for dead, its_key in self._database.all(sql, (digest,)):
            self.remove(dead, "erase" if self._vault.is_destroyed(its_key) else LOSS)

    def insert_many(self, grains: Sequence[Grain], key_id: str | None, stored_ms: int) -> range:
        """None of them may be stored already. Returns their rows' ids."""
        first = self._database.last_id("grains") + 1
        rows = [
            (row_id, key_id, stored_ms, self._vault.seal(key_id, grain.data), grain)
            for row_id, grain in enumerate(grains, first)
        ]
        self.file(rows)
        recorded = [(f"grain {n}", fingerprint(stored_ms, key_id, b)) for n, _, _, b, _ in rows]
        self._audit.append_many("put", recorded)
        return range(first, first + len(grains))

    def file(self, given: Sequence[tuple[int, str | None, int, bytes, Grain]]) -> None:
        """Into the table and its indexes, but not the chain. Each is an id, a key's id, the time
        of storing, the bytes as they rest, and the grain."""
        if not given:
            return
        database = self._database
        ids, key_ids, stored_ms, blobs, grains = zip(*given, strict=True)
        values, own_tags, words = _all_indexed(grains, key_ids)
        digests = [bytes.fromhex(grain.address) for grain in grains]
        columns = (ids, digests, [grain.time_ms for grain in grains], stored_ms, key_ids, blobs)
        tagged = [(n, tag) for n, own in zip(ids, own_tags, strict=True) for tag in own]
        linked = [(n, *link) for n, grain in zip(ids, grains, strict=True) for link in links(grain)]
        worded = [(n, text) for n, text in zip(ids, words, strict=True) if text]
        insert_columns(database, "grains", _INSERTED, (*columns, *values))
        insert_rows(database, "tags", ("grain", "tag"), tagged)
        insert_rows(database, "links", ("grain", "kind", "target"), linked)
        insert_rows(database, "words", ("rowid", "text"), worded)
        for row_id, key_id, _, _, grain in given:
            if key_id is None:
                note_grain(database, row_id, grain)

    def change(self, row: Row, kind: str, **changes: Any) -> None:
        stored = stored_state(self._vault, row.key_id, row.state._replace(**changes))
        self._database.run(SET_STATE, (*stored, row.id))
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

    def _opened(self, address: bytes, *columns: Any) -> Row | None:
        try:
            row = opened_row(self._vault, *columns)
            if row and row.grain.address != address.hex():
                raise ValueError("it no longer has its address")
        except UNREADABLE as error:
            raise DamagedError(f"grain {columns[0]} is damaged; {REPAIR}") from error
        if row is None and not self._vault.is_destroyed(columns[1]):
            self._database.skips.add("personal grains whose key is missing", PUT_BACK)
        return row

    def _past_damage(self, where: str, values: Sequence[Any], order: str) -> Iterator[Row]:
        seen = array("q")
        try:
            sql = f"SELECT address, {_ROW} FROM grains WHERE {where} ORDER BY {order}"
            for columns in self._database.each(sql, values):
                row = self._opened(*columns)
                seen.append(columns[1])
                if row:
                    yield row
        except DamagedError:
            keys, given = f"{order.replace(' DESC', '')}, id", set(seen)
            rows = self._database.readable("grains", keys, where, values)
            for *_, row_id in sorted(rows, reverse="DESC" in order):
                if row_id not in given and (row := self.if_sound(row_id)):
                    yield row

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


def _all_indexed(grains: Sequence[Grain], key_ids: Sequence[str | None]) -> _Indexed:
    """What `indexed` gives of each, by columns. Of many, it looks only at fields that one has."""
    if len(grains) < _WORTH_COLUMNS or key_ids.count(None) < len(key_ids):
        each = map(indexed, grains, [key_id is not None for key_id in key_ids])
        values, own_tags, words = zip(*each, strict=True)
        return list(zip(*values, strict=True)), own_tags, words
    fields = [grain.fields for grain in grains]
    present, nulls = set[str]().union(*fields), [None] * len(fields)
    found = {name: _texts(fields, name) if name in present else nulls for name in EXACT}
    types = {name: standard_type(name or "") or name for name in set(found["type"])}
    found["type"] = [types[name] for name in found["type"]]
    found["namespace"] = _texts(fields, "namespace", "shared")
    contexts = list(map(context_of, fields)) if "context" in present else []
    found |= {name: _texts(contexts, f"gw:{name}") or nulls for name in STAMPED}
    own_tags = tuple(map(tags, fields)) if "structural_tags" in present else ((),) * len(fields)
    words = tuple(
        indexed(grain, False)[2]  # which may be a number, and have none
        if relation == "mg:perceives"
        else " ".join(searched_texts(grain.fields).values())
        for grain, relation in zip(grains, found["relation"], strict=True)
    )
    return list(found.values()), own_tags, words


def _texts(
    maps: Sequence[Mapping[str, Any]], name: str, default: str | None = None
) -> Sequence[str | None]:
    return [text if isinstance(text := one.get(name, default), str) else None for one in maps]
