"""A gateway's side of replication: how far it has sent, what is left, and what came down."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from ...oms.upgrade import parse_stamp
from ..audit import WITHDRAWAL, AuditEntry
from ..database import DamagedError
from ..devices import COPIED
from ..grains import StoredState
from ..keys import Keys
from ..readings.segment import seal_digest
from ..replication import (
    CHANGES,
    ERASURES,
    Batch,
    BootPage,
    Conflict,
    Erased,
    JournalMark,
    Link,
    Put,
    Sealed,
    Trace,
    sealed_form,
)
from ..vault import Vault
from .connection import LocalDatabase
from .devices import LocalBoots
from .grains import LocalGrains
from .journal import Journal
from .segment_rows import SEALED

_SETTING = "hub"
_REFUSALS_KEPT = 1000
_BOOTS_A_PAGE = 256
_PROGRESS = (
    "SELECT count(*), total(next_seq), total(quarantined), total(lost), total(last_ms),"
    " total(uptime_ms), total(seen_ms) FROM boots WHERE row BETWEEN ? AND ?"
)
_NOTES = "SELECT clock, health, first_sync, last_sync FROM boot_notes WHERE boot BETWEEN ? AND ?"
_ENTRIES_A_BATCH = 2000


@dataclass
class Standing:
    hub: str = ""  # its id; empty until it first answers
    sent: int = 0  # the last entry of the audit chain that the hub has
    names: list[str] = field(default_factory=list)  # those that grains were fetched for
    robots: list[str] = field(default_factory=list)  # those among them that the operator gave
    seen: dict[str, int] = field(default_factory=dict)  # of each gateway's changes


class Refusal(NamedTuple):
    address: str
    sender: str
    reason: str


class Replica:
    def __init__(self, database: LocalDatabase) -> None:
        self._database = database

    def standing(self) -> Standing | None:
        text = self._database.setting(_SETTING)
        return Standing(**json.loads(text)) if text else None

    def save(self, standing: Standing) -> None:
        """An idle pass writes nothing."""
        if standing == self.standing():
            return
        with self._database.urgently(), self._database.transaction():  # retention waits for this
            self._database.set(_SETTING, json.dumps(asdict(standing)))
            # A deleted reading is remembered, for a hub that is restored and still has it.
            self._database.run(
                "DELETE FROM replica_removed WHERE after_seq < ? AND (device IS NULL OR EXISTS"
                " (SELECT 1 FROM audit WHERE subject = 'grain ' || id AND kind IN (?, ?)))",
                (standing.sent, "expire", WITHDRAWAL),
            )

    def forget(self) -> None:
        with self._database.transaction():
            self._database.run("DELETE FROM settings WHERE name = ?", (_SETTING,))
            for table in ("removed", "refused", "conflicts"):
                self._database.run(f"DELETE FROM replica_{table}")

    def backlog(self) -> int:
        """How many entries of the chain the hub has yet to get."""
        standing = self.standing()
        head = self._database.one("SELECT max(seq) FROM audit") or 0
        return max(0, head - standing.sent) if standing else 0

    def unsent(self, what: str) -> set[int]:
        """The ids of the segments or grains that the hub has yet to hear of."""
        standing = self.standing()
        sql = "SELECT subject FROM audit WHERE seq > ? AND +subject LIKE ?"
        rows = self._database.each(sql, (standing.sent, f"{what} %")) if standing else ()
        return {int(subject.partition(" ")[2]) for (subject,) in rows}

    def has_sent(self, subject: str) -> bool:
        standing = self.standing()
        sql = "SELECT max(seq) FROM audit WHERE subject = ?"
        return standing is None or (self._database.one(sql, (subject,)) or 0) <= standing.sent

    def boot_marks(self) -> dict[BootPage, int]:
        """For each page, a number that changes with what a hub is told of any of its boots."""
        database = self._database
        rows = range(0, LocalBoots(database).last_row() + 1, _BOOTS_A_PAGE)
        pages = [(first, first + _BOOTS_A_PAGE - 1) for first in rows]
        return {
            page: hash((*database.all(_PROGRESS, page), *database.all(_NOTES, page)))
            for page in pages
        }

    def gaps(self, first_row: int, last_row: int) -> dict[int, list[list[int]]]:
        """The first number and the size of each, newest first, by its boot's row."""
        found = defaultdict(list)
        sql = "SELECT boot, first_seq, count FROM gaps WHERE boot BETWEEN ? AND ?"
        sql += " ORDER BY boot, first_seq DESC"
        for boot, *gap in self._database.each(sql, (first_row, last_row)):
            found[boot].append(gap)
        return found

    def note_received(self, address: str, sender: str) -> None:
        sql = "INSERT OR IGNORE INTO replica_received VALUES (?, ?)"
        self._database.run(sql, (bytes.fromhex(address), sender))

    def sender_of(self, address: str) -> str | None:
        sql = "SELECT sender FROM replica_received WHERE address = ?"
        sender: str | None = self._database.one(sql, (bytes.fromhex(address),))
        return sender

    def refusals(self) -> list[Refusal]:
        rows = self._database.all("SELECT address, sender, reason FROM replica_refused")
        return [Refusal(address.hex(), *rest) for address, *rest in rows]

    def note_refusal(self, refusal: Refusal) -> bool:
        """False if it is known already."""
        known = self.refusals()
        if refusal in known:
            return False
        if len(known) >= _REFUSALS_KEPT:
            self.clear_refusal(known[0].address)
        sql = "REPLACE INTO replica_refused VALUES (?, ?, ?)"
        self._database.run(sql, (bytes.fromhex(refusal.address), *refusal[1:]))
        return True

    def clear_refusal(self, address: str) -> None:
        sql = "DELETE FROM replica_refused WHERE address = ?"
        self._database.run(sql, (bytes.fromhex(address),))

    def conflicts(self) -> list[Conflict]:
        rows = self._database.all("SELECT address, rivals FROM replica_conflicts")
        return [Conflict(address.hex(), json.loads(rivals)) for address, rivals in rows]

    def set_conflicts(self, found: Iterable[Conflict]) -> None:
        rows: Mapping[str, Any] = dict(found)
        if rows != dict(self.conflicts()):
            with self._database.transaction():
                self._database.run("DELETE FROM replica_conflicts")
                self._database.run_many(
                    "INSERT INTO replica_conflicts VALUES (?, ?)",
                    ((bytes.fromhex(a), json.dumps(rivals)) for a, rivals in rows.items()),
                )

    def summary(self) -> dict[str, Any]:
        standing = self.standing()
        return {
            "replicates": standing is not None,
            "unsent_entries": self.backlog(),
            "fetches_for": standing.names if standing else [],
            "refused": [refusal._asdict() for refusal in self.refusals()],
        }


class Outbox:
    """What has yet to be sent. The audit chain is the log, and a place in it is the cursor."""

    def __init__(
        self,
        database: LocalDatabase,
        journal: Journal,
        grains: LocalGrains,
        vault: Vault,
        keys: Keys,
    ) -> None:
        self._journal = journal
        self._keys = keys
        self._database = database
        self._grains = grains
        self._vault = vault

    def head(self) -> int:
        return int(self._database.one("SELECT max(seq) FROM audit") or 0)

    def hash_at(self, seq: int) -> bytes:
        return bytes(self._database.one("SELECT hash FROM audit WHERE seq = ?", (seq,)) or b"")

    def origin(self, subject: str) -> bytes | None:
        """The hash of the entry that put a grain. It names the row in any copy of this store."""
        sql = "SELECT hash FROM audit WHERE subject = ? AND kind = 'put'"
        found: bytes | None = self._database.one(sql, (subject,))
        return found

    def batch(self, after: int, journal: JournalMark, max_bytes: int) -> Batch:
        """The next entries, with their data. After the last come the readings in the journal."""
        batch, size = Batch(), 0
        with self._database.snapshot():
            previous = self.hash_at(after)
            sql = "SELECT seq, time_ms, kind, subject, detail, hash, signature FROM audit"
            sql += " WHERE seq > ? ORDER BY seq LIMIT ?"
            for *fields, digest, signature in self._database.all(
                sql, (after, 2 * _ENTRIES_A_BATCH)
            ):
                size += self._add(batch, Link(AuditEntry(*fields), previous, digest, signature))
                previous = digest
                # A transaction's last entry is signed. Only a very large one is split.
                fullness = max(size / max_bytes, len(batch.links) / _ENTRIES_A_BATCH)
                if fullness >= (1 if signature else 2):
                    break
            if after + len(batch.links) >= self.head():
                self._add_journal(batch, journal)
        return batch

    def _add(self, batch: Batch, link: Link) -> int:
        """Returns how many bytes of data came with the entry."""
        kind, subject = link.entry.kind, link.entry.subject
        what, _, number = subject.partition(" ")
        size = 0
        if kind == "seal":
            size = self._add_segment(batch, link, int(number))
        elif kind == "put":
            size = self._add_put(batch, link, int(number))
        elif what == "grain" and kind in CHANGES + ERASURES and (origin := self.origin(subject)):
            link = link._replace(origin=origin)
            if kind in CHANGES:
                sql = f"SELECT {', '.join(StoredState._fields)} FROM grains WHERE id = ?"
                rows = self._database.all(sql, (int(number),))
                batch.states[origin] = StoredState(*rows[0]) if rows else None
            else:
                sql = "SELECT address, time_ms, device FROM replica_removed WHERE id = ?"
                rows = self._database.all(sql, (int(number),))
                trace = Trace(*rows[0]) if rows else None
                batch.erased.append(Erased(origin, subject, kind, trace))
        elif what == "grain" and kind == WITHDRAWAL:
            batch.withdrawn += filter(None, [self.origin(subject)])
        batch.links.append(link)
        return size

    def _add_segment(self, batch: Batch, seal: Link, row_id: int) -> int:
        """One that is damaged holds up no other. `repair` seals anew what it can refill."""
        with suppress(DamagedError):
            for row in self._database.all(f"SELECT {SEALED} WHERE s.id = ?", (row_id,)):
                if seal_digest(row) == seal.entry.detail and self._is_ours(row[1], row[3]):
                    batch.segments.append((seal.hash, sealed := Sealed(*row)))
                    return len(sealed.prefixes) + len(sealed.data)
        batch.gone.append(seal.hash)
        return 0

    def _is_ours(self, device: bytes, stamp: str) -> bool:
        """What a gateway stored under a key that it has lost, the hub has under that key."""
        return device.startswith(COPIED) or parse_stamp(stamp).gateway_did == self._keys.gateway_did

    def _add_put(self, batch: Batch, link: Link, row_id: int) -> int:
        row = self._grains.if_sound(row_id)
        key = row and row.key_id and self._vault.key(row.key_id)
        if row is None or (row.key_id and not key):
            batch.gone.append(link.hash)
            return 0
        blob = row.grain.data
        if row.key_id and key:
            batch.keys[row.key_id] = key
            blob = self._database.one("SELECT blob FROM grains WHERE id = ?", (row_id,))
        batch.puts.append(Put(link.hash, link.entry.subject, row, blob))
        return len(blob)

    def _add_journal(self, batch: Batch, mark: JournalMark) -> None:
        """What is past the mark, as one segment for each sensor."""
        database = self._database
        after = mark.id if self._mark(mark.id) == mark else 0
        with suppress(DamagedError):  # `verify` names it, and it holds up no other
            gathered = self._journal.gathered("id > ?", [after])
            for (shape, *_), group in groupby(gathered, itemgetter(0)):
                first, *rest = (stored for _, stored in group)
                for stored in rest:
                    first.segment.extend(stored.segment)
                device = database.one("SELECT device FROM shapes WHERE id = ?", (shape,))
                batch.segments += [(None, sealed_form(None, device, first))] if device else []
        batch.journal = self._mark(database.one("SELECT max(id) FROM journal") or 0)

    def _mark(self, row_id: int) -> JournalMark:
        prefixes = self._database.one("SELECT prefixes FROM journal WHERE id = ?", (row_id,))
        return JournalMark(row_id, hashlib.sha256(prefixes).digest()) if prefixes else JournalMark()
