"""A gateway's readings: a commit appends to the journal, and compaction seals it as segments."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from heapq import merge
from itertools import islice
from operator import attrgetter
from typing import Any

from ...oms.shape import Shape, shape_of
from ...oms.upgrade import Stamp, stamp_text
from ..audit import Seal
from ..damage import REPAIR, UNREADABLE
from ..database import DamagedError
from ..devices import Boot
from ..filter import Filter
from ..readings.bundle import Owner
from ..readings.merging import Segments, Span, chosen, shapes_matching, span_of, takes_every_shape
from ..readings.segment import PREFIX, Segment, Stored, seal_digest
from .addresses import Addresses
from .audit import LocalAudit
from .connection import LocalDatabase
from .journal import Journal
from .sealing import Sealer
from .segment_rows import COLUMNS, MARKS, SEALED, SegmentRows, values_of
from .summaries import ROLLUP_IS_SOUND

_IDS = (
    "SELECT shapes.id, stamps.id FROM shapes, stamps WHERE device = ? AND sample = ? AND text = ?"
)
_OF_BOOT = "boot = ?1 AND last_seq >= ?2 AND first_seq < ?3"
# Where a boot's readings from one number up to another may be.
_HOLDING = (
    ("segments", _OF_BOOT),
    ("segments", "last_boot >= ?1 AND +boot < ?1 AND last_seq >= ?2 AND first_seq < ?3"),
    ("waiting", _OF_BOOT),
)


class LocalSegments(SegmentRows, Segments):
    def __init__(self, database: LocalDatabase, addresses: Addresses, audit: LocalAudit) -> None:
        super().__init__(database)
        self._audit = audit
        self._addresses = addresses
        self.journal = Journal(database, self)
        self.sealer = Sealer(database, self.journal, addresses, audit)

    def append(self, boot: Boot, shape: Shape, stamp: Stamp | None, segment: Segment) -> None:
        """Upgrade and keep readings. With no stamp they wait for their time."""
        segment.prefixes = segment.address_prefixes(shape, stamp)
        self.append_checked(boot, shape, stamp, segment)

    def append_checked(
        self, boot: Boot, shape: Shape, stamp: Stamp | None, segment: Segment
    ) -> None:
        """The same for a segment that has its prefixes."""
        text = stamp_text(stamp) if stamp else None
        values = values_of(segment, shape.sample, text, segment.to_bytes(to_keep=False))
        sql = f"INSERT INTO {'journal' if stamp else 'waiting'} ({COLUMNS}) VALUES ({MARKS})"
        owner = self.owner(boot, shape, text) if text else None
        ids = owner or (self.shape_id(boot.device, shape), boot.row, None)
        self._database.run(sql, (*ids, *values))

    def owner(self, boot: Boot, shape: Shape, stamp: str) -> Owner:
        for shape_id, stamp_id in self._database.all(_IDS, (boot.device, shape.sample, stamp)):
            return shape_id, boot.row, stamp_id
        return self.shape_id(boot.device, shape), boot.row, self.sealer.stamp_id(stamp)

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
        return self.journal.size()

    def compact(self) -> None:
        self.sealer.compact()

    def originals(self, boot: Boot, first: int, end: int) -> dict[int, bytes]:
        """The board's bytes for the readings held from number `first` up to `end`."""
        held = [one for place in _HOLDING for one in self.sound(*place, boot.row, first, end)]
        shapes = self.listed("shapes", "id", "device = ?", boot.device)
        held += self.journal.of_boot(boot.row, {shape for (shape,) in shapes}, first, end)
        found: dict[int, bytes] = {}
        for stored in held:
            if stored.boot == boot.row:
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
        shapes = None if takes_every_shape(wanted) else self.shapes(wanted)
        order = attrgetter("last_ms" if newest else "first_ms")
        latest = self.journal.spans(json.loads(shapes) if shapes else None, *span_of(wanted))
        latest.sort(key=order, reverse=newest)
        return merge(self._sealed_spans(wanted, shapes, newest), latest, key=order, reverse=newest)

    def _sealed_spans(self, wanted: Filter, shapes: str | None, newest: bool) -> Iterator[Span]:
        where = "last_ms >= ?1 AND first_ms < ?2"
        values: list[object] = [*span_of(wanted)]
        if shapes:
            where += " AND shape IN (SELECT value FROM json_each(?3))"
            values.append(shapes)
        columns = "first_ms, last_ms, count, id"
        sql = f"SELECT {columns} FROM segments WHERE {where} ORDER BY {'2 DESC' if newest else '1'}"
        seen = set()
        try:
            for row in self._database.each(sql, values):
                seen.add(row[3])
                yield Span._make([*row[:3], partial(self.numbered, "segments", row[3])])
        except DamagedError:
            rows = self._database.readable("segments", columns, where, values)
            for row in sorted(rows, key=lambda row: -row[1] if newest else row[0]):
                if row[3] not in seen:
                    yield Span._make([*row[:3], partial(self.numbered, "segments", row[3])])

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
        sql = f"SELECT {SEALED} WHERE s.id = ? AND instr(prefixes, ?)"
        for stored, *_ in self.holders(digest):
            for sealed in self._database.all(sql, (stored.id, stored.segment.prefixes)):
                size = len(sealed[5]) // (2 * PREFIX)
                return self._audit.seal(f"segment {stored.id}", "seal", size, seal_digest(sealed))
        return None

    def extract(self, digest: bytes) -> list[bytes]:
        if not any(self.holders(digest)):
            return []
        self.compact()
        for stored, index, _ in list(self.holders(digest)):
            if stored.stamp:
                return list(self._take_out(stored.id, [(stored, [index])])[0])
        return []

    def extract_all(self, wanted: Filter) -> Iterator[tuple[bytes, bytes]]:
        self.compact()
        for span in list(self.spans(wanted, False)):
            parts = [(stored, chosen(stored, wanted)) for stored in span.load()]
            if taken := [(stored, places) for stored, places in parts if places]:
                yield from self._take_out(taken[0][0].id, taken)

    def _take_out(
        self, row_id: int, taken: list[tuple[Stored, list[int]]]
    ) -> list[tuple[bytes, bytes]]:
        """The readings at these places. The rest of the segment is sealed anew."""
        sql = "SELECT shape, boot, stamp FROM segments WHERE id = ? AND instr(prefixes, ?)"
        owners = self._database.all(sql, (row_id, taken[0][0].segment.prefixes))
        if not owners:  # compaction has left it in the journal
            raise DamagedError(f"this reading lies beside damage; {REPAIR}")
        gone = {stored.boot: set(places) for stored, places in taken}
        rest = [
            stored._replace(segment=stored.segment.without(gone.get(stored.boot, ())))
            for stored in self.load("segments", "s.id = ?", row_id)
        ]
        self.drop(row_id, {boot: len(places) for boot, places in gone.items()})
        if rest := [stored for stored in rest if stored.segment]:
            self.sealer.seal_again(owners[0], rest)
        pairs: list[tuple[bytes, bytes]] = []
        for (_, _, shape, stamp, segment), places in taken:
            assert stamp
            part = segment.pick(places)
            pairs += zip(part.originals(shape), part.upgraded(shape, stamp), strict=True)
        return pairs

    def drop(self, row_id: int, counts: Mapping[int, int]) -> None:
        """For each boot, so many of its readings leave the store with the segment."""
        self._database.run("DELETE FROM segments WHERE id = ?", (row_id,))
        sql = "UPDATE boots SET stored = stored - ?2, removed = removed + ?2 WHERE row = ?1"
        self._database.run_many(sql, counts.items())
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

    def shape_id(self, device: bytes, shape: Shape) -> int:
        sql = "SELECT id FROM shapes WHERE device = ? AND sample = ?"
        known: int | None = self._database.one(sql, (device, shape.sample))
        return known or self._database.run(
            "INSERT INTO shapes (device, sample, observer_id, observer_type) VALUES (?, ?, ?, ?)",
            (device, shape.sample, shape.observer_id, shape.observer_type),
        )
