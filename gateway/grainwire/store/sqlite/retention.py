"""Finding the segments that retention may remove, and keeping their hourly summaries."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress

from ...oms.upgrade import digests
from ...times import HOUR_MS
from ..database import DamagedError
from ..devices import FILE_LINK
from ..filter import Filter
from ..jumps import Jumps
from ..readings.channel import Channel, heard_until
from ..readings.corrections import ALWAYS
from ..readings.kinds import STATE, full_turn, may_be_angle
from ..readings.segment import PREFIX, Stored
from ..readings.sensor import sensor_of, slots
from ..readings.tally import Column, Rollup, tallied
from ..storage import Storage
from .addresses import Addresses
from .connection import LocalDatabase
from .readings import LocalSegments
from .rollups import Rollups

_CHUNKS_A_STEP = 8
_AMONG = "shape IN (SELECT value FROM json_each(?))"
# A segment's columns, its address prefixes, and their entries in the index.
_SEGMENT_BYTES = "length(data) + 3 * length(prefixes) + 200"


class Expiry:
    def __init__(self, database: LocalDatabase, segments: LocalSegments, storage: Storage) -> None:
        self._storage = storage
        self._database = database
        self._segments = segments

    def by_age(self, covered: Filter) -> list[tuple[int, int, int]]:
        """The id, the last time and the bytes of each segment, oldest first."""
        columns, shapes = f"id, last_ms, {_SEGMENT_BYTES}", (self._segments.shapes(covered),)
        try:
            rows = self._database.all(f"SELECT {columns} FROM segments WHERE {_AMONG}", shapes)
        except DamagedError:
            rows = list(self._database.readable("segments", columns, _AMONG, shapes))
        sound = (row for row in rows if all(isinstance(value, int) for value in row))
        return sorted(sound, key=lambda row: (row[1], row[0]))

    def journal_has_older(self, covered: Filter, before_ms: int) -> bool:
        shapes = json.loads(self._segments.shapes(covered))
        spans = self._segments.journal.spans(shapes, -ALWAYS, before_ms)
        older = (span for span in spans if span.last_ms < before_ms)
        return any(span.size or span.load() for span in older)

    def expire(
        self, segment_id: int, before_ms: int, clock: Jumps | None, keep: Callable[[str], object]
    ) -> int | None:
        """Inside a transaction. Returns how many readings left, or None if any may be too young.

        With no `clock`, an operator has named a time. A reading that some grain cites is given to
        `keep`, which must take it out of its segment.
        """
        parts = list(self._segments.load("segments", "s.id = ?", segment_id))
        if any(self._latest_ms(stored, clock) >= before_ms for stored in parts):
            return None
        while cited := next(filter(None, map(self._first_cited, parts)), None):
            keep(cited.hex())
            if sum(len(stored.segment) for stored in parts) == 1:
                return 0
            parts = list(self._segments.load("segments", "s.id = (SELECT max(id) FROM segments)"))
        for stored in sorted(parts, key=lambda stored: stored.segment.times[0]):
            self._roll_up(stored)
        counts = {stored.boot: len(stored.segment) for stored in parts}
        if parts:
            self._segments.drop(parts[0].id, counts)
        return sum(counts.values())

    def sweep(self) -> Iterator[int]:
        """Drop the index entries of segments that are gone, a small transaction at each step."""
        database = self._database
        with suppress(DamagedError):  # a stale entry only takes room
            with database.snapshot():
                kept = {row_id for (row_id,) in database.each("SELECT id FROM segments")}
                newest = database.last_id("segments")
            after: int | None = 0
            while after is not None:
                with database.urgently(), database.transaction():
                    after = Addresses(database).sweep(after, _CHUNKS_A_STEP, kept, newest)
                yield 0

    def _latest_ms(self, stored: Stored, clock: Jumps | None) -> int:
        """The latest time that any of its readings can truly have: at worst, that of its seal.

        A board's estimate may rest on a wrong clock, and a board may go on with the time from
        before a jump. A file's times and a plain device's owe nothing to the gateway's clock.
        """
        stamp, last_ms = stored.stamp, max(stored.segment.times)
        assert stamp
        last_ms = max(last_ms, stamp.bounds[1]) if stamp.bounds else last_ms
        is_doubted = stamp.clock == "unknown" and not stamp.bounds
        if clock and (stamp.clock == "estimated" or clock.has_jumped_since(last_ms)):
            sql = "SELECT link FROM boots JOIN devices d ON d.id = device WHERE row = ?"
            is_doubted |= self._database.one(sql, (stored.boot,)) not in (None, FILE_LINK)
        if not is_doubted:
            return last_ms
        sql = "SELECT time_ms FROM audit WHERE subject = ? AND kind = 'seal'"
        sealed_ms: int = self._database.one(sql, (f"segment {stored.id}",)) or 0
        return max(last_ms, sealed_ms)

    def _first_cited(self, stored: Stored) -> bytes | None:
        """An address in the segment that some grain names."""
        if not self._database.one("SELECT 1 FROM links LIMIT 1"):
            return None
        assert stored.stamp
        sql = "SELECT DISTINCT target FROM links WHERE target BETWEEN ? AND ?"
        sql += " AND NOT EXISTS (SELECT 1 FROM grains WHERE address = target)"
        prefixes = stored.segment.prefixes
        for at in range(0, len(prefixes), PREFIX):
            start = prefixes[at : at + PREFIX]
            for (target,) in self._database.all(sql, (start, start + b"\xff" * 28)):
                one = stored.segment.cut(at // (2 * PREFIX), at // (2 * PREFIX) + 1)
                both = one.originals(stored.shape) + one.upgraded(stored.shape, stored.stamp)
                if target in digests(both):
                    return digests(both)[1]
        return None

    def _roll_up(self, stored: Stored) -> None:
        """Without what is discarded or out of range, which could not be told apart afterwards."""
        storage, segment = self._storage, stored.segment
        sql = "SELECT device, name FROM boots JOIN devices d ON d.id = device WHERE row = ?"
        device, name = next(iter(self._database.all(sql, (stored.boot,))), (b"", None))
        sensor = (lens := storage.lens()).sensor(sensor_of(name, stored.shape))
        radians = (
            math.tau / full_turn(sensor.unit) if may_be_angle(sensor.kind, sensor.unit) else None
        )
        for channel, slot in slots(stored.shape).items():
            course, column = lens.course(sensor, channel), Column.of(segment, slot)
            column = column.only([not course.is_discarded(time) for time in column.times])
            hours = [
                Rollup(tally.first_ms - tally.first_ms % HOUR_MS, tally, {})
                for tally in tallied(column.admitted(course.valid), (), radians)
            ]
            if sensor.kind == STATE and column.times:
                hours += self._states(Channel(storage.source, sensor, channel, course), column)
            Rollups(self._database).add(device, sensor, channel, hours)

    def _states(self, channel: Channel, column: Column) -> Iterator[Rollup]:
        """Up to the next reading, whose change could not be seen once these are gone."""
        storage, last_ms = self._storage, column.times[-1]
        following = channel.nearest(last_ms + 1, ALWAYS, False)
        heard_ms = heard_until(storage.boots, storage.devices.bearing(str(channel.sensor.device)))
        end = ALWAYS if following is None else following
        for since, until, state, is_change in channel.spells(
            column.times[0], end + 1, heard_ms, len
        ):
            until = min(until, end)
            yield Rollup(since - since % HOUR_MS, None, {}, is_change)
            for hour_ms in range(since - since % HOUR_MS, until, HOUR_MS):
                held_ms = min(until, hour_ms + HOUR_MS) - max(since, hour_ms)
                yield Rollup(hour_ms, None, {state: held_ms} if held_ms else {})
        for hour_ms, size in Counter(time - time % HOUR_MS for time in column.times).items():
            yield Rollup(hour_ms, None, {}, 0, size)
