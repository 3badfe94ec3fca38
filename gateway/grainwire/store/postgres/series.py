"""The fleet's sensors and their numbers. Asking for one reads only the shares that have it."""

import heapq
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from itertools import groupby, islice, starmap
from operator import itemgetter
from typing import Any, NamedTuple

from ...oms.grain import read_trusted
from ...oms.shape import shape_of
from ...oms.upgrade import parse_stamp
from ...times import HOUR_MS
from ..filter import Filter
from ..grains import Grains
from ..readings.merging import merged_in_time
from ..readings.segment import Segment, last_of
from ..readings.sensor import (
    Reading,
    Sensor,
    Stay,
    grain_placing,
    joined_stays,
    numbers,
    parse_placing,
    reading_of,
    readings_in,
    renamed,
    sensor_of,
    slots,
)
from ..readings.series import Bucket, Run, StoredSource, clipped, cut
from ..readings.tally import Column
from .connection import HUB, HubDatabase
from .grain_rows import indexable
from .names import AT, IS_REMOVED, DeviceNames, Robots, bare, gateway_names
from .readings import HubSegments
from .segment_rows import buckets_in
from .spread import pushed_down, streamed

COUNTED = "series IS NOT NULL AND ended_ms IS NULL AND is_source = 0 AND NOT doubled"

# One step along the index for each series, however many grains it has.
_SERIES = f"""
    WITH RECURSIVE found AS (
        SELECT ''::bytea AS series, 0::bigint AS first_ms
        UNION ALL SELECT next.* FROM found, LATERAL (
            SELECT series, time_ms FROM grains WHERE gateway = $1 AND {COUNTED}
            AND series > found.series ORDER BY series, time_ms LIMIT 1
        ) next
    )
    SELECT series, first_ms, (
        SELECT time_ms FROM grains WHERE gateway = $1 AND {COUNTED} AND series = found.series
        ORDER BY time_ms DESC LIMIT 1
    ) FROM found WHERE series <> ''
"""
_AMONG = (
    f"FROM grains WHERE {COUNTED} AND gateway = ANY ($1::int[]) AND series = ANY ($2::bytea[])"
    " AND address <> ALL ($3::bytea[]) AND time_ms >= $4::bigint AND time_ms < $5::bigint"
)
# Two gateways may hold one grain.
_NUMBERS = (
    f"SELECT time_ms, min(numbers[$6::int]) AS value {_AMONG}"
    " AND numbers[$6::int] IS NOT NULL GROUP BY time_ms, address"
)
_ALWAYS = (-(2**62), 2**62)
_OF_SHAPE = "FROM segments WHERE gateway = $1 AND shape = $2"
_TOUCHING = "last_ms >= $3::bigint AND first_ms < $4::bigint"
_WITHIN = f"{_TOUCHING} AND first_ms >= $3 AND last_ms < $4"
_AT_THE_ENDS = (
    f"{_TOUCHING} AND first_ms < $3",
    f"{_TOUCHING} AND first_ms >= $3 AND last_ms >= $4",
)
# A sensor's segments lie a page apart, so its summaries are read from an index that has room.
_BRIEF = "octet_length(hours) <= 1500"


class HeldSeries(NamedTuple):
    """A series in one share."""

    gateway: int
    series: bytes
    stay: Stay


class Samples:
    """The readings that are whole grains, mostly of the hosts' own sensors. Inside a snapshot."""

    def __init__(self, database: HubDatabase, grains: Grains) -> None:
        self._database = database
        self._grains = grains
        # Each with the change that it was read at.
        self._shares: dict[int, tuple[int, list[HeldSeries]]] = {}

    def held(
        self, names: DeviceNames, device: str | None, observer_id: str | None
    ) -> list[HeldSeries]:
        """All that may be of this device and sensor, under the names that the fleet knows."""
        database = self._database
        label: str | list[str]
        if name := bare(device or ""):
            where, label = "label = ANY ($1)", [f"device {indexable(n)}" for n in names.borne(name)]
        elif observer_id is not None:
            where, label = "label = $1", f"observer_id {indexable(observer_id)}"
        else:
            where, label = "starts_with(label, $1)", "observer_id "
        sql = f"SELECT DISTINCT gateway FROM labels WHERE {where}"
        if not (gateways := [gateway for (gateway,) in database.all(sql, (label,))]):
            return []
        sql = "SELECT gateway, changes FROM progress WHERE gateway = ANY ($1::int[]) ORDER BY 1"
        found = [
            one
            for gateway, changes in database.all(sql, (gateways,))
            for one in self._in_share(gateway, changes)
            if observer_id in (None, one.stay.sensor.observer_id)
        ]
        return list(self._named(found, names))

    def of(self, sensor: Sensor, names: DeviceNames) -> list[HeldSeries]:
        found = self.held(names, sensor.device, sensor.observer_id)
        return [one for one in found if sensor.covers(one.stay.sensor)]

    def readings(
        self, held: list[HeldSeries], since: int, until: int, newest: bool
    ) -> Iterator[Reading]:
        if not held:
            return
        order = "time_ms DESC, id DESC" if newest else "time_ms, id"
        sql = f"SELECT time_ms, blob {_AMONG} ORDER BY {order}"
        among = self._among(held)
        rows = streamed(self._database, among[0], self._database.each(sql, (*among, since, until)))
        for _, same_time in groupby(rows, itemgetter(0)):
            for _, blob in dict.fromkeys(same_time):
                if reading := reading_of(read_trusted(blob)):
                    yield renamed(reading, held[0].stay.sensor.device)

    def runs(self, held: list[HeldSeries], channel: str, since: int, until: int) -> Iterator[Run]:
        for values in self._columns(held, channel, since, until):
            rows = self._database.all(f"{_NUMBERS} ORDER BY time_ms, min(id)", values)
            yield [time for time, _ in rows], [value for _, value in rows]

    def summaries(
        self, held: list[HeldSeries], channel: str, since: int, until: int
    ) -> Iterator[Bucket]:
        sql = (
            "SELECT min(time_ms), max(time_ms), count(*), min(value), max(value), sum(value)"
            f" FROM ({_NUMBERS}) numbers GROUP BY time_ms / {HOUR_MS}"
        )
        for values in self._columns(held, channel, since, until):
            yield from map(Bucket._make, self._database.all(sql, values))

    def _columns(
        self, held: list[HeldSeries], channel: str, *span: int
    ) -> Iterator[tuple[Any, ...]]:
        by_place = defaultdict(list)
        for one in held:
            if channel in one.stay.sensor.channels:
                by_place[one.stay.sensor.channels.index(channel) + 1].append(one)
        return ((*self._among(group), *span, place) for place, group in by_place.items())

    def _among(self, held: list[HeldSeries]) -> tuple[list[int], list[bytes], list[bytes]]:
        """Shares, series, and the grains that another of the shares, or the hub, has ended."""
        gateways, series = {one.gateway for one in held}, list({one.series for one in held})
        rows = self._database.all(
            "SELECT gateway, address FROM grains WHERE gateway = ANY ($1::int[])"
            " AND series = ANY ($2::bytea[]) AND ended_ms IS NOT NULL",
            (list(gateways | {HUB} if len(gateways) > 1 else {HUB} - gateways), series),
        )
        return list(gateways), series, list(ended(self._grains, (address for _, address in rows)))

    def _in_share(self, gateway: int, changes: int) -> list[HeldSeries]:
        read_at, known = self._shares.get(gateway, (None, []))
        if read_at != changes:
            with pushed_down(self._database, [gateway]):
                rows = self._database.all(_SERIES, (gateway,))
            described = {one.series: one.stay[:5] for one in known}
            known = [
                HeldSeries(gateway, series, Stay._make([*about, first_ms, last_ms]))
                for series, first_ms, last_ms in rows
                if (about := described.get(series) or self._describe(gateway, series, first_ms))
            ]
            known.sort(key=lambda one: one.stay.first_ms)
            self._shares[gateway] = changes, known
        return known

    def _describe(self, *first: object) -> tuple[Any, ...] | None:
        sql = "SELECT blob FROM grains WHERE gateway = $1 AND series = $2 AND time_ms = $3 LIMIT 1"
        grain = read_trusted(self._database.one(sql, first))
        placing = grain_placing(grain)
        return (reading.sensor, *placing) if (reading := reading_of(grain)) else None

    def _named(self, found: list[HeldSeries], names: DeviceNames) -> Iterator[HeldSeries]:
        """A host's sensor that several gateways have is of the device `@north`."""
        hosts = defaultdict(set)
        for gateway, _, stay in found:
            hosts[stay.sensor.key].add(gateway)
        gateways = gateway_names(self._database) if len(found) > 1 else {}
        for gateway, series, stay in found:
            if stay.sensor.device:
                device: str | None = names.at(gateway, stay.sensor.device, stay.first_ms)
            else:
                device = AT + gateways[gateway] if len(hosts[stay.sensor.key]) > 1 else None
            yield HeldSeries(
                gateway, series, stay._replace(sensor=stay.sensor._replace(device=device))
            )


def ended(grains: Grains, addresses: Iterable[bytes]) -> set[bytes]:
    """Of grains that some gateway has ended, those whose policies let it."""
    rows = {digest: grains.find(digest.hex()) for digest in set(addresses)}
    return {digest for digest, row in rows.items() if row and row.state.system_valid_to}


class Filed(NamedTuple):
    """A row of `shapes`."""

    gateway: int
    id: int
    sample: bytes
    sensor: Sensor


class HubSource(StoredSource):
    def __init__(self, database: HubDatabase, segments: HubSegments, grains: Grains) -> None:
        self._database = database
        self._segments = segments
        self._samples = Samples(database, grains)

    def snapshot(self) -> AbstractContextManager[None]:
        return self._database.snapshot()

    def descriptions(self, device: str | None, observer_id: str | None) -> list[Sensor]:
        """A bare name gives the sensors of every device that has it."""
        names = DeviceNames(self._database, device)
        found = [one.stay.sensor for one in self._samples.held(names, device, observer_id)]
        found += [shape.sensor for shape in self._shapes(names, device, observer_id)]
        return [s for s in found if device in (None, s.device, bare(s.device or "") or None)]

    def device_at(self, gateway: int, sensor: Sensor) -> str | None:
        """The fleet's name for the device of a sensor that this gateway describes so."""
        names = DeviceNames(self._database, sensor.device or "")
        if sensor.device:
            return names.at(gateway, sensor.device)
        held = self._samples.held(names, None, sensor.observer_id)
        own = (one.stay.sensor for one in held if one.gateway == gateway)
        return next((s.device for s in own if (bare(s.device or ""), *s[1:3]) == sensor.key), None)

    def stays(self) -> list[Stay]:
        names = DeviceNames(self._database)
        sensors = {shape[:2]: shape.sensor for shape in self._shapes(names, None, None)}
        sql = "SELECT gateway, shape, placing_json, first_ms, last_ms FROM stays ORDER BY 2, 4"
        found = [
            (gateway, Stay(sensors[gateway, shape], *parse_placing(placing), first_ms, last_ms))
            for gateway, shape, placing, first_ms, last_ms in self._database.all(sql)
            if (gateway, shape) in sensors
        ]
        found += [(one.gateway, one.stay) for one in self._samples.held(names, None, None)]
        return joined_stays(starmap(Robots(self._database).stay, found))

    def newest(self, sensors: list[Sensor]) -> list[Reading]:
        devices, observers = {s.device or "" for s in sensors}, {s.observer_id for s in sensors}
        only = [next(iter(given)) if len(given) == 1 else None for given in (devices, observers)]
        names = DeviceNames(self._database, only[0])
        found: dict[tuple[str, str, str], list[Reading]] = {sensor.key: [] for sensor in sensors}
        whole = defaultdict(list)
        for one in self._samples.held(names, *only):
            whole[one.stay.sensor.key].append(one)
        for key in found.keys() & whole.keys():
            found[key] += islice(self._samples.readings(whole[key], *_ALWAYS, True), 1)
        shapes = [shape for shape in self._shapes(names, *only) if shape.sensor.key in found]
        for reading in self._last_readings(shapes):
            found[reading.sensor.key].append(reading)
        return [max(held[::-1], key=lambda r: r.time_ms) for held in found.values() if held]

    def readings(
        self, sensor: Sensor, since: int, until: int, newest: bool
    ) -> Generator[Reading, None, None]:
        names = DeviceNames(self._database, sensor.device or "")
        whole = self._samples.readings(self._samples.of(sensor, names), since, until, newest)
        shapes = {shape.id: shape.gateway for shape in self._shapes_of(sensor, names)}
        wanted = Filter(observer_id=sensor.observer_id, since_ms=since, until_ms=until)
        spans = self._segments.spans_of(shapes, wanted, newest)
        spans = streamed(self._database, list(shapes.values()), spans)
        with closing(merged_in_time(spans, wanted, newest)) as found:
            read = filter(None, (reading_of(read_trusted(one.grain)) for one in found))
            in_segments = (renamed(reading, sensor.device) for reading in read)
            yield from heapq.merge(whole, in_segments, key=lambda r: r.time_ms, reverse=newest)

    def runs(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Run]:
        names = DeviceNames(self._database, sensor.device or "")
        for shape, slot in self._columns(sensor, channel, names):
            yield from self._runs(shape, slot, since, until)
        yield from self._samples.runs(self._samples.of(sensor, names), channel, since, until)

    def summaries(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Bucket]:
        names = DeviceNames(self._database, sensor.device or "")
        sql = f"SELECT string_agg(hours, ''::bytea) {_OF_SHAPE} AND {_WITHIN} AND"
        for shape, slot in self._columns(sensor, channel, names):
            for size in (_BRIEF, f"NOT {_BRIEF}"):
                packed = self._database.one(f"{sql} {size}", (*shape[:2], since, until))
                yield from buckets_in(packed or b"", slot)
            for end in _AT_THE_ENDS:
                for run in self._runs(shape, slot, since, until, end):
                    yield from cut(run)
        yield from self._samples.summaries(self._samples.of(sensor, names), channel, since, until)

    def rollups(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Bucket]:
        """The hub keeps the readings themselves."""
        return iter(())

    def columns(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Column]:
        names = DeviceNames(self._database, sensor.device or "")
        sql = f"SELECT data, prefixes, hidden, stamp {_OF_SHAPE} AND {_TOUCHING} AND count > 0"
        for shape, slot in self._columns(sensor, channel, names):
            for *kept, hidden, stamp in self._database.each(sql, (*shape[:2], since, until)):
                segment = Segment.from_bytes(*kept)
                if hidden := set(hidden):
                    numbered = enumerate(segment.sequences)
                    segment = segment.without({at for at, n in numbered if n in hidden})
                yield Column.of(segment, slot, parse_stamp(stamp).boot).within(since, until)
        whole = self._samples.readings(self._samples.of(sensor, names), since, until, False)
        yield Column.of_readings(whole, channel)

    def mounted(self, gateway: int, name: str) -> str:
        """The fleet's name for the device, or else the host's sensor, that a gateway calls so."""
        if (device := DeviceNames(self._database, name).at(gateway, name)) != name:
            return device
        host = AT + gateway_names(self._database)[gateway]
        return name + host if self.descriptions(host, name) else name

    def _shapes(self, names: DeviceNames, device: str | None, observer: str | None) -> list[Filed]:
        rows = self._database.all(
            "SELECT h.gateway, h.id, sample, d.id, name FROM shapes h"
            " JOIN devices d ON d.id = h.device AND d.gateway = h.gateway"
            " WHERE ($1::text IS NULL OR name = $1) AND ($2::text IS NULL OR observer_id = $2)"
            f" AND NOT {IS_REMOVED} ORDER BY h.id",
            (device and indexable(bare(device)), observer and indexable(observer)),
        )
        return [Filed(*row[:3], sensor_of(names.of(*row[3:]), shape_of(row[2]))) for row in rows]  # type: ignore[call-arg]

    def _shapes_of(self, sensor: Sensor, names: DeviceNames) -> list[Filed]:
        shapes = self._shapes(names, sensor.device, sensor.observer_id) if sensor.device else []
        return [shape for shape in shapes if sensor.covers(shape.sensor)]

    def _columns(self, sensor: Sensor, channel: str, names: DeviceNames) -> list[tuple[Filed, int]]:
        found = ((s, slots(shape_of(s.sample))) for s in self._shapes_of(sensor, names))
        return [(shape, columns[channel]) for shape, columns in found if channel in columns]

    def _runs(
        self, shape: Filed, slot: int, since: int, until: int, which: str = _TOUCHING
    ) -> Iterator[Run]:
        sql = f"SELECT data, hidden {_OF_SHAPE} AND {which} AND count > 0"
        for data, hidden in self._database.each(sql, (*shape[:2], since, until)):
            segment = Segment.from_bytes(data, b"")
            if hidden := set(hidden):
                segment = segment.pick(
                    [i for i, n in enumerate(segment.sequences) if n not in hidden]
                )
            yield clipped(numbers(segment.times, segment.columns[slot]), since, until)

    def _last_readings(self, shapes: list[Filed]) -> Iterator[Reading]:
        """In two steps, since a data server sends many rows ahead of a LIMIT."""
        by_gateway: dict[int, dict[int, str | None]] = defaultdict(dict)
        for shape in shapes:
            by_gateway[shape.gateway][shape.id] = shape.sensor.device
        sql = (
            "SELECT s.* FROM unnest($2::bigint[]) w (id), LATERAL (SELECT id, last_ms FROM segments"
            " WHERE gateway = $1 AND shape = w.id AND count > 0"
            " ORDER BY last_ms DESC, first_ms DESC LIMIT 1) s"
        )
        where = "s.gateway = $1 AND s.id = ANY ($2::bigint[]) AND s.last_ms >= $3"
        for gateway, devices in by_gateway.items():
            with pushed_down(self._database, [gateway]):
                last = dict(self._database.all(sql, (gateway, list(devices))))
            if not last:
                continue
            for piece in self._segments.pieces(where, gateway, list(last), min(last.values())):
                _, _, shape_, stamp, segment = piece.stored(last_of(piece.counted()))
                assert stamp
                for reading in readings_in(shape_, stamp, segment):
                    yield renamed(reading, devices[piece.shape_id])
