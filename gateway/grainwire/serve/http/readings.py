"""Sensors, their readings, and their series for a chart."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import combinations

from starlette.responses import Response

from ...exchange.as_csv import write_table
from ...oms.errors import NotFoundError, brief
from ...oms.grain import Grain
from ...store.filter import BY_OWN_NAME
from ...store.readings.current import AHEAD_MS, current
from ...store.readings.kinds import ANGLE, LEVEL, STATE
from ...store.readings.sensor import OneSubject, Reading, Sensor, Stay, joined, reading_of
from ...store.readings.series import Bucket, Series
from ...store.stats import COLUMNS, GROUPINGS, along
from ...store.storage import Storage
from ...times import HOUR_MS, now_ms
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
    choice,
    count,
    text,
)

_TIMES_THE_USUAL = 2.5
_NEIGHBOURS = 7
_JITTER_MS = 20
_ENDS = {"since": "From this time on", "until": "Up to but not including this time"}
VALUES = choice(
    "values", "With the operator's corrections, or as they were read", "corrected", "raw"
)
ONE_SENSOR = (
    OBSERVER._replace(required=True),
    text("device", "Where several have that sensor; empty for the host's own"),
    text("unit", "Where the sensor has had several"),
)
SUBJECT = text("subject", "Where a device has several sensors with that id")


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
    return (
        reading_message(reading)
        | {"text": reading.texts, "subject": reading.sensor.subject}
        | known
    )


def _sensors(call: Call) -> Json:
    series = call.storage.series
    sensors = series.sensors(call.given["device"], call.given["observer"])
    latest = current(series, sensors)
    shared, found = _sharing_an_id(call.storage), []
    for sensor in sensors:
        parts: list[Sensor] = [
            OneSubject(*sensor._replace(subject=subject, channels=channels))
            for subject, channels in shared.get(sensor.key, ())
        ]
        for one in parts or [sensor]:
            reading = latest.get(one.key)
            if parts:
                reading = _last(series, one, now_ms() + AHEAD_MS) or _last(series, one, None)
            told = {"latest": reading and record(reading), "shares_id": bool(parts)}
            found.append(one._asdict() | told)
    return {"sensors": found}


def _last(series: Series, sensor: Sensor, until_ms: int | None) -> Reading | None:
    with closing(series.readings(sensor, None, until_ms, newest=True)) as found:
        return next(found, None)


def _sharing_an_id(storage: Storage) -> dict[object, list[tuple[str, tuple[str, ...]]]]:
    """Each subject and its channels, by the key of a sensor that has had two subjects at once.

    One whose subject has only changed stays one sensor.
    """
    stays: dict[object, list[Stay]] = defaultdict(list)
    for stay in storage.raw_series.stays():
        stays[stay.sensor.key].append(stay)

    def boot(stay: Stay) -> str:
        last = _last(storage.raw_series, OneSubject(*stay.sensor), stay.last_ms + 1)
        return last.boot if last else ""

    def at_once(one: Stay, other: Stay) -> bool:
        overlap = one.first_ms <= other.last_ms and other.first_ms <= one.last_ms
        return overlap or "" != boot(one) == boot(other)

    return {
        key: [
            (subject, joined([s.sensor for s in own if s.sensor.subject == subject]).channels)
            for subject in sorted({stay.sensor.subject for stay in own})
        ]
        for key, own in stays.items()
        if any(
            at_once(a, b) for a, b in combinations(own, 2) if a.sensor.subject != b.sensor.subject
        )
    }


def _readings(call: Call) -> Json:
    raw = call.given.pop("values") == "raw"
    try:
        page = call.store.query(type="observation", **call.given)
    except ValueError as error:
        raise Refusal(400, str(error)) from None
    grains = (Grain(b"", one["content_address"], one["grain"]) for one in page["results"])
    lens, readings = call.storage.lens(), []
    for grain in grains:
        if (stored := reading_of(grain)) and (
            seen := lens.named(stored) if raw else lens.reading(stored)
        ):
            readings.append(record(seen, grain.address))
    return {"readings": readings, "next_cursor": page["next_cursor"]}


def one_sensor(call: Call) -> Sensor:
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
    subject = call.given.get("subject")
    return found[0] if subject is None else OneSubject(*found[0]._replace(subject=subject))


def _series(call: Call) -> Json:
    sensor, given = one_sensor(call), call.given
    if given["channel"] not in (None, *sensor.channels):
        raise NotFoundError(f"that sensor's channels are {brief(sensor.channels)}")
    series = call.storage.raw_series if given["values"] == "raw" else call.storage.series
    asked = (given["since"], given["until"], given["points"])
    channels = [
        columns_of(channel, buckets, given["points"]) | _suited(call, sensor, channel, buckets)
        for channel in sensor.channels
        if given["channel"] in (None, channel)
        and (buckets := series.buckets(sensor, channel, *asked))
    ]
    return {"sensor": sensor._asdict(), "channels": channels}


def _suited(call: Call, sensor: Sensor, channel: str, buckets: list[Bucket]) -> Json:
    """What the sensor's kind adds to each bucket. An angle's mean takes the plain one's place."""
    if sensor.kind == LEVEL or call.given["values"] == "raw":
        return {}
    starts, reached = [], call.given["since"] or 0
    for bucket in buckets:  # at a whole hour where that is the same, so that summaries serve
        hour = bucket.first_ms - bucket.first_ms % HOUR_MS
        starts.append(hour if hour > reached else bucket.first_ms)
        reached = max(reached, bucket.last_ms)
    rows = along(call.storage, sensor, channel, [*starts, reached + 1])
    name = {ANGLE: "mean", STATE: "states"}.get(sensor.kind, "increase")
    return {name: [row[name] for row in rows]}


def _stats(call: Call) -> object:
    given = dict(call.given)
    as_csv, raw = given.pop("format") == "csv", given.pop("values") == "raw"
    rows = call.store.stats(raw=raw, tags=given.pop("tag"), **given)
    if not as_csv:
        return {"rows": rows}
    write_table(text := io.StringIO(), COLUMNS, rows)
    return Response(text.getvalue(), media_type="text/csv")


def columns_of(channel: str, buckets: list[Bucket], points: int) -> Json:
    first, last, size, minimum, maximum, _ = zip(*buckets, strict=True) if buckets else [()] * 6
    return {
        "name": channel,
        "first_ms": first,
        "last_ms": last,
        "count": size,
        "min": minimum,
        "max": maximum,
        "mean": [bucket.mean for bucket in buckets],
        "gaps": list(gaps(buckets, (max(last) - first[0]) / points)) if buckets else [],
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
        (
            DEVICE,
            OBSERVER,
            SUBJECT,
            SINCE,
            UNTIL,
            ORDER,
            count("limit", "At most", 100, 5000),
            CURSOR,
            VALUES,
        ),
    ),
    Operation(
        "getSeries",
        f"{API}/series",
        "A sensor's numbers in buckets of time that keep their extremes, and the gaps between them",
        _series,
        "Series",
        (
            *ONE_SENSOR,
            text("channel", "Only this one; empty for a sensor's single value"),
            *(SINCE, UNTIL, count("points", "At most so many buckets a channel", 1000, 5000)),
            VALUES,
        ),
    ),
    Operation(
        "getStats",
        f"{API}/stats",
        "Statistics that suit each sensor's kind, by span and by sensor, device, place or type",
        _stats,
        "Stats",
        (
            *(DEVICE, OBSERVER, text("type", "The sensor's type, such as temperature")),
            *(text(name, f"With this {name}") for name in (*BY_OWN_NAME, "tag")),
            *(text(name, f"{about}; a date is in the time zone") for name, about in _ENDS.items()),
            text("every", "A row for each span, such as 15min, 1h, 1d, 1w, 1mo or 1y"),
            choice("by", "What a row stands for", *GROUPINGS),
            text("timezone", "Such as Europe/Berlin; by default the store's"),
            choice("format", "Of the answer", "json", "csv"),
            VALUES,
        ),
    ),
)
