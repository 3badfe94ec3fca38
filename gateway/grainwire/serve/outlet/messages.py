"""Readings as JSON, and names as parts of MQTT topics.

A JSON topic has the device's present name, so a rename changes it. While the broker is away,
readings wait in the store; those that still wait when the gateway stops are not sent.
"""

import hashlib
import re
from typing import Any

from ...oms.errors import GrainwireError, brief
from ...store.readings.sensor import Reading, number
from ...times import format_time

HOST = "host"  # stands for the device of the host's own sensors
_ON = (1, "on", "open", "opened", "true", "yes", "detected", "wet")
_OFF = (0, "off", "closed", "shut", "false", "no", "clear", "dry")


def is_on(text: str) -> bool | None:
    """None for a text that is not one of a state's two usual sides."""
    side = text.strip().lower() if (value := number(text)) is None else value
    return side in _ON if side in _ON + _OFF else None


def reading_message(reading: Reading) -> dict[str, Any]:
    """A value is a number where it can be, and text otherwise."""
    sensor = reading.sensor
    values: dict[str, Any] = reading.texts | reading.values
    message = {"time": format_time(reading.time_ms), "time_ms": reading.time_ms}
    message |= {"device": sensor.device, "sensor": sensor.observer_id, "type": sensor.observer_type}
    message |= {"value": values.pop("")} if "" in values else {}
    message |= {"channels": values} if values else {}
    message |= {"unit": sensor.unit or None, "clock": reading.clock}
    return message | {"content_address": reading.address}


def topic_level(name: str) -> str:
    """A board's text can neither reach another topic nor make a broker hang up."""
    return "".join(c if c.isprintable() and c not in "/+#" else "_" for c in name[:200]) or "_"


def identifier(*names: str) -> str:
    """Of letters, digits, _ and -, and different for different names."""
    plain = "_".join(re.sub("[^A-Za-z0-9-]", "-", name)[:48] for name in names)
    if plain.split("_") == list(names):
        return plain
    return f"{plain}_{hashlib.sha256(repr(names).encode()).hexdigest()[:8]}"


def checked_topic(topic: str, what: str) -> str:
    if not (topic.strip("/") and topic.isprintable()) or re.search(r"[+#]|^\$|.{200}", topic):
        raise GrainwireError(f"{what}: {brief(topic)} is not a topic that one can publish to")
    if topic.partition("/")[0] == "grainwire":
        raise GrainwireError(f"{what}: the topics under grainwire/ are the boards' own")
    return topic.rstrip("/")
