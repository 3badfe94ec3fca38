"""Sensors and their readings, whether a reading lies in a segment or is a whole grain."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...oms.fields import context_of
from ...oms.grain import Grain, address
from ...oms.shape import Hole, Shape
from ...oms.upgrade import Stamp
from ..devices import Placing
from ..filter import tags
from .kinds import Valid, declared
from .segment import Segment

MEMORY_NAMESPACE = "gw:memory"  # its observations are words about places
_LARGEST = 1e290  # so that no sum overflows


class Sensor(NamedTuple):
    """Its first three fields name it: numbers in different units are never mixed."""

    device: str | None  # None for the host's own sensors
    observer_id: str
    unit: str
    observer_type: str
    subject: str
    namespace: str
    frame_id: str | None
    channels: tuple[str, ...]  # "" stands for the grain's `object`
    kind: str = ""  # as it was declared, if at all, until a `Lens` has given the one in effect
    valid: Valid | None = None

    @property
    def key(self) -> tuple[str, str, str]:
        return self.device or "", self.observer_id, self.unit

    @property
    def name(self) -> str:
        return f"{self.device}/{self.observer_id}" if self.device else self.observer_id

    def covers(self, described: "Sensor") -> bool:
        """Whether readings that are described so are its own."""
        return described.key == self.key


class OneSubject(Sensor):
    """One of several sensors of a device that have the same id and unit."""

    def covers(self, described: Sensor) -> bool:
        return (described.key, described.subject) == (self.key, self.subject)


class Stay(NamedTuple):
    """The time that a sensor spent under one placing. Removing readings may not narrow it."""

    sensor: Sensor
    place: str | None
    pose: str | None
    pose_frame: str | None
    tags: tuple[str, ...]
    first_ms: int
    last_ms: int


class Reading(NamedTuple):
    sensor: Sensor
    time_ms: int
    texts: dict[str, str]  # by channel
    clock: str | None  # None where no gateway dated it
    grain: bytes
    boot: str = ""  # its label
    sequence: str = ""  # its number in that boot

    @property
    def address(self) -> str:
        return address(self.grain)

    @property
    def values(self) -> dict[str, float]:
        """The channels that hold a number."""
        found = ((channel, number(text)) for channel, text in self.texts.items())
        return {channel: value for channel, value in found if value is not None}


def number(text: str) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    return value if abs(value) < _LARGEST and "_" not in text else None


def numbers(times: list[int], texts: list[str]) -> tuple[list[int], list[float]]:
    """A column's numbers, in the order of their times."""
    try:
        values = list(map(float, texts))
        if math.hypot(*values) < _LARGEST and "_" not in "".join(texts) and times == sorted(times):
            return times, values
    except (ValueError, OverflowError):
        pass
    pairs = [(t, v) for t, v in zip(times, map(number, texts), strict=True) if v is not None]
    pairs.sort(key=lambda pair: pair[0])
    return [time for time, _ in pairs], [value for _, value in pairs]


def slots(shape: Shape) -> dict[str, int]:
    """For each channel, its column in a segment."""
    held = {"": shape.payload.get("o")} | {
        name: slot for name, slot in shape.payload.get("ctx", {}).items() if _is_channel(name)
    }
    return {name: slot.name for name, slot in held.items() if isinstance(slot, Hole)}  # type: ignore[misc]


def sensor_of(device: str | None, shape: Shape) -> Sensor:
    payload = shape.payload
    return Sensor(
        device,
        shape.observer_id,
        _text(payload.get("ctx", {}), "unit"),
        shape.observer_type,
        _text(payload, "s"),
        _text(payload, "ns") or "shared",
        _text(payload, "fid") or None,
        tuple(slots(shape)),
        *declared(payload.get("tags", ())),
    )


def stamp_placing(stamp: Stamp) -> Placing:
    return Placing(stamp.place, stamp.pose, stamp.pose_frame, stamp.tags)


def grain_placing(grain: Grain) -> Placing:
    context = context_of(grain.fields)
    place, pose, frame = (_text(context, f"gw:{name}") or None for name in Placing._fields[:3])
    return Placing(place, pose, frame, tuple(sorted(tags(grain.fields))) if place or pose else ())


def parse_sensor(text: str) -> Sensor:
    sensor = Sensor(*json.loads(text))
    return sensor._replace(
        channels=tuple(sensor.channels), valid=sensor.valid and Valid(*sensor.valid)
    )


def sensor_text(sensor: Sensor) -> str:
    """As the first release wrote it, unless it declares something."""
    return json.dumps(sensor if sensor.kind or sensor.valid else sensor[:-2])


def parse_placing(text: str) -> Placing:
    *named, listed = json.loads(text)
    return Placing._make([*named, tuple(listed)])


def joined_stays(stays: Iterable[Stay]) -> list[Stay]:
    """One for each sensor and placing."""
    found: dict[tuple[object, ...], Stay] = {}
    for stay in stays:
        known = found.get(stay[:5], stay)
        first, last = min(known.first_ms, stay.first_ms), max(known.last_ms, stay.last_ms)
        found[stay[:5]] = Stay(*stay[:5], first, last)
    return list(found.values())


def joined(sensors: Sequence[Sensor]) -> Sensor:
    """One sensor as it was last described, with every channel and declaration that it has had."""
    channels = dict.fromkeys(channel for sensor in sensors for channel in sensor.channels)
    kind = next((sensor.kind for sensor in reversed(sensors) if sensor.kind), "")
    valid = next((sensor.valid for sensor in reversed(sensors) if sensor.valid), None)
    return sensors[-1]._replace(channels=tuple(channels), kind=kind, valid=valid)


def renamed(reading: Reading, device: str | None) -> Reading:
    return reading._replace(sensor=reading.sensor._replace(device=device))


def readings_in(shape: Shape, stamp: Stamp, segment: Segment) -> Iterator[Reading]:
    sensor, columns = sensor_of(stamp.device, shape), slots(shape).items()
    for index, grain in enumerate(segment.upgraded(shape, stamp)):
        texts = {channel: segment.columns[slot][index] for channel, slot in columns}
        name = (stamp.boot, str(segment.sequences[index]))
        yield Reading(sensor, segment.times[index], texts, stamp.clock, grain, *name)


def reading_of(grain: Grain) -> Reading | None:
    """An Observation is a reading if a board sent it, or if what it observed is a number."""
    fields = grain.fields
    if fields["type"] != "observation" or not _text(fields, "observer_id"):
        return None
    if fields.get("namespace") == MEMORY_NAMESPACE:
        return None
    context = context_of(fields)
    device = _text(context, "gw:device") or None
    texts = {"": str(fields["object"])} if "object" in fields else {}
    if texts and not device and number(texts[""]) is None:
        return None
    for name, value in context.items():
        if _is_channel(name) and (device or number(str(value)) is not None):
            texts[name] = str(value)
    if not texts:
        return None
    sensor = Sensor(
        device,
        fields["observer_id"],
        _text(context, "unit"),
        _text(fields, "observer_type"),
        _text(fields, "subject"),
        _text(fields, "namespace") or "shared",
        _text(fields, "frame_id") or None,
        tuple(texts),
        *declared(tags(fields)),
    )
    clock, boot = _text(context, "gw:clock") or None, _text(context, "gw:boot")
    return Reading(sensor, grain.time_ms, texts, clock, grain.data, boot, _text(context, "gw:seq"))


def _is_channel(name: str) -> bool:
    return name not in ("", "unit") and not name.startswith("gw:")


def _text(fields: Mapping[str, Any], name: str) -> str:
    value = fields.get(name)
    return value if isinstance(value, str) else ""
