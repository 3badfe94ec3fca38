"""MCAP for Foxglove: a topic for each sensor, with JSON messages and their JSON schema.

A sensor's topic is `/DEVICE/SENSOR`, so one plots `/boiler/bme280_1.value` or
`/arm/imu_1.channels.ax`. A pose is in `pose.position` and `pose.orientation`. Other grains are
under `/grains/TYPE`.
"""

import json
import re
from collections.abc import Iterable
from typing import IO, Any

from ..oms.errors import GrainwireError
from .rows import Row, as_text, library, number_of

_TEXTS = (
    *("unit", "subject", "frame_id", "sync_group", "clock", "content_address", "observer_type"),
    *("namespace", "boot", "seq", "place", "pose_frame"),
)
_MAX_TOPICS = 65_535  # their ids have 16 bits
_INTEGER = {"type": "integer"}
_TIME = {"type": "object", "title": "time", "properties": {"sec": _INTEGER, "nsec": _INTEGER}}
_TAGS = {"type": "array", "items": {"type": "string"}}


def write(file: IO[bytes], rows: Iterable[Row]) -> None:
    writer = library("mcap.writer", "mcap").Writer(file)
    writer.start(library="grainwire")
    topics = _Topics(writer)
    for sequence, row in enumerate(rows):
        channels = row.channels()
        data = json.dumps(_message(row, channels)).encode()
        time_ns = row.time * 1_000_000
        writer.add_message(topics.id_of(row, channels), time_ns, data, time_ns, sequence % 2**32)
    writer.finish()


def check_room(topics: int) -> None:
    if topics == _MAX_TOPICS:
        raise GrainwireError(f"MCAP holds {_MAX_TOPICS:,} topics: export fewer sensors")


class _Topics:
    def __init__(self, writer: Any) -> None:
        self._writer = writer
        self._ids: dict[tuple[str, ...], int] = {}
        self._schemas: dict[tuple[str, ...], int] = {}
        self._names: set[str] = set()

    def id_of(self, row: Row, channels: Iterable[str]) -> int:
        path = (row.device, row.observer_id) if row.observer_id else ("grains", row.type)
        if (key := (*path, *channels)) not in self._ids:
            check_room(len(self._ids))
            about = {"device": row.device, "observer_id": row.observer_id}
            schema = self._schema(tuple(channels))
            self._ids[key] = self._writer.register_channel(self._name(path), "json", schema, about)
        return self._ids[key]

    def _name(self, path: tuple[str, str]) -> str:
        """Foxglove's message paths take these characters unquoted, and one schema a topic."""
        name = plain = "".join("/" + re.sub(r"\W", "_", p, flags=re.ASCII) for p in path if p)
        number = 1
        while name in self._names:
            number += 1
            name = f"{plain}_{number}"
        self._names.add(name)
        return name

    def _schema(self, channels: tuple[str, ...]) -> int:
        if channels not in self._schemas:
            properties: dict[str, Any] = {"timestamp": _TIME, "value": {"type": "number"}}
            texts = ("text", "context", "details", *_TEXTS)
            properties |= {name: {"type": "string"} for name in texts}
            pose = {"position": _numbers("xyz"), "orientation": _numbers("xyzw")}
            properties |= {"tags": _TAGS, "pose": {"type": "object", "properties": pose}}
            name = "grainwire.Reading"
            if channels:
                properties["channels"] = _numbers(channels)
                name = f"grainwire.Channels{len(self._schemas)}"
            schema = json.dumps({"type": "object", "title": name, "properties": properties})
            self._schemas[channels] = self._writer.register_schema(
                name, "jsonschema", schema.encode()
            )
        return self._schemas[channels]


def _numbers(names: Iterable[str]) -> dict[str, Any]:
    return {"type": "object", "properties": {name: {"type": "number"} for name in names}}


def _message(row: Row, channels: dict[str, str]) -> dict[str, Any]:
    seconds, millis = divmod(row.time, 1000)
    message: dict[str, Any] = {"timestamp": {"sec": seconds, "nsec": millis * 1_000_000}}
    if channels:
        message["channels"] = {name: float(text) for name, text in channels.items()}
    elif (number := number_of(row.value)) is not None:
        message["value"] = number
    else:
        message["text"] = row.value
    if rest := {name: value for name, value in row.context.items() if name not in channels}:
        message["context"] = as_text(rest)
    if row.details:
        message["details"] = as_text(row.details)
    for axis, number in row.coordinates().items():
        part = "orientation" if axis.startswith("q") else "position"
        message.setdefault("pose", {}).setdefault(part, {})[axis[-1]] = number
    return message | {name: text for name in (*_TEXTS, "tags") if (text := getattr(row, name))}
