"""For an export: the topic, message and field that each channel of each sensor goes to.

A sensor goes to the first of `QUANTITIES` that fits its unit, channels and name. Those of the type
`joint` share /DEVICE/joint_states, and those of the type `pose` go to /tf. Any other is an array of
one number, on a topic for each channel, or a String on TOPIC/text. A field that no sensor fills is
NaN, which an Imu marks with a covariance of -1.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...store.readings.kinds import guessed
from ...store.readings.sensor import Sensor
from ..history import declaring
from .quantities import JOINT, JOINT_UNITS, JOINTS, NUMBER, QUANTITIES, TEXT, Origin
from .si import GRAVITY, SAME, Conversion, between, in_si

_SHORT = {"lat": "latitude", "lon": "longitude", "lng": "longitude"}
_ACCELERATION = re.compile("imu|acc|accel.*|vibration|shock|a[xyz]")
_MASS = {"mass", "weight", "scale", "load", "loadcell"}


@dataclass(eq=False)
class Topic:
    name: str
    message: str
    slots: list["Slot"] = field(default_factory=list)
    joints: list[str] = field(default_factory=list)

    def origins(self, frame: str) -> list[Origin]:
        """By which an import gives each sensor its name and its unit again."""
        found: dict[Sensor, Origin] = {}
        for slot in self.slots:
            sensor = slot.sensor
            origin = found.setdefault(sensor, Origin(sensor.device, _fields(sensor, frame), {}))
            origin.slots[slot.channel] = slot.path, slot.conversion
        return list(found.values())


class Slot(NamedTuple):
    sensor: Sensor
    channel: str
    topic: Topic
    path: str
    conversion: Conversion
    remark: str  # on its unit, for the user


class _Field(NamedTuple):
    message: str
    name: str  # of the topic, after the device's
    path: str
    conversion: Conversion = SAME
    remark: str = ""


class Topics:
    def __init__(self, sensors: Iterable[Sensor]) -> None:
        """The sensors of a device that fill different fields of one message share a topic."""
        self._sensors = {sensor.key: sensor for sensor in sensors}
        self._topics = {name: Topic(name, "") for name in ("/tf", "/tf_static")}
        self._slots: dict[tuple[object, ...], Slot] = {}
        for sensor in self._sensors.values():
            for channel in sensor.channels:
                if (found := _field(sensor, channel)).message != NUMBER:
                    self._slots[sensor.key, channel, False] = self._placed(sensor, channel, found)

    def sensor(self, key: tuple[str, str, str]) -> Sensor | None:
        return self._sensors.get(key)

    def slot(self, sensor: Sensor, channel: str, is_text: bool) -> Slot:
        if (key := (sensor.key, channel, is_text)) not in self._slots:
            text = _Field(TEXT, f"{_own_name(sensor, channel)}/text", "data")
            found = text if is_text else _field(sensor, channel)
            self._slots[key] = self._placed(sensor, channel, found)
        return self._slots[key]

    def _placed(self, sensor: Sensor, channel: str, found: _Field) -> Slot:
        name = plain = "/" + "/".join(filter(None, (token(sensor.device or ""), found.name)))
        joint, number = sensor.subject or sensor.observer_id, 1
        while True:
            topic, path = self._topics.setdefault(name, Topic(name, found.message)), found.path
            if found.message == JOINTS:
                path += f".{[*topic.joints, joint].index(joint)}"
            clashes = (
                slot.path == path or slot.sensor.device != sensor.device for slot in topic.slots
            )
            if topic.message == found.message and not any(clashes):
                break
            number += 1
            name = f"{plain}_{number}"
        if found.message == JOINTS and joint not in topic.joints:
            topic.joints.append(joint)
        topic.slots.append(Slot(sensor, channel, topic, path, found.conversion, found.remark))
        return topic.slots[-1]


def token(text: str) -> str:
    """ROS takes letters, digits and single underscores in a name, and no digit first."""
    plain = re.sub("[^A-Za-z0-9]+", "_", text)
    return f"n{plain}" if plain[:1].isdigit() or plain[:1] == "_" else plain


def _own_name(sensor: Sensor, channel: str) -> str:
    return "/".join(token(part) for part in (sensor.observer_id, channel) if part)


def _field(sensor: Sensor, channel: str) -> _Field:
    words = set(re.findall("[a-z]+", f"{sensor.observer_id} {sensor.observer_type}".lower()))
    unit, name = sensor.unit, _SHORT.get(channel.lower(), channel.lower())
    alone = _Field(NUMBER, _own_name(sensor, channel), "data.0")
    as_it_is = f"is not converted from {unit}" if unit else ""
    if unit in ("g", "mg") and any(map(_ACCELERATION.fullmatch, (*words, name))):
        unit = unit.replace("g", GRAVITY)
    elif unit in ("g", "mg") and not words & _MASS:
        return alone._replace(remark=f"{as_it_is}, which may be a mass or an acceleration")
    if sensor.observer_type == JOINT:
        for path, units in JOINT_UNITS.items():
            ways = [between(unit, one) for one in units] if unit else [SAME] * (name == path)
            if name in ("", path) and (way := next(filter(None, ways), None)):
                return _Field(JOINTS, "joint_states", path, way)
    if found := _standard(sensor, name, unit, words):
        return found
    # Such as a gyroscope's channel, in a sensor whose one unit is its accelerometer's.
    if len(name) > 1 and any(name in quantity.paths for quantity in QUANTITIES):
        return alone._replace(remark=f"{as_it_is}, which does not suit {channel}")
    if known := in_si(unit):
        return alone._replace(conversion=known[1])
    return alone._replace(remark=as_it_is)


def _standard(sensor: Sensor, channel: str, unit: str, words: set[str]) -> _Field | None:
    for quantity in QUANTITIES:
        paths = quantity.paths
        if unit:  # then x, y and z need no letter to say what they measure
            paths = paths | {name[1]: path for name, path in paths.items() if len(name) == 2}
        if channel not in paths or (quantity.words and not words & set(quantity.words)):
            continue
        name = token(sensor.observer_id).removesuffix(f"_{quantity.suffix or '/'}")
        if conversion := between(unit, quantity.unit):
            return _Field(quantity.message, name, paths[channel], conversion)
        if channel and not unit:
            remark = f"has no unit: {', '.join(paths)} were taken to be in {quantity.unit}"
            return _Field(quantity.message, name, paths[channel], SAME, remark)
    return None


def _fields(sensor: Sensor, frame: str) -> dict[str, Any]:
    fields = {n: getattr(sensor, n) for n in ("observer_id", "observer_type", "subject")}
    fields |= {"namespace": sensor.namespace, "frame_id": frame}
    usual = guessed(sensor.observer_id, sensor.observer_type, sensor.unit)
    fields["structural_tags"] = declaring(sensor.kind * (sensor.kind != usual), sensor.valid)
    fields["context"] = {"unit": sensor.unit} if sensor.unit else {}
    return {name: value for name, value in fields.items() if value}
