"""The rows of whole grains: their bytes, what they are found by, and their state."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..oms.grain import Grain, parents, read_trusted
from .audit import Audit
from .database import Database
from .filter import EXACT, columns, tags
from .series.index import note_grain
from .vault import Vault

STATUSES = ("unverified", "verified", "contested", "retracted")
DERIVES, CITES = 0, 1  # kinds of link
_ADDRESS = re.compile(r"(?:(?:grain:|cas://)?sha256:)?([0-9a-f]{64})")
_NUMBER = re.compile(r"[-\d.]*")
_SEARCHED = (
    *("subject", "relation", "object", "content", "description", "conclusion", "name"),
    *("instructions", "when_to_use", "tool_name", "tool_description", "criteria", "state_reason"),
    *("structural_tags", "embedding_text", "plan", "nodes", "steps", "trigger"),
)
_INSERT = (
    f"INSERT INTO grains (id, address, time_ms, stored_ms, key_id, blob, {', '.join(EXACT)})"
    f" VALUES (?, ?, ?, ?, ?, ?{', ?' * len(EXACT)})"
)


class State(NamedTuple):
    """The index layer (OMS §5.6)."""

    superseded_by: str | None = None
    system_valid_to: int | None = None
    contradicted: bool = False
    verification_status: str = "unverified"
    invalidated_by: str | None = None  # the grain that contradicted it, or lifted its hold
    justification: str | None = None
    inherits: str | None = None  # the protected goal whose policy it has by a transition
    hold_lifted: bool = False
    is_source: bool = False  # a board's grain, which queries leave to its upgraded one


class Row(NamedTuple):
    id: int
    key_id: str | None
    stored_ms: int
    grain: Grain
    state: State


def strings(value: Any) -> list[str]:
    if not isinstance(value, (dict, list)):
        return [value] if isinstance(value, str) else []
    found = []
    for item in value.values() if isinstance(value, dict) else value:
        if (kind := type(item)) is str:
            found.append(item)
        elif kind is not float and kind is not int:
            found += strings(item)
    return found


def searched_texts(fields: Mapping[str, Any]) -> dict[str, str]:
    present = filter(fields.__contains__, _SEARCHED)
    return {name: text for name in present if (text := " ".join(strings(fields[name])))}


def links(grain: Grain) -> set[tuple[int, bytes]]:
    """Every address that a grain names, wherever it stands, counts as a citation."""
    long = [text for text in strings(grain.fields) if len(text) >= 64]
    cited = {found[1] for found in map(_ADDRESS.fullmatch, long) if found}
    derived = cited.intersection(parents(grain.fields)) if "derived_from" in grain.fields else ()
    return {(DERIVES if text in derived else CITES, bytes.fromhex(text)) for text in cited}


def indexed(grain: Grain, private: bool) -> tuple[list[str | None], set[str], str]:
    """The columns, tags and words that a grain is found by. A private one shows only its type."""
    found = columns(grain.fields)
    if private:
        return [found["type"], *[None] * (len(EXACT) - 1)], set(), ""
    is_number = found["type"] == "observation" and _NUMBER.fullmatch(found["object"] or "")
    wordless = is_number and grain.fields.get("relation") == "mg:perceives"
    words = "" if wordless else " ".join(searched_texts(grain.fields).values())
    return list(found.values()), tags(grain.fields), words


def fingerprint(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()


class Grains:
    def __init__(self, database: Database, audit: Audit, vault: Vault) -> None:
        self._database = database
        self._audit = audit
        self._vault = vault

    def count(self) -> int:
        return int(self._database.one("SELECT count(*) FROM grains"))

    def find(self, address: str) -> Row | None:
        return next(self.select("address = ?", bytes.fromhex(address)), None)

    def select(self, where: str, *values: object) -> Iterator[Row]:
        """Rows whose key has been destroyed are as good as gone, and are left out."""
        sql = f"SELECT id, key_id, stored_ms, blob, state FROM grains WHERE {where}"
        for row_id, key_id, stored_ms, blob, state in self._database.each(sql, values):
            if data := self.opened(key_id, blob):
                known = json.loads(self.opened(key_id, state) or b"{}") if state else {}
                yield Row(row_id, key_id, stored_ms, read_trusted(data), State(**known))

    def opened(self, key_id: str | None, stored: bytes) -> bytes | None:
        return self._vault.open(key_id, stored) if key_id else stored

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
            blob = self._vault.seal(key_id, grain.data) if key_id else grain.data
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
        state = row.state._replace(**changes)
        data = json.dumps(
            {k: v for k, v in state._asdict().items() if v != State._field_defaults[k]}
        )
        stored = self._vault.seal(row.key_id, data.encode()) if row.key_id else data.encode()
        successor = state.superseded_by and bytes.fromhex(state.superseded_by)
        values = (stored, successor, state.system_valid_to, int(state.is_source))
        sql = "UPDATE grains SET state = ?, successor = ?, ended_ms = ?, is_source = ? WHERE id = ?"
        self._database.run(sql, (*values, row.id))
        self._audit.append(kind, f"grain {row.id}", fingerprint(*values))

    def remove(self, row_id: int, kind: str) -> None:
        for table, column in (
            ("tags", "grain"),
            ("links", "grain"),
            ("words", "rowid"),
            ("grains", "id"),
        ):
            self._database.run(f"DELETE FROM {table} WHERE {column} = ?", (row_id,))
        self._audit.append(kind, f"grain {row_id}")
