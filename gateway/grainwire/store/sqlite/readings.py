"""A gateway's readings: a commit appends to the journal, and compaction seals it as segments."""

import json
import os
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from ...oms.shape import Shape, shape_of
from ...oms.upgrade import Stamp, parse_stamp, stamp_text
from ..audit import Seal
from ..devices import Boot
from ..filter import Filter
from ..readings.merging import Segments, Span, shapes_matching, span_of, takes_every_shape
from ..readings.segment import PREFIX, Segment, Stored, seal_digest
from .addresses import Addresses, entries_of
from .audit import LocalAudit
from .connection import LocalDatabase
from .summaries import note_segment

JOURNAL_READINGS = 32768  # the journal has no index, so this bounds the cost of reading it
TABLES = ("segments", "journal", "waiting")
_SEGMENT_READINGS = 1024
_ENTRIES_AT_ONCE = 80_000  # sorting takes 40 bytes of memory for each
_COLUMNS = "shape, boot, stamp, count, first_seq, last_seq, first_ms, last_ms, prefixes, data"
_OWNERS = (
    "SELECT shape, boot, stamp, json_group_array(id) FROM journal GROUP BY 1, 2, 3 ORDER BY min(id)"
)
_IDS = (
    "SELECT shapes.id, stamps.id FROM shapes, stamps WHERE device = ? AND sample = ? AND text = ?"
)
_MARKS = "?, ?, ?, ?, ?, ?, ?, ?, ?, ?"

SEALED = (
    "salt, device, sample, text, boot, prefixes, data FROM segments s"
    " LEFT JOIN shapes ON shapes.id = shape LEFT JOIN stamps ON stamps.id = stamp"
)


def _values(segment: Segment, *, to_keep: bool = True) -> tuple[object, ...]:
    numbers, times = segment.sequences, segment.times
    extent = (len(numbers), min(numbers), max(numbers), min(times), max(times))
    return *extent, segment.prefixes, segment.to_bytes(to_keep=to_keep)


class LocalSegments(Segments):
    def __init__(self, database: LocalDatabase, addresses: Addresses, audit: LocalAudit) -> None:
        self._audit = audit
        self._database = database
        self._addresses = addresses

    def append(self, boot: Boot, shape: Shape, stamp: Stamp | None, segment: Segment) -> None:
        """Upgrade and keep readings. With no stamp they wait for their time."""
        segment.prefixes = segment.address_prefixes(shape, stamp)
        known = stamp and self._database.all(_IDS, (boot.device, shape.sample, stamp_text(stamp)))
        shape_id, stamp_id = (
            known[0]
            if known
            else (self._shape_id(boot.device, shape), stamp and self._stamp_id(stamp))
        )
        table = "journal" if stamp else "waiting"
        sql = f"INSERT INTO {table} ({_COLUMNS}) VALUES ({_MARKS})"
        self._database.run(sql, (shape_id, boot.row, stamp_id, *_values(segment, to_keep=False)))

    def load(self, table: str, where: str, *values: object) -> Iterator[Stored]:
        sql = (
            f"SELECT s.id, boot, sample, text, prefixes, data FROM {table} s"
            " CROSS JOIN shapes ON shapes.id = shape LEFT JOIN stamps ON stamps.id = stamp"
            f" WHERE {where}"
        )
        for row_id, boot, sample, text, prefixes, data in self._database.all(sql, values):
            stamp = parse_stamp(text) if text else None
            yield Stored(row_id, boot, shape_of(sample), stamp, Segment.from_bytes(data, prefixes))

    def waiting_boots(self) -> list[int]:
        sql = "SELECT row FROM boots WHERE row IN (SELECT boot FROM waiting) ORDER BY rank"
        return [row for (row,) in self._database.all(sql)]

    def waiting_counts(self) -> dict[bytes, int]:
        sql = "SELECT device, sum(count) FROM waiting JOIN boots ON row = boot GROUP BY device"
        return dict(self._database.all(sql))

    def take_waiting(self, boot: Boot, limit: int) -> list[Stored]:
        """Remove and return some of a boot's waiting segments, oldest first."""
        taken = list(self.load("waiting", "boot = ? ORDER BY s.id LIMIT ?", boot.row, limit))
        for stored in taken:
            self._database.run("DELETE FROM waiting WHERE id = ?", (stored.id,))
        return taken

    def journal_size(self) -> int:
        return int(self._database.one("SELECT total(count) FROM journal"))

    def compact(self) -> None:
        """Turn the journal into indexed segments."""
        with self._database.transaction(), self._freed_pages_left():
            entries, seals = array("Q"), []
            for *owner, rows in self._database.all(_OWNERS):
                for part in self._joined(rows):
                    row_id, seal = self._file(owner, part)
                    entries.extend(entries_of(row_id, part.prefixes))
                    seals.append(seal)
                    if len(entries) > _ENTRIES_AT_ONCE:
                        self._addresses.add(entries.tolist())
                        del entries[:]
            if seals:
                self._audit.append_many("seal", seals)
            self._database.run("DELETE FROM journal")
            self._addresses.add(entries.tolist())

    def originals(self, boot: Boot, first: int, end: int) -> dict[int, bytes]:
        """The board's bytes for the readings held from number `first` up to `end`."""
        found: dict[int, bytes] = {}
        where = "boot = ? AND last_seq >= ? AND first_seq < ?"
        for table in TABLES:
            for stored in self.load(table, where, boot.row, first, end):
                numbers = stored.segment.sequences
                part = stored.segment.pick([i for i, n in enumerate(numbers) if first <= n < end])
                found.update(zip(part.sequences, part.originals(stored.shape), strict=True))
        return found

    def shapes(self, wanted: Filter) -> str:
        """The ids of those whose readings may match, in JSON."""
        rows = self._database.all(
            "SELECT id, sample FROM shapes"
            " WHERE (?1 IS NULL OR device IN (SELECT id FROM devices WHERE name = ?1))"
            " AND (?2 IS NULL OR observer_id = ?2) AND (?3 IS NULL OR observer_type = ?3)",
            (wanted.device, wanted.observer_id, wanted.observer_type),
        )
        return json.dumps(shapes_matching(wanted, rows))

    def spans(self, wanted: Filter, newest: bool) -> Iterator[Span]:
        select = "SELECT first_ms, last_ms, count, '{0}', id FROM {0}"
        select += " WHERE last_ms >= ?1 AND first_ms < ?2"
        values: list[object] = [*span_of(wanted)]
        if not takes_every_shape(wanted):
            select += " AND shape IN (SELECT value FROM json_each(?3))"
            values.append(self.shapes(wanted))
        both = f"{select.format('segments')} UNION ALL {select.format('journal')}"
        sql = f"{both} ORDER BY {'2 DESC' if newest else '1'}"
        for first_ms, last_ms, size, table, row_id in self._database.each(sql, values):
            yield Span(first_ms, last_ms, size, partial(self.load, table, "s.id = ?", row_id))

    def near(self, digest: bytes) -> Iterator[Stored]:
        for segment_id in self._addresses.segments_with(digest):
            yield from self.load("segments", "s.id = ?", segment_id)
        for table in ("journal", "waiting"):
            yield from self.load(table, "instr(prefixes, ?)", digest[:PREFIX])

    def has(self, device: bytes, digest: bytes) -> bool:
        sql = "SELECT device FROM boots WHERE row = ?"
        return any(self._database.one(sql, (s.boot,)) == device for s, *_ in self.holders(digest))

    def seal_of(self, digest: bytes) -> Seal | None:
        # The journal's rows have ids of their own, so a segment is known by its prefixes too.
        sql = f"SELECT {SEALED} WHERE s.id = ? AND prefixes = ?"
        for stored, *_ in self.holders(digest):
            for sealed in self._database.all(sql, (stored.id, stored.segment.prefixes)):
                size = len(stored.segment)
                return self._audit.seal(f"segment {stored.id}", "seal", size, seal_digest(sealed))
        return None

    def extract(self, digest: bytes) -> list[bytes]:
        if not any(self.holders(digest)):
            return []
        self.compact()
        for stored, index, _ in list(self.holders(digest)):
            if stored.stamp:
                segment = stored.segment
                one, rest = segment.cut(index, index + 1), segment.cut(0, index)
                rest.extend(segment.cut(index + 1, len(segment)))
                sql = "SELECT shape, boot, stamp FROM segments WHERE id = ?"
                (owner,) = self._database.all(sql, (stored.id,))
                self.drop(stored, 1)
                if len(rest):
                    self._addresses.add(entries_of(self.seal(owner, rest), rest.prefixes))
                return one.originals(stored.shape) + one.upgraded(stored.shape, stored.stamp)
        return []

    def drop(self, stored: Stored, count: int) -> None:
        """`count` of its readings leave the store with it."""
        self._database.run("DELETE FROM segments WHERE id = ?", (stored.id,))
        sql = "UPDATE boots SET stored = stored - ?1, removed = removed + ?1 WHERE row = ?2"
        self._database.run(sql, (count, stored.boot))
        self._audit.append("expire", f"segment {stored.id}")

    def rollups(self, device: str | None, observer_id: str | None) -> Iterator[dict[str, Any]]:
        sensor = ("device", "observer_id", "channel", "unit")
        names = (*sensor, "hour", "minimum", "mean", "maximum", "count")
        sql = (
            "SELECT name, observer_id, channel, unit, hour_ms, minimum, total / count, maximum,"
            " count FROM rollups JOIN devices ON id = device"
            " WHERE (?1 IS NULL OR name = ?1) AND (?2 IS NULL OR observer_id = ?2)"
            " ORDER BY 5, 1, 2, 3"
        )
        for row in self._database.each(sql, (device, observer_id)):
            yield dict(zip(names, row, strict=True))

    def _joined(self, rows: str) -> Iterator[Segment]:
        """These rows of the journal as segments, of which only one is held at a time."""
        sql = "SELECT data, prefixes FROM journal WHERE id IN (SELECT value FROM json_each(?))"
        whole = Segment()
        for data, prefixes in self._database.each(sql + " ORDER BY id", (rows,)):
            whole.extend(Segment.from_bytes(data, prefixes))
            full = len(whole) - len(whole) % _SEGMENT_READINGS
            for start in range(0, full, _SEGMENT_READINGS):
                yield whole.cut(start, start + _SEGMENT_READINGS)
            if full:
                whole = whole.cut(full, len(whole))
        if len(whole):
            yield whole

    def seal(self, owner: tuple[object, ...], segment: Segment) -> int:
        """File a segment, and put its digest in the audit chain.

        The salt goes when the segment does, so the chain then says nothing of its readings.
        """
        row_id, seal = self._file(owner, segment)
        self._audit.append("seal", *seal)
        return row_id

    def _file(self, owner: Sequence[object], segment: Segment) -> tuple[int, tuple[str, str]]:
        """Returns its id, and the subject and detail of its audit entry."""
        sql = f"INSERT INTO segments (salt, {_COLUMNS}) VALUES (?, {_MARKS})"
        row_id = self._database.run(sql, (os.urandom(16), *owner, *_values(segment)))
        note_segment(self._database, row_id, segment)
        (sealed,) = self._database.all(f"SELECT {SEALED} WHERE s.id = ?", (row_id,))
        return row_id, (f"segment {row_id}", seal_digest(sealed))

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

    def _shape_id(self, device: bytes, shape: Shape) -> int:
        sql = "SELECT id FROM shapes WHERE device = ? AND sample = ?"
        known: int | None = self._database.one(sql, (device, shape.sample))
        return known or self._database.run(
            "INSERT INTO shapes (device, sample, observer_id, observer_type) VALUES (?, ?, ?, ?)",
            (device, shape.sample, shape.observer_id, shape.observer_type),
        )

    def _stamp_id(self, stamp: Stamp) -> int:
        text = stamp_text(stamp)
        known: int | None = self._database.one("SELECT id FROM stamps WHERE text = ?", (text,))
        return known or self._database.run("INSERT INTO stamps (text) VALUES (?)", (text,))
