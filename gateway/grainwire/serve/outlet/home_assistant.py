"""Home Assistant's MQTT discovery: a device for each board, and an entity for each channel."""

import json
import time
from dataclasses import dataclass, field
from typing import Any

from grainlet import __version__

from ...store.readings.sensor import Reading, Sensor, number
from ...times import now_ms
from .contacts import Contacts
from .messages import HOST, identifier
from .publisher import Publisher

# Home Assistant refuses a device class whose unit does not suit it. These units name theirs.
_BY_UNIT = {
    "temperature": "°C °F",
    "pressure": "Pa hPa kPa bar mbar psi mmHg inHg",
    "illuminance": "lx",
    "voltage": "V mV",
    "current": "A mA",
    "power": "W kW",
    "energy": "Wh kWh",
    "frequency": "Hz kHz",
    "signal_strength": "dBm",
}
_BY_TYPE = {
    ("temperature", "K"): "temperature",
    ("humidity", "%"): "humidity",
    ("moisture", "%"): "moisture",
    ("battery", "%"): "battery",
    ("co2", "ppm"): "carbon_dioxide",
    ("speed", "m/s"): "speed",
    ("speed", "km/h"): "speed",
    **{("distance", unit): "distance" for unit in ("mm", "cm", "m", "km")},
    **{("weight", unit): "weight" for unit in ("g", "kg")},
}
_SPELLINGS = {"degC": "°C", "℃": "°C", "ºC": "°C", "degF": "°F", "%RH": "%", "lux": "lx"}
_ROOT = "grainwire-ha"
_FRESH_MS = 60_000  # a state has no time of its own, so an older value would be a lie
_STATE_INTERVAL_S = 1
_SUBSCRIBING_S = 2  # Home Assistant listens for an entity's state only once it has made it
_MAX_STATE = 255
_MAX_ENTITIES = 200  # of a device


def entity(sensor: Sensor, channel: str, numeric: bool) -> dict[str, Any]:
    described = {"platform": "sensor", "name": f"{sensor.observer_id} {channel}".strip()}
    if not numeric:
        return described
    kind, unit = sensor.observer_type.lower(), _SPELLINGS.get(sensor.unit, sensor.unit)
    unit = f"°{unit}" if kind == "temperature" and unit in ("C", "F") else unit
    by_unit = next((name for name, units in _BY_UNIT.items() if unit in units.split()), None)
    device_class = _BY_TYPE.get((kind, unit), by_unit)
    described["state_class"] = "total_increasing" if device_class == "energy" else "measurement"
    more = {"unit_of_measurement": unit, "device_class": device_class}
    return described | {key: value for key, value in more.items() if value}


@dataclass
class _Board:
    id: str
    entities: dict[str, dict[str, Any]] = field(default_factory=dict)
    states: dict[str, tuple[int, str]] = field(default_factory=dict)  # the time, and the text
    unsent: set[str] = field(default_factory=set)
    announced: bool = False
    online: bool | None = None  # as last published
    repeat_at: float | None = None


class HomeAssistant:
    def __init__(self, contacts: Contacts, publisher: Publisher, prefix: str, did: str) -> None:
        self._contacts, self._publisher, self._prefix = contacts, publisher, prefix
        self._gateway = f"grainwire-{did[-8:]}"
        self._boards: dict[str, _Board] = {}  # the host's own sensors are under ""
        self._removed: set[str] = set()
        self._births = 0
        self._greeted: tuple[int, int] | None = None
        self._states_at = 0.0
        publisher.will = (f"{_ROOT}/{self._gateway}/online", "offline")
        publisher.listeners[f"{prefix}/status"] = self._on_status

    def step(self) -> None:
        if self._greeted is None:
            for reading in self._contacts.last_readings():
                self._note(reading)
            self._greeted = (0, 0)
        for reading in self._contacts.readings:
            self._note(reading)
        if not self._publisher.room():
            return
        if self._greeted != (greeting := (self._publisher.connections, self._births)):
            self._greeted = greeting
            self._publisher.publish(f"{_ROOT}/{self._gateway}/online", "online", retain=True)
            self._removed.clear()
            for board in self._boards.values():
                board.announced, board.online = False, None
        for name in self._contacts.gone - self._removed:
            self._remove(name)
        self._removed &= self._contacts.gone
        due = time.monotonic() >= self._states_at
        if due:
            self._states_at = time.monotonic() + _STATE_INTERVAL_S
        for name, board in self._boards.items():
            if due or not board.announced:
                self._send(name, board)

    def _on_status(self, payload: bytes) -> None:
        self._births += payload == b"online"

    def _note(self, reading: Reading) -> None:
        sensor = reading.sensor
        if (name := sensor.device or "") in self._contacts.gone:
            return
        if name not in self._boards:
            self._boards[name] = _Board(self._id(name))
        board = self._boards[name]
        for channel, text in reading.texts.items():
            key = identifier(sensor.observer_id, *filter(None, [channel]))
            known, value = board.entities.get(key), number(text)
            if value is None and text.strip().lower().lstrip("+-") in (
                "",
                "nan",
                "inf",
                "infinity",
            ):
                continue
            if reading.time_ms < board.states.get(key, (0,))[0]:
                continue
            if known is None and len(board.entities) >= _MAX_ENTITIES:
                continue
            numeric = value is not None or bool(sensor.unit or "state_class" in (known or ()))
            if known != (described := entity(sensor, channel, numeric)):
                board.entities[key], board.announced = described, False
            if value is not None or not numeric:
                board.states[key] = (reading.time_ms, text.strip()[:_MAX_STATE])
                board.unsent.add(key)

    def _send(self, name: str, board: _Board) -> None:
        publish, now = self._publisher.publish, time.monotonic()
        if not board.entities:
            return
        if not board.announced:
            publish(
                self._config_topic(board.id), json.dumps(self._config(name, board)), retain=True
            )
            board.announced, board.repeat_at = True, now + _SUBSCRIBING_S
        elif board.repeat_at and now >= board.repeat_at:
            board.unsent, board.repeat_at = set(board.states), None
        if board.online != (online := self._contacts.is_online(name)):
            board.online = online
            publish(f"{_ROOT}/{board.id}/online", "online" if online else "offline", retain=True)
        for key in board.unsent:
            time_ms, text = board.states[key]
            if abs(now_ms() - time_ms) <= _FRESH_MS:
                publish(f"{_ROOT}/{board.id}/{key}/state", text)
        board.unsent.clear()

    def _config(self, name: str, board: _Board) -> dict[str, Any]:
        return {
            "device": {
                "identifiers": [board.id],
                "name": name or HOST,
                "model": "Grainwire device",
            },
            "origin": {"name": "grainwire", "sw_version": __version__},
            "availability": [
                {"topic": f"{_ROOT}/{one}/online"} for one in (self._gateway, board.id)
            ],
            "availability_mode": "all",
            "components": {
                key: described
                | {
                    "unique_id": f"{board.id}_{key}",
                    "state_topic": f"{_ROOT}/{board.id}/{key}/state",
                }
                for key, described in board.entities.items()
            },
        }

    def _remove(self, name: str) -> None:
        self._boards.pop(name, None)
        self._removed.add(name)
        for topic in (self._config_topic(self._id(name)), f"{_ROOT}/{self._id(name)}/online"):
            self._publisher.publish(topic, "", retain=True)

    def _id(self, name: str) -> str:
        return f"{self._gateway}_{identifier(name)}"

    def _config_topic(self, board_id: str) -> str:
        return f"{self._prefix}/device/{board_id}/config"
