"""From a metric's name to one sensor, and to those of its readings that count."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice, pairwise
from statistics import median_low
from typing import NamedTuple

from ..oms.fields import context_of
from ..oms.grain import read_trusted
from ..store.filter import Filter
from ..store.readings.kinds import ANGLE, full_turn
from ..store.readings.merging import Found
from ..store.readings.sensor import Sensor
from ..store.storage import Storage
from .observations import HOST, Observation
from .records import grains, text_in

AHEAD_MS = 2000  # how far a board's clock may lead the host's
# A sensor has a pace once it has so many readings, and they were not all one burst.
_PACED_READINGS, _BURST_MS = 5, 500


class UnknownError(Exception):
    """Says why a metric cannot be judged."""


class Start(NamedTuple):
    """When a goal began. Within that millisecond, the order of arrival decides."""

    time_ms: int
    row_id: int = 0


class Metric(NamedTuple):
    device: str | None  # None for the host
    observer_id: str
    channel: str
    namespace: str | None
    is_named: bool  # its device, by the goal or the operator
    turn: float | None = None  # of an angle

    def value_in(self, reading: Observation) -> object:
        return reading.texts().get(self.channel)

    def is_read_by(self, reading: Observation) -> bool:
        namespace = reading.fields.get("namespace", "shared")
        same_sensor = (reading.device, reading.sensor) == (_at_home(self.device), self.observer_id)
        return same_sensor and self.namespace in (None, namespace)


def sensor_groups(storage: Storage, metrics: Iterable[str]) -> list[list[Sensor]]:
    """First the host's and the enrolled boards', then those whose readings only came in a file."""
    sensors = storage.series.sensors()
    named = {name for metric in metrics for name in (metric, metric.rpartition(".")[0]) if name}
    for name in sorted(named - {sensor.observer_id for sensor in sensors if sensor.device}):
        sensors += _on_the_host(storage, name)
    own = {None, *(device.name for device in storage.devices.all() if device.revoked_ms is None)}
    return [[sensor for sensor in sensors if _at_home(sensor.device) in own], sensors]


def _on_the_host(storage: Storage, name: str) -> list[Sensor]:
    """As it last reported, since the store's list has only the host's numbers."""
    with closing(
        grains(storage, Filter(type="observation", observer_id=name), newest=True)
    ) as every:
        last = next(map(Observation.of, every), None)
    if last is None or last.device or not last.texts():
        return []
    namespace = text_in(last.fields, "namespace") or "shared"
    sensor = Sensor(None, name, last.unit, "", name, namespace, None, tuple(last.texts()))
    return [] if namespace.startswith("gw:") else [sensor]  # those are the memory's own words


def find_metric(
    groups: list[list[Sensor]], name: str, device: str | None, ns: str | None
) -> Metric:
    for sensors in groups:
        near = [s for s in sensors if device in (None, s.device, _at_home(s.device))]
        near = [s for s in near if ns in (None, s.namespace) or s.observer_id == name]
        if fitting := _fitting(near, name):
            fitting = [(s, channel) for s, channel in fitting if s.namespace == ns] or fitting
            places = sorted({f"{s.observer_id} on {s.device or 'the host'}" for s, _ in fitting})
            if len(places) > 1:
                either = " or ".join(places[:4])
                raise UnknownError(f"it could be {either}: name the device or the sensor")
            sensor, channel = fitting[0]
            if not any(channel in s.channels for s, _ in fitting):
                channel = name if name in sensor.channels else _needs_channel(sensor)
            turn = full_turn(sensor.unit) if sensor.kind == ANGLE else None
            return Metric(sensor.device, sensor.observer_id, channel, ns, device is not None, turn)
    return Metric(device, name, "", ns, True)  # no reading yet


def _at_home(device: str | None) -> str | None:
    """A hub calls one of several `boiler@north`, and a gateway's host `@north`."""
    return (device or "").partition("@")[0] or None


def _fitting(near: list[Sensor], name: str) -> list[tuple[Sensor, str]]:
    """A sensor, `sensor.channel`, a channel alone, or a sensor's subject: the first that fits."""
    return (
        [(s, "") for s in near if s.observer_id == name]
        or [(s, c) for s in near for c in s.channels if c and name == f"{s.observer_id}.{c}"]
        or [(s, name) for s in near if name in s.channels]
        or [(s, "") for s in near if s.subject == name and "" in s.channels]
    )


def _needs_channel(sensor: Sensor) -> str:
    named = ", ".join(f"{sensor.observer_id}.{channel}" for channel in sensor.channels[:8])
    raise UnknownError(f"this sensor has channels: name one of {named}")


def readings(
    storage: Storage, metric: Metric, start: Start, since_ms: int, now_ms: int
) -> Iterator[Observation]:
    """Newest first. After a clock went back, only those that arrived since then."""
    wanted = _filter_of(metric)
    future = replace(wanted, since_ms=now_ms + AHEAD_MS)
    ahead = next((found for found, _ in _newest(storage, metric, future)), None)
    present = replace(wanted, since_ms=max(since_ms, start.time_ms), until_ms=now_ms + AHEAD_MS)
    for found, reading in _newest(storage, metric, present):
        is_whole = found.boot < 0
        before_the_step = ahead and (ahead.boot < 0) == is_whole and found[1:3] < ahead[1:3]
        before_the_goal = is_whole and (found.time_ms, found.number) < start
        if not (before_the_step or before_the_goal):
            yield reading


def next_due_ms(storage: Storage, metric: Metric, last_ms: int) -> int | None:
    """When the reading after its last was due. None for a sensor that has shown no pace."""

    def times(until_ms: int, most: int) -> list[int]:
        found = _newest(storage, metric, replace(_filter_of(metric), until_ms=until_ms))
        return [reading.time_ms for _, reading in islice(found, most)]

    latest = times(last_ms + 1, _PACED_READINGS)
    if len(latest) < _PACED_READINGS or not times(last_ms - _BURST_MS, 1):
        return None
    return last_ms + median_low(late - early for late, early in pairwise(latest))


def _filter_of(metric: Metric) -> Filter:
    return Filter(
        type="observation",
        device=metric.device,
        observer_id=metric.observer_id,
        namespace=metric.namespace,
    )


def _newest(
    storage: Storage, metric: Metric, wanted: Filter
) -> Iterator[tuple[Found, Observation]]:
    with closing(storage.queries.query(wanted, newest=True)) as every:
        for found in every:
            reading = Observation.seen(storage, read_trusted(found.grain))
            if metric.is_read_by(reading) and not _is_anothers(storage, metric, reading):
                yield found, reading


def _is_anothers(storage: Storage, metric: Metric, reading: Observation) -> bool:
    """Another robot's evidence may bear the names of this one's boards and sensors."""
    fields = reading.fields
    origin = fields.get("author_did") if reading.device else context_of(fields).get(HOST)
    if origin is None or storage.is_ours(origin):
        return False
    return not (reading.device and metric.is_named) or bool(storage.devices.find(reading.device))
