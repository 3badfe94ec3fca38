"""The rows that hold readings, sealed or not: their checksums, and opening them."""

import zlib
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import Any

from ...oms.errors import NewerError
from ...oms.shape import shape_of
from ...oms.upgrade import parse_stamp
from ...times import format_time
from ..damage import REPAIR, UNREADABLE
from ..database import DamagedError
from ..readings.bundle import Owner, Piece, is_bundle, pieces_in, segment_from
from ..readings.joined import boots_in, is_joined, parts_of
from ..readings.segment import PREFIX, Segment, Stored
from .connection import LocalDatabase

TABLES = ("segments", "journal", "waiting")
COLUMNS = (
    "shape, boot, stamp, count, first_seq, last_seq, first_ms, last_ms, prefixes, data, checksum"
)
MARKS = "?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?"
LOAD = (
    "SELECT s.id, boot, sample, text, prefixes, data, checksum FROM {} s"
    " LEFT JOIN shapes ON shapes.id = shape LEFT JOIN stamps ON stamps.id = stamp WHERE {}"
)
SEALED = (
    "salt, device, sample, text, boot, prefixes, data FROM segments s"
    " LEFT JOIN shapes ON shapes.id = shape LEFT JOIN stamps ON stamps.id = stamp"
)
_LABELS = "SELECT sample, text FROM shapes, stamps WHERE shapes.id = ? AND stamps.id = ?"
# Very many readings hang on one shape or stamp. Its unique index has a second copy of it.
_BY_INDEXES = (
    "(SELECT sample FROM shapes INDEXED BY sqlite_autoindex_shapes_1 WHERE +id = {}),"
    " (SELECT text FROM stamps INDEXED BY sqlite_autoindex_stamps_1 WHERE +id = {})"
)
_LOAD_BY_INDEXES = (
    f"SELECT s.id, boot, {_BY_INDEXES.format('shape', 'stamp')}, prefixes, data, checksum"
    " FROM {} s WHERE {}"
)
# True of a row that may have readings of several boots.
_SEVERAL = {"segments": "last_boot NOT NULL", "journal": "last_shape NOT NULL"}
_HALF = (1 << 31) - 1
_DAMAGED = f"some readings are damaged; {REPAIR}"
_CHANGED = "ERR_INTEGRITY: a grain no longer has the address that it came with"


def checksum(sample: bytes, stamp: str | None, prefixes: bytes, data: bytes) -> int:
    """Two in one, so that the numbers can be checked without the rest."""
    rest = zlib.crc32(prefixes, zlib.crc32(sample + (stamp or "").encode()))
    return (zlib.crc32(data) & _HALF) << 31 | rest & _HALF


def values_of(segment: Segment, sample: bytes, stamp: str | None, data: bytes) -> tuple[Any, ...]:
    """`COLUMNS`, after those of its owner."""
    numbers, times = segment.sequences, segment.times
    extent = (len(numbers), min(numbers), max(numbers), min(times), max(times))
    return *extent, segment.prefixes, data, checksum(sample, stamp, segment.prefixes, data)


def opened(
    row_id: int,
    boot: int,
    sample: bytes,
    text: str | None,
    prefixes: bytes,
    data: bytes,
    sum_: int | None,
) -> list[Stored]:
    """One for each boot. Where the checksum is absent or does not fit, the addresses decide."""
    try:
        stamp = parse_stamp(text) if text else None
        whole = Stored(row_id, boot, shape_of(sample), stamp, Segment.from_bytes(data, prefixes))
        parts = parts_of(whole, data) if is_joined(data) else [whole]
        if sum_ != checksum(sample, text, prefixes, data) and not (
            prefixes and prefixes == b"".join(map(_prefixes_of, parts))
        ):
            raise ValueError(_CHANGED)
    except UNREADABLE as error:
        if isinstance(error, NewerError) and sum_ in (None, checksum(sample, text, prefixes, data)):
            raise
        raise DamagedError(_DAMAGED) from error
    return parts


def sound_pieces(prefixes: bytes, data: bytes, sum_: int | None) -> list[Piece]:
    """Of a bundle, whose checksum covers no shape or stamp."""
    try:
        if sum_ != checksum(b"", None, prefixes, data):
            raise ValueError("it does not match its checksum")
        return list(pieces_in(prefixes, data))
    except UNREADABLE as error:
        raise DamagedError(_DAMAGED) from error


def counts_in(boot: int, count: int, prefixes: bytes, data: bytes | None) -> dict[int, int]:
    """How many readings a row has of each boot, without opening them."""
    counts: Counter[int] = Counter()
    with suppress(*UNREADABLE):
        if data and is_bundle(data):
            for (_, row, _), own, _ in pieces_in(prefixes, data):
                counts[row] += len(own) // (2 * PREFIX)
        elif data and is_joined(data):
            counts.update({row: size for row, _, size in boots_in(data)})
        else:
            counts[boot] = count
    return counts


def _prefixes_of(stored: Stored) -> bytes:
    return stored.segment.address_prefixes(stored.shape, stored.stamp)


class SegmentRows:
    def __init__(self, database: LocalDatabase) -> None:
        self._database = database

    def load(self, table: str, where: str, *values: object) -> Iterator[Stored]:
        """It raises DamagedError at the first that is not sound."""
        for row in self._database.all(LOAD.format(table, where), values):
            if is_bundle(row[5]):
                for owner, *kept in sound_pieces(*row[4:]):
                    yield self.labelled(row[0], owner, segment_from(*kept))
            else:
                yield from opened(*row)

    def sound(self, table: str, where: str, *values: object) -> list[Stored]:
        """The same, but it goes on past damage."""
        with suppress(DamagedError):
            return list(self.load(table, where, *values))
        ids = self.listed(table, "id", where, *values)
        return [stored for (row_id,) in ids for stored in self.numbered(table, row_id)]

    def listed(self, table: str, columns: str, where: str, *values: object) -> list[Any]:
        """These columns of each row that can be read."""
        try:
            return self._database.all(f"SELECT {columns} FROM {table} s WHERE {where}", values)
        except DamagedError:
            return list(self._database.readable(table, columns, where, values))

    def numbered(
        self, table: str, row_id: int, shapes: Container[int] | None = None
    ) -> list[Stored]:
        """Nothing if it is gone or damaged. Of a bundle, only these `shapes` are opened."""
        for sql in (LOAD, _LOAD_BY_INDEXES):
            with suppress(DamagedError):
                rows = self._database.all(sql.format(table, "s.id = ?"), (row_id,))
                if rows and is_bundle(rows[0][5]):
                    return self._sound_parts(row_id, sound_pieces(*rows[0][4:]), shapes)
                found = [stored for row in rows for stored in opened(*row)]
                if all(stored.stamp or table == "waiting" for stored in found):
                    return found
        self.note_skipped(table, row_id)
        return []

    def columns(self, where: str, *values: object) -> Iterator[Segment]:
        """As `sound` of sealed segments, but quicker, since it reads the numbers alone."""
        seen = set()
        try:
            sql = f"SELECT id, data, checksum >> 31 FROM segments s WHERE {where}"
            for row_id, data, half in self._database.each(sql, values):
                seen.add(row_id)
                if isinstance(data, bytes) and zlib.crc32(data) & _HALF == half:
                    yield Segment.from_bytes(data, b"")
                else:
                    yield from (stored.segment for stored in self.numbered("segments", row_id))
        except DamagedError:
            rest = self.sound("segments", where, *values)
            yield from (stored.segment for stored in rest if stored.id not in seen)

    def counts(self, table: str) -> Iterator[dict[int, int]]:
        """For each row that can be read: how many readings it has of each boot."""
        several = _SEVERAL.get(table, "NULL")
        columns = f"boot, count, iif({several}, prefixes, NULL), iif({several}, data, NULL)"
        return (counts_in(*row) for row in self._database.readable(table, columns, "1"))

    def labelled(self, row_id: int, owner: Owner, segment: Segment) -> Stored:
        """Readings from bundles. The first one's addresses show that its shape and stamp hold."""
        first, fault = segment.cut(0, 1), None
        for sql in (_LABELS, f"SELECT {_BY_INDEXES.format('?', '?')}"):
            try:
                ((sample, text),) = self._database.all(sql, owner[::2])
                stored = Stored(row_id, owner[1], shape_of(sample), parse_stamp(text), segment)
                if first.address_prefixes(stored.shape, stored.stamp) != first.prefixes:
                    raise ValueError(_CHANGED)
                return stored
            except UNREADABLE as error:
                fault = fault or error
        raise DamagedError(_DAMAGED) from fault

    def note_skipped(self, table: str, row_id: int) -> None:
        what = f"row {row_id} of {table}"
        with suppress(*UNREADABLE):
            sql = f"SELECT count, first_ms, last_ms FROM {table} WHERE id = ?"
            ((count, first, last),) = self._database.all(sql, (row_id,))
            what = f"{count:,} readings from {format_time(first)} to {format_time(last)} ({what})"
        self._database.skips.add(what)

    def _sound_parts(
        self, row_id: int, pieces: list[Piece], shapes: Container[int] | None
    ) -> list[Stored]:
        found = []
        for owner, *kept in pieces:
            try:
                if shapes is None or owner[0] in shapes:
                    found.append(self.labelled(row_id, owner, segment_from(*kept)))
            except DamagedError:
                self._database.skips.add(f"a sensor's readings in row {row_id} of journal")
        return found
