"""The fleet's sensors and their numbers. Asking for one reads only the shares that have it."""

import heapq
import json
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing
from hashlib import sha256
from itertools import islice, starmap
from typing import TYPE_CHECKING, Any, NamedTuple

from ....oms.grain import read_trusted
from ....oms.shape import shape_of
from ....oms.upgrade import parse_stamp
from ...filter import Filter
from ...segment import Segment
from ...series.reader import Bucket, Run, Series, clipped, cut
from ...series.sensor import (
    Reading,
    Sensor,
    Stay,
    joined,
    joined_stays,
    numbers,
    parse_placing,
    reading_of,
    readings_in,
    sensor_of,
    slots,
    stamp_placing,
)
from ...series.source import last_of
from ..connection import HubDatabase
from ..grain_rows import indexable
from ..lookup import HubLookup
from ..segment_rows import Piece
from .columns import buckets_in
from .names import AT, DeviceNames, bare, gateway_names
from .robots import Robots, note_robot
from .samples import Samples, renamed
from .schema import BRIEF
from .spread import pushed_down, streamed

if TYPE_CHECKING:
    from ..folder import HubFolder

_ALWAYS = (-(2**62), 2**62)
_OF_SHAPE = "FROM segments WHERE gateway = $1 AND shape = $2"
_TOUCHING = "last_ms >= $3::bigint AND first_ms < $4::bigint"
_WITHIN = f"{_TOUCHING} AND first_ms >= $3 AND last_ms < $4"
_AT_THE_ENDS = (
    f"{_TOUCHING} AND first_ms < $3",
    f"{_TOUCHING} AND first_ms >= $3 AND last_ms >= $4",
)


class Filed(NamedTuple):
    """A row of `shapes`."""

    gateway: int
    id: int
    sample: bytes
    sensor: Sensor


def note_stays(database: HubDatabase, pieces: list[Piece]) -> None:
    """Of one gateway's segments."""
    if not pieces:
        return
    sensors = (sensor_of(None, shape_of(sample)) for sample in {p.sealed.sample for p in pieces})
    note_robot(database, pieces[0].gateway, (), sensors)
    spans: dict[tuple[int, int, str], list[int]] = defaultdict(list)
    for piece in pieces:
        placing = json.dumps(stamp_placing(parse_stamp(piece.sealed.stamp)))
        spans[piece.gateway, piece.shape_id, placing] += piece.extent[2:]
    database.run_many(
        "INSERT INTO stays VALUES ($1, $2, $4, $3, $5, $6) ON CONFLICT (gateway, shape, digest)"
        " DO UPDATE SET first_ms = least(stays.first_ms, $5),"
        " last_ms = greatest(stays.last_ms, $6)",
        [
            (*key, sha256(key[2].encode()).digest(), min(times), max(times))
            for key, times in sorted(spans.items())
        ],
    )


class HubSeries(Series):
    def __init__(self, hub: "HubFolder") -> None:
        self._database = hub.database
        self._fleet = HubSource(hub)
        super().__init__(self._fleet)

    def sensors(self, device: str | None = None, observer_id: str | None = None) -> list[Sensor]:
        """A bare name gives the sensors of every device that has it."""
        with self._fleet.snapshot():
            found = self._fleet.sensors(device, observer_id)
        chosen = (s for s in found if device in (None, s.device, bare(s.device or "") or None))
        return sorted(chosen, key=lambda sensor: sensor.key)

    def mounted(self, gateway: int, name: str) -> str:
        """The fleet's name for the device, or else the host's sensor, that a gateway calls so."""
        if (device := DeviceNames(self._database, name).at(gateway, name)) != name:
            return device
        host = AT + gateway_names(self._database)[gateway]
        return name + host if self.sensors(host, name) else name

    def device_names(self) -> DeviceNames:
        return DeviceNames(self._database)

    def device_at(self, gateway: int, sensor: Sensor) -> str | None:
        """The fleet's name for the device of a sensor that this gateway describes so."""
        with self._fleet.snapshot():
            return self._fleet.device_at(gateway, sensor)


class HubSource:
    def __init__(self, hub: "HubFolder") -> None:
        self._hub = hub
        self._database = hub.database
        self._samples = Samples(hub)

    def snapshot(self) -> AbstractContextManager[None]:
        return self._database.snapshot()

    def sensors(self, device: str | None = None, observer_id: str | None = None) -> list[Sensor]:
        names, found = DeviceNames(self._database, device), defaultdict(list)
        for _, _, stay in self._samples.held(names, device, observer_id):
            found[stay.sensor.key].append(stay.sensor)
        for shape in self._shapes(names, device, observer_id):
            found[shape.sensor.key].append(shape.sensor)
        return [joined(descriptions) for descriptions in found.values()]

    def device_at(self, gateway: int, sensor: Sensor) -> str | None:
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
        lookup = _LookupAmong(self._hub, self._shapes_of(sensor, names))
        wanted = Filter(observer_id=sensor.observer_id, since_ms=since, until_ms=until)
        with closing(lookup.found(wanted, newest=newest)) as found:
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
            for size in (BRIEF, f"NOT {BRIEF}"):
                packed = self._database.one(f"{sql} {size}", (*shape[:2], since, until))
                yield from buckets_in(packed or b"", slot)
            for end in _AT_THE_ENDS:
                for run in self._runs(shape, slot, since, until, end):
                    yield from cut(run)
        yield from self._samples.summaries(self._samples.of(sensor, names), channel, since, until)

    def rollups(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Bucket]:
        """The hub keeps the readings themselves."""
        return iter(())

    def _shapes(self, names: DeviceNames, device: str | None, observer: str | None) -> list[Filed]:
        rows = self._database.all(
            "SELECT h.gateway, h.id, sample, d.id, name FROM shapes h"
            " JOIN devices d ON d.id = h.device AND d.gateway = h.gateway"
            " WHERE ($1::text IS NULL OR name = $1) AND ($2::text IS NULL OR observer_id = $2)"
            " ORDER BY h.id",
            (device and indexable(bare(device)), observer and indexable(observer)),
        )
        return [Filed(*row[:3], sensor_of(names.of(*row[3:]), shape_of(row[2]))) for row in rows]  # type: ignore[call-arg]

    def _shapes_of(self, sensor: Sensor, names: DeviceNames) -> list[Filed]:
        shapes = self._shapes(names, sensor.device, sensor.observer_id) if sensor.device else []
        return [shape for shape in shapes if shape.sensor.key == sensor.key]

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
            for piece in self._hub.readings.pieces(where, gateway, list(last), min(last.values())):
                _, _, shape_, stamp, segment = piece.stored(last_of(piece.counted()))
                assert stamp
                for reading in readings_in(shape_, stamp, segment):
                    yield renamed(reading, devices[piece.shape_id])


class _LookupAmong(HubLookup):
    def __init__(self, hub: "HubFolder", shapes: list[Filed]) -> None:
        super().__init__(hub.database, hub.readings)
        self._among = {shape.id: shape.gateway for shape in shapes}

    def gateways_by_shape(self, wanted: Filter) -> dict[int, int]:
        return self._among

    def _rows(self, wanted: Filter, order: str) -> Iterator[Any]:
        return streamed(self._hub, list(self._among.values()), super()._rows(wanted, order))
