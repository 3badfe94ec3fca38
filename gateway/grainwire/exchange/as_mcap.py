"""MCAP for Foxglove: a topic for each sensor, with JSON messages and their JSON schema."""

import json
import re
from collections.abc import Iterable
from typing import IO, Any

from .rows import Row, as_text, library, number_of, row_of

_TEXTS = ("unit", "subject", "frame_id", "sync_group", "clock", "content_address")
_INTEGER = {"type": "integer"}
_TIME = {"type": "object", "title": "time", "properties": {"sec": _INTEGER, "nsec": _INTEGER}}


def write(file: IO[bytes], grains: Iterable[bytes]) -> None:
    writer = library("mcap.writer", "mcap").Writer(file)
    writer.start(library="grainwire")
    topics = _Topics(writer)
    for sequence, row in enumerate(map(row_of, grains)):
        channels = row.channels()
        data = json.dumps(_message(row, channels)).encode()
        time_ns = row.time * 1_000_000
        writer.add_message(topics.id_of(row, channels), time_ns, data, time_ns, sequence % 2**32)
    writer.finish()


class _Topics:
    def __init__(self, writer: Any) -> None:
        self._writer = writer
        self._ids: dict[tuple[str, ...], int] = {}
        self._schemas: dict[tuple[str, ...], int] = {}
        self._names: set[str] = set()

    def id_of(self, row: Row, channels: Iterable[str]) -> int:
        path = (row.device, row.observer_id) if row.observer_id else ("grains", row.type)
        if (key := (*path, *channels)) not in self._ids:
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
            properties |= {name: {"type": "string"} for name in ("text", "context", *_TEXTS)}
            name = "grainwire.Reading"
            if channels:
                numbers = {channel: {"type": "number"} for channel in channels}
                properties["channels"] = {"type": "object", "properties": numbers}
                name = f"grainwire.Channels{len(self._schemas)}"
            schema = json.dumps({"type": "object", "title": name, "properties": properties})
            self._schemas[channels] = self._writer.register_schema(
                name, "jsonschema", schema.encode()
            )
        return self._schemas[channels]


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
    return message | {name: text for name in _TEXTS if (text := getattr(row, name))}
