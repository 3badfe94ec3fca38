"""What a gateway has yet to send. The audit chain is the log, and a place in it is the cursor."""

import hashlib
from collections import defaultdict
from contextlib import suppress
from typing import TYPE_CHECKING

from ..audit import Entry
from ..database import DamagedError
from ..readings import SEALED
from ..segment import Segment
from .batch import (
    CHANGES,
    ERASURES,
    Batch,
    Erased,
    JournalMark,
    Link,
    Put,
    Sealed,
    StoredState,
    Trace,
)

if TYPE_CHECKING:
    from ..folder import DataFolder

_ENTRIES_A_BATCH = 2000


class Outbox:
    def __init__(self, folder: "DataFolder") -> None:
        self._folder = folder
        self._database = folder.database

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
                size += self._add(batch, Link(Entry(*fields), previous, digest, signature))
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
            size = self._add_segment(batch, link.hash, int(number))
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
        batch.links.append(link)
        return size

    def _add_segment(self, batch: Batch, seal: bytes, row_id: int) -> int:
        for row in self._database.all(f"SELECT {SEALED} WHERE s.id = ?", (row_id,)):
            batch.segments.append((seal, sealed := Sealed(*row)))
            return len(sealed.prefixes) + len(sealed.data)
        batch.gone.append(seal)
        return 0

    def _add_put(self, batch: Batch, link: Link, row_id: int) -> int:
        row = next(self._folder.grains.select("id = ?", row_id), None)
        key = row and row.key_id and self._folder.vault.key(row.key_id)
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
        parts: dict[tuple[bytes, bytes, str, int], list[Segment]] = defaultdict(list)
        sql = (
            "SELECT device, sample, text, boot, prefixes, data FROM journal s"
            " CROSS JOIN shapes ON shapes.id = shape CROSS JOIN stamps ON stamps.id = stamp"
            " WHERE s.id > ? ORDER BY s.id"
        )
        for row in database.each(sql, (after,)):
            with suppress(DamagedError):  # `verify` names it, and it holds up no other
                parts[row[:4]].append(Segment.from_bytes(row[5], row[4]))
        for owner, (whole, *rest) in parts.items():
            for part in rest:
                whole.extend(part)
            batch.segments.append((None, Sealed(None, *owner, whole.prefixes, whole.to_bytes())))
        batch.journal = self._mark(database.one("SELECT max(id) FROM journal") or 0)

    def _mark(self, row_id: int) -> JournalMark:
        prefixes = self._database.one("SELECT prefixes FROM journal WHERE id = ?", (row_id,))
        return JournalMark(row_id, hashlib.sha256(prefixes).digest()) if prefixes else JournalMark()
