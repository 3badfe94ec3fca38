"""Sensors, their readings, and their series for a chart."""

from collections.abc import Iterator, Sequence

from ...oms.errors import NotFoundError, brief
from ...oms.grain import Grain
from ...store.readings.sensor import Reading, Sensor, reading_of
from ...store.readings.series import Bucket
from ..outlet.messages import reading_message
from .grains import CURSOR, ORDER
from .operation import (
    API,
    DEVICE,
    OBSERVER,
    SINCE,
    UNTIL,
    Call,
    Json,
    Operation,
    Refusal,
    count,
    text,
)

_TIMES_THE_USUAL = 2.5
_NEIGHBOURS = 7
_JITTER_MS = 20


def gaps(buckets: Sequence[Bucket], width_ms: float) -> Iterator[tuple[int, int]]:
    """The last time before each gap, and the first after it. One narrower than a bucket is lost.

    A pause must be long beside those on both of its sides, so a change of rate makes no gap.
    """
    spacings: list[float] = []
    pauses = []
    reached = None
    for bucket in buckets:
        if reached is not None and bucket.first_ms > reached:
            pauses.append((len(spacings), reached, bucket.first_ms))
            spacings.append(bucket.first_ms - reached)
        inner = min(bucket.size - 1, _NEIGHBOURS)
        spacings += [(bucket.last_ms - bucket.first_ms) / max(1, bucket.size - 1)] * inner
        reached = max(reached or 0, bucket.last_ms)
    for at, start, end in pauses:
        if end - start > max(width_ms, _JITTER_MS):
            sides = spacings[max(0, at - _NEIGHBOURS) : at], spacings[at + 1 : at + 1 + _NEIGHBOURS]
            usual = [sorted(side)[(len(side) - 1) // 2] for side in sides if side]
            if usual and end - start > _TIMES_THE_USUAL * max(usual):
                yield start, end


def record(reading: Reading, address: str | None = None) -> Json:
    """As on the JSON topics, and with the board's exact digits."""
    known = {"content_address": address} if address else {}
    return reading_message(reading) | {"text": reading.texts} | known


def _sensors(call: Call) -> Json:
    series = call.storage.series
    sensors = series.sensors(call.given["device"], call.given["observer"])
    latest = {reading.sensor.key: record(reading) for reading in series.latest_of(sensors)}
    return {"sensors": [one._asdict() | {"latest": latest.get(one.key)} for one in sensors]}


def _readings(call: Call) -> Json:
    try:
        page = call.store.query(type="observation", **call.given)
    except ValueError as error:
        raise Refusal(400, str(error)) from None
    grains = (Grain(b"", one["content_address"], one["grain"]) for one in page["results"])
    readings = [record(found, grain.address) for grain in grains if (found := reading_of(grain))]
    return {"readings": readings, "next_cursor": page["next_cursor"]}


def _one_sensor(call: Call) -> Sensor:
    device, observer, unit = (call.given[name] for name in ("device", "observer", "unit"))
    found = [
        sensor
        for sensor in call.storage.series.sensors(device or None, observer)
        if device in (None, sensor.device or "") and unit in (None, sensor.unit)
    ]
    if not found:
        raise NotFoundError(f"there is no such sensor {brief(observer)}: {API}/sensors lists them")
    if len(found) > 1:
        choices = ", ".join(brief((sensor.device or "", sensor.unit)) for sensor in found[:10])
        raise Refusal(400, f"several sensors have that id: give the device and unit, of {choices}")
    return found[0]


def _series(call: Call) -> Json:
    sensor, given = _one_sensor(call), call.given
    if given["channel"] not in (None, *sensor.channels):
        raise NotFoundError(f"that sensor's channels are {brief(sensor.channels)}")
    asked = (given["since"], given["until"], given["points"])
    channels = [
        _columns(channel, buckets, given["points"])
        for channel in sensor.channels
        if given["channel"] in (None, channel)
        and (buckets := call.storage.series.buckets(sensor, channel, *asked))
    ]
    return {"sensor": sensor._asdict(), "channels": channels}


def _columns(channel: str, buckets: list[Bucket], points: int) -> Json:
    first, last, size, minimum, maximum, _ = zip(*buckets, strict=True)
    return {
        "name": channel,
        "first_ms": first,
        "last_ms": last,
        "count": size,
        "min": minimum,
        "max": maximum,
        "mean": [bucket.mean for bucket in buckets],
        "gaps": list(gaps(buckets, (max(last) - first[0]) / points)),
    }


OPERATIONS = (
    Operation(
        "listSensors",
        f"{API}/sensors",
        "Every sensor, with its latest reading",
        _sensors,
        "Sensors",
        (DEVICE, OBSERVER),
    ),
    Operation(
        "listReadings",
        f"{API}/readings",
        "Readings in order of time. There are more for as long as next_cursor is not null",
        _readings,
        "Readings",
        (DEVICE, OBSERVER, SINCE, UNTIL, ORDER, count("limit", "At most", 100, 5000), CURSOR),
    ),
    Operation(
        "getSeries",
        f"{API}/series",
        "A sensor's numbers in buckets of time that keep their extremes, and the gaps between them",
        _series,
        "Series",
        (
            OBSERVER._replace(required=True),
            text("device", "Where several have that sensor; empty for the host's own"),
            text("unit", "Where the sensor has had several"),
            text("channel", "Only this one; empty for a sensor's single value"),
            *(SINCE, UNTIL, count("points", "At most so many buckets a channel", 1000, 5000)),
        ),
    ),
)
