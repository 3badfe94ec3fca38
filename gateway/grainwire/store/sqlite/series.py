"""Where SQLite has a sensor's numbers: segments, the journal, whole grains and rollups."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from itertools import pairwise
from typing import Any

from ...oms.grain import read_trusted
from ...oms.shape import Shape, shape_of
from ...times import HOUR_MS
from ..database import DamagedError
from ..filter import Filter
from ..names import Names
from ..readings.merging import merged_in_time
from ..readings.segment import Segment, Stored, last_of
from ..readings.sensor import (
    Reading,
    Sensor,
    Stay,
    joined_stays,
    numbers,
    parse_placing,
    parse_sensor,
    reading_of,
    readings_in,
    renamed,
    sensor_of,
    slots,
    stamp_placing,
)
from ..readings.series import Bucket, Run, StoredSource, clipped, cut, hours_in
from ..readings.tally import Column, Rollup, Tally, tallied
from .connection import LocalDatabase
from .grains import LocalGrains
from .journal import Journal
from .readings import LocalSegments
from .rollups import Rollups
from .summaries import SMALL, SUMMARY_IS_SOUND, TALLY

_SHAPES = "SELECT s.id, name, sample FROM shapes s JOIN devices d ON d.id = device"
_SAMPLES = "FROM samples WHERE sensor = ? AND slot = ? AND time_ms >= ? AND time_ms < ?"
_NAMED = "JOIN shapes s ON s.id = shape JOIN devices d ON d.id = s.device"
_END = "(SELECT {}(time_ms) FROM samples WHERE sensor = id)"
_OF_COLUMN = "FROM summaries WHERE shape = ?1 AND slot = ?2"
_IN_SPAN = f"{_OF_COLUMN} AND hour >= ?3 AND hour < ?4"
# Beside one min() or max(), SQLite takes plain columns from the first row that has that extreme.
_SPAN = f"""
    SELECT *,
        (SELECT min(first_ms) {_OF_COLUMN} AND hour = (SELECT min(hour) {_IN_SPAN})),
        (SELECT max(last_ms) {_OF_COLUMN} AND hour = (SELECT max(hour) {_IN_SPAN}))
    FROM (
        SELECT count(*) - total({SUMMARY_IS_SOUND} AND minimum_id NOT NULL), sum(count),
            total(total), min(minimum), hour * {HOUR_MS} + minimum_at, minimum_id {_IN_SPAN}
    ), (SELECT max(maximum), hour * {HOUR_MS} + maximum_at, maximum_id {_IN_SPAN})
"""
_ANGLES = f"SELECT count(*) - count(sine), total(sine), total(cosine) {_IN_SPAN}"


# What the summaries of whole hours tell, and the ranges that are left to be read.
_Summarised = tuple[list[Tally], list[tuple[int, int]]]


class LocalSource(StoredSource):
    def __init__(
        self,
        database: LocalDatabase,
        segments: LocalSegments,
        grains: LocalGrains,
        names: Callable[[], Names],
    ) -> None:
        self._database = database
        self._names = names
        self._segments = segments
        self._grains = grains
        self._rollups = Rollups(database)
        self._stays = Stays(database, segments.journal, names)

    def snapshot(self) -> AbstractContextManager[None]:
        return self._database.snapshot()

    def descriptions(self, device: str | None, observer_id: str | None) -> Iterable[Sensor]:
        found = [s for _, s in self._described(observer_id) if device in (None, s.device)]
        where = "(?1 IS NULL OR name = ?1) AND (?2 IS NULL OR observer_id = ?2)"
        return found + [s for _, s, _ in self._boards_sensors(where, device, observer_id)]

    def stays(self) -> list[Stay]:
        return self._stays.all()

    def newest(self, sensors: list[Sensor]) -> list[Reading]:
        shapes = defaultdict(list)
        for shape, sensor, _ in self._boards_sensors("1"):
            shapes[sensor.key].append(shape)
        latest = self._segments.journal.newest({n for one in sensors for n in shapes[one.key]})
        last = "SELECT id FROM segments WHERE shape = ? ORDER BY last_ms DESC LIMIT 1"
        found = []
        for sensor in sensors:
            held = list(self._whole(sensor, -(2**62), 2**62, True, limit=1))
            for shape in shapes[sensor.key]:
                rows = self._rows("the latest readings", last, shape)
                parts = [one for (n,) in rows for one in self._segments.numbered("segments", n)]
                parts = sorted(parts, key=lambda one: max(one.segment.times))[-1:]
                for stored in filter(None, [*parts, latest.get(shape)]):
                    assert stored.stamp
                    held += readings_in(stored.shape, stored.stamp, last_of(stored.segment))
            last_held = sorted(held, key=lambda reading: reading.time_ms)[-1:]
            found += [renamed(reading, sensor.device) for reading in last_held]
        return found

    def readings(
        self, sensor: Sensor, since: int, until: int, newest: bool
    ) -> Generator[Reading, None, None]:
        with closing(self._in_segments(sensor, since, until, newest)) as in_segments:
            whole = self._whole(sensor, since, until, newest)
            for reading in heapq.merge(whole, in_segments, key=lambda r: r.time_ms, reverse=newest):
                yield renamed(reading, sensor.device)

    def runs(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Run]:
        for shape, slot in self._columns(sensor, channel):
            for table in ("segments", "journal"):
                yield from self._runs(table, shape, slot, since, until)
        for place in self._whole_columns(sensor, channel):
            sql = f"SELECT time_ms, value {_SAMPLES} AND value IS NOT NULL ORDER BY time_ms"
            rows = self._database.all(sql, (*place, since, until))
            yield [time for time, _ in rows], [value for _, value in rows]

    def summaries(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Bucket]:
        for shape, slot in self._columns(sensor, channel):
            runs = list(self._runs("journal", shape, slot, since, until))
            try:
                rows = self._database.all(
                    f"SELECT {SUMMARY_IS_SOUND}, segment, first_ms, last_ms, count, minimum,"
                    " maximum, total FROM summaries WHERE shape = ? AND slot = ?"
                    " AND hour BETWEEN ? AND ? AND last_ms >= ? AND first_ms < ?",
                    (shape, slot, since // HOUR_MS, until // HOUR_MS, since, until),
                )
                is_sound = all(row[0] or row[4] is None for row in rows)
            except DamagedError:
                is_sound = False
            if not is_sound:  # they are only a short cut
                rows = []
                for run in self._runs("segments", shape, slot, since, until):
                    yield from cut(run)
            for _, segment, first, last, *summary in rows:
                if summary[0] and since <= first and last < until:
                    yield Bucket(first, last, *summary)
                else:
                    only = f"s.id = {segment}" if segment else f"count < {SMALL}"
                    part = (max(since, first), min(until, last + 1))
                    runs += self._runs("segments", shape, slot, *part, only)
            for run in runs:
                yield from cut(run)
        for place in self._whole_columns(sensor, channel):
            sql = (
                "SELECT min(time_ms), max(time_ms), count(*), min(value), max(value), total(value)"
                f" {_SAMPLES} AND value IS NOT NULL GROUP BY time_ms / {HOUR_MS}"
            )
            yield from map(Bucket._make, self._database.all(sql, (*place, since, until)))

    def rollups(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Bucket]:
        for hour_ms, tally, *_ in self.rolled_up(sensor, channel, since, until - HOUR_MS + 1):
            if tally:
                yield Bucket(hour_ms, hour_ms + HOUR_MS - 1, *tally[2:6])

    def rolled_up(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Rollup]:
        return self._rollups.of(sensor, channel, since, until)

    def rolled_up_between(self, sensor: Sensor) -> list[int]:
        return self._rollups.extent(sensor)

    def columns(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Column]:
        for shape, slot in self._columns(sensor, channel):
            for table in ("segments", "journal"):
                yield from self._stored_columns(table, shape, slot, since, until)
        yield from self._sampled(sensor, channel, since, until)

    def tallies(
        self,
        sensor: Sensor,
        channel: str,
        edges: Sequence[int],
        hourly: bool,
        radians: float | None,
    ) -> Iterator[Tally]:
        since, until = edges[0], edges[-1]
        unsummarised = list(self._sampled(sensor, channel, since, until))
        for shape, slot in self._columns(sensor, channel):
            unsummarised += self._stored_columns("journal", shape, slot, since, until)
            try:
                if hourly:
                    found, unread = self._by_hour(shape, slot, edges)
                else:
                    found, unread = self._by_span(shape, slot, edges, bool(radians))
            except DamagedError:  # they are only a short cut
                found, unread = [], [(since, until)]
            yield from found
            for span in unread:
                for column in self._stored_columns("segments", shape, slot, *span):
                    yield from tallied(column, edges, radians)
        for column in unsummarised:
            yield from tallied(column, edges, radians)

    def _by_hour(self, shape: int, slot: int, edges: Sequence[int]) -> _Summarised:
        sql = f"SELECT hour, {SUMMARY_IS_SOUND} AND minimum_id NOT NULL, {TALLY} {_IN_SPAN}"
        rows = self._database.all(sql, (shape, slot, edges[0] // HOUR_MS, -(-edges[-1] // HOUR_MS)))
        unfit = _cut_hours(edges) | {row[0] for row in rows if not row[1]}
        found = [Tally._make(row[2:]) for row in rows if row[0] not in unfit]
        return found, list(hours_in(unfit, edges[0], edges[-1]))

    def _by_span(self, shape: int, slot: int, edges: Sequence[int], angles: bool) -> _Summarised:
        found, unread = [], list(hours_in(_cut_hours(edges), edges[0], edges[-1]))
        for since, until in pairwise(edges):
            asked = (shape, slot, start := -(-since // HOUR_MS), stop := until // HOUR_MS)
            ((unfit, size, total, low, low_ms, low_id, high, *rest),) = self._database.all(
                _SPAN, asked
            )
            if unfit and unread and unread[-1][1] == start * HOUR_MS:
                unread[-1] = (unread[-1][0], stop * HOUR_MS)
            elif unfit:
                unread.append((start * HOUR_MS, stop * HOUR_MS))
            elif size:
                high_ms, high_id, first, last = rest
                tally = Tally(first, last, size, low, high, total, low_ms, low_id, high_ms, high_id)
                for lacking, sine, cosine in self._database.all(_ANGLES, asked) if angles else ():
                    tally = tally if lacking else tally._replace(sine=sine, cosine=cosine)
                found.append(tally)
        return found, unread

    def _stored_columns(
        self, table: str, shape: int, slot: int, since: int, until: int
    ) -> Iterator[Column]:
        for stored in self._stored(table, shape, since, until):
            assert stored.stamp
            yield Column.of(stored.segment, slot, stored.stamp.boot).within(since, until)

    def _stored(self, table: str, shape: int, since: int, until: int) -> Iterator[Stored]:
        if table == "journal":
            return self._segments.journal.of_shape(shape, since, until)
        sql = "SELECT id FROM segments WHERE shape = ? AND last_ms >= ? AND first_ms < ?"
        rows = self._rows("the readings", sql, shape, since, until)
        return (stored for (n,) in rows for stored in self._segments.numbered(table, n))

    def _sampled(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Column]:
        """Of whole grains. They are opened only if some value is no number."""
        sql = (
            "SELECT s.time_ms, value, hex(substr(address, 1, 4)) FROM samples s JOIN grains ON"
            " id = grain WHERE sensor = ? AND slot = ? AND s.time_ms >= ? AND s.time_ms < ?"
            " ORDER BY 1"
        )
        places = self._whole_columns(sensor, channel)
        held = [self._database.all(sql, (*place, since, until)) for place in places]
        if any(value is None for rows in held for _, value, _ in rows):
            yield Column.of_readings(self._whole(sensor, since, until, False), channel)
            return
        for times, values, starts in (zip(*rows, strict=True) for rows in held if rows):
            yield Column(times, list(map(repr, values)), [int(start, 16) for start in starts])

    def _rows(self, what: str, sql: str, *values: object) -> list[Any]:
        """For one of several sources, without which the others still tell something."""
        try:
            return self._database.all(sql, values)
        except DamagedError:
            self._database.skips.add(f"some of {what}")
            return []

    def _boards_sensors(self, where: str, *values: object) -> Iterator[tuple[int, Sensor, Shape]]:
        rows = self._rows("the sensors", f"{_SHAPES} WHERE {where} ORDER BY s.id", *values)
        for row_id, device, sample in filter(self._segments.is_shape, rows):
            yield row_id, sensor_of(device, shape := shape_of(sample)), shape

    def _columns(self, sensor: Sensor, channel: str) -> list[tuple[int, int]]:
        return [
            (row_id, slots(shape)[channel])
            for row_id, one, shape in self._boards_sensors(
                "name = ? AND observer_id = ?", *sensor[:2]
            )
            if sensor.covers(one) and channel in one.channels
        ]

    def _runs(
        self, table: str, shape: int, slot: int, since: int, until: int, only: str = "1"
    ) -> Iterator[Run]:
        segments: Iterator[Segment]
        if table == "journal":
            segments = (stored.segment for stored in self._stored(table, shape, since, until))
        else:
            where = f"shape = ? AND last_ms >= ? AND first_ms < ? AND {only}"
            segments = self._segments.columns(where, shape, since, until)
        for segment in segments:
            yield clipped(numbers(segment.times, segment.columns[slot]), since, until)

    def _in_segments(
        self, sensor: Sensor, since: int, until: int, newest: bool
    ) -> Generator[Reading, None, None]:
        if sensor.device is None:
            return
        wanted = Filter(sensor.device, sensor.observer_id, since_ms=since, until_ms=until)
        with closing(merged_in_time(self._segments.spans(wanted, newest), wanted, newest)) as found:
            for one in found:
                reading = reading_of(read_trusted(one.grain))
                if reading and sensor.covers(reading.sensor._replace(device=sensor.device)):
                    yield reading

    def _described(self, observer_id: str | None) -> list[tuple[int, Sensor]]:
        """The sensors of whole grains."""
        where, values = ("1", []) if observer_id is None else ("observer_id = ?", [observer_id])
        sql = f"SELECT id, described, {_END.format('min')} FROM sensors WHERE {where} ORDER BY id"
        rows = self._rows("the sensors", sql, *values)
        names = self._names() if rows else Names(())
        return [(n, _as_named_now(text, first_ms, names)) for n, text, first_ms in rows]

    def _like(self, sensor: Sensor) -> list[tuple[int, Sensor]]:
        return [pair for pair in self._described(sensor.observer_id) if sensor.covers(pair[1])]

    def _whole_columns(self, sensor: Sensor, channel: str) -> list[tuple[int, int]]:
        described = self._like(sensor)
        return [(n, one.channels.index(channel)) for n, one in described if channel in one.channels]

    def _whole(
        self, sensor: Sensor, since: int, until: int, newest: bool, limit: int = -1
    ) -> Iterator[Reading]:
        order = "time_ms DESC, grain DESC" if newest else "time_ms, grain"
        sql = f"SELECT time_ms, grain {_SAMPLES} ORDER BY {order} LIMIT ?"
        each = [
            self._database.each(sql, (row_id, 0, since, until, limit))
            for row_id, _ in self._like(sensor)
        ]
        for _, row_id in heapq.merge(*each, reverse=newest):
            if (row := self._grains.if_sound(row_id)) and (reading := reading_of(row.grain)):
                yield reading


def _cut_hours(edges: Sequence[int]) -> set[int]:
    return {edge // HOUR_MS for edge in edges if edge % HOUR_MS}


def _as_named_now(described: str, first_ms: int | None, names: Names) -> Sensor:
    sensor = parse_sensor(described)
    return sensor._replace(device=sensor.device and names.present(sensor.device, first_ms or 0))


class Stays:
    """Where each sensor has been, kept up to date by reading only what is new."""

    def __init__(
        self, database: LocalDatabase, journal: Journal, names: Callable[[], Names]
    ) -> None:
        self._latest = journal
        self._database = database
        self._names = names
        self._sealed: tuple[int, Names] | None = None
        self._journal = 0
        self._of_segments: list[Stay] = []

    def all(self) -> list[Stay]:
        """Inside a snapshot."""
        database = self._database
        sealed = database.last_id("segments"), (names := self._names())
        if sealed != self._sealed:
            self._sealed, self._journal = sealed, 0
            sql = f"SELECT name, sample, placing, first_ms, last_ms FROM stays {_NAMED}"
            self._of_segments = [
                Stay(sensor_of(name, shape_of(sample)), *parse_placing(placing), first, last)
                for name, sample, placing, first, last in database.all(sql)
            ]
        if (newest := database.one("SELECT max(id) FROM journal") or 0) > self._journal:
            self._of_segments = joined_stays(self._of_segments + self._journalled(self._journal))
            self._journal = newest
        sql = f"SELECT described, placing, {_END.format('min')}, {_END.format('max')} FROM sensors"
        whole = [
            Stay(_as_named_now(described, first, names), *parse_placing(placing), first, last)
            for described, placing, first, last in database.all(sql)
        ]
        return joined_stays(self._of_segments + whole) if whole else list(self._of_segments)

    def _journalled(self, after: int) -> list[Stay]:
        names, stays = {row[0]: row[1] for row in self._database.all(_SHAPES)}, []
        for (row, *_), (_, _, shape, stamp, segment) in self._latest.gathered("id > ?", [after]):
            if stamp and row in names:
                span = (min(segment.times), max(segment.times))
                stays.append(Stay(sensor_of(names[row], shape), *stamp_placing(stamp), *span))
        return stays
