"""Where a foreign device's messages come from, and how they are read. Its `link` holds this."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

from ...store.devices import Device

TOPIC, LINES, HTTP = WAYS = ("topic", "lines", "http")
_VERSION = 1


class Entity(NamedTuple):
    """A sensor as its device announced it."""

    name: str
    topic: str
    path: tuple[str, ...]  # the keys that lead to its value; none for a bare one
    unit: str = ""
    type: str = ""
    kind: str = ""
    scale: str = ""
    on: str = ""  # what a state's two values are sent as
    off: str = ""


class Source(NamedTuple):
    way: str
    topics: tuple[str, ...] = ()
    port: str = ""
    baud: int = 0
    fields: tuple[tuple[str, str], ...] = ()  # patterns, each perhaps with a new name
    units: tuple[tuple[str, str], ...] = ()  # patterns, each with a unit
    time: str = ""  # the field that has it
    zone: str = ""
    announced: str = ""  # the id that it was adopted by
    entities: tuple[Entity, ...] = ()
    bridge: str = ""  # the id of the device whose login it is heard through, in hex

    @property
    def link(self) -> str:
        given = {name: value for name, value in self._asdict().items() if value and name != "way"}
        return f"{self.way} {json.dumps({'version': _VERSION} | given, ensure_ascii=False)}"

    def __str__(self) -> str:
        more = f" and {len(self.topics) - 2} more" if len(self.topics) > 2 else ""
        return f"{self.way} {self.port or ', '.join(self.topics[:2])}{more}".strip()


def is_foreign(link: str | None) -> bool:
    """For a link as it is stored, or as it is shown."""
    return (link or "").partition(" ")[0] in WAYS


def is_board(device: Device) -> bool:
    """Only a board sends frames and heartbeats, and takes orders."""
    return not (device.plain or device.imported or is_foreign(device.link))


def source_of(device: Device) -> Source | None:
    """None also for one that a later release enrolled, whose options would be misread."""
    return _parse(device.link) if is_foreign(device.link) else None


def shown_link(device: Device) -> str:
    return str(source_of(device) or device.link or "plain")


@lru_cache(maxsize=1024)
def _parse(link: str) -> Source | None:
    way, _, text = link.partition(" ")
    try:
        given = json.loads(text)
        if given.pop("version") > _VERSION:
            return None
        source = Source(way, **{name: _frozen(value) for name, value in given.items()})
        return source._replace(entities=tuple(map(Entity._make, source.entities)))
    except (ValueError, TypeError, KeyError):  # a damaged row must not stop the other devices
        return None


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
