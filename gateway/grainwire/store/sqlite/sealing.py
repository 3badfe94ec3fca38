"""Sealing: the journal's readings become segments, signed into the audit chain and indexed."""

import json
import os
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Any

from ...oms.upgrade import Stamp, stamp_text
from ..devices import IMPORTED
from ..readings.bundle import Owner
from ..readings.joined import boots_in, is_joined, pack_joined, shared_stamp
from ..readings.segment import Segment, Stored, seal_digest
from .addresses import Addresses, entries_of
from .audit import LocalAudit
from .connection import LocalDatabase
from .journal import Journal, Unread
from .segment_rows import COLUMNS, MARKS, values_of
from .summaries import note_segment

ENTRIES_AT_ONCE = 80_000  # sorting takes 40 bytes of memory for each
_SEGMENT_READINGS = 1024
_SHORT_BOOT = 16  # readings of a sensor, below which it shares a segment with other boots
_BOOTS_JOINED = 255
_OWNER = "SELECT device, sample, text FROM shapes, stamps WHERE shapes.id = ? AND stamps.id = ?"
_INSERT = f"INSERT INTO segments (id, salt, last_boot, {COLUMNS}) VALUES (?, ?, ?, {MARKS})"
_UNUSED_STAMP = (
    "DELETE FROM stamps WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM segments WHERE stamp = ?1)"
)
_NOTED = (
    "SELECT device, row, rank, seen_ms FROM boot_notes CROSS JOIN boots ON row = boot"
    " WHERE rank AND seen_ms AND device IN"
    " (SELECT device FROM shapes WHERE id IN (SELECT value FROM json_each(?)))"
)
_SPENT_NOTES = "DELETE FROM boot_notes WHERE boot = ?1 AND ?1 NOT IN (SELECT boot FROM waiting)"

Filed = tuple[int, str]  # a segment's id, and its digest


class Sealer:
    def __init__(
        self, database: LocalDatabase, journal: Journal, addresses: Addresses, audit: LocalAudit
    ) -> None:
        self._database = database
        self._journal = journal
        self._addresses = addresses
        self._audit = audit

    def compact(self) -> None:
        """Turn the journal into indexed segments. A damaged row stays, for `repair`."""
        with self._database.transaction(), self._freed_pages_left():
            entries, seals, unread = array("Q"), [], Unread([], [])
            for (row_id, digest), prefixes in self._file_journal(unread):
                entries.extend(entries_of(row_id, prefixes))
                seals.append((f"segment {row_id}", digest))
                if len(entries) > ENTRIES_AT_ONCE:
                    self._addresses.add(entries)
                    del entries[:]
            if seals:
                self._audit.append_many("seal", seals)
            self._journal.clear(unread)
            self._addresses.add(entries)

    def seal(self, owner: Sequence[Any], segment: Segment, data: bytes | None = None) -> int:
        """File a segment, and put its digest in the audit chain.

        The salt goes when the segment does, so the chain then says nothing of its readings.
        """
        row_id, digest = self.file(owner, segment, data)
        self._audit.append("seal", f"segment {row_id}", digest)
        return row_id

    def seal_again(self, owner: Sequence[Any], parts: Sequence[Stored]) -> None:
        """What is left of a segment of this owner."""
        whole, data = parts[0].segment, None
        if self._is_shared(owner[2], parts[0]):
            owner, (whole, data) = (owner[0], parts[0].boot, owner[2]), pack_joined(parts)
        self._addresses.add(entries_of(self.seal(owner, whole, data), whole.prefixes))

    def file(
        self,
        owner: Sequence[Any],
        segment: Segment,
        data: bytes | None = None,
        kept: tuple[int, bytes] | None = None,
    ) -> Filed:
        """`data` is for one that is joined or was sealed before. `kept` are its id and salt."""
        ((device, sample, text),) = self._database.all(_OWNER, owner[::2])
        (row_id, salt), data = kept or (None, os.urandom(16)), data or segment.to_bytes()
        values = values_of(segment, sample, text, data)
        last_boot = max(boots_in(data))[0] if is_joined(data) else None
        row_id = self._database.run(_INSERT, (row_id, salt, last_boot, *owner, *values))
        note_segment(self._database, row_id, (owner[0], sample, text, *values[3:5]), segment)
        return row_id, seal_digest((salt, device, sample, text, owner[1], segment.prefixes, data))

    def stamp_id(self, text: str) -> int:
        known: int | None = self._database.one("SELECT id FROM stamps WHERE text = ?", (text,))
        return known or self._database.run("INSERT INTO stamps (text) VALUES (?)", (text,))

    def _is_shared(self, stamp_id: int, part: Stored) -> bool:
        text = self._database.one("SELECT text FROM stamps WHERE id = ?", (stamp_id,))
        return bool(part.stamp and text == stamp_text(shared_stamp(part.stamp)))

    def _file_journal(self, unread: Unread) -> Iterator[tuple[Filed, bytes]]:
        """Yields each segment that it files, with its prefixes."""
        short: dict[tuple[int, Stamp], list[tuple[Owner, Stored]]] = defaultdict(list)
        for owner, gathered in groupby(self._journal.gathered(unread=unread), itemgetter(0)):
            for stored in _in_segments(stored for _, stored in gathered):
                if stored.stamp and _is_short(stored.stamp, stored.segment):
                    short[owner[0], shared_stamp(stored.stamp)].append((owner, stored))
                else:
                    yield self.file(owner, stored.segment), stored.segment.prefixes
        joined: list[Owner] = []
        for (shape, stamp), owned in short.items():
            if len(owned) == 1:
                ((owner, stored),) = owned
                yield self.file(owner, stored.segment), stored.segment.prefixes
                continue
            owned.sort(key=itemgetter(0))
            for start in range(0, len(owned), _BOOTS_JOINED):
                parts = [stored for _, stored in owned[start : start + _BOOTS_JOINED]]
                whole, data = pack_joined(parts)
                owner = (shape, parts[0].boot, self.stamp_id(stamp_text(stamp)))
                yield self.file(owner, whole, data), whole.prefixes
            joined += [owner for owner, _ in owned]
        if joined and not (unread.rows or unread.unlabelled):
            self._database.run_many(_UNUSED_STAMP, {owner[2:] for owner in joined})
            self._forget_notes(sorted({owner[0] for owner in joined}))

    def _forget_notes(self, shapes: list[int]) -> None:
        """Of these shapes' boards. A board sends its readings in order, so nothing is left to date
        in a boot once a later one has sent some."""
        noted = self._database.all(_NOTED, (json.dumps(shapes),))
        latest = {boot[0]: boot for boot in sorted(noted, key=itemgetter(2))}
        spent = [
            (row,)
            for device, row, rank, seen_ms in noted
            if rank < latest[device][2] and seen_ms < latest[device][3]
        ]
        self._database.run_many(_SPENT_NOTES, spent)

    @contextmanager
    def _freed_pages_left(self) -> Iterator[None]:
        """Debian's SQLite writes zeros over every page it frees. Here the data only moves."""
        zeroing = self._database.one("PRAGMA secure_delete") == 1
        if zeroing:
            self._database.all("PRAGMA secure_delete = FAST")
        try:
            yield
        finally:
            if zeroing:
                self._database.all("PRAGMA secure_delete = ON")


def _is_short(stamp: Stamp, segment: Segment) -> bool:
    """An import is undone by its boot, and a boot id that was used again has a longer label."""
    is_own = stamp.boot.isalnum() and not stamp.boot.startswith(IMPORTED.hex())
    return is_own and len(segment) < _SHORT_BOOT


def _in_segments(parts: Iterable[Stored]) -> Iterator[Stored]:
    """One owner's readings, cut to the size of a segment."""
    whole, last = Segment(), None
    for last in parts:
        if whole:
            whole.extend(last.segment)
        else:
            whole = last.segment
        full = len(whole) - len(whole) % _SEGMENT_READINGS
        for start in range(0, full, _SEGMENT_READINGS):
            yield last._replace(segment=whole.cut(start, start + _SEGMENT_READINGS))
        if full:
            whole = whole.cut(full, len(whole))
    if last and whole:
        yield last._replace(segment=whole)
