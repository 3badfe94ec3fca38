"""The journal: the readings since the last seal, in the order of their commits, with no index.

A row is a segment, or a bundle of the numbers that boards have sent.
"""

import json
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from ..database import DamagedError
from ..readings.bundle import Owner, Piece, pack_bundle, segment_from
from ..readings.merging import Span
from ..readings.segment import PREFIX, Segment, Stored, last_of
from .connection import LocalDatabase
from .segment_rows import COLUMNS, MARKS, SegmentRows, checksum, sound_pieces, values_of

JOURNAL_READINGS = 32768  # it has no index, so this bounds the cost of reading it
_BUNDLE_READINGS = 64  # few, since a damaged bundle is skipped whole until it is repaired
_LAST_SHAPE = "ifnull(last_shape, shape)"
_GATHERED = "id, shape, boot, stamp, last_shape, " + ", ".join(
    f"iif(last_shape IS NULL, NULL, {name})" for name in ("prefixes", "data", "checksum")
)
_AMONG = "s.id IN (SELECT value FROM json_each(?)) ORDER BY s.id"


class Unread(NamedTuple):
    """What damage has kept from being gathered."""

    rows: list[int]
    unlabelled: list[tuple[Owner, Segment]]  # from sound bundles, but their shape or stamp is not


class _Strand:
    """One owner's readings, in the order in which they came."""

    __slots__ = ("earlier", "prefixes", "records")

    def __init__(self) -> None:
        self.earlier: list[list[int] | tuple[bytearray, bytearray]] = []  # rows, or records
        self.prefixes, self.records = bytearray(), bytearray()

    def add_row(self, row_id: int) -> None:
        if self.prefixes:
            self.earlier.append((self.prefixes, self.records))
            self.prefixes, self.records = bytearray(), bytearray()
        if self.earlier and isinstance(rows := self.earlier[-1], list):
            rows.append(row_id)
        else:
            self.earlier.append([row_id])


class Journal:
    def __init__(self, database: LocalDatabase, rows: SegmentRows) -> None:
        self._database = database
        self._rows = rows

    def size(self) -> int:
        return int(self._database.one("SELECT total(count) FROM journal"))

    def add_pieces(self, pieces: Iterable[tuple[Piece, int, int]]) -> int:
        """Each comes with bounds on its times. Returns how many bundles they make."""
        rows, bundle, size = [], [], 0
        for timed in sorted(pieces, key=lambda timed: timed[0][0][0]):
            bundle.append(timed)
            size += len(timed[0][1])
            if size >= 2 * PREFIX * _BUNDLE_READINGS:
                rows.append(_bundle_row(bundle))
                bundle, size = [], 0
        rows += [_bundle_row(bundle)] if bundle else []
        sql = f"INSERT INTO journal (last_shape, {COLUMNS}) VALUES (?, {MARKS})"
        self._database.run_many(sql, rows)
        return len(rows)

    def spans(self, shapes: Iterable[int] | None, since: int, until: int) -> list[Span]:
        """A row each, in no order."""
        where, values = "last_ms >= ? AND first_ms < ?", [since, until]
        wanted = None if shapes is None else set(shapes)
        ordered = sorted(wanted or ())
        if wanted is not None:
            where += f" AND shape <= ? AND {_LAST_SHAPE} >= ?"
            values += [ordered[-1], ordered[0]] if ordered else [0, 1]
        columns = f"first_ms, last_ms, count, id, shape, {_LAST_SHAPE}"
        return [
            Span(
                first_ms,
                last_ms,
                count if wanted is None or low == high else None,
                partial(self._rows.numbered, "journal", row_id, wanted),
            )
            for first_ms, last_ms, count, row_id, low, high in self._listed(columns, where, values)
            if wanted is None or bisect_left(ordered, low) < bisect_right(ordered, high)
        ]

    def newest(self, shapes: Iterable[int]) -> dict[int, Stored]:
        """The last reading of each that has any."""
        found: dict[int, Stored] = {}
        due = sorted(shapes)
        rows = self._listed(f"last_ms, id, shape, {_LAST_SHAPE}", "1", ())
        for last_ms, row_id, low, high in sorted(rows, reverse=True):
            near = slice(bisect_left(due, low), bisect_right(due, high))
            due[near] = [n for n in due[near] if n not in found or _time(found[n]) < last_ms]
            if wanted := set(due[near]):
                for (shape, *_), stored in self.gathered("id = ?", [row_id], wanted):
                    last = stored._replace(segment=last_of(stored.segment))
                    found[shape] = max(found.get(shape, last), last, key=_time)
        return found

    def of_shape(self, shape: int, since: int, until: int) -> Iterator[Stored]:
        """Perhaps with readings from outside that span."""
        where = f"shape <= ?1 AND {_LAST_SHAPE} >= ?1 AND last_ms >= ?2 AND first_ms < ?3"
        return (stored for _, stored in self.gathered(where, [shape, since, until], {shape}))

    def of_boot(self, boot: int, shapes: set[int], first: int, end: int) -> Iterator[Stored]:
        """`shapes` are its device's. Perhaps with other boots, and numbers outside that range."""
        where = (
            "iif(last_shape IS NULL, boot = ? AND last_seq >= ? AND first_seq < ?,"
            " shape <= ? AND last_shape >= ?)"
        )
        values = [boot, first, end, max(shapes, default=0), min(shapes, default=0)]
        return (stored for _, stored in self.gathered(where, values, shapes))

    def gathered(
        self,
        where: str = "1",
        values: Sequence[object] = (),
        shapes: set[int] | None = None,
        unread: Unread | None = None,
    ) -> Iterator[tuple[Owner, Stored]]:
        """The readings of these rows, an owner after another, of which one is unpacked at a time.

        With `unread`, a page that cannot be read raises DamagedError.
        """
        sql = f"SELECT {_GATHERED} FROM journal WHERE {where} ORDER BY id"
        try:
            strands = self._strands(self._database.each(sql, values), shapes, unread)
        except DamagedError:
            if unread:
                raise
            readable = self._database.readable("journal", _GATHERED, where, values)
            strands = self._strands(readable, shapes, None)
        for owner in list(strands):
            strand = strands.pop(owner)
            for part in (*strand.earlier, (strand.prefixes, strand.records)):
                if isinstance(part, list):
                    yield from ((owner, stored) for stored in self._opened(part, unread))
                elif part[0] and (stored := self._labelled(owner, segment_from(*part), unread)):
                    yield owner, stored

    def clear(self, unread: Unread) -> None:
        """What is damaged stays, for `repair`."""
        kept = f" WHERE id NOT IN ({', '.join(map(str, unread.rows))})" if unread.rows else ""
        self._database.run(f"DELETE FROM journal{kept}")
        for owner, segment in unread.unlabelled:
            values = values_of(segment, b"", None, segment.to_bytes())[:-1]
            self._database.run(
                f"INSERT INTO journal ({COLUMNS}) VALUES ({MARKS})", (*owner, *values, None)
            )

    def _listed(self, columns: str, where: str, values: Sequence[object]) -> list[Any]:
        """Numbers. A row in which damage has made one something else is skipped."""
        rows = self._rows.listed("journal", columns, where, *values)
        with suppress(TypeError):
            sum(map(sum, rows))
            return rows
        self._database.skips.add("a row of journal")
        return [row for row in rows if all(isinstance(value, int) for value in row)]

    def _strands(
        self, rows: Iterable[Any], shapes: set[int] | None, unread: Unread | None
    ) -> dict[Owner, _Strand]:
        strands: dict[Owner, _Strand] = defaultdict(_Strand)
        for row in rows:
            if row[4] is None:
                strands[row[1:4]].add_row(row[0])
                continue
            try:
                pieces = sound_pieces(*row[5:])
            except DamagedError:
                self._skip(row[0], unread)
                continue
            for owner, prefixes, records in pieces:
                if shapes is None or owner[0] in shapes:
                    strand = strands[owner]
                    strand.prefixes += prefixes
                    strand.records += records
        return strands

    def _opened(self, ids: list[int], unread: Unread | None) -> Iterator[Stored]:
        for start in range(0, len(ids), _BUNDLE_READINGS):
            some = ids[start : start + _BUNDLE_READINGS]
            found = self._rows.sound("journal", _AMONG, json.dumps(some))
            found = [stored for stored in found if stored.stamp]
            for row_id in set(some) - {stored.id for stored in found}:
                self._skip(row_id, unread)
            yield from found

    def _labelled(self, owner: Owner, segment: Segment, unread: Unread | None) -> Stored | None:
        with suppress(DamagedError):
            return self._rows.labelled(0, owner, segment)
        self._database.skips.add(f"{len(segment):,} readings of a sensor, in the journal")
        if unread:
            unread.unlabelled.append((owner, segment))
        return None

    def _skip(self, row_id: int, unread: Unread | None) -> None:
        self._rows.note_skipped("journal", row_id)
        if unread:
            unread.rows.append(row_id)


def _time(stored: Stored) -> int:
    return stored.segment.times[0]


def _bundle_row(timed: list[tuple[Piece, int, int]]) -> tuple[Any, ...]:
    """It has no boot, stamp or numbers of its own."""
    pieces, firsts, lasts = zip(*timed, strict=True)
    prefixes, data = pack_bundle(pieces)
    shapes = (pieces[-1][0][0], pieces[0][0][0])
    extent = (len(prefixes) // (2 * PREFIX), 0, 0, min(firsts), max(lasts))
    return *shapes, 0, None, *extent, prefixes, data, checksum(b"", None, prefixes, data)
