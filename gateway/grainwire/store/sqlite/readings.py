"""A gateway's readings: a commit appends to the journal, and compaction seals it as segments."""

import json
import os
import zlib
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any

from ...oms.errors import NewerError
from ...oms.shape import Shape, shape_of
from ...oms.upgrade import Stamp, parse_stamp, stamp_text
from ...times import format_time
from ..audit import Seal
from ..damage import REPAIR, UNREADABLE
from ..database import DamagedError
from ..devices import Boot
from ..filter import Filter
from ..readings.merging import Segments, Span, chosen, shapes_matching, span_of, takes_every_shape
from ..readings.segment import PREFIX, Segment, Stored, seal_digest
from .addresses import Addresses, entries_of
from .audit import LocalAudit
from .connection import LocalDatabase
from .summaries import ROLLUP_IS_SOUND, note_segment

JOURNAL_READINGS = 32768  # the journal has no index, so this bounds the cost of reading it
ENTRIES_AT_ONCE = 80_000  # sorting takes 40 bytes of memory for each
TABLES = ("segments", "journal", "waiting")
_SEGMENT_READINGS = 1024
_COLUMNS = (
    "shape, boot, stamp, count, first_seq, last_seq, first_ms, last_ms, prefixes, data, checksum"
)
_OWNERS = (
    "SELECT shape, boot, stamp, json_group_array(id) FROM journal GROUP BY 1, 2, 3 ORDER BY min(id)"
)
_IDS = (
    "SELECT shapes.id, stamps.id FROM shapes, stamps WHERE device = ? AND sample = ? AND text = ?"
)
_MARKS = "?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?"
_OWNER = "SELECT sample, text FROM shapes, stamps WHERE shapes.id = ? AND stamps.id = ?"
LOAD = (
    "SELECT s.id, boot, sample, text, prefixes, data, checksum FROM {} s"
    " LEFT JOIN shapes ON shapes.id = shape LEFT JOIN stamps ON stamps.id = stamp WHERE {}"
)
# Very many readings hang on one shape or stamp. Its unique index has a second copy of it.
_LOAD_BY_INDEXES = (
    "SELECT s.id, boot,"
    " (SELECT sample FROM shapes INDEXED BY sqlite_autoindex_shapes_1 WHERE +id = shape),"
    " (SELECT text FROM stamps INDEXED BY sqlite_autoindex_stamps_1 WHERE +id = stamp),"
    " prefixes, data, checksum FROM {} s WHERE {}"
)
_HALF = (1 << 31) - 1

SEALED = (
    "salt, device, sample, text, boot, prefixes, data FROM segments s"
    " LEFT JOIN shapes ON shapes.id = shape LEFT JOIN stamps ON stamps.id = stamp"
)


def checksum(sample: bytes, stamp: str | None, prefixes: bytes, data: bytes) -> int:
    """Two in one, so that the numbers can be checked without the rest."""
    rest = zlib.crc32(prefixes, zlib.crc32(sample + (stamp or "").encode()))
    return (zlib.crc32(data) & _HALF) << 31 | rest & _HALF


def opened(
    row_id: int,
    boot: int,
    sample: bytes,
    text: str | None,
    prefixes: bytes,
    data: bytes,
    sum_: int | None,
) -> Stored:
    """Where the checksum is absent or does not fit, the grains' addresses decide."""
    try:
        stamp = parse_stamp(text) if text else None
        stored = Stored(row_id, boot, shape_of(sample), stamp, Segment.from_bytes(data, prefixes))
        if sum_ != checksum(sample, text, prefixes, data) and not (
            prefixes and stored.segment.address_prefixes(stored.shape, stamp) == prefixes
        ):
            raise ValueError("ERR_INTEGRITY: a grain no longer has the address that it came with")
    except UNREADABLE as error:
        if isinstance(error, NewerError) and sum_ in (None, checksum(sample, text, prefixes, data)):
            raise
        raise DamagedError(f"some readings are damaged; {REPAIR}") from error
    return stored


def _values(segment: Segment, sample: bytes, stamp: str | None, to_keep: bool) -> tuple[Any, ...]:
    numbers, times, data = segment.sequences, segment.times, segment.to_bytes(to_keep=to_keep)
    extent = (len(numbers), min(numbers), max(numbers), min(times), max(times))
    return *extent, segment.prefixes, data, checksum(sample, stamp, segment.prefixes, data)


class LocalSegments(Segments):
    def __init__(self, database: LocalDatabase, addresses: Addresses, audit: LocalAudit) -> None:
        self._audit = audit
        self._database = database
        self._addresses = addresses

    def append(self, boot: Boot, shape: Shape, stamp: Stamp | None, segment: Segment) -> None:
        """Upgrade and keep readings. With no stamp they wait for their time."""
        segment.prefixes = segment.address_prefixes(shape, stamp)
        self.append_checked(boot, shape, stamp, segment)

    def append_checked(
        self, boot: Boot, shape: Shape, stamp: Stamp | None, segment: Segment
    ) -> None:
        """The same for a segment that has its prefixes."""
        text = stamp_text(stamp) if stamp else None
        values = _values(segment, shape.sample, text, False)
        sql = f"INSERT INTO {'journal' if stamp else 'waiting'} ({_COLUMNS}) VALUES ({_MARKS})"
        self._database.run(sql, (*self.owner(boot, shape, text), *values))

    def owner(self, boot: Boot, shape: Shape, stamp: str | None) -> tuple[int, int, int | None]:
        """The ids of a segment's shape, boot and stamp."""
        for shape_id, stamp_id in self._database.all(_IDS, (boot.device, shape.sample, stamp)):
            return shape_id, boot.row, stamp_id
        return self.shape_id(boot.device, shape), boot.row, self._stamp_id(stamp) if stamp else None

    def load(self, table: str, where: str, *values: object) -> Iterator[Stored]:
        """It raises DamagedError at the first that is not sound."""
        for row in self._database.all(LOAD.format(table, where), values):
            yield opened(*row)

    def sound(self, table: str, where: str, *values: object) -> list[Stored]:
        """The same, but it goes on past damage."""
        with suppress(DamagedError):
            return list(self.load(table, where, *values))
        try:
            rows = self._database.all(f"SELECT id FROM {table} s WHERE {where}", values)
        except DamagedError:
            rows = list(self._database.readable(table, "id", where, values))
        return [stored for (row_id,) in rows for stored in self.numbered(table, row_id)]

    def numbered(self, table: str, row_id: int) -> list[Stored]:
        """One segment, or none if it is gone or damaged."""
        for sql in (LOAD, _LOAD_BY_INDEXES):
            with suppress(DamagedError):
                rows = self._database.all(sql.format(table, "s.id = ?"), (row_id,))
                found = [opened(*row) for row in rows]
                if all(stored.stamp or table == "waiting" for stored in found):
                    return found
        what = f"row {row_id} of {table}"
        with suppress(*UNREADABLE):
            sql = f"SELECT count, first_ms, last_ms FROM {table} WHERE id = ?"
            ((count, first, last),) = self._database.all(sql, (row_id,))
            what = f"{count:,} readings from {format_time(first)} to {format_time(last)} ({what})"
        self._database.skips.add(what)
        return []

    def columns(self, table: str, where: str, *values: object) -> Iterator[Segment]:
        """As `sound`, but quicker, since it reads the numbers alone."""
        seen = set()
        try:
            sql = f"SELECT id, data, checksum >> 31 FROM {table} s WHERE {where}"
            for row_id, data, half in self._database.each(sql, values):
                seen.add(row_id)
                if isinstance(data, bytes) and zlib.crc32(data) & _HALF == half:
                    yield Segment.from_bytes(data, b"")
                else:
                    yield from (stored.segment for stored in self.numbered(table, row_id))
        except DamagedError:
            yield from (s.segment for s in self.sound(table, where, *values) if s.id not in seen)

    def waiting_boots(self) -> list[int]:
        sql = "SELECT row FROM boots WHERE row IN (SELECT boot FROM waiting) ORDER BY rank"
        return [row for (row,) in self._database.all(sql)]

    def waiting_counts(self) -> dict[bytes, int]:
        sql = "SELECT device, sum(count) FROM waiting JOIN boots ON row = boot GROUP BY device"
        return dict(self._database.all(sql))

    def take_waiting(self, boot: Boot, limit: int) -> list[Stored]:
        """Remove and return some of a boot's waiting segments, oldest first."""
        sql = "SELECT id FROM waiting WHERE boot = ? ORDER BY id"
        ids = self._database.all(sql, (boot.row,))
        taken = list(islice((s for (n,) in ids for s in self.numbered("waiting", n)), limit))
        for stored in taken:
            self._database.run("DELETE FROM waiting WHERE id = ?", (stored.id,))
        return taken

    def journal_size(self) -> int:
        return int(self._database.one("SELECT total(count) FROM journal"))

    def compact(self) -> None:
        """Turn the journal into indexed segments. A damaged row stays, for `repair`."""
        with self._database.transaction(), self._freed_pages_left():
            entries, seals = array("Q"), []
            damaged: list[int] = []
            for *owner, rows in self._database.all(_OWNERS):
                for part in self._joined(owner, rows, damaged):
                    row_id, digest = self.file(owner, part)
                    entries.extend(entries_of(row_id, part.prefixes))
                    seals.append((f"segment {row_id}", digest))
                    if len(entries) > ENTRIES_AT_ONCE:
                        self._addresses.add(entries.tolist())
                        del entries[:]
            if seals:
                self._audit.append_many("seal", seals)
            rest = f" WHERE id NOT IN ({', '.join(map(str, damaged))})" if damaged else ""
            self._database.run(f"DELETE FROM journal{rest}")
            self._addresses.add(entries.tolist())

    def originals(self, boot: Boot, first: int, end: int) -> dict[int, bytes]:
        """The board's bytes for the readings held from number `first` up to `end`."""
        found: dict[int, bytes] = {}
        where = "boot = ? AND last_seq >= ? AND first_seq < ?"
        for table in TABLES:
            for stored in self.sound(table, where, boot.row, first, end):
                numbers = stored.segment.sequences
                part = stored.segment.pick([i for i, n in enumerate(numbers) if first <= n < end])
                found.update(zip(part.sequences, part.originals(stored.shape), strict=True))
        return found

    def shapes(self, wanted: Filter) -> str:
        """The ids of those whose readings may match, in JSON."""
        sql = (
            "SELECT id, sample FROM shapes"
            " WHERE (?1 IS NULL OR device IN (SELECT id FROM devices WHERE name = ?1))"
            " AND (?2 IS NULL OR observer_id = ?2) AND (?3 IS NULL OR observer_type = ?3)"
        )
        rows = self._database.all(sql, (wanted.device, wanted.observer_id, wanted.observer_type))
        return json.dumps(shapes_matching(wanted, filter(self.is_shape, rows)))

    def is_shape(self, row: Sequence[Any]) -> bool:
        """Whether this row, which starts with its id and ends with its sample, can be used."""
        try:
            shape_of(row[-1])
        except UNREADABLE:
            self._database.skips.add(f"a sensor (row {row[0]} of shapes)")
            return False
        return True

    def spans(self, wanted: Filter, newest: bool) -> Iterator[Span]:
        where = "last_ms >= ?1 AND first_ms < ?2"
        values: list[object] = [*span_of(wanted)]
        if not takes_every_shape(wanted):
            where += " AND shape IN (SELECT value FROM json_each(?3))"
            values.append(self.shapes(wanted))
        columns = {table: f"first_ms, last_ms, count, '{table}', id" for table in TABLES[:2]}
        both = (f"SELECT {named} FROM {table} WHERE {where}" for table, named in columns.items())
        sql = f"{' UNION ALL '.join(both)} ORDER BY {'2 DESC' if newest else '1'}"
        seen = set()
        try:
            for row in self._database.each(sql, values):
                seen.add(row[3:])
                yield Span._make([*row[:3], partial(self.numbered, *row[3:])])
        except DamagedError:
            readable = self._database.readable
            rows = [r for t, named in columns.items() for r in readable(t, named, where, values)]
            for row in sorted(rows, key=lambda row: -row[1] if newest else row[0]):
                if row[3:] not in seen:
                    yield Span._make([*row[:3], partial(self.numbered, *row[3:])])

    def near(self, digest: bytes) -> Iterator[Stored]:
        for segment_id in self._addresses.segments_with(digest):
            yield from self.numbered("segments", segment_id)
        for table in ("journal", "waiting"):
            yield from self.sound(table, "instr(prefixes, ?)", digest[:PREFIX])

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
                return list(self._take_out(stored, [index])[0])
        return []

    def extract_all(self, wanted: Filter) -> Iterator[tuple[bytes, bytes]]:
        self.compact()
        for span in list(self.spans(wanted, False)):
            for stored in span.load():
                if places := chosen(stored, wanted):
                    yield from self._take_out(stored, places)

    def _take_out(self, stored: Stored, places: list[int]) -> list[tuple[bytes, bytes]]:
        """The rest of the segment is sealed anew."""
        assert stored.stamp
        sql = "SELECT shape, boot, stamp FROM segments WHERE id = ? AND prefixes = ?"
        owners = self._database.all(sql, (stored.id, stored.segment.prefixes))
        if not owners:  # compaction has left it in the journal
            raise DamagedError(f"this reading lies beside damage; {REPAIR}")
        taken = stored.segment.pick(places)
        rest = stored.segment.without(set(places))
        self.drop(stored.id, stored.boot, len(places))
        if len(rest):
            self._addresses.add(entries_of(self.seal(owners[0], rest), rest.prefixes))
        shape = stored.shape
        return list(zip(taken.originals(shape), taken.upgraded(shape, stored.stamp), strict=True))

    def drop(self, row_id: int, boot: int, count: int) -> None:
        """`count` of its readings leave the store with it."""
        self._database.run("DELETE FROM segments WHERE id = ?", (row_id,))
        sql = "UPDATE boots SET stored = stored - ?1, removed = removed + ?1 WHERE row = ?2"
        self._database.run(sql, (count, boot))
        self._audit.append("expire", f"segment {row_id}")

    def rollups(self, device: str | None, observer_id: str | None) -> Iterator[dict[str, Any]]:
        sensor = ("device", "observer_id", "channel", "unit")
        names = (*sensor, "hour", "minimum", "mean", "maximum", "count")
        sql = (
            "SELECT name, observer_id, channel, unit, hour_ms, minimum, total / count, maximum,"
            f" count, {ROLLUP_IS_SOUND} FROM rollups JOIN devices ON id = device"
            " WHERE (?1 IS NULL OR name = ?1) AND (?2 IS NULL OR observer_id = ?2)"
            " AND count > 0 ORDER BY 5, 1, 2, 3"
        )
        for *row, is_sound in self._database.each(sql, (device, observer_id)):
            if is_sound:
                yield dict(zip(names, row, strict=True))
            else:
                self._database.skips.add("a row of rollups")

    def _joined(self, owner: Sequence[Any], rows: str, damaged: list[int]) -> Iterator[Segment]:
        """These rows of the journal as segments, of which only one is held at a time."""
        sql = "SELECT id, prefixes, data, checksum FROM journal"
        sql += " WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id"
        ((sample, text),) = self._database.all(_OWNER, owner[::2]) or [(b"", None)]
        whole = Segment()
        for row_id, *kept in self._database.each(sql, (rows,)):
            try:
                whole.extend(opened(row_id, 0, sample, text, *kept).segment)
            except DamagedError:
                damaged.append(row_id)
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
        row_id, digest = self.file(owner, segment)
        self._audit.append("seal", f"segment {row_id}", digest)
        return row_id

    def file(
        self, owner: Sequence[Any], segment: Segment, kept: tuple[int, bytes, bytes] | None = None
    ) -> tuple[int, str]:
        """Returns its id and its digest. `kept` are the id, salt and data of one that is sealed."""
        ((sample, text),) = self._database.all(_OWNER, owner[::2])
        row_id, salt, values = None, os.urandom(16), _values(segment, sample, text, True)
        if kept:
            row_id, salt, data = kept
            values = (*values[:-2], data, checksum(sample, text, segment.prefixes, data))
        sql = f"INSERT INTO segments (id, salt, {_COLUMNS}) VALUES (?, ?, {_MARKS})"
        row_id = self._database.run(sql, (row_id, salt, *owner, *values))
        note_segment(self._database, row_id, segment)
        (sealed,) = self._database.all(f"SELECT {SEALED} WHERE s.id = ?", (row_id,))
        return row_id, seal_digest(sealed)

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

    def shape_id(self, device: bytes, shape: Shape) -> int:
        sql = "SELECT id FROM shapes WHERE device = ? AND sample = ?"
        known: int | None = self._database.one(sql, (device, shape.sample))
        return known or self._database.run(
            "INSERT INTO shapes (device, sample, observer_id, observer_type) VALUES (?, ?, ?, ?)",
            (device, shape.sample, shape.observer_id, shape.observer_type),
        )

    def _stamp_id(self, text: str) -> int:
        known: int | None = self._database.one("SELECT id FROM stamps WHERE text = ?", (text,))
        return known or self._database.run("INSERT INTO stamps (text) VALUES (?)", (text,))
