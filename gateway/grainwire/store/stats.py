"""Statistics by span, and by sensor, device, place or type. Every door asks here.

Beside each extreme stand its reading's time, place, sensor and address. A column that a row's
readings do not share is empty. Days are the zone's calendar days, so one may have 23 or 25 hours.
Hourly summaries serve where they can: each reading is read for states, for hours with a fault, for
a filter such as `session_id`, and on a hub.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import timezone, tzinfo
from functools import cache
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

from ..oms.errors import ArgumentError, NotFoundError, brief, nearest
from ..oms.grain import read_trusted
from ..times import HOUR_MS, parse_time, span_starts, time_writer
from .devices import Device
from .filter import Filter
from .readings.channel import Channel, Part, heard_until
from .readings.chosen import ChosenReadings, OnlyRollups, is_by_sensor
from .readings.corrections import ALWAYS, Course
from .readings.kinds import ANGLE, COUNTER, STATE, TOTAL, full_turn
from .readings.sensor import OneSubject, Sensor, Stay, grain_placing, reading_of
from .readings.series import Numbers
from .storage import Storage

GROUPINGS = ("sensor", "device", "place", "type")
COLUMNS = (
    *("start", "end", "device", "sensor", "channel", "type", "place", "unit", "kind", "count"),
    *("min", "mean", "max", "increase", "states", "changes", "faults"),
    *(f"{end}_{what}" for end in ("min", "max") for what in ("time", "place", "sensor", "address")),
    *("first_ms", "last_ms"),
)
MAX_ROWS = 500_000  # a year of 50 sensors by the hour, in some 600 MB
_WHOLE_ADDRESSES = 100  # rows. Beyond, each would open a segment, so its first 8 digits are given
_MOST_STATES = 100  # in a row
_MOST_CHOSEN = 200_000  # readings, for a filter that summaries cannot serve
_OF_A_SENSOR = ("namespace", "subject", "frame_id")
_LAST_MS = 2**32 * 1000  # a grain's header holds no later time
_BLANK: dict[str, Any] = dict.fromkeys(COLUMNS)


class Extreme(NamedTuple):
    value: float
    time_ms: int
    id: int | None
    sensor: Sensor
    place: str | None


class Figures:
    """Of one row, as they are gathered."""

    __slots__ = (
        *("changes", "cosine", "count", "faults", "first_ms", "high", "increase", "last_ms"),
        *("low", "sine", "sources", "states", "total"),
    )

    def __init__(self) -> None:
        self.count = self.changes = self.faults = 0
        self.total = self.increase = self.sine = self.cosine = 0.0
        self.first_ms, self.last_ms = ALWAYS, -ALWAYS
        self.low: Extreme | None = None
        self.high: Extreme | None = None
        self.states: dict[str, int] = {}
        self.sources: set[tuple[str | None, str, str | None]] = set()  # device, sensor and place

    def add(self, part: Part, sensor: Sensor, place: str | None) -> None:
        tally, calibration, increase = part
        low = Extreme(tally.minimum, tally.minimum_ms, tally.minimum_id, sensor, place)
        high = Extreme(tally.maximum, tally.maximum_ms, tally.maximum_id, sensor, place)
        total, offset = tally.total, 0.0
        if calibration:
            low, high = sorted(e._replace(value=calibration.on(e.value)) for e in (low, high))
            offset = float(calibration.offset)
            total = total * float(calibration.scale) + tally.size * offset
        if self.low is None or low[:2] < self.low[:2]:
            self.low = low
        if self.high is None or (high[0], -high[1]) > (self.high[0], -self.high[1]):
            self.high = high
        if sensor.kind == ANGLE and tally.sine is not None and tally.cosine is not None:
            turned = offset * math.tau / full_turn(sensor.unit)
            self.sine += tally.sine * math.cos(turned) + tally.cosine * math.sin(turned)
            self.cosine += tally.cosine * math.cos(turned) - tally.sine * math.sin(turned)
        self.count += tally.size
        self.total += total
        self.increase += increase or 0
        self.reach(tally.first_ms, tally.last_ms)

    def reach(self, first_ms: int, last_ms: int) -> None:
        self.first_ms, self.last_ms = min(self.first_ms, first_ms), max(self.last_ms, last_ms)

    def seconds(self) -> dict[str, float]:
        """In each state."""
        return {s: ms / 1000 for s, ms in sorted(Counter(self.states).most_common(_MOST_STATES))}

    def mean(self, kind: str, unit: str) -> float | None:
        if not (self.low and self.high):
            return None
        if kind != ANGLE:
            return min(max(self.total / self.count, self.low.value), self.high.value)
        if math.hypot(self.sine, self.cosine) < 1e-9 * self.count:
            return None
        mean = round(math.atan2(self.sine, self.cosine) * full_turn(unit) / math.tau, 9)
        return mean if self.low.value < 0 else mean % full_turn(unit)


def statistics(
    storage: Storage,
    wanted: Filter,
    every: str | None = None,
    by: str | None = None,
    zone: tzinfo | None = None,
    *,
    raw: bool = False,
    among: list[Sensor] | None = None,
    source: Numbers | None = None,
) -> list[dict[str, Any]]:
    """Rows of `COLUMNS`, in the order of their spans.

    `among` are the sensors, where the caller has chosen them. `source` is by default the store's.
    """
    if (by := by or GROUPINGS[0]) not in GROUPINGS:
        raise ArgumentError(f"statistics are by {', '.join(GROUPINGS)}, not by {brief(by)}")
    since = -ALWAYS if wanted.since_ms is None else wanted.since_ms
    until = ALWAYS if wanted.until_ms is None else wanted.until_ms
    if since >= until:
        raise ArgumentError("the span is empty: its end must be after its start")
    with storage.database.snapshot():
        if source is None:
            source = storage.source if is_by_sensor(wanted) else _chosen(storage, wanted)
        sensors = sensors_wanted(storage, wanted) if among is None else among
        survey = _Survey(storage, source, sensors, wanted, by, raw)
        return survey.rows(since, until, every, zone or storage.settings.zone() or timezone.utc)


def rollups(storage: Storage, device: str | None, observer_id: str | None) -> list[dict[str, Any]]:
    """What retention has left of each hour, corrected, and with what suits its sensor's kind."""
    found, source = [], OnlyRollups(storage.source)
    for sensor in storage.series.sensors(device, observer_id):
        if not source.rolled_up_between(sensor):
            continue
        for row in statistics(
            storage, Filter(), "1h", None, timezone.utc, among=[sensor], source=source
        ):
            named = {"device": sensor.device, "observer_id": sensor.observer_id}
            named |= {"channel": row["channel"], "unit": sensor.unit}
            hour = {"hour": parse_time(row["start"]), "minimum": row["min"], "mean": row["mean"]}
            hour |= {"maximum": row["max"], "count": row["count"]}
            suited = {n: row[n] for n in ("increase", "states", "changes") if row[n] is not None}
            found.append(named | hour | suited)
    return sorted(found, key=itemgetter("hour", "device", "observer_id", "channel"))


def along(
    storage: Storage, sensor: Sensor, channel: str, starts: list[int], *, raw: bool = False
) -> list[dict[str, Any]]:
    """For a chart: a row for each span from one of the times to the next, or an empty one."""
    with storage.database.snapshot():
        survey = _Survey(
            storage,
            storage.source,
            [sensor._replace(channels=(channel,))],
            Filter(),
            GROUPINGS[0],
            raw,
        )
        rows = survey.rows(starts[0], starts[-1], starts, timezone.utc)
    by_start = {parse_time(row["start"]): row for row in rows}
    return [by_start.get(start, _BLANK) for start in starts[:-1]]


def sensors_wanted(storage: Storage, wanted: Filter) -> list[Sensor]:
    """It raises where a name is unknown, so that a slip is not taken for silence."""
    found = storage.series.sensors(wanted.device)
    if wanted.device and not found:
        storage.devices.bearing(wanted.device.partition("@")[0])
    if wanted.type not in (None, "observation"):
        raise ArgumentError(f"statistics are of sensors' readings, and a {wanted.type} is none")
    for field, what in (("observer_id", "is named"), ("observer_type", "has the type")):
        if (name := getattr(wanted, field)) is not None:
            known = [getattr(sensor, field) for sensor in found]
            if name not in known:
                of = f" of {wanted.device}" if wanted.device else ""
                raise NotFoundError(f"no sensor{of} {what} {brief(name)}{nearest(name, known)}")
            found = [sensor for sensor in found if getattr(sensor, field) == name]
    return found


class _Survey:
    def __init__(
        self,
        storage: Storage,
        source: Numbers,
        sensors: list[Sensor],
        wanted: Filter,
        by: str,
        raw: bool,
    ) -> None:
        self._storage, self._source, self._wanted, self._by = storage, source, wanted, by
        self._lens, self._is_raw = storage.lens(), raw
        self._stays: dict[tuple[str, str, str], list[Stay]] = defaultdict(list)
        for stay in storage.raw_series.stays():
            self._stays[stay.sensor.key].append(stay)
        own = (
            OneSubject(*sensor._replace(subject=wanted.subject))
            if wanted.subject
            and any(s.sensor.subject == wanted.subject for s in self._stays[sensor.key])
            else sensor
            for sensor in sensors
        )
        self._sensors = [
            sensor
            for sensor in own
            if all(getattr(wanted, n) in (None, getattr(sensor, n)) for n in _OF_A_SENSOR)
        ]
        places = {stay.place for stays in self._stays.values() for stay in stays}
        if wanted.place is not None and wanted.place not in places:
            hint = nearest(wanted.place, filter(None, places))
            raise NotFoundError(f"no sensor has been at the place {brief(wanted.place)}{hint}")
        self._devices = defaultdict(list)
        for device in storage.devices.all():
            self._devices[device.name].append(device)
        self._figures: dict[tuple[int, tuple[str, ...]], Figures] = defaultdict(Figures)

    def rows(
        self, since: int, until: int, every: str | list[int] | None, zone: tzinfo
    ) -> list[dict[str, Any]]:
        """`every` is a span, or the starts of the spans."""
        last = {r.sensor.key: r for r in self._storage.series.latest_of(self._sensors)}
        extents = {}
        for sensor in self._sensors:
            for name in sensor.channels:
                reading = last.get(sensor.key)
                is_text = reading and name in reading.texts and name not in reading.values
                as_taken = sensor._replace(kind=STATE) if is_text and not sensor.unit else sensor
                course = Course([], name, None) if self._is_raw else self._lens.course(sensor, name)
                channel = Channel(self._source, as_taken, name, course)
                first, end = self._extent(channel)
                if max(first, since) < min(end, until):
                    extents[channel] = (max(first, since), min(end, until))
        starts = every if isinstance(every, list) else [since, until]
        if every and isinstance(every, str):
            first = min((start for start, _ in extents.values()), default=0)
            end = max((end for _, end in extents.values()), default=1)
            starts = span_starts(every, zone, first, end, MAX_ROWS)
        for channel, extent in extents.items():
            for start, end, place in self._placed(channel.sensor, *extent):
                inner = starts[bisect_right(starts, start) : bisect_left(starts, end)]
                self._gather(channel, [start, *inner, end], starts, place)
            if len(self._figures) > MAX_ROWS:
                raise ArgumentError(f"that is over {MAX_ROWS:,} rows: ask for longer spans")
        return list(self._rows(starts, zone))

    def _extent(self, channel: Channel) -> tuple[int, int]:
        sensor, stays = channel.sensor, self._stays[channel.sensor.key]
        times = [time for stay in stays for time in (stay.first_ms, stay.last_ms + 1)]
        times += self._source.rolled_up_between(sensor)
        if sensor.kind == STATE and times:  # a state lasts while its board is heard
            boots = (self._storage.boots.latest(device.id) for device in self._bearers(sensor))
            times.append(max([min(times), *(boot.seen_ms or 0 for boot in boots if boot)]))
        return min(times, default=0), max(times, default=0)

    def _placed(self, sensor: Sensor, since: int, until: int) -> Iterator[tuple[int, int, Any]]:
        """The range, cut where the sensor was moved. Only the wanted place is left."""
        stays, wanted = self._stays[sensor.key], self._wanted
        cuts = set()
        if len({stay.place for stay in stays}) > 1:
            cuts = {stay.first_ms for stay in stays}
            cuts |= {one.until_ms for device in self._bearers(sensor) for one in device.past}
        for start, end in pairwise([since, *sorted(c for c in cuts if since < c < until), until]):
            there = [s for s in stays if s.first_ms < end and start <= s.last_ms] or stays
            place = there[-1].place if there else None
            if len({stay.place for stay in there}) > 1:
                with closing(self._storage.raw_series.readings(sensor, start, end)) as readings:
                    if first := next(readings, None):
                        place = grain_placing(read_trusted(first.grain)).place
            if wanted.place in (None, place):
                yield start, end, place

    def _gather(
        self, channel: Channel, edges: list[int], starts: Sequence[int], place: str | None
    ) -> None:
        sensor = channel.sensor
        named = {"sensor": sensor.key[:2], "device": sensor.key[:1], "place": (place or "",)}
        group = (
            *named.get(self._by, ()),
            sensor.observer_type,
            channel.name,
            sensor.unit,
            sensor.kind,
        )
        source = (sensor.device, sensor.observer_id, place)

        def at(time_ms: int) -> Figures:
            figures = self._figures[bisect_right(starts, time_ms) - 1, group]
            figures.sources.add(source)
            return figures

        if sensor.kind == STATE:
            self._gather_states(channel, edges, at)
        else:
            for part in channel.parts(edges):
                at(part.tally.first_ms).add(part, sensor, place)
        while channel.faults:
            at(channel.faults.pop()).faults += 1

    def _gather_states(
        self, channel: Channel, edges: list[int], at: Callable[[int], Figures]
    ) -> None:
        def add(figures: Figures, state: str, ms: int) -> None:
            figures.states[state] = figures.states.get(state, 0) + ms

        def count(times: Sequence[int]) -> None:
            done = 0
            while done < len(times):
                end = bisect_left(times, edges[bisect_right(edges, times[done])], done)
                at(times[done]).count += end - done
                done = end

        heard_ms = heard_until(self._storage.boots, self._bearers(channel.sensor))
        for since, until, state, is_change in channel.spells(edges[0], edges[-1], heard_ms, count):
            at(since).changes += is_change
            inner = edges[bisect_right(edges, since) : bisect_left(edges, until)]
            for start, end in pairwise([since, *inner, until]):
                add(figures := at(start), state, end - start)
                figures.reach(start, end)
        for hour in channel.rollups(edges[0], edges[-1]):
            figures = at(max(hour.hour_ms, edges[0]))
            figures.changes += hour.changes
            figures.count += hour.size
            figures.reach(hour.hour_ms, hour.hour_ms + HOUR_MS)
            for state, ms in hour.states.items():
                add(figures, state, ms)

    def _rows(self, starts: Sequence[int], zone: tzinfo) -> Iterator[dict[str, Any]]:
        shown, is_few = time_writer(zone), len(self._figures) <= _WHOLE_ADDRESSES
        edge = cache(shown)

        def told(extreme: Extreme) -> tuple[Any, ...]:
            address = None if extreme.id is None else f"{extreme.id:08x}"
            address = self._whole(extreme, address) if is_few else address
            return shown(extreme.time_ms), extreme.place, extreme.sensor.name, address

        for span, group in sorted(self._figures):
            figures, (sensor_type, channel, unit, kind) = self._figures[span, group], group[-4:]
            device, sensor, place = _shared(figures.sources)
            low, high = (None, None) if kind == ANGLE else (figures.low, figures.high)
            extent = (figures.first_ms, figures.last_ms) if figures.last_ms >= 0 else (None, None)
            start, end = starts[span], starts[span + 1]
            cells = (
                edge(start if start >= 0 else extent[0] or 0),
                edge(end if end <= _LAST_MS else extent[1] or 0),
                *(device, sensor, channel, sensor_type, place, unit, kind, figures.count),
                *(low and low.value, figures.mean(kind, unit), high and high.value),
                round(figures.increase, 9) if kind in (COUNTER, TOTAL) else None,
                *((figures.seconds(), figures.changes) if kind == STATE else (None, None)),
                figures.faults,
                *(told(low) + told(high) if low and high else (None,) * 8),
                *extent,
            )
            yield dict(zip(COLUMNS, cells, strict=True))

    def _whole(self, extreme: Extreme, start: str | None) -> str | None:
        """None once retention has removed the reading."""
        found = self._source.readings(extreme.sensor, extreme.time_ms, extreme.time_ms + 1, False)
        return next((r.address for r in list(found) if start and r.address.startswith(start)), None)

    def _bearers(self, sensor: Sensor) -> list[Device]:
        return self._devices[(sensor.device or "").partition("@")[0]]


def _chosen(storage: Storage, wanted: Filter) -> Numbers:
    lens, found = storage.lens(), []
    for one in storage.queries.query(replace(wanted, type="observation")):
        if reading := reading_of(read_trusted(one.grain)):
            found.append(lens.named(reading))
        if len(found) > _MOST_CHOSEN:
            raise ArgumentError(
                f"that filter has each reading read, and over {_MOST_CHOSEN:,} match: narrow it"
            )
    return ChosenReadings(found)


def _shared(sources: set[Any]) -> tuple[Any, ...]:
    """What they all have, and None for what they do not."""
    if len(sources) == 1:
        return tuple(*sources)
    return tuple(each[0] if len(set(each)) == 1 else None for each in zip(*sources, strict=True))
