"""A bag's messages as sensors' readings."""

import json
import math
import re
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...oms.errors import GrainwireError
from ...store.readings.kinds import STATE
from ..choices import Notes
from ..history import History
from .bag import Source
from .messages import at, frame_of
from .quantities import (
    BATTERY,
    FIX,
    HUMIDITY,
    IMU,
    JOINT,
    JOINT_UNITS,
    JOINTS,
    QUANTITIES,
    RANGE,
    TWIST,
    WRENCH,
    Origin,
)
from .si import RATIO, SAME, Conversion, between

ODOMETRY = "nav_msgs/msg/Odometry"
_PLAIN = re.compile(r"(?:std_msgs|example_interfaces)/msg/(Float\d+|U?Int\d+|Byte|Bool|String)")
_ARRAY = re.compile(r"std_msgs/msg/(Float|U?Int)\d+MultiArray")
_BARE = {"geometry_msgs/msg/Wrench": WRENCH, "geometry_msgs/msg/Twist": TWIST}
_WRAPPED = dict.fromkeys((ODOMETRY, "geometry_msgs/msg/TwistWithCovarianceStamped"), TWIST)
_KNOWN = {JOINTS, *_BARE, *_WRAPPED, *(quantity.message for quantity in QUANTITIES)}
_OF_FLOAT32 = (RANGE, BATTERY, "std_msgs/msg/Float32", "example_interfaces/msg/Float32")
_MAX_ARRAY = 12  # so many numbers of full length fit a reading
_MAX_TEXT_BYTES = 256  # and so long a text


def has_readings(message_type: str) -> bool:
    return bool(
        message_type in _KNOWN or _PLAIN.fullmatch(message_type) or _ARRAY.fullmatch(message_type)
    )


class Names:
    """A sensor is named after its topic: `/imu/data` is `imu_data`."""

    def __init__(self) -> None:
        self._topics: dict[str, str] = {}

    def of(self, topic: str) -> str:
        name = topic.strip("/").replace("/", "_")
        return name if self._topics.setdefault(name, topic) == topic else topic.strip("/")


class Readings:
    def __init__(self, history: History, names: Names, notes: Notes) -> None:
        self._history, self._names, self._notes = history, names, notes
        self._origins: dict[tuple[Source, str, object], list[Origin]] = {}
        # Our export may spread a reading over topics, so each sensor's last waits for the rest.
        self._waiting: dict[tuple[str | None, str], tuple[Origin, int, dict[str, str]]] = {}

    def add(self, source: Source, message: Any, time_ms: int) -> None:
        """Raises ValueError for a message that cannot be readings."""
        if reason := _unusable(source.type, message):
            self._notes.count(f"left out of {source.topic}, {reason}")
            return
        origins = self._origins_of(source, message)
        if source.type in _BARE:
            message = SimpleNamespace(wrench=message, twist=message)
        elif source.type in _WRAPPED:
            message = message.twist
        for origin in origins:
            if texts := self._texts(source, message, origin):
                if source.origins:
                    self._gather(origin, time_ms, texts)
                else:
                    self._store(origin, time_ms, texts)

    def finish(self) -> None:
        for waiting in self._waiting.values():
            self._store(*waiting)

    def _origins_of(self, source: Source, message: Any) -> list[Origin]:
        frame = ""
        layout: object = None  # what else decides its sensors
        if hasattr(message, "header"):
            frame = frame_of(getattr(message, "child_frame_id", message.header.frame_id))
        if source.type == JOINTS:
            layout = tuple(message.name)
        elif isinstance(getattr(message, "data", None), np.ndarray):
            layout = len(message.data)
        if (key := (source, frame, layout)) not in self._origins:
            self._origins[key] = (
                _exported(source.origins)
                if source.origins
                else list(_described(source.type, message, self._names.of(source.topic), frame))
            )
        return self._origins[key]

    def _texts(self, source: Source, message: Any, origin: Origin) -> dict[str, str]:
        texts: dict[str, str] = {}
        for channel, (path, conversion) in origin.slots.items():
            part = path.partition(".")[0]
            try:
                if source.type == IMU and at(message, f"{part}_covariance.0") == -1:
                    continue  # ROS's mark for a part that the sensor does not have
                value = at(message, path)
            except IndexError:  # a joint with no such value
                continue
            except AttributeError:
                raise ValueError(f"it has no {path}") from None
            if isinstance(value, str):
                texts |= {channel: value} if value else {}
            elif not isinstance(value, float | np.floating):
                texts[channel] = str(int(value))
            elif math.isfinite(conversion.undone(float(value))):
                # A float32's 0.1 would otherwise be 0.10000000149011612.
                short = np.float32(value) if source.type in _OF_FLOAT32 else value
                texts[channel] = repr(conversion.undone(float(str(short)))).removesuffix(".0")
                if source.type == HUMIDITY and value > 1.5:
                    self._notes.add(f"{source.topic} goes far over 100 %: ROS counts from 0 to 1")
            elif not source.origins and source.type != BATTERY:  # where NaN means not measured
                self._notes.count(f"left out of {source.topic}, values that are NaN or infinite")
        return texts

    def _gather(self, origin: Origin, time_ms: int, texts: dict[str, str]) -> None:
        key = origin.device, repr(origin.fields)
        if waiting := self._waiting.pop(key, None):
            if waiting[1] == time_ms and not waiting[2].keys() & texts:
                texts |= waiting[2]
            else:
                self._store(*waiting)
        self._waiting[key] = origin, time_ms, texts

    def _store(self, origin: Origin, time_ms: int, texts: dict[str, str]) -> None:
        fields = dict(origin.fields)
        if "" in texts:
            fields["object"] = texts.pop("")
        if texts:
            fields["context"] = fields.get("context", {}) | texts
        try:
            self._history.add_one(origin.device, fields, time_ms)
        except GrainwireError as error:
            raise ValueError(str(error)) from None


def _unusable(kind: str, message: Any) -> str | None:
    if kind == FIX and message.status.status < 0:
        return "messages with no fix"
    if kind == RANGE and message.min_range < message.max_range:
        is_within = message.min_range <= message.range <= message.max_range
        return None if is_within else "ranges outside the sensor's own limits"
    data = getattr(message, "data", None)
    if isinstance(data, np.ndarray) and len(data) > _MAX_ARRAY:
        return f"arrays of more than {_MAX_ARRAY} numbers"
    if isinstance(data, str) and len(data.encode()) > _MAX_TEXT_BYTES:
        return f"texts of more than {_MAX_TEXT_BYTES} bytes"
    return None


def _exported(text: str) -> list[Origin]:
    try:
        return [
            Origin(
                device and device.partition("@")[0] or None,  # a hub adds its gateway's name
                {"observer_id": str(fields["observer_id"])} | fields,
                {c: (str(p), Conversion(float(a), float(b))) for c, (p, (a, b)) in slots.items()},
            )
            for device, fields, slots in json.loads(text)
        ]
    except (ValueError, TypeError, LookupError, AttributeError):
        raise ValueError("its topic's description of its sensors is damaged") from None


def _described(kind: str, message: Any, name: str, frame: str) -> Iterator[Origin]:
    def origin(suffix: str, of: str, paths: dict[str, str], unit: str = "", **more: Any) -> Origin:
        own = "%" if unit == RATIO else unit
        conversion = between(own, unit) or SAME
        fields = {"observer_id": f"{name}_{suffix}" if suffix else name, "observer_type": of}
        more |= {"frame_id": frame, "context": own and {"unit": own}}
        fields |= {field: value for field, value in more.items() if value}
        return Origin(None, fields, {c: (path, conversion) for c, path in paths.items()})

    if kind == JOINTS:
        for place, joint in enumerate(message.name):
            yield origin(joint, JOINT, {c: f"{c}.{place}" for c in JOINT_UNITS}, subject=joint)
    elif _ARRAY.fullmatch(kind):
        yield origin("", "array", {f"v{n}": f"data.{n}" for n in range(len(message.data))})
    elif kind.endswith(("/Bool", "/String")):
        yield origin("", STATE, {"": "data"})
    elif _PLAIN.fullmatch(kind):
        yield origin("", "number", {"": "data"})
    for one in QUANTITIES:
        if one.message == (_BARE | _WRAPPED).get(kind, kind):
            yield origin(one.suffix, one.type, one.paths, one.unit)
